package main

import (
	"regexp"
	"runtime/debug"
	"strings"
)

// release is the version that this source is, or follows.
const release = "0.3.0"

// releaseDate is for the man page.
const releaseDate = "2027-01-05"

func version() string {
	var stamp string
	if info, ok := debug.ReadBuildInfo(); ok {
		stamp = info.Main.Version
	}
	return versionOf(stamp)
}

// versionOf turns the module version that Go stamps on a build into one that
// claims no more than is known, and that also suits a Debian package.
func versionOf(stamp string) string {
	stamp, dirty := strings.CutSuffix(stamp, "+dirty")
	v, known := strings.CutPrefix(stamp, "v")
	if !known {
		return release + "+devel"
	}
	if untagged := regexp.MustCompile(`(\d{14})-([0-9a-f]{12})$`).FindStringSubmatch(v); untagged != nil {
		v = release + "+" + untagged[1] + "." + untagged[2]
	}
	switch {
	case !dirty:
		return v
	case strings.Contains(v, "+"):
		return v + ".dirty"
	}
	return v + "+dirty"
}
