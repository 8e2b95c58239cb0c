package selector

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// pathStep matches one step of a path as jq and JSONPath write it. Its groups
// are an index, a name in quotes with or without brackets, and a bare name. A
// bare name cannot hold the operators of those languages or of gjson: such a
// query would quietly find nothing.
const pathStep = `^(?:\.?\[\s*(\d+)\s*\]` +
	`|\.?\[\s*("(?:[^"\\]|\\.)*"|'[^']*')\s*\]` +
	`|\.("(?:[^"\\]|\\.)*")` +
	`|\.((?:[^.\[\]"'\\|*?(){},=]|\\.)+))`

// splitPath returns the names and indexes that a JSON path is made of.
func splitPath(path string) (names []string, err error) {
	rest := strings.TrimSpace(path)
	if strings.HasPrefix(rest, "$.") || strings.HasPrefix(rest, "$[") {
		rest = rest[1:]
	}
	rest = "." + strings.TrimPrefix(rest, ".")
	if rest == "." {
		return nil, errors.New("name a value, as in json:level or json:kubernetes.pod")
	}
	step, escape := regexp.MustCompile(pathStep), regexp.MustCompile(`\\(.)`)
	for rest != "" {
		match := step.FindStringSubmatch(rest)
		if match == nil || match[4] == "#" || strings.Contains(match[4], " //") {
			return nil, unreadablePath(rest)
		}
		index, quoted, bare := match[1], match[2]+match[3], match[4]
		name := index + escape.ReplaceAllString(bare, "$1")
		if strings.HasPrefix(quoted, "'") {
			name = strings.Trim(quoted, "'")
		} else if quoted != "" && json.Unmarshal([]byte(quoted), &name) != nil {
			return nil, unreadablePath(rest)
		}
		if name == "" {
			return nil, unreadablePath(rest)
		}
		names = append(names, name)
		rest = rest[len(match[0]):]
	}
	return names, nil
}

func unreadablePath(rest string) error {
	return fmt.Errorf(`cannot read the path from %#q on; a path names one value, as in a.b, a[0] or a["any name"]`, rest)
}
