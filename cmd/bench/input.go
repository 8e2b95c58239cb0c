package main

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A corpus is a kind of input. Its content is seeded, and so the same in every run.
type corpus struct {
	name  string
	write func(w *bufio.Writer, s *source) int // writes one entry, and returns its length
}

var (
	accessLog   = corpus{"access", writeAccess} // nginx's combined format
	jsonLog     = corpus{"json", writeJSON}
	appLog      = corpus{"app", writeApp} // logfmt after a time and a level, with Java stack traces
	csvTable    = corpus{"csv", writeCSV}
	metricLines = corpus{"metrics", writeMetric} // StatsD, all of one length
)

// input returns the name, within b.dir, of a file of whole entries that is
// about mb megabytes long. The file is written on first use.
func (b *bench) input(c corpus, mb float64) string {
	name := fmt.Sprintf("%s-%gMB.log", c.name, mb)
	file, err := os.OpenFile(filepath.Join(b.dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, os.ErrExist) {
		return name
	}
	w, s := bufio.NewWriterSize(must(file, err), 1<<20), newSource()
	for size := 0; size < int(mb*1e6) && b.ctx.Err() == nil; s.entries++ {
		size += max(c.write(w, s), 1)
	}
	// Without the sync, the kernel would write the file back during a measurement.
	check(errors.Join(w.Flush(), file.Sync(), file.Close()))
	return name
}

func (b *bench) read(name string) []byte { return must(os.ReadFile(filepath.Join(b.dir, name))) }

func (b *bench) write(name string, data []byte) (path string) {
	path = filepath.Join(b.dir, name)
	check(os.WriteFile(path, data, 0o600))
	return path
}

// A source draws the parts of log entries.
type source struct {
	*rand.Rand
	clients *rand.Zipf // a few are busy, and most are seen once or twice
	now     time.Time
	entries int
}

func newSource() *source {
	r := rand.New(rand.NewPCG(1, 2))
	return &source{r, rand.NewZipf(r, 1.1, 4, 50_000), time.Date(2026, 3, 14, 9, 0, 0, 0, time.UTC), 0}
}

// time advances by a thousand entries a second, each logged up to two seconds late.
func (s *source) time() time.Time {
	s.now = s.now.Add(time.Duration(s.ExpFloat64() * float64(time.Millisecond)))
	return s.now.Add(-time.Duration(s.Int64N(int64(2 * time.Second))))
}

func (s *source) address() string {
	n := uint32(s.clients.Uint64()+1) * 2654435761 // scatters neighbours
	return fmt.Sprintf("%d.%d.%d.%d", n>>24, n>>16&255, n>>8&255, n&255)
}

func (s *source) level() string {
	if s.IntN(50) == 0 {
		return s.oneOf("ERROR", "ERROR", "ERROR", "FATAL")
	}
	return s.oneOf("INFO", "INFO", "INFO", "DEBUG", "WARN")
}

func (s *source) path() string {
	return fmt.Sprintf(s.oneOf("/api/v2/orders/%d", "/static/js/app.%x.js", "/blog/%d/comments?page=2&sort=newest",
		"/images/products/large/%d.jpg", "/?ref=%d"), s.IntN(1e6))
}

func (s *source) message() string {
	return s.oneOf("request completed", "cache miss, fetching from the origin", "retrying after a timeout",
		"connection reset by peer", "Session refreshed", "slow query on table orders took longer than expected")
}

func (s *source) oneOf(choices ...string) string { return choices[s.IntN(len(choices))] }

func writeAccess(w *bufio.Writer, s *source) int {
	n, _ := fmt.Fprintf(w, "%s - - [%s] \"%s %s HTTP/1.1\" %s %d \"%s\" \"%s\"\n",
		s.address(), s.time().Format("02/Jan/2006:15:04:05 -0700"), s.oneOf("GET", "GET", "GET", "POST"), s.path(),
		s.oneOf("200", "200", "200", "200", "304", "404"), s.IntN(90_000),
		s.oneOf("-", "https://www.example.com/", "https://www.example.org/search?q=rate+limit"),
		s.oneOf("curl/8.5.0", "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0",
			"Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/126.0.0.0 Safari/537.36"))
	return n
}

func writeJSON(w *bufio.Writer, s *source) int {
	n, _ := fmt.Fprintf(w, `{"ts":%q,"level":%q,"msg":%q,"http":{"client":%q,"path":%q,"ms":%.2f},`+
		`"kubernetes":{"namespace":"shop","pod":"web-%d"},"trace":"%016x"}`+"\n",
		s.time().Format(time.RFC3339Nano), s.level(), s.message(), s.address(), s.path(), s.ExpFloat64()*20,
		s.clients.Uint64()%300, s.Uint64())
	return n
}

func writeApp(w *bufio.Writer, s *source) int {
	level := s.level()
	n, _ := fmt.Fprintf(w, "%s %s [worker-%d] msg=%q user=u%d path=%q took=%dms\n",
		s.time().Format("2006-01-02 15:04:05,000"), level, s.IntN(16), s.message(), s.clients.Uint64(), s.path(), s.IntN(900))
	if level == "ERROR" {
		for range 5 + s.IntN(20) {
			class := s.oneOf("OrderService", "ConnectionPool", "RequestFilter")
			m, _ := fmt.Fprintf(w, "\tat com.example.shop.%s.handle(%[1]s.java:%d)\n", class, s.IntN(500))
			n += m
		}
	}
	return n
}

// writeCSV quotes the cells that have a comma, as spreadsheets do.
func writeCSV(w *bufio.Writer, s *source) int {
	if s.entries == 0 {
		n, _ := fmt.Fprintln(w, "time,level,user,tokens,message,path")
		return n
	}
	message := s.message()
	if strings.Contains(message, ",") {
		message = `"` + message + `"`
	}
	n, _ := fmt.Fprintf(w, "%s,%s,u%d,%d,%s,%s\n", s.time().Format(time.RFC3339), s.level(), s.clients.Uint64(), s.IntN(4000), message, s.path())
	return n
}

func writeMetric(w *bufio.Writer, s *source) int {
	n, _ := fmt.Fprintf(w, "app.api.host%03d.requests.latency:%04d|ms\n", s.IntN(1000), s.IntN(10000))
	return n
}
