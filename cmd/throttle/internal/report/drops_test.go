package report

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper"
)

func drop(d *Drops, key string, times int) {
	for range times {
		if d.Note(shaper.ReasonRate) {
			d.NoteKey([]byte(key))
		}
	}
}

func TestTopKeysAreThoseOfTheLastMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := NewDropNotices(true)
		n.Start(func() Totals { return Totals{} }, true)
		expect := func(after time.Duration, want ...string) {
			t.Helper()
			time.Sleep(after)
			if got := n.TopKeys(); !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		drop(&n.Drops, "ann", 5)
		drop(&n.Drops, "bob", 3)
		expect(30*time.Second, "ann", "bob")
		drop(&n.Drops, "bob", 3)
		expect(0, "bob", "ann")
		expect(40*time.Second, "bob")
		expect(40 * time.Second)
	})
}

func TestALateFloodStandsOutAmongManyKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := NewDropNotices(false)
		for i := range 5 * exactDrops {
			drop(&n.Drops, strconv.Itoa(i), 1)
		}
		drop(&n.Drops, "flood", 5000)
		if got := n.keys.take(); !strings.HasPrefix(got, `"flood", `) {
			t.Errorf("got %s, want the flood first and no counts", got)
		}
	})
}

func TestRepliesHaveANoticeOfTheirOwn(t *testing.T) {
	var out strings.Builder
	SetStderr(&out)
	defer SetStderr(os.Stderr)
	n := NewDropNotices(false)
	n.Start(func() Totals {
		return Totals{Noun: "datagram", Account: Account{DroppedBy: map[shaper.Reason]int64{shaper.ReasonRate: 1}},
			Replies: &Account{DroppedBy: map[shaper.Reason]int64{shaper.ReasonRate: 2}}}
	}, false)
	drop(&n.Drops, "ann", 1)
	drop(&n.Replies, "bob", 2)
	n.report()
	n.Flush() // which has nothing new to say
	const want = "throttle: dropped 1 datagram (rate); top keys: \"ann\" (1)\nthrottle: dropped 2 replies (rate); top keys: \"bob\" (2)\n"
	if out.String() != want {
		t.Errorf("got %q", &out)
	}
}
