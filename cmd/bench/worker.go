package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/time/rate"

	"github.com/throttle/throttle/shaper"
)

// A workload is a use of the library in which every stream always has more to do.
// Ours and theirs each set up a worker, and return the endless loop of one stream.
type workload struct {
	call         string
	streams      int
	perSecond    float64 // for each stream
	download     bool    // its connections bring data, rather than take it
	ours, theirs func(*worker) func(stream int)
}

var workloads = []workload{
	{"NewWriter", 1, 10e3, false, ourWriter, theirWriter},
	{"NewWriter", 1, 100e6, false, ourWriter, theirWriter},
	{"NewWriter", 100, 64e3, false, ourWriter, theirWriter},
	{"NewReader", 100, 64e3, true, ourReader, theirReader},
	{"Limiter.Wait", 1, 10, false, ourWait, theirWait},
	{"Limiter.Wait", 1, 1000, false, ourWait, theirWait},
	{"Limiter.Wait", 1, 100_000, false, ourWait, theirWait},
	{"Limiter.Wait", 200, 5, false, ourWait, theirWait},
	{"Keyed.Wait", 500, 10, false, ourKeyedWait, theirKeyedWait},
	{"Shaper with a queue", 1, 1000, false, ourQueue, theirQueue},
	{"Shaper with a queue", 1, 100_000, false, ourQueue, theirQueue},
	{"Shaper with a queue", 500, 10, false, ourQueue, theirQueue},
}

func (w workload) name() string {
	each := figure(w.perSecond) + "/s"
	if strings.HasPrefix(w.call, "New") {
		each = byteRate(w.perSecond)
	}
	return fmt.Sprintf("%s, %d at %s", w.call, w.streams, each)
}

func byteRate(perSecond float64) string {
	return strings.ReplaceAll(humanize.SI(perSecond, "B/s"), " ", "")
}

// A tally counts units, and the writes or reads that moved them.
type tally struct{ units, writes atomic.Int64 }

func (t *tally) load() (units, writes int64) { return t.units.Load(), t.writes.Load() }

// workerVariable makes this program a worker. It holds the index of a workload,
// whether to run the peer's side, and the address of a server.
const workerVariable = "THROTTLE_BENCH_WORKER"

// A worker is a process that runs one side of a workload, so that all that it uses can be put down to that.
type worker struct {
	workload
	tally
	ctx    context.Context
	server string
}

// runWorker answers each line of its input with its tally.
func runWorker(job string) {
	ctx, cancel := context.WithCancel(context.Background()) // real callers' contexts can end
	defer cancel()
	w, index, peer := &worker{ctx: ctx}, 0, false
	must(fmt.Sscan(job, &index, &peer, &w.server))
	w.workload = workloads[index]
	setUp := w.ours
	if peer {
		setUp = w.theirs
	}
	loop := setUp(w)
	for stream := range w.streams {
		// Real clients do not start in step, which would let them share their wake-ups.
		time.AfterFunc(100*time.Millisecond*time.Duration(stream)/time.Duration(w.streams), func() { loop(stream) })
	}
	for questions := bufio.NewScanner(os.Stdin); questions.Scan(); {
		fmt.Println(w.load())
	}
}

// burst is 10 ms of the rate, for both sides. With less, x/time/rate would lose what it oversleeps.
func burst(perSecond float64) int { return max(1, int(perSecond/100)) }

func ourLimit(perSecond float64) shaper.Limit {
	return must(shaper.ParseLimit(fmt.Sprintf("%.f/s,token,burst=%d", perSecond, burst(perSecond))))
}

func theirLimiter(perSecond float64) *rate.Limiter {
	return rate.NewLimiter(rate.Limit(perSecond), burst(perSecond))
}

// repeat counts the calls of a function, without end.
func (w *worker) repeat(call func() error) {
	for {
		check(call())
		w.units.Add(1)
	}
}

// The streams share one Limiter.
func ourWait(w *worker) func(int) {
	l := must(shaper.NewLimiter(ourLimit(w.perSecond * float64(w.streams))))
	return func(int) { w.repeat(func() error { return l.Wait(w.ctx, 1) }) }
}

func theirWait(w *worker) func(int) {
	l := theirLimiter(w.perSecond * float64(w.streams))
	return func(int) { w.repeat(func() error { return l.Wait(w.ctx) }) }
}

func ourKeyedWait(w *worker) func(int) {
	keyed := must(shaper.NewKeyed(ourLimit(w.perSecond)))
	return func(stream int) {
		key := strconv.Itoa(stream)
		w.repeat(func() error { return keyed.Wait(w.ctx, key, 1) })
	}
}

func theirKeyedWait(w *worker) func(int) {
	var limiters sync.Map
	return func(stream int) {
		key := strconv.Itoa(stream)
		limiters.Store(key, theirLimiter(w.perSecond))
		w.repeat(func() error {
			l, _ := limiters.Load(key)
			return l.(*rate.Limiter).Wait(w.ctx)
		})
	}
}

func (w *worker) queueLength() int { return 10 * burst(w.perSecond) }

// ourQueue has a producer for each key, which keeps its queue full without overfilling it.
func ourQueue(w *worker) func(int) {
	type unit struct {
		key     []byte
		waiting chan struct{}
	}
	hooks := shaper.Hooks[*unit]{Forward: func(u *unit) {
		w.units.Add(1)
		<-u.waiting
	}}
	if w.streams > 1 {
		hooks.Key = func(u *unit) []byte { return u.key }
	}
	s := must(shaper.New(shaper.Config{Limits: []shaper.Limit{ourLimit(w.perSecond)}, Queue: shaper.Cost{Units: int64(w.queueLength())}}, hooks))
	return func(stream int) {
		u := &unit{[]byte(strconv.Itoa(stream)), make(chan struct{}, w.queueLength())}
		for {
			u.waiting <- struct{}{}
			s.Handle(u)
		}
	}
}

// theirQueue is a channel for each key, and a goroutine that takes from it at the rate.
func theirQueue(w *worker) func(int) {
	return func(stream int) {
		queue, l := make(chan int, w.queueLength()), theirLimiter(w.perSecond)
		go w.repeat(func() error {
			<-queue
			return l.Wait(w.ctx)
		})
		for {
			queue <- stream
		}
	}
}

// A countedConn adds what it moves to a tally.
type countedConn struct {
	conn net.Conn
	*tally
}

func (w *worker) dial() countedConn { return countedConn{must(net.Dial("tcp", w.server)), &w.tally} }

func (c countedConn) Read(p []byte) (int, error)  { return c.count(c.conn.Read(p)) }
func (c countedConn) Write(p []byte) (int, error) { return c.count(c.conn.Write(p)) }

func (c countedConn) count(n int, err error) (int, error) {
	c.units.Add(int64(n))
	c.writes.Add(1)
	return n, err
}

// copySize is that of io.Copy's buffer.
const copySize = 32 << 10

func (w *worker) ourByteLimiter() *shaper.Limiter {
	return must(shaper.NewLimiter(must(shaper.ParseLimit(byteRate(w.perSecond)))))
}

func ourWriter(w *worker) func(int) {
	return func(int) { move(shaper.NewWriter(w.ctx, w.dial(), w.ourByteLimiter()).Write) }
}

func ourReader(w *worker) func(int) {
	return func(int) { move(shaper.NewReader(w.ctx, w.dial(), w.ourByteLimiter()).Read) }
}

func theirWriter(w *worker) func(int) { return func(int) { w.moveInChunks(w.dial().Write) } }
func theirReader(w *worker) func(int) { return func(int) { w.moveInChunks(w.dial().Read) } }

func move(readOrWrite func([]byte) (int, error)) {
	for buffer := make([]byte, copySize); ; {
		must(readOrWrite(buffer))
	}
}

// moveInChunks is the usual wrapper around x/time/rate. Its chunks are 4 kB, or more at high rates.
func (w *worker) moveInChunks(readOrWrite func([]byte) (int, error)) {
	most := max(4096, burst(w.perSecond))
	l := rate.NewLimiter(rate.Limit(w.perSecond), most)
	move(func(p []byte) (int, error) {
		n := must(readOrWrite(p[:min(len(p), most)]))
		return n, l.WaitN(w.ctx, n)
	})
}
