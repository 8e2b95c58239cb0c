package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/control"
	"github.com/throttle/throttle/shaper"
)

var ctlCommand = cli.Command{
	Name:    "ctl",
	Usage:   "SOCKET status | set LIMIT... | reload | reset | pause | resume",
	Summary: "watch or change a running pipe, run or relay",
	About: `Talk to a pipe, a run or a relay that was started with --control SOCKET.

  status         print its totals and limits
  set LIMIT...   replace its --rate limits, at once
  reload         read --rate-for @FILE again, and reopen --dropped and --capture
  reset          forget what was spent, as at the start
  pause          hold everything back; what cannot wait is dropped
  resume         end a pause

Under --shared, set and reset act on the store, and so on every process.`,
	Examples: `  throttle --rate 1MiB/s --control backup.sock backup.tar | ssh host 'cat > backup.tar'
  throttle ctl backup.sock set 10MiB/s
  throttle ctl backup.sock status --json
  throttle ctl relay.sock set --reply --total 50Mbit/s`,
	Operands: cli.Offer{Words: []string{"status", "set", "reload", "reset", "pause", "resume"}, Files: true},
	New:      func() cli.Options { return new(ctlOptions) },
}

type ctlOptions struct {
	cli.Parsed
	json, reply, total bool
}

func (o *ctlOptions) Flags() cli.Flags {
	return cli.Flags{
		{Name: "total", Group: cli.Limits, Set: cli.Bool(&o.total),
			Help: "with set: replace --total, the cap on all keys, and not --rate"},
		{Name: "reply", Group: cli.Limits, Set: cli.Bool(&o.reply),
			Help: "with set: replace the relay's --reply-rate or, with --total, its --reply-total"},
		jsonFlag(&o.json),
	}.Describe("json", "with status: print one JSON object")
}

func (o *ctlOptions) Run(operands []string) error {
	if len(operands) < 2 {
		return cli.Usagef("ctl needs a socket and a command").Hint("throttle ctl SOCKET status | set LIMIT... | reload | reset | pause | resume")
	}
	request := control.Request{Command: strings.ToLower(operands[1]), Args: operands[2:], JSON: o.json, Reply: o.reply, Total: o.total}
	if _, err := checkRequest(request); err != nil {
		return cli.Usage(err)
	}
	reply, err := control.Call(operands[0], request)
	switch {
	case err != nil:
		return err
	case reply.Usage:
		return cli.Usage(errors.New(reply.Error))
	case reply.Error != "":
		return errors.New(reply.Error)
	}
	_, err = fmt.Print(reply.Output)
	return err
}

// checkRequest returns the limits of a set. The client and the server both call it.
func checkRequest(r control.Request) (limits []shaper.Limit, err error) {
	switch r.Command {
	case "status", "reload", "reset", "pause", "resume":
		if len(r.Args) > 0 {
			return nil, fmt.Errorf("%s takes no arguments", r.Command)
		}
	case "set":
		if len(r.Args) == 0 {
			return nil, errors.New("set needs a limit, such as 100/s")
		}
	default:
		return nil, fmt.Errorf("unknown command %q: after the socket comes status, set, reload, reset, pause or resume", r.Command)
	}
	if r.JSON && r.Command != "status" {
		return nil, fmt.Errorf("--json does not apply to %s, which prints nothing", r.Command)
	}
	if (r.Reply || r.Total) && r.Command != "set" {
		return nil, fmt.Errorf("--reply and --total say which limits set replaces, and do not apply to %s", r.Command)
	}
	for _, text := range r.Args {
		if err := cli.LimitList(&limits)(text); err != nil {
			return nil, err
		}
	}
	return limits, nil
}

func serveControl(path string, j *job) (stop func(), err error) {
	server, err := control.Listen(path)
	if err != nil {
		return nil, fmt.Errorf("--control: %w", err)
	}
	server.Serve(j.obey)
	return func() { _ = server.Close() }, nil
}

func (j *job) obey(r control.Request) control.Reply {
	limits, err := checkRequest(r)
	if err != nil {
		return control.Reply{Error: err.Error(), Usage: true}
	}
	switch r.Command {
	case "status":
		if r.JSON {
			return control.Reply{Output: j.totals().Format("json") + "\n"}
		}
		return control.Reply{Output: strings.ReplaceAll(j.totals().Format("text"), "throttle: ", "") + "\n"}
	case "set":
		err = j.set(r, limits)
	case "reload":
		if err := j.reload(); err != nil {
			return control.Reply{Error: err.Error() + "; nothing was changed"}
		}
	case "reset":
		j.shaper.Reset()
		err = j.shaper.Stats().StoreErr
	case "pause":
		j.shaper.Pause()
	case "resume":
		j.shaper.Resume()
	}
	if err != nil {
		return control.Reply{Error: err.Error(), Usage: j.shaper.Stats().StoreErr == nil}
	}
	return control.Reply{}
}

// set replaces the limits that r names.
func (j *job) set(r control.Request, limits []shaper.Limit) error {
	target := j.shaper
	switch {
	case !j.hasCost && shaper.Limits(limits).Counts(shaper.Tokens):
		return errors.New("a limit of tokens needs a job that was started with --cost")
	case r.Reply && j.replies == nil:
		return errors.New("--reply applies only to a relay")
	case r.Reply:
		target = j.replies
	case j.limitsOnlyReplies:
		return errors.New("this relay was started with limits on replies only: write set --reply, or start it with a --rate, which may be unlimited")
	}
	if r.Total {
		return target.UpdateTotal(limits...)
	}
	return target.Update(limits...)
}

// reload changes everything or nothing. The new limits come last, as only they cannot be prepared.
func (j *job) reload() error {
	j.reloading.Lock()
	defer j.reloading.Unlock()
	var limits map[string][]shaper.Limit
	var err error
	rereads := j.rateFor != nil && len(j.rateFor.files) > 0
	if rereads {
		if limits, err = j.rateFor.reread(); err != nil {
			return err
		}
	}
	commit := false
	for _, reopen := range j.reopens {
		finish, err := reopen()
		if err != nil {
			return err
		}
		defer func() { finish(commit) }()
	}
	if rereads {
		updater, ok := j.shaper.(interface {
			UpdateLimitsFor(map[string][]shaper.Limit) error
		})
		if !ok {
			return errors.New("--rate-for cannot be changed in this job")
		}
		err = updater.UpdateLimitsFor(limits)
	}
	commit = err == nil
	return err
}
