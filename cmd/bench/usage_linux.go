package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// cpu returns the processor time that all the threads of a running process have used.
func (p *process) cpu() time.Duration {
	var used unix.Timespec
	check(unix.ClockGettime(int32(^p.Process.Pid<<3|2), &used)) // as clock_getcpuclockid(3) names it
	return time.Duration(used.Nano())
}

// wakeUps counts the times that one of its threads went to sleep, and so had to be woken.
func (p *process) wakeUps() (total float64) {
	for _, thread := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", p.Process.Pid))) {
		total += p.statusField(thread, "voluntary_ctxt_switches")
	}
	return total
}

func (p *process) peakMB() float64 {
	return p.statusField(fmt.Sprintf("/proc/%d/status", p.Process.Pid), "VmHWM") * 1024 / 1e6
}

func (p *process) statusField(path, name string) float64 {
	_, rest, found := strings.Cut(string(must(os.ReadFile(path))), "\n"+name+":")
	if !found {
		p.fail("ended early")
	}
	return numbers(strings.Fields(rest)[:1])[0]
}
