package udp

import (
	"io"
	"os"

	"github.com/throttle/throttle/udp/internal/socket"
)

const (
	// atomicWrite is Linux's PIPE_BUF. A pipe takes a write of this size whole or
	// not at all, so a stop during a stall leaves no doubt about what was written.
	atomicWrite = 4096
	// fileWrite is for regular files, which do not stall.
	fileWrite = 256 << 10
)

// An output writes datagrams to a stream, each as a line.
type output struct {
	writer io.Writer
	ending byte
	failed func(error) // ends the relay

	buffer []byte
	ends   []int // of each datagram in buffer
	err    error
}

// batchSize returns how many bytes to write at a time.
func (o *output) batchSize() int {
	if file, ok := o.writer.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return fileWrite
		}
	}
	return atomicWrite
}

// send writes a batch, and sets the Err of each message that was not written whole.
func (o *output) send(batch []socket.Message) {
	o.buffer = o.buffer[:0]
	o.ends = o.ends[:0]
	for i := range batch {
		payload := batch[i].Payload
		o.buffer = append(o.buffer, payload...)
		if len(payload) == 0 || payload[len(payload)-1] != o.ending {
			o.buffer = append(o.buffer, o.ending)
		}
		o.ends = append(o.ends, len(o.buffer))
	}
	written := 0
	if o.err == nil {
		if written, o.err = o.writer.Write(o.buffer); o.err != nil {
			o.failed(o.err)
		}
	}
	for i, end := range o.ends {
		if end > written {
			batch[i].Err = o.err
		}
	}
}
