// Package control carries the commands of `throttle ctl` over a Unix socket.
// A connection holds one JSON request and one JSON reply.
package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
)

const (
	timeout    = 10 * time.Second // for a whole exchange
	maxMessage = 1 << 20
	maxPath    = 103 // the shortest sun_path among the systems we build for
)

// A Request is a command as the user typed it.
type Request struct {
	Command string            `json:"command"`
	Args    []string          `json:"args,omitempty"`
	Link    map[string]string `json:"link,omitempty"`  // the values of a link's flags, by name
	Reply   bool              `json:"reply,omitempty"` // set the limits on replies
	Total   bool              `json:"total,omitempty"` // set the cap on all keys
	JSON    bool              `json:"json,omitempty"`  // answer in JSON
}

// A Handler returns what the client is to print. The client gets the text of
// an error, and whether it is a [cli.Usage].
type Handler func(Request) (output string, err error)

// A Reply carries what a Handler has returned.
type Reply struct {
	Output string `json:"output,omitempty"`
	Error  string `json:"error,omitempty"`
	Usage  bool   `json:"usage,omitempty"`
}

// Serve answers requests in the background, at a socket that only this user can
// reach. It replaces a socket that nobody listens on, and nothing else.
//
// Stop removes the socket, unless something else has taken its place, and waits
// for the replies that are under way.
func Serve(path string, handle Handler) (stop func(), err error) {
	addr, err := address(path)
	if err != nil {
		return nil, err
	}
	if err := removeStale(addr); err != nil {
		return nil, err
	}
	listener, err := listenPrivately(addr)
	if err != nil {
		return nil, fmt.Errorf("cannot create %s: %w", path, cli.RootCause(err))
	}
	socket, err := os.Lstat(path)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	listener.SetUnlinkOnClose(false)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			if conn, err := listener.Accept(); err == nil {
				running.Go(func() { exchange(ctx, conn, handle) })
			} else if ctx.Err() == nil {
				time.Sleep(100 * time.Millisecond) // out of descriptors, for now
			}
		}
	})
	return func() {
		if now, err := os.Lstat(path); err == nil && os.SameFile(now, socket) {
			_ = os.Remove(path) // one that is left is stale, and the next start replaces it
		}
		cancel()
		_ = listener.Close()
		running.Wait()
	}, nil
}

func address(path string) (*net.UnixAddr, error) {
	if strings.HasPrefix(path, "@") {
		path = "./" + path // package net would make an abstract socket, open to everyone
	}
	if len(path) > maxPath {
		return nil, fmt.Errorf("%s is too long for a socket, which has %d bytes at most; use a shorter or relative path", path, maxPath)
	}
	return &net.UnixAddr{Net: "unix", Name: path}, nil
}

func removeStale(addr *net.UnixAddr) error {
	info, err := os.Lstat(addr.Name)
	if err != nil {
		return nil // nothing is there, or listening will say what is wrong
	}
	if info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%s exists and is not a socket, so it was left alone; name another path", addr.Name)
	}
	conn, err := net.DialUnix("unix", nil, addr)
	if errors.Is(err, errRefused) {
		return os.Remove(addr.Name)
	}
	if err == nil {
		_ = conn.Close()
	}
	return fmt.Errorf("%s is in use by another process; name another path", addr.Name)
}

func exchange(ctx context.Context, conn net.Conn, handle Handler) {
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(timeout))
	// A stop interrupts the wait for a request, but not the reply: it may be this
	// `set` that let the process finish.
	defer context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now()) })()

	var request Request
	if json.NewDecoder(io.LimitReader(conn, maxMessage)).Decode(&request) != nil {
		return
	}
	output, err := handle(request)
	answer := Reply{Output: output}
	if err != nil {
		failure, ok := errors.AsType[*cli.Failure](err)
		answer = Reply{Error: err.Error(), Usage: ok && failure.Status == cli.ExitUsage}
	}
	_ = json.NewEncoder(conn).Encode(answer) // a client that left needs no reply
}

// Call sends one request to the server at path. The error may be its Handler's.
func Call(path string, request Request) (Reply, error) {
	addr, err := address(path)
	if err != nil {
		return Reply{}, err
	}
	conn, err := net.DialUnix("unix", nil, addr)
	if err != nil {
		return Reply{}, fmt.Errorf("cannot reach %s: %w; is a throttle running with --control there?", path, cli.RootCause(err))
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(timeout))

	var answer Reply
	if err = json.NewEncoder(conn).Encode(request); err == nil {
		err = json.NewDecoder(io.LimitReader(conn, maxMessage)).Decode(&answer)
	}
	switch {
	case err != nil:
		return Reply{}, fmt.Errorf("no answer from %s: %w; is the process stopped, or not a throttle?", path, cli.RootCause(err))
	case answer.Usage:
		return Reply{}, cli.Usage(errors.New(answer.Error))
	case answer.Error != "":
		return Reply{}, errors.New(answer.Error)
	}
	return answer, nil
}
