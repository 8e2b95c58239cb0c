package linerate_test

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/linerate/selector"
)

// byColumn keys a table by its column "user".
func byColumn(limit string, drop bool) linerate.Config {
	user := must(selector.Parse("csv:user", ""))
	return linerate.Config{Shaping: at(limit), Drop: drop, Table: must(selector.NewTable("", user)), Key: func(row []byte) []byte {
		key, _ := user.Select(row)
		return key
	}}
}

func TestRowsStayWhole(t *testing.T) {
	const head, first, second, last = "\uFEFFReport\r\n\r\nnote,user\r\n", "\"a, b\",ann\r\n", "\"two\r\n\r\nlines\",ann\r\n", "c,bob"
	const input = head + first + second + ",\r\n" + last
	synctest.Test(t, func(t *testing.T) {
		for _, src := range []io.Reader{strings.NewReader(input), iotest.OneByteReader(strings.NewReader(input)), withGaps(time.Minute, input[:11], input[11:45], input[45:])} {
			equal(t, "dropping", shape(t, byColumn("1/h", true), src).String(), head+first+",\r\n"+last)
		}
		// The last row has no ending, and so must not overtake.
		equal(t, "waiting", shape(t, byColumn("1/s", false), strings.NewReader(input)).String(), head+first+",\r\n"+second+last)
	})
}

func TestTheHeaderAndEmptyRowsAreFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := linerate.Config{Shaping: at("1/s"), Table: must(selector.NewTable(""))}
		equal(t, "writes", shape(t, config, strings.NewReader("a;b\n1;2\n;\n\n3;4\n")).log(), "0s:a;b| 0s:1;2| 0s:;| 0s:| 1s:3;4|")
		for _, input := range []string{"", "\n\n", "user,n", "user,n\n", strings.Repeat("\n", 2500) + "user\nann\n"} {
			equal(t, "output", shape(t, byColumn("1/h", true), strings.NewReader(input)).String(), input)
		}
	})
}

func TestASlowTableStartsSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rows := strings.SplitAfter("user,n\n"+strings.Repeat("ann,1\n", 20), "\n")
		equal(t, "first write", shape(t, byColumn("100/s", true), withGaps(90*ms, rows...)).writes[0].at, 270*ms)
	})
}

func TestALoneQuoteBetweenTabsHoldsNothingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := withGaps(time.Hour, "n\tuser\n\"1\tann\n2\tann\n3\tbob\n", "")
		out := shape(t, byColumn("1/h", true), src)
		equal(t, "output", out.String(), "n\tuser\n\"1\tann\n3\tbob\n")
		equal(t, "last write", out.writes[len(out.writes)-1].at, 200*ms)
	})
}

func TestBadTablesAreRefused(t *testing.T) {
	for _, c := range []struct {
		sources   []string
		out, want string
	}{
		{[]string{"id,name\n1,2\n"}, "", `there is no column "user"; the header has "id", "name"`},
		{[]string{"\xff\xfeu\x00\n\x00"}, "", "UTF-16"},
		{[]string{"user,n\ra,1\r"}, "", "CR alone"},
		{[]string{"user,n\na,1\nb,\"2\nc,3\n"}, "user,n\na,1\n", "line 3: a quoted cell starts in this row and is never closed"},
		{[]string{"user,n\na,\"1\nb,\"2\"\n"}, "user,n\n", "line 2: a quote that opens a cell"},
		{[]string{"user,n\na,1\n", "User,N\na,2\nb,3\n", "n,user\n4,c\n"}, "user,n\na,1\nUser,N\nb,3\n", "a later file's header"},
	} {
		var out strings.Builder
		err := must(linerate.New(&out, byColumn("1/h", true))).RunAll(t.Context(), func(yield func(io.Reader, error) bool) {
			for _, text := range c.sources {
				if !yield(strings.NewReader(text), nil) {
					return
				}
			}
		})
		equal(t, "output", out.String(), c.out)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q gives %v, want %q", c.sources, err, c.want)
		}
	}
}

func FuzzATableLeavesByteForByte(f *testing.F) {
	f.Add("Title\n\na;b\r\n\"1\n\";2\n;\n3;4")
	f.Fuzz(func(t *testing.T, input string) {
		var out strings.Builder
		config := linerate.Config{Shaping: at("unlimited"), Table: must(selector.NewTable(""))}
		err := must(linerate.New(&out, config)).Run(t.Context(), strings.NewReader(input))
		if !strings.HasPrefix(input, out.String()) || err == nil && out.Len() != len(input) {
			t.Errorf("got %q, %v", &out, err)
		}
	})
}
