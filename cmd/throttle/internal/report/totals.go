package report

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/throttle/throttle/shaper"
)

// Totals is the one report, behind --stats, SIGUSR1, ctl status and the metrics.
type Totals struct {
	// Noun names a unit in the text form: "line", "byte", "datagram".
	Noun string `json:"-"`
	Account
	// Only run has these.
	*Commands
	// Only the relay has these.
	Replies         *Account `json:"replies,omitempty"`
	Sessions        *int64   `json:"sessions,omitempty"`
	SessionsOpened  *int64   `json:"sessions_opened,omitempty"`
	SessionsEvicted *int64   `json:"sessions_evicted,omitempty"`
	// Link has the values of the relay's link flags, only in ctl status.
	Link map[string]string `json:"link,omitempty"`
	// Refusals is how often the host that datagrams go to has said that nothing listens.
	Refusals *int64 `json:"refusals,omitempty"`
}

// Commands say how the commands of run have ended.
type Commands struct {
	Done    int64 `json:"done"`
	Failed  int64 `json:"failed"`
	Running int64 `json:"running"`
	Retries int64 `json:"retries"`
	Skipped int64 `json:"skipped"` // by --resume
}

// An Account is one direction of a job.
type Account struct {
	Received        int64                   `json:"received"`
	Forwarded       int64                   `json:"forwarded"`
	Dropped         int64                   `json:"dropped"`
	Queued          int64                   `json:"queued"`
	ReceivedBytes   int64                   `json:"received_bytes"`
	ForwardedBytes  int64                   `json:"forwarded_bytes"`
	DroppedBytes    int64                   `json:"dropped_bytes"`
	DroppedBy       map[shaper.Reason]int64 `json:"dropped_by"`
	Limits          []shaper.Limit          `json:"limits"`
	Total           []shaper.Limit          `json:"total,omitempty"`
	Keys            int                     `json:"keys,omitempty"`
	TopKeys         []string                `json:"top_keys,omitempty"` // only in ctl status
	Paused          bool                    `json:"paused,omitempty"`
	StoreError      string                  `json:"store_error,omitempty"`
	Overflowed      int64                   `json:"-"`                          // units whose key found --max-keys others busy
	KernelOverflows *int64                  `json:"kernel_overflows,omitempty"` // only in the relay
}

// AccountOf converts a Shaper's counts.
func AccountOf(s shaper.Stats) Account {
	a := Account{
		Received: s.Received.Units, Forwarded: s.Forwarded.Units, Dropped: s.Dropped.Units, Queued: s.Queued.Units,
		ReceivedBytes: s.Received.Bytes, ForwardedBytes: s.Forwarded.Bytes, DroppedBytes: s.Dropped.Bytes,
		DroppedBy: s.DroppedBy, Limits: s.Limits, Total: s.Total, Keys: s.Keys, Paused: s.Paused, Overflowed: s.Overflowed,
	}
	if s.StoreErr != nil {
		a.StoreError = s.StoreErr.Error()
	}
	return a
}

// Format gives one line of JSON if format is "json", or else lines of text.
func (t Totals) Format(format string) string {
	if format == "json" {
		line, _ := json.Marshal(t) // numbers and strings cannot fail
		return string(line)
	}
	return "throttle: " + strings.Join(t.Lines(), "\nthrottle: ")
}

// Lines are the totals as text.
func (t Totals) Lines() []string {
	lines := t.describe("", t.Noun)
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	if c := t.Commands; c != nil {
		add("done %d, failed %d, running %d, retries %d, skipped %d", c.Done, c.Failed, c.Running, c.Retries, c.Skipped)
	}
	if t.Replies != nil {
		lines = append(lines, t.Replies.describe("replies: ", t.Noun)...)
		add("%s, %s", Plural(*t.Sessions, "session"), Plural(*t.KernelOverflows, "kernel overflow"))
	} else if t.KernelOverflows != nil {
		add("%s", Plural(*t.KernelOverflows, "kernel overflow"))
	}
	if len(t.Link) > 0 {
		var parts []string
		for _, name := range slices.Sorted(maps.Keys(t.Link)) {
			parts = append(parts, name+" "+Printable(t.Link[name]))
		}
		add("link: %s", strings.Join(parts, ", "))
	}
	if t.Refusals != nil && *t.Refusals > 0 {
		add("refused %s, as nothing listened at --to", Plural(*t.Refusals, "time"))
	}
	return lines
}

// ShowsBytes reports whether text should give bytes beside the units that noun
// names. Those of a command are its line's, which matter only to a byte limit.
func ShowsBytes(noun string, a Account) bool {
	if noun == "command" {
		return shaper.Limits(slices.Concat(a.Limits, a.Total)).Counts(shaper.Bytes)
	}
	return noun != "byte"
}

func (a *Account) describe(title, noun string) []string {
	withBytes := func(units string, bytes int64) string {
		if !ShowsBytes(noun, *a) || bytes == 0 {
			return units
		}
		return fmt.Sprintf("%s (%s)", units, humanize.Bytes(uint64(bytes)))
	}
	text := fmt.Sprintf("received %s, forwarded %s, dropped %d",
		withBytes(Plural(a.Received, noun), a.ReceivedBytes), withBytes(fmt.Sprint(a.Forwarded), a.ForwardedBytes), a.Dropped)
	if a.Dropped > 0 {
		text += " (" + describeReasons(a.DroppedBy) + ")"
	}
	text += fmt.Sprintf(", queued %d; limit %s", a.Queued, shaper.Limits(a.Limits))
	if len(a.Total) > 0 {
		text += ", total " + shaper.Limits(a.Total).String()
	}
	if a.Paused {
		text += "; paused"
	}
	if a.StoreError != "" {
		text += "; store away"
	}
	if len(a.TopKeys) == 0 {
		return []string{title + text}
	}
	var keys []string
	for _, key := range a.TopKeys {
		keys = append(keys, showKey(key))
	}
	return []string{title + text, title + "top keys by drops in the last minute: " + strings.Join(keys, ", ")}
}

// describeReasons is "rate" for one reason, and "queue 3, rate 12" for several.
func describeReasons(counts map[shaper.Reason]int64) string {
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		if len(counts) == 1 {
			return string(reason)
		}
		parts = append(parts, fmt.Sprintf("%s %d", reason, counts[reason]))
	}
	return strings.Join(parts, ", ")
}
