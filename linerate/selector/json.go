package selector

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/tidwall/gjson"
)

// A jsonPath is the picker of json:PATH.
type jsonPath struct {
	names []string
	query string // the names as a gjson path, if none holds one of gjson's operators; twice as quick
}

func parseJSON(path string) (picker, error) {
	names, err := splitPath(path)
	if err != nil {
		return nil, err
	}
	// gjson could take the operators escaped, but would then allocate for every line.
	if slices.ContainsFunc(names, func(name string) bool { return gjson.Escape(name) != name }) {
		return &jsonPath{names: names}, nil
	}
	return &jsonPath{names, strings.Join(names, ".")}, nil
}

// pick shares memory with gjson both ways, where GetBytes would copy the result.
func (p *jsonPath) pick(text []byte, _ *buffer) ([]byte, bool) {
	value := p.find(stringOf(text))
	if value.Type == gjson.Null {
		// A time or a level may stand before the object, and gjson takes "[INFO]" for an array.
		if object := bytes.IndexByte(text, '{'); object > 0 {
			value = p.find(stringOf(text[object:]))
		}
	}
	switch {
	case value.Type == gjson.Null:
		return nil, false
	case value.Type == gjson.String && isFaithful(value):
		return bytesOf(value.Str), true
	}
	return bytesOf(value.Raw), true
}

// isFaithful reports whether undoing a string's escapes lost nothing. gjson cuts
// a string short at a bad escape, and turns every lone surrogate into U+FFFD,
// either of which would make different keys the same.
func isFaithful(value gjson.Result) bool {
	hasEscapes := len(value.Str) != len(value.Raw)-len(`""`)
	return !hasEscapes || gjson.Valid(value.Raw) && !strings.Contains(value.Str, string(utf8.RuneError))
}

func (p *jsonPath) find(document string) gjson.Result {
	if p.query != "" {
		if value := gjson.Get(document, p.query); value.Exists() || len(p.names) == 1 {
			return value
		}
	}
	return findDotted(gjson.Parse(document), p.names)
}

// findDotted follows a path member by member. Some of its dots may be inside names, as
// in labels.app.kubernetes.io/name for {"labels":{"app.kubernetes.io/name":"web"}}.
func findDotted(value gjson.Result, names []string) gjson.Result {
	switch {
	case len(names) == 0:
		return value
	case value.IsArray():
		return findDotted(value.Get(gjson.Escape(names[0])), names[1:])
	case !value.IsObject():
		return gjson.Result{}
	}
	for name, member := range value.ForEach {
		if n := namesIn(name.Str, names); n > 0 {
			if found := findDotted(member, names[n:]); found.Exists() {
				return found
			}
		}
	}
	return gjson.Result{}
}

// namesIn returns how many of the first names, joined by dots, spell dotted, or zero.
func namesIn(dotted string, names []string) int {
	for i, name := range names {
		rest, ok := strings.CutPrefix(dotted, name)
		if !ok {
			break
		}
		if rest == "" {
			return i + 1
		}
		if dotted, ok = strings.CutPrefix(rest, "."); !ok {
			break
		}
	}
	return 0
}

func bytesOf(s string) []byte  { return unsafe.Slice(unsafe.StringData(s), len(s)) }
func stringOf(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
