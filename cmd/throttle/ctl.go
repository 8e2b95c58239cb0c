package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/control"
	"github.com/throttle/throttle/shaper"
)

const ctlUsage = "SOCKET status | set LIMIT... | reload | reset | pause | resume"

var ctlWords = []string{"status", "set", "reload", "reset", "pause", "resume"}

var ctlCommand = cli.Command{
	Name:    "ctl",
	Usage:   ctlUsage,
	Summary: "watch or change a running pipe, run or relay",
	About: `Talk to a pipe, a run or a relay that was started with --control SOCKET.

  status         print its totals, limits and link, and the keys that lose most
  set LIMIT...   replace its --rate limits, or change a relay's link
  reload         read --rate-for @FILE again, and reopen --dropped and --capture
  reset          forget what was spent, as at the start
  pause          hold everything back; what cannot wait is dropped
  resume         end a pause

Under --shared, set and reset act on the store, and so on every process.`,
	Examples: `  throttle --rate 1MiB/s --control backup.sock backup.tar | ssh host 'cat > backup.tar'
  throttle ctl backup.sock set 10MiB/s
  throttle ctl backup.sock status --json
  throttle ctl relay.sock set --reply --total 50Mbit/s
  throttle ctl relay.sock set --latency 80ms --loss 2%`,
	Operands: cli.Offer{Words: ctlWords, Files: true},
	New:      func() cli.Options { return new(ctlOptions) },
}

type ctlOptions struct {
	cli.Parsed
	request control.Request
}

func (o *ctlOptions) Flags() cli.Flags {
	var link linkFlags
	table := link.flags().Without("seed")
	for i, f := range table {
		table[i].Help = "with set, on a relay: " + f.Help
	}
	o.request.Link = link.spec
	return slices.Concat(table, cli.Flags{
		{Name: "total", Group: cli.Limits, Set: cli.Bool(&o.request.Total),
			Help: "with set: replace --total, the cap on all keys, and not --rate"},
		{Name: "reply", Group: cli.Limits, Set: cli.Bool(&o.request.Reply),
			Help: "with set: replace the relay's --reply-rate or, with --total, its --reply-total"},
		jsonFlag(&o.request.JSON),
	}.Describe("json", "with status: print one JSON object"))
}

func (o *ctlOptions) Run(operands []string) error {
	if len(operands) < 2 {
		return cli.Usagef("ctl needs a socket and a command").Hint("throttle ctl " + ctlUsage)
	}
	o.request.Command, o.request.Args = strings.ToLower(operands[1]), operands[2:]
	if _, err := checkRequest(o.request); err != nil {
		return cli.Usage(err)
	}
	reply, err := control.Call(operands[0], o.request)
	if reply.Output != "" {
		_, err = fmt.Println(reply.Output)
	}
	return err
}

// checkRequest returns the limits of a set. The client and the server both call it.
func checkRequest(r control.Request) (limits []shaper.Limit, err error) {
	switch isSet := r.Command == "set"; {
	case !slices.Contains(ctlWords, r.Command):
		return nil, fmt.Errorf("unknown command %q: after the socket comes one of %s", r.Command, strings.Join(ctlWords, ", "))
	case r.JSON && r.Command != "status":
		return nil, fmt.Errorf("--json does not apply to %s, only to status", r.Command)
	case !isSet && len(r.Args) > 0:
		return nil, fmt.Errorf("%s takes no arguments", r.Command)
	case !isSet && (r.Reply || r.Total || len(r.Link) > 0):
		return nil, fmt.Errorf("these flags say what set changes, and do not apply to %s", r.Command)
	case isSet && len(r.Args) == 0 && len(r.Link) == 0:
		return nil, errors.New("set needs a limit, such as 100/s")
	case len(r.Args) == 0 && (r.Reply || r.Total):
		return nil, errors.New("--reply and --total need a limit; for the link of replies, write a pair such as --latency 10ms/40ms")
	case len(r.Args) > 0 && len(r.Link) > 0: // one could fail after the other had changed
		return nil, errors.New("set changes either limits or the link: run it once for each")
	}
	for _, text := range r.Args {
		if err := cli.LimitList(&limits)(text); err != nil {
			return nil, err
		}
	}
	return limits, nil
}

// obey carries out a request, and returns what ctl is to print.
func (j *job) obey(r control.Request) (string, error) {
	limits, err := checkRequest(r)
	if err != nil {
		return "", cli.Usage(err)
	}
	switch r.Command {
	case "status":
		return j.status(r.JSON), nil
	case "set":
		answer, err := j.set(r, limits)
		if err != nil && j.shaper.Stats().StoreErr == nil {
			return "", cli.Usage(err)
		}
		return answer, err
	case "reload":
		if err := j.reload(); err != nil {
			return "", fmt.Errorf("%v; nothing was changed", err) //nolint:errorlint // status 1, whatever the cause
		}
	case "reset":
		j.shaper.Reset()
		return "", j.shaper.Stats().StoreErr
	case "pause":
		j.shaper.Pause()
	case "resume":
		j.shaper.Resume()
	}
	return "", nil
}

func (j *job) status(inJSON bool) string {
	t := j.totals()
	t.TopKeys = j.drops.TopKeys()
	if t.Replies != nil {
		t.Replies.TopKeys = j.drops.Replies.TopKeys()
	}
	if j.link != nil {
		t.Link = j.link.spec()
	}
	if inJSON {
		return t.Format("json")
	}
	return strings.Join(t.Lines(), "\n")
}

var errNoCost = errors.New("a limit of tokens needs a job that was started with --cost")

// set replaces the limits or the link that r names.
func (j *job) set(r control.Request, limits shaper.Limits) (answer string, err error) {
	target := j.shaper
	switch {
	case len(r.Link) > 0 && j.link == nil:
		return "", errors.New("only a relay has a link to change")
	case len(r.Link) > 0:
		return "", j.link.change(r.Link)
	case j.lacksCost && limits.Counts(shaper.Tokens):
		return "", errNoCost
	case r.Reply && j.replies == nil:
		return "", errors.New("--reply applies only to a relay")
	case r.Reply:
		target = j.replies
	case j.limitsOnlyReplies:
		return "", errors.New("this relay was started with limits on replies only: write set --reply, or start it with a --rate, which may be unlimited")
	}
	old, update := shaper.Limits(target.Stats().Limits), target.Update
	if r.Total {
		old, update = target.Stats().Total, target.UpdateTotal
	}
	if err := update(limits...); err != nil {
		return "", err
	}
	// A forgotten unit makes a limit of bytes into a count.
	if old.Counts(shaper.Bytes) && !old.Counts(shaper.Units) && limits.Counts(shaper.Units) && !limits.Counts(shaper.Bytes) {
		noun := cmp.Or(map[string]string{"byte": "line"}[j.noun], j.noun)
		answer = fmt.Sprintf("the limit now counts %ss, not bytes: %s; for bytes, give a unit, as in 500kB/s", noun, limits)
	}
	return answer, nil
}

// reload changes everything or nothing. The new limits come last, as only they cannot be prepared.
func (j *job) reload() (err error) {
	j.reloading.Lock()
	defer j.reloading.Unlock()
	var limits map[string][]shaper.Limit
	rereads := j.rateFor != nil && len(j.rateFor.files) > 0
	if rereads {
		if limits, err = j.rateFor.reread(); err != nil {
			return err
		}
	}
	for name, own := range limits {
		if j.lacksCost && shaper.Limits(own).Counts(shaper.Tokens) {
			return fmt.Errorf("--rate-for %q: %w", name, errNoCost)
		}
	}
	for _, reopen := range j.reopens {
		finish, openErr := reopen()
		if openErr != nil {
			return openErr
		}
		defer func() { finish(err == nil) }()
	}
	if !rereads {
		return nil
	}
	return j.shaper.UpdateLimitsFor(limits)
}
