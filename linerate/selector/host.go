package selector

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

// urlHost is the picker of host. It does not use net/url, which needs the URL
// cut out of its line first, and refuses many that curl fetches.
type urlHost struct{}

func (urlHost) pick(text []byte, buf *buffer) ([]byte, bool) {
	host := authorityOf(text)
	host = host[bytes.LastIndexByte(host, '@')+1:]
	if address, ok := bytes.CutPrefix(host, []byte("[")); ok {
		host, _, _ = bytes.Cut(address, []byte("]"))
	} else if end := bytes.IndexAny(host, ":,;)]'"); end >= 0 {
		host = host[:end] // at the port, or at the punctuation around the URL
	}
	host = trimLast(host, '.')
	for _, c := range host {
		if 'A' <= c && c <= 'Z' || c >= utf8.RuneSelf {
			return buf.keep(appendLower(buf.empty(), host)), true
		}
	}
	return host, len(host) > 0
}

// authorityOf returns the user, host and port of the first URL in text. If
// there is none, text is taken to start with one that lacks its scheme.
func authorityOf(text []byte) []byte {
	text = bytes.TrimLeft(text, " \t\"'<")
	before, after, found := bytes.Cut(text, []byte("://"))
	if !found {
		before, after, found = bytes.Cut(text, []byte(`:\/\/`)) // as some JSON writers escape it
	}
	// In example.com/login?next=https://other.org, the scheme is the query's.
	inQuery := bytes.IndexByte(before, '/') > 0 && !bytes.ContainsAny(before, " \t\",;")
	if !found || inQuery {
		after = bytes.TrimPrefix(text, []byte("//"))
	}
	if end := bytes.IndexAny(after, "/?#\\\"<> \t\r\n"); end >= 0 {
		return after[:end]
	}
	return after
}

// appendLower leaves bytes that are not UTF-8 as they are, where bytes.ToLower
// would make them all the same.
func appendLower(dst, text []byte) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if r == utf8.RuneError {
			dst = append(dst, text[:size]...)
		} else {
			dst = utf8.AppendRune(dst, unicode.ToLower(r))
		}
		text = text[size:]
	}
	return dst
}
