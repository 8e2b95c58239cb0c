package runner

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// readLines returns "number:line" for each line.
func readLines(in io.Reader) (lines []string, err error) {
	r := newLineReader(in, false)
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
	longest := strings.Repeat("x", MaxLine)
	for text, want := range map[string]error{
		longest + "\n": nil, longest + "x\n": ErrTooLong, "\xff\xfea\x00\n\x00": ErrUTF16, "a\x00b": ErrNUL,
	} {
		if _, err := readLines(strings.NewReader(text)); !errors.Is(err, want) {
			t.Errorf("%.10q gives %v, want %v", text, err, want)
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
	})
}
