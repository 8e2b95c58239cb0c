package selector

import (
	"bytes"
	"errors"
	"fmt"
)

// encodings are the formats in which logs are kept, by the bytes that they start with.
var encodings = []struct{ start, name, decoder string }{
	{"\x1f\x8b", "compressed with gzip", "zcat"},
	{"\x28\xb5\x2f\xfd", "compressed with zstd", "zstdcat"},
	{"\xfd7zXZ", "compressed with xz", "xzcat"},
	{"BZh91AY&SY", "compressed with bzip2", "bzcat"},
	{"PK\x03\x04", "a zip archive or a spreadsheet", "unzip -p, or save it as CSV"},
	{"\xff\xfe", "in UTF-16", "iconv -f UTF-16 -t UTF-8"},
	{"\xfe\xff", "in UTF-16", "iconv -f UTF-16 -t UTF-8"},
}

// CheckText refuses the start of an input in which selectors would find the
// wrong things, and names the command that converts it.
func CheckText(start []byte) error {
	for _, e := range encodings {
		if bytes.HasPrefix(start, []byte(e.start)) {
			return fmt.Errorf("the input is %s; pipe it through %s", e.name, e.decoder)
		}
	}
	if !bytes.Contains(start, []byte("\n")) && bytes.Contains(bytes.Trim(start, "\r"), []byte("\r")) {
		return errors.New(`the input's lines end in CR alone; convert them with tr '\r' '\n'`)
	}
	return nil
}
