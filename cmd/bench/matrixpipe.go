package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/linerate/selector"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/store/filestore"
)

// Where units wait the limit is never reached, and elsewhere its period is
// short, so that a run takes as long as its work and not as its limit.
const neverReached, mostlyDropping = "1000000000/s", "100/1ms"

// A pipeMode is one way to run a pipe, as flags and as a configuration. KEY
// stands for the input's selector.
type pipeMode struct {
	name, limit, flags string
	config             func(key string) linerate.Config
}

func pipeModes(storePath string) []pipeMode {
	return []pipeMode{
		{"wait", neverReached, "", func(string) linerate.Config { return linerate.Config{} }},
		{"drop", mostlyDropping, "--drop", func(string) linerate.Config { return linerate.Config{Drop: true} }},
		{"queue", mostlyDropping, "--drop --queue 100", func(string) linerate.Config {
			return linerate.Config{Drop: true, Shaping: shaper.Config{Queue: shaper.Cost{Units: 100}}}
		}},
		{"keys, wait", neverReached, "--key KEY", func(key string) linerate.Config { return linerate.Config{Key: keyBy(key)} }},
		{"keys, drop", "1/1ms", "--drop --key KEY", func(key string) linerate.Config { return linerate.Config{Drop: true, Key: keyBy(key)} }},
		{"pass", mostlyDropping, "--drop --pass ERROR", func(string) linerate.Config {
			return linerate.Config{Drop: true, Pass: must(selector.Compile("ERROR")).Match}
		}},
		{"records", neverReached, `--record-start ^\S`, func(string) linerate.Config {
			return linerate.Config{RecordStart: must(selector.Compile(`^\S`)).Match}
		}},
		{"event time", "100/s", "--drop --time auto", func(string) linerate.Config {
			return withAutoTime(linerate.Config{Drop: true})
		}},
		{"shared", neverReached, "--shared ./" + filepath.Base(storePath), func(string) linerate.Config {
			return linerate.Config{Shaping: shaper.Config{Sharing: shaper.Sharing{Store: filestore.New(storePath)}}}
		}},
		{"shared keys, wait", neverReached, "--key KEY --shared ./" + filepath.Base(storePath), func(key string) linerate.Config {
			return linerate.Config{Key: keyBy(key), Shaping: shaper.Config{Sharing: shaper.Sharing{Store: filestore.New(storePath)}}}
		}},
		// A leaky bucket drains its queue at the end, so the period must be short.
		{"shared keys, drop", "1/50ms", "--drop --key KEY --shared ./" + filepath.Base(storePath), func(key string) linerate.Config {
			return linerate.Config{Drop: true, Key: keyBy(key), Shaping: shaper.Config{Sharing: shaper.Sharing{Store: filestore.New(storePath)}}}
		}},
	}
}

// A pipeInput is a corpus, how much of it a trial reads, and the selector of its keys.
type pipeInput struct {
	name    string
	corpus  corpus
	usualMB float64
	key     string
}

func (b *bench) matrixStore() string { return filepath.Join(b.dir, "matrix.state") }

func pipeTrials(b *bench) (trials []trial) {
	for _, mode := range pipeModes(b.matrixStore()) {
		for _, in := range []pipeInput{
			{"1-byte lines", tinyLines, 0.2, "field:1"},
			{"logs", appLog, 10, "logfmt:user"},
			{"1 MB lines", hugeLines, 10, "field:2"},
		} {
			if mode.name != "event time" || in.corpus.name != tinyLines.name { // they have too few times
				trials = append(trials, b.pipeTrial(in, mode))
			}
		}
	}
	return append(trials, logTrials(b)...)
}

func (b *bench) pipeTrial(in pipeInput, mode pipeMode) trial {
	prepare := func(mb float64) (input string, err error) {
		os.Remove(b.matrixStore()) // which remembers the last run's algorithm
		return b.input(in.corpus, mb)
	}
	return trial{mode.name, in.name, in.usualMB, mode.flags == "--drop",
		func(algorithm shaper.Algorithm, mb float64) (time.Duration, error) {
			name, err := prepare(mb)
			if err != nil {
				return 0, err
			}
			return b.timeThrottle(fmt.Sprintf("-q -r %s -a %s %s %s", mode.limit, algorithm, strings.ReplaceAll(mode.flags, "KEY", in.key), name))
		},
		func(algorithm shaper.Algorithm, mb float64) (time.Duration, error) {
			name, err := prepare(mb)
			if err != nil {
				return 0, err
			}
			config := mode.config(in.key)
			config.Shaping.Limits, config.Shaping.Algorithm = []shaper.Limit{must(shaper.ParseLimit(mode.limit))}, algorithm
			return b.timePipe(config, name)
		},
	}
}

// timeThrottle runs the command with no shell, and discards its output.
func (b *bench) timeThrottle(args string) (time.Duration, error) {
	var stderr bytes.Buffer
	cmd := b.command(b.throttle, strings.Fields(args)...)
	cmd.Stderr = &stderr
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return 0, fmt.Errorf("throttle %s: %w\n%s", args, err, &stderr)
	}
	return time.Since(start), nil
}

// timePipe hands the library a plain io.Reader, where the command has a file.
func (b *bench) timePipe(config linerate.Config, name string) (time.Duration, error) {
	file, err := os.Open(filepath.Join(b.dir, name))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	if store := config.Shaping.Sharing.Store; store != nil {
		defer store.Close()
	}
	start := time.Now()
	pipe, err := linerate.New(io.Discard, config)
	if err == nil {
		err = pipe.Run(b.ctx, struct{ io.Reader }{file})
	}
	return time.Since(start), err
}

func keyBy(spec string) func(unit []byte) []byte { return keyOf(must(selector.Parse(spec, ""))) }

func keyOf(s *selector.Selector) func(unit []byte) []byte {
	pick := s.Func()
	return func(unit []byte) []byte {
		key, _ := pick(unit)
		return key
	}
}

// must is for parsing constants.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
