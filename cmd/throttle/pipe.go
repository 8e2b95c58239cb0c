package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
)

var pipeCommand = command{
	kind:     inPipe,
	operands: "--rate LIMIT [flags] [FILE...]",
	summary:  "hold lines or bytes to a rate",
	about: `Copy the FILEs, or standard input, to standard output at a steady rate. The
excess waits, and nothing is lost, unless --drop is given. For the other
commands, see throttle COMMAND --help.`,
	examples: `  tail -f app.log | throttle --rate 100/s
  throttle --rate 8Mbit/s --progress backup.tar | ssh host 'cat > backup.tar'
  throttle --rate 10/s --rate 1000/h ids.txt
  tail -f app.log | throttle --rate 50/s --drop --pass ERROR --dropped rest.log
  throttle --rate 5/min --drop --key field:1 --time auto access.log`,
	run: runPipe,
}

func runPipe(o *options, paths []string) error {
	release, err := o.share()
	if err != nil {
		return err
	}
	defer release()
	config, err := o.pipeConfig()
	if err != nil {
		return err
	}
	trials, err := o.addSelectors(&config)
	if err != nil {
		return err
	}
	drops := o.newDropNotices()
	if !o.quiet {
		watchDrops(&config, drops)
	}
	// The file is created last, so that a mistake leaves an old one alone.
	var dropped droppedFile
	if o.dropped != "" {
		config.Dropped = &dropped
	}
	pipe, err := linerate.New(o.pipeOutput(), config)
	if err != nil {
		return explainStoreError(err, usage(err))
	}

	if len(paths) == 0 {
		paths = []string{"-"}
	}
	inputs, err := checkInputs(paths)
	if err != nil {
		return err
	}
	if err := refuseOverlap(inputs, standard("standard output", os.Stdout), fileAt(o.dropped), o.storeFile()); err != nil {
		return err
	}
	o.expect(inputs)
	return o.supervise(&job{noun: o.pipeNoun(pipe), shaper: pipe, drops: drops, run: func(ctx context.Context) (err error) {
		if o.dropped != "" {
			if dropped.file, err = createOutput(o.dropped); err != nil {
				return fmt.Errorf("--dropped: %w", err)
			}
			defer func() { err = cmp.Or(err, dropped.file.Close()) }()
		}
		err = pipe.RunAll(ctx, opened(paths))
		for _, t := range trials {
			t.end()
		}
		return cmp.Or(o.explainPipeError(err), context.Cause(ctx))
	}})
}

// watchDrops connects a pipe to its notices.
func watchDrops(c *linerate.Config, drops *dropNotices) {
	key := c.Key
	c.OnDrop = func(unit []byte, why shaper.Reason) {
		if drops.note(why) && key != nil {
			drops.noteKey(key(unit))
		}
	}
	if key != nil && !c.Drop {
		c.Key = func(unit []byte) []byte {
			drops.arm() // with no drops, only this would bring the notice about --max-keys
			return key(unit)
		}
	}
}

// droppedFile is the file of --dropped. Unlike stdout, it must not close silently.
type droppedFile struct{ file *os.File }

func (d *droppedFile) Write(data []byte) (int, error) {
	n, err := d.file.Write(data)
	if err != nil {
		return n, failed(err)
	}
	return n, nil
}

func (o *options) pipeConfig() (linerate.Config, error) {
	c := linerate.Config{Shaping: o.shaping, Drop: o.drop, Null: o.null, MaxLine: o.maxLine, TimeSlack: cmp.Or(o.timeSlack, -1)}
	for _, flag := range []string{"queue", "max-delay", "textbook", "time"} {
		if o.given(flag) && !o.drop {
			return c, usagef("--%s needs --drop", flag).hint("without --drop a pipe waits, and loses nothing")
		}
	}
	for _, flag := range []string{"lines", "null", "key", "pass", "record-start", "max-line", "time"} {
		if o.given(flag) && o.bytes {
			return c, usagef("--bytes and --%s contradict each other", flag).hint("--bytes cuts the stream anywhere, and knows no lines")
		}
	}
	switch {
	case o.dropped == "-":
		return c, usagef("--dropped cannot be standard output").hint("name a file, or /dev/stderr")
	case o.lines:
		c.Unit = linerate.Lines
	case o.bytes:
		c.Unit = linerate.Bytes
	}
	c.OnTimeRestart = func(from, to time.Time) {
		notice("time jumps back from %s to %s: the limit starts again", from.UTC().Format(time.RFC3339), to.UTC().Format(time.RFC3339))
	}
	c.Shaping.Block = !o.drop
	return c, o.checkLimits(c.Shaping)
}

func (o *options) addSelectors(c *linerate.Config) (trials []*trial, err error) {
	var keyTrial *trial
	if c.Key, keyTrial, err = o.keySelector(); err != nil {
		return nil, err
	}
	if c.Time, err = o.timeSelector(); err != nil {
		return nil, err
	}
	if c.Pass, err = matcher("pass", o.pass); err != nil {
		return nil, err
	}
	starts, err := matcher("record-start", o.recordStart)
	if starts == nil {
		return []*trial{keyTrial}, cmp.Or(err, o.checkSeparator())
	}
	recordTrial := &trial{complaint: "--record-start matches no line so far: they all count as one record"}
	c.RecordStart = func(line []byte) bool {
		found := starts(line)
		recordTrial.record(found)
		return found
	}
	return []*trial{keyTrial, recordTrial}, o.checkSeparator()
}

func (o *options) pipeNoun(pipe *linerate.Pipe) string {
	switch {
	case pipe.Unit() == linerate.Bytes:
		return "byte"
	case o.recordStart != "":
		return "record"
	}
	return "line"
}

func (o *options) explainPipeError(err error) error {
	switch {
	case errors.As(err, new(*linerate.TooLongError)) && o.recordStart != "":
		return failed(fmt.Errorf("the record at %w", err)).hint("check --record-start, or raise --max-line")
	case errors.As(err, new(*linerate.TooLongError)):
		return failed(err).hint("raise --max-line, or check that the input is lines (-z if they end in NUL)")
	case errors.Is(err, linerate.ErrNoTimes):
		return failed(fmt.Errorf("--time %s: %w in the first lines", o.time, err)).
			hint("point --time at it with a selector such as field:2 or json:ts, or describe it with --time-format")
	}
	return err
}
