package main

import (
	"cmp"
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/store/redisstore"
)

// A redisServer is ours, on loopback, and saves nothing.
type redisServer struct {
	*bench
	port    string
	process *exec.Cmd
}

func (b *bench) startRedis() (*redisServer, error) {
	free, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	r := &redisServer{bench: b, port: strconv.Itoa(free.Addr().(*net.TCPAddr).Port)}
	if err := free.Close(); err != nil {
		return nil, err
	}
	return r, r.start()
}

func (r *redisServer) start() (err error) {
	r.process = r.command("redis-server", "--bind", "127.0.0.1", "--port", r.port, "--save", "")
	if err := r.process.Start(); err != nil {
		return err
	}
	for range 500 {
		var conn net.Conn
		if conn, err = net.Dial("tcp", "127.0.0.1:"+r.port); err == nil {
			return conn.Close()
		}
		time.Sleep(10 * time.Millisecond)
	}
	r.kill()
	return fmt.Errorf("redis-server did not start: %w", err)
}

func (r *redisServer) kill() {
	if r.process.Process != nil {
		_ = r.process.Process.Kill()
		_ = r.process.Wait() // it reports the kill
	}
}

func (r *redisServer) url(name string) string {
	return "redis://127.0.0.1:" + r.port + "/0?name=" + name
}

// roundTrips is how many INCRs one client gets through in a second.
func (r *redisServer) roundTrips() (float64, error) {
	out, err := r.command("redis-benchmark", "-h", "127.0.0.1", "-p", r.port, "-c", "1", "-t", "incr", "-n", "20000", "--csv").Output()
	if err != nil {
		return 0, err
	}
	_, figures, _ := strings.Cut(string(out), `"INCR","`)
	perSecond, _, _ := strings.Cut(figures, `"`)
	return strconv.ParseFloat(perSecond, 64)
}

func (r *redisServer) decisions() error {
	if !r.has("redis-benchmark") {
		return nil
	}
	for _, c := range []struct {
		work    string
		measure func() (float64, error)
	}{
		{"`Allow` through Redis, allowing", func() (float64, error) { return r.allowRate("allowing", 1e9) }},
		{"`Allow` through Redis, refusing", func() (float64, error) { return r.allowRate("refusing", 1e5) }},
		{"a pipe through Redis, line by line", r.pipeRate},
	} {
		if !r.wants(c.work) {
			continue
		}
		var ours, theirs []float64
		for range r.rounds {
			our, errOurs := c.measure()
			their, errTheirs := r.roundTrips()
			if err := cmp.Or(errOurs, errTheirs); err != nil {
				return err
			}
			ours, theirs = append(ours, our), append(theirs, their)
		}
		r.add(row{c.work, moreIsBetter("decisions/s"), percentile(ours, 50), "INCR", percentile(theirs, 50), timesPeer(10)})
	}
	return nil
}

func (r *redisServer) allowRate(name string, perSecond int64) (float64, error) {
	store, err := redisstore.Open(r.url(name), "")
	if err != nil {
		return 0, err
	}
	defer store.Close()
	var away error
	limiter, err := shaper.NewLimiter(shaper.Limit{Count: perSecond, Period: time.Second},
		shaper.Sharing{Store: store, Notify: func(err error) { away = cmp.Or(away, err) }})
	if err != nil {
		return 0, err
	}
	nanos := nanosPerCall(1, func(int) { limiter.Allow() })
	return 1e9 / nanos, cmp.Or(limiter.Close(), away)
}

// pipeRate uses a key, so that each line is judged by itself.
func (r *redisServer) pipeRate() (float64, error) {
	const lines = 3_000_000
	if _, err := r.run(fmt.Sprintf("head -n %d <(yes) > lines", lines)); err != nil {
		return 0, err
	}
	took, err := r.run(fmt.Sprintf("throttle -k line -r unlimited --total 1000000000/s --drop --shared '%s' lines | cmp - lines", r.url("pipe")))
	return lines / took.Seconds(), err
}
