package linerate

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/throttle/throttle/linerate/internal/stream"
)

// quiet is the silence after which what is held for more input is let go.
const quiet = 200 * time.Millisecond

// A framer cuts the input into units and hands them to the Shaper.
type framer interface {
	// frame hands over the units that have become complete. After silence, or
	// at the end, it lets go of more.
	frame(why event) error
	// holding reports whether silence would let anything go.
	holding() bool
	// midLine reports whether the output ends in a part of a line.
	midLine() bool
}

type event uint8

const (
	arrival event = iota
	silence
	ending
)

// consume frames src until it ends.
func (p *Pipe) consume(ctx context.Context, src io.Reader, stop func()) error {
	if err := p.in.Open(ctx, src); err != nil {
		return err
	}
	defer p.in.Close()
	for {
		timeout := stream.Forever
		if p.framer.holding() {
			timeout = quiet
		}
		err := p.in.Fill(ctx, timeout)
		switch {
		case errors.Is(err, io.EOF):
			return p.endSource()
		case ctx.Err() != nil:
			stop()
			return cmp.Or(p.windDown(context.WithoutCancel(ctx)), context.Cause(ctx))
		case err == nil:
			err = p.framer.frame(arrival)
		case errors.Is(err, stream.ErrTimeout):
			err = p.framer.frame(silence)
		}
		if err != nil {
			return err
		}
	}
}

// windDown drops what has been read, and reads on for a moment if the output
// or the dropped lines would otherwise end in half a line.
func (p *Pipe) windDown(ctx context.Context) error {
	deadline := time.Now().Add(2 * quiet)
	inTime := func() bool { return time.Now().Before(deadline) }
	err := p.framer.frame(arrival)
	for err == nil && p.framer.midLine() && inTime() && p.in.Fill(ctx, quiet) == nil {
		err = p.framer.frame(arrival)
	}
	if p.config.Dropped != nil && p.config.Unit == Lines && p.config.PacketSize == 0 {
		// Byte by byte, so as not to start on the next line.
		p.in.Load()
		for p.endsInsideLine() && inTime() && p.in.FillByte(ctx, quiet) == nil {
			continue
		}
	}
	return err
}

func (p *Pipe) endsInsideLine() bool {
	return p.in.Start < p.in.End && p.in.Bytes(p.in.End-1, p.in.End)[0] != p.delimiter
}
