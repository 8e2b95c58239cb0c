package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
)

// An outputMode is a way for a pipe to deliver: to a reader that it waits for, or as datagrams.
type outputMode struct {
	name, flags string
	config      linerate.Config
}

func outputTrials(b *bench) (trials []trial) {
	for _, mode := range []outputMode{
		{"unread", "--unread 1000 | cat", linerate.Config{Unread: 1000}},
		{"to", "--to $port", linerate.Config{}},
		{"packets", "--to $port --packet-size 1316", linerate.Config{PacketSize: 1316}},
	} {
		for _, in := range []struct {
			name    string
			corpus  corpus
			usualMB float64
		}{{"1-byte lines", tinyLines, 0.1}, {"logs", appLog, 2}} {
			face := func(run func(outputMode, shaper.Algorithm, string, int) error) func(shaper.Algorithm, float64) (time.Duration, error) {
				return func(algorithm shaper.Algorithm, mb float64) (time.Duration, error) {
					name, err := b.input(in.corpus, mb)
					sink, port, sinkErr := listenInVain()
					if err = cmp.Or(err, sinkErr); err != nil {
						return 0, err
					}
					defer sink.Close()
					start := time.Now()
					err = run(mode, algorithm, name, port)
					return time.Since(start), err
				}
			}
			trials = append(trials, trial{mode: mode.name, input: in.name, usualMB: in.usualMB, command: face(b.deliverByCommand), library: face(b.deliverByLibrary)})
		}
	}
	return trials
}

func (b *bench) deliverByCommand(mode outputMode, algorithm shaper.Algorithm, name string, port int) error {
	_, err := b.run(fmt.Sprintf("port=%d; throttle -r %s -a %s %s %s", port, neverReached, algorithm, name, mode.flags))
	return err
}

func (b *bench) deliverByLibrary(mode outputMode, algorithm shaper.Algorithm, name string, port int) error {
	file, err := os.Open(filepath.Join(b.dir, name))
	if err != nil {
		return err
	}
	defer file.Close()
	config := mode.config
	config.Shaping = shaper.Config{Limits: []shaper.Limit{must(shaper.ParseLimit(neverReached))}, Algorithm: algorithm}
	if config.Unread > 0 {
		reader, writer, err := os.Pipe()
		if err != nil {
			return err
		}
		var reading sync.WaitGroup
		reading.Go(func() {
			_, _ = io.Copy(io.Discard, reader) // Run reports a reader that has gone
			reader.Close()
		})
		defer reading.Wait()
		defer writer.Close()
		return must(linerate.New(writer, config)).Run(b.ctx, file)
	}
	sender, err := udp.Dial(b.ctx, udp.SenderConfig{To: must(udp.ParseAddr(fmt.Sprint(port)))})
	if err != nil {
		return err
	}
	defer sender.Close()
	return must(linerate.NewSending(sender, config)).Run(b.ctx, file)
}
