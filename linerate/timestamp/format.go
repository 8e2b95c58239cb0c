package timestamp

import (
	"fmt"
	"regexp"
	"strings"
)

// A format is a strftime format that has only these directives.
type format string

const directives = "YymbdjaHMSfLpzZs%"

// parseFormat brings a strftime format or a Go layout down to a format.
func parseFormat(layout string) (format, error) {
	const examples = `write it as strftime does, "%Y-%m-%d %H:%M:%S", or as Go does, "2006-01-02 15:04:05"`
	f, isGo := strings.TrimSpace(layout), !strings.Contains(layout, "%")
	if isGo {
		f = fromGo(f)
	}
	f = simplify(f)

	var used string
	for rest := f; strings.Contains(rest, "%"); rest = rest[1:] {
		if _, rest, _ = strings.Cut(rest, "%"); rest == "" || !strings.Contains(directives, rest[:1]) {
			return "", fmt.Errorf("bad time format %q: %%%.1s is not supported; %s", layout, rest, examples)
		}
		if rest[0] != '%' && strings.Contains(used, rest[:1]) {
			return "", fmt.Errorf("bad time format %q: it has the same part twice; %s", layout, examples)
		}
		used += rest[:1]
	}
	if !strings.ContainsAny(used, "djHs") || isGo && strings.ContainsAny(f, "0123456789") {
		return "", fmt.Errorf("bad time format %q: %s", layout, examples)
	}
	return format(f), nil
}

func fromGo(layout string) string {
	layout = regexp.MustCompile(`5[.,](0+|9+)($|\D)`).ReplaceAllString(layout, "5$2")
	return strings.NewReplacer(
		"January", "%b", "Jan", "%b", "Monday", "%a", "Mon", "%a", "MST", "%Z", "PM", "%p", "pm", "%p",
		"Z07:00", "%z", "Z0700", "%z", "Z07", "%z", "-07:00", "%z", "-0700", "%z", "-07", "%z",
		"_2006", "_%Y", "2006", "%Y", "002", "%j", "_2", "%e", "15", "%H",
		"01", "%m", "02", "%d", "03", "%H", "04", "%M", "05", "%S", "06", "%y",
		"1", "%m", "2", "%d", "3", "%H", "4", "%M", "5", "%S",
	).Replace(layout)
}

func simplify(f string) string {
	// Widths and padding matter only in printing.
	f = regexp.MustCompile(`(%%)|(%)[-_0^#:.]*\d?`).ReplaceAllString(f, "$1$2")
	f = strings.NewReplacer(
		"%%", "%%", "%F", "%Y-%m-%d", "%D", "%m/%d/%y", "%T", "%H:%M:%S", "%X", "%H:%M:%S", "%R", "%H:%M",
		"%r", "%H:%M:%S %p", "%c", "%a %b %d %H:%M:%S %Y", "%B", "%b", "%h", "%b", "%A", "%a", "%P", "%p",
		"%e", " %d", "%k", " %H", "%l", " %H", "%I", "%H", "%N", "%f", ".%L", ".%f", ",%L", ",%f", "%t", " ", "%n", " ", "\t", " ",
	).Replace(f)
	// Seconds read their own fraction, and a zone the blanks before it.
	return strings.NewReplacer("%S.%f", "%S", "%S,%f", "%S", "%s.%f", "%s", "%s,%f", "%s", "%s%f", "%s", "%s%L", "%s", " %z", "%z").Replace(strings.TrimSpace(f))
}
