//go:build unix

package main

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/throttle/throttle/cmd/throttle/internal/control"
	"github.com/throttle/throttle/udp/capture"
)

func TestAFlagOfAnotherCommandIsRefused(t *testing.T) {
	for _, owner := range program.All() {
		for _, f := range owner.Flags() {
			for _, c := range program.All() {
				if c.Flags().Has(f.Name) {
					continue
				}
				if _, _, err := program.Parse(c, []string{"--" + f.Name}); !strings.Contains(fmt.Sprint(err), "does not apply") {
					t.Errorf("%s --%s: got %v, want a refusal", c.Title(), f.Name, err)
				}
			}
		}
	}
}

// A misspelt name in the table would let a conflict through.
func TestTheTableNamesOnlyFlagsThatExist(t *testing.T) {
	exists := map[string]bool{"": true}
	for _, c := range program.All() {
		for _, f := range c.Flags() {
			exists[f.Name] = true
		}
	}
	for _, c := range program.All() {
		for _, f := range c.Flags() {
			for _, other := range append([]string{f.Needs}, f.Excludes...) {
				if name, _, _ := strings.Cut(other, " "); !exists[name] {
					t.Errorf("%s --%s names --%s, which no command has", c.Title(), f.Name, other)
				}
			}
		}
	}
}

func TestOnlyListsTakeASecondValue(t *testing.T) {
	// Limits add up, and a burst is given once for each measure.
	lists := strings.Fields("rate total pass key rate-for reply-rate reply-total fallback burst")
	for _, c := range program.All() {
		for _, f := range c.Flags() {
			if f.Repeats && !slices.Contains(lists, f.Name) {
				t.Errorf("%s --%s repeats", c.Title(), f.Name)
			}
		}
	}
	for args, refused := range map[string]bool{
		"--dropped a --dropped b": true, "--dropped a --dropped a": false, "-d --drop=oldest": true, "-q -q": false,
		"-b 5 -b 9": true, "-b 5 -b 9kB": false, "-r 1/s -r 9/h": false,
	} {
		if _, _, err := program.Parse(program.Pipe, strings.Fields(args)); (err != nil) != refused {
			t.Errorf("%s: got %v, want refused to be %t", args, err, refused)
		}
	}
}

// An effect is a row of testdata/flags.txt, for one command.
type effect struct {
	command       string
	flag, context []string
	want          *regexp.Regexp
}

func readEffects(t *testing.T) (effects []effect) {
	text, err := os.ReadFile("testdata/flags.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		cells := strings.SplitN(line, " | ", 4)
		if line[0] == '#' || len(cells) < 4 {
			continue
		}
		for command := range strings.FieldsSeq(cells[1]) {
			want := regexp.MustCompile(strings.TrimSpace(cells[3]))
			effects = append(effects, effect{command, strings.Fields(cells[0]), strings.Fields(cells[2]), want})
		}
	}
	return effects
}

func (e effect) name() string {
	name, _, _ := strings.Cut(e.flag[0], "=")
	return e.command + " " + name
}

func TestEachFlagChangesWhatHappens(t *testing.T) {
	effects := readEffects(t)
	for _, c := range program.All() {
		for _, f := range c.Flags().Without("help", "version") {
			name := cmp.Or(c.Name, "pipe") + " --" + f.Name
			if !slices.ContainsFunc(effects, func(e effect) bool { return e.name() == name }) {
				t.Errorf("testdata/flags.txt has no row that shows what %s does", name)
			}
		}
	}
	// These mostly sleep, so more run at once than t.Parallel would allow.
	var group errgroup.Group
	group.SetLimit(8)
	for _, e := range effects {
		group.Go(func() error {
			t.Run(e.name(), e.check)
			return nil
		})
	}
	_ = group.Wait()
}

func (e effect) check(t *testing.T) {
	if reason, ok := strings.CutPrefix(e.want.String(), "SKIP "); ok {
		t.Skip(reason)
	}
	start := time.Now()
	if seen := e.observe(t, e.flag, e.want.MatchString); !e.want.MatchString(seen) {
		t.Fatalf("with the flag, there is no %s in:\n%.3000s", e.want, seen)
	}
	// On its way to other totals, the command may pass through the wanted ones.
	asLong := time.Now().Add(time.Since(start) + 20*time.Millisecond)
	staysAway := func(seen string) bool {
		return !e.want.MatchString(seen) && (time.Now().After(asLong) || hasEnded.MatchString(seen))
	}
	if seen := e.observe(t, nil, staysAway); e.want.MatchString(seen) {
		t.Fatalf("without the flag, there is %s too:\n%.3000s", e.want, seen)
	}
}

// sampleUnits are the input of every command: as lines, as datagrams and as a capture.
var sampleUnits = []string{
	"a,x 1 2026-03-14T09:00:00Z", "a,y 2 2026-03-14T09:00:02Z", "a,y 3 2026-03-14T09:00:01Z",
	"b,x 4 2026-03-14T09:00:03Z", "b,x 5 2026-03-14T09:00:04Z", "c,x 6 2026-03-14T11:00:00Z",
}

// observe runs the command until enough has been seen, or for 30 s.
// It returns the output, the totals, the files that were made and the exit status.
func (e effect) observe(t *testing.T, flag []string, enough func(seen string) bool) string {
	dir := shortTempDir(t)
	var out lockedBuffer
	server := startEchoServer(t, &out)
	writeSamples(t, dir)

	cmd := exec.Command("throttle", e.args(flag, server)...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GORACE=atexit_sleep_ms=0", "XDG_STATE_HOME="+dir)
	cmd.Stdin = strings.NewReader(strings.Join(sampleUnits, "\n") + "\n")
	cmd.Stdout, cmd.Stderr = &out, &out
	cmd.WaitDelay = time.Second
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the status is part of what is observed
		fmt.Fprintln(&out, cmd.ProcessState)
		close(ended)
	}()
	defer func() {
		_ = cmd.Process.Kill()
		<-ended
	}()

	sent := false
	for deadline := time.Now().Add(30 * time.Second); ; {
		time.Sleep(10 * time.Millisecond)
		status, _ := control.Call(filepath.Join(dir, "sock"), control.Request{Command: "status", JSON: true})
		seen := out.String() + status.Output + listFiles(dir)
		if enough(seen) || time.Now().After(deadline) {
			return seen
		}
		if relay := listeningOn.FindStringSubmatch(seen); relay != nil && !sent {
			sent = true
			sendSamples(t, relay[1])
			if slices.Contains(e.flag, "--stats") {
				_ = cmd.Process.Signal(syscall.SIGTERM) // a relay prints them as it ends
			}
		}
	}
}

var (
	listeningOn = regexp.MustCompile(`listening on (\S+)\n`)
	hasEnded    = regexp.MustCompile(`(?m)^exit status \d+$`)
)

// args adds to the row what the command always needs, unless the row speaks of that itself.
func (e effect) args(flag []string, server string) []string {
	usual := map[string][]string{
		"pipe":    {"--stats=json", "--control=sock"},
		"run":     {"--stats=json", "--control=sock"},
		"udp":     {"--listen=0", "--to=SERVER", "--control=sock"},
		"pcap":    {"--stats=json", "--output=out.pcap", "in.pcap"},
		"compare": {"--json"},
		"take":    {"--shared=./store"},
	}[e.command]
	row := slices.Concat(e.flag, e.context)
	usual = slices.DeleteFunc(usual, func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return slices.Contains(row, name) || name == "--output" && slices.Contains(row, "--to")
	})
	args := slices.Concat(usual, flag, e.context)
	if e.command == "run" && !slices.Contains(args, "--") {
		args = append(args, "--", "echo")
	}
	if e.command != "pipe" {
		args = slices.Insert(args, 0, e.command)
	}
	return strings.Fields(strings.ReplaceAll(strings.Join(args, " "), "SERVER", server))
}

// shortTempDir is for a socket, whose path would be too long in t.TempDir.
func shortTempDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "flags")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// writeSamples writes in.pcap: the sample units, 10 ms apart, and a reply to the last.
func writeSamples(t *testing.T, dir string) {
	recorder, err := capture.NewRecorder(filepath.Join(dir, "in.pcap"), nil)
	if err != nil {
		t.Fatal(err)
	}
	client, server := netip.MustParseAddrPort("127.0.0.2:4000"), netip.MustParseAddrPort("127.0.0.1:9")
	for i, unit := range sampleUnits {
		recorder.Record(time.Unix(1_700_000_000, int64(i)*1e7), client, server, []byte(unit+"\n"))
	}
	recorder.Record(time.Unix(1_700_000_000, 6e7), server, client, []byte("a,x reply"))
	if err := recorder.Close(); err != nil {
		t.Fatal(err)
	}
}

// sendSamples sends each sample unit from a client of its own.
func sendSamples(t *testing.T, relay string) {
	for _, unit := range sampleUnits {
		conn, err := net.Dial("udp", relay)
		if err == nil {
			t.Cleanup(func() { conn.Close() })
			_, err = io.WriteString(conn, unit+"\n")
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

// startEchoServer returns the address of a server that logs and returns each datagram.
func startEchoServer(t *testing.T, log io.Writer) string {
	conn, err := listenOnLoopback()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	go func() {
		buf := make([]byte, 2048)
		for {
			n, from, err := conn.ReadFromUDP(buf)
			if err != nil {
				return
			}
			fmt.Fprintf(log, "server got %q\n", buf[:n])
			_, _ = conn.WriteToUDP(buf[:n], from)
		}
	}()
	return conn.LocalAddr().String()
}

func listFiles(dir string) (list string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		list += "file " + entry.Name() + "\n"
	}
	return list
}

type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
