package selector

import (
	"bytes"
	"errors"
	"regexp"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
)

type jsonPath string

// parseJSON takes gjson's paths, and the plain ones of jq and JSONPath too.
func parseJSON(path string) (picker, error) {
	path = regexp.MustCompile(`\[(\d+)\]`).ReplaceAllString(strings.TrimSpace(path), ".$1")
	path = strings.TrimPrefix(strings.TrimPrefix(path, "$."), ".")
	if path == "" {
		return nil, errors.New("name a value, as in json:level or json:kubernetes.pod")
	}
	return jsonPath(path), nil
}

// pick shares memory with gjson both ways, where GetBytes would copy the result.
func (p jsonPath) pick(text []byte) ([]byte, bool) {
	value := p.find(unsafe.String(unsafe.SliceData(text), len(text)))
	switch value.Type {
	case gjson.Null:
		// A time or a level may stand before the object, and gjson takes "[INFO]" for an array.
		if object := bytes.IndexByte(text, '{'); object > 0 {
			return p.pick(text[object:])
		}
		return nil, false
	case gjson.String:
		return bytesOf(value.Str), true
	}
	return bytesOf(value.Raw), true
}

// find also tries the path as a single name, as in {"log.level":"info"}.
func (p jsonPath) find(document string) gjson.Result {
	value := gjson.Get(document, string(p))
	if !value.Exists() && strings.Contains(string(p), ".") && strings.Contains(document, string(p)) {
		for name, member := range gjson.Parse(document).ForEach {
			if name.Str == string(p) {
				return member
			}
		}
	}
	return value
}

func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
