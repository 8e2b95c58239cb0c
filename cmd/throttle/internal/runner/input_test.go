package runner

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/throttle/throttle/linerate/selector"
)

// readLines returns "number:line" for each line.
func readLines(in io.Reader) (lines []string, err error) {
	r := newLineReader(in, format{})
	for line := r.next(); line != nil; line = r.next() {
		lines = append(lines, fmt.Sprintf("%d:%s", r.number, line))
	}
	return lines, r.err
}

func TestLinesKeepTheirNumbersWhateverTheirEnding(t *testing.T) {
	for _, text := range []string{"a\n\n b\n", "\ufeffa\r\n\r\n b", "a\r\t\r b\r", "a\n \n\ufeff b\n\n"} {
		got, err := readLines(strings.NewReader(text))
		if want := []string{"1:a", "3: b"}; err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gives %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestWhatIsNotLinesIsRefused(t *testing.T) {
	tooLong := strings.Repeat("x", maxLine+1)
	for text, want := range map[string]string{
		tooLong: "64 MiB", "\xff\xfea\x00\n\x00": "iconv", "\x1f\x8b\x08\x00": "zcat", "a\x00b": "NUL",
	} {
		if _, err := readLines(strings.NewReader(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.10q gives %v, want %v", text, err, want)
		}
	}
}

func readRows(t *testing.T, in io.Reader) (header string, rows []string, err error) {
	id, _ := selector.Parse("csv:id", "")
	table, err := selector.NewTable("", id)
	if err != nil {
		t.Fatal(err)
	}
	r := newLineReader(in, format{table: table})
	text, err := r.readHeader()
	if text == nil {
		return "", nil, err
	}
	for row := r.next(); row != nil; row = r.next() {
		value, _ := id.Select(row)
		rows = append(rows, fmt.Sprintf("%d:%s", r.number, value))
	}
	return string(text), rows, r.err
}

func TestRowsAreTheSameHoweverTheTableWasSaved(t *testing.T) {
	const clean = "Users\n\nname;ID\nann;1\n;\n\"b\n\nob\";\"2\n\"\ncy;3"
	for _, text := range []string{clean, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean+"\n", "\n", "\r")} {
		for _, in := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			header, rows, err := readRows(t, in)
			if want := []string{"4:1", "6:2\n", "10:3"}; header != "Users\n\nname;ID\n" || !slices.Equal(rows, want) || err != nil {
				t.Errorf("%q gives %q, %q, %v; want the rows %q", text, header, rows, err, want)
			}
		}
	}
}

func TestALoneQuoteBetweenTabsIsText(t *testing.T) {
	_, rows, err := readRows(t, strings.NewReader("id\tname\n1\t\"a\n2\tb\n3\tc\n"))
	if want := []string{"2:1", "3:2", "4:3"}; !slices.Equal(rows, want) || err != nil {
		t.Errorf("got %q, %v; want %q", rows, err, want)
	}
}

func TestABrokenTableIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"id,name\n1,a\n2,\"b\n3,c\n": "line 3: a quoted cell", "key,name\n1,a\n": `no column "id"`, "\n\n": "<nil>",
	} {
		if _, _, err := readRows(t, strings.NewReader(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gives %v, want %s", text, err, want)
		}
	}
}

func FuzzLineReader(f *testing.F) {
	f.Add("\ufeffa\r\n\rb\n c")
	f.Fuzz(func(t *testing.T, text string) {
		whole, _ := readLines(strings.NewReader(text))
		trickled, _ := readLines(iotest.OneByteReader(strings.NewReader(text)))
		if !slices.Equal(whole, trickled) || strings.ContainsAny(strings.Join(whole, ""), "\r\n\x00") {
			t.Errorf("read whole: %q; byte by byte: %q", whole, trickled)
		}
		_, _, _ = readRows(t, strings.NewReader("id,name\n"+text)) // it must not panic
	})
}
