//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/time/rate"
)

// A mockAPI has users 1 to 500, and every fault that the recipes of docs/run.md must survive.
type mockAPI struct {
	limit *rate.Limiter

	mu                sync.Mutex
	tries             map[int]int
	requests, refused int
	halfway           chan struct{}
}

func isMissing(id int) bool { return id%50 == 0 || id > 300 && id <= 320 }
func isBadID(id int) bool   { return isMissing(id) || id == 13 || id == 17 }

func (m *mockAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id, _ := strconv.Atoi(path.Base(r.URL.Path))
	allowed := m.limit.Allow()
	m.mu.Lock()
	if m.requests++; m.requests == 300 {
		close(m.halfway)
	}
	if allowed {
		m.tries[id]++
	} else {
		m.refused++
	}
	first, refused := m.tries[id] == 1, m.refused
	m.mu.Unlock()

	switch {
	case !allowed:
		if refused%2 == 1 {
			w.Header().Set("Retry-After", "0.05")
		}
		http.Error(w, "slow down", http.StatusTooManyRequests)
	case id == 0 || isMissing(id):
		http.NotFound(w, r)
	case id == 13 || first && id%70 == 3:
		http.Error(w, "oops", http.StatusInternalServerError)
	case first && id%200 == 7:
		<-r.Context().Done()
	case id == 17 || first && id%200 == 11: // half a download
		w.Header().Set("Content-Length", "100")
		fmt.Fprint(w, `{"id": `)
	default:
		fmt.Fprintf(w, "{\n  \"id\": %d,\n  \"mail\": \"a=b\"\n}", id)
	}
}

// recipe returns the command of docs/run.md that has marker, aimed at api and made quicker.
func recipe(t *testing.T, marker string, api *mockAPI) (dir string, command func() *exec.Cmd) {
	needs(t, "bash", "curl")
	page, err := os.ReadFile("../../docs/run.md")
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	blocks := fencedBlock.FindAllStringSubmatch(string(page), -1)
	block := blocks[slices.IndexFunc(blocks, func(b []string) bool { return strings.Contains(b[3], marker) })]
	script := strings.NewReplacer("https://api.example.com", server.URL, "18/s", "400/s", "30s", "1s").Replace(block[3])
	dir = t.TempDir()
	return dir, func() *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), "bash", "-c", "exec "+script)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "XDG_STATE_HOME="+dir, "GORACE=atexit_sleep_ms=0", "no_proxy=127.0.0.1")
		return cmd
	}
}

func newMockAPI(limit rate.Limit) *mockAPI {
	return &mockAPI{limit: rate.NewLimiter(limit, 10), tries: map[int]int{}, halfway: make(chan struct{})}
}

func fileText(dir, name string) string {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	return string(text)
}

func TestTheFirstRecipeSavesOnlyWholeDownloads(t *testing.T) {
	t.Parallel()
	api := newMockAPI(rate.Inf)
	dir, command := recipe(t, "ids.txt", api)
	if err := os.WriteFile(filepath.Join(dir, "ids.txt"), []byte("1\n7\n17\n50\n[1-50]\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	out, _ := command().CombinedOutput()
	saved, _ := filepath.Glob(filepath.Join(dir, "*.json"))
	failed := slices.Sorted(strings.FieldsSeq(fileText(dir, "bad.txt")))
	if len(saved) != 1 || fileText(dir, "done.txt") != "1\n" || fmt.Sprint(failed) != "[17 50 7 [1-50]]" || api.requests != 5 {
		t.Errorf("%d requests saved %v, and %v failed:\n%s", api.requests, saved, failed, out)
	}
}

func TestTheRetryRecipeFetchesATableAcrossAnInterrupt(t *testing.T) {
	t.Parallel()
	api := newMockAPI(120)
	dir, command := recipe(t, "users.csv", api)
	table, wantFailed := "name,id\r\n", "name,id\n"
	var want []int
	for id := 1; id <= 500; id++ {
		row := fmt.Sprintf(`"Doe, %d",%[1]d`, id)
		if table += row + "\r\n"; isBadID(id) {
			wantFailed += row + "\n"
		} else {
			want = append(want, id)
		}
	}
	if err := os.WriteFile(filepath.Join(dir, "users.csv"), []byte(table), 0o600); err != nil {
		t.Fatal(err)
	}

	var messages bytes.Buffer
	first := command()
	first.Stderr = &messages
	if err := first.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		select {
		case <-api.halfway:
			_ = first.Process.Signal(syscall.SIGTERM)
		case <-t.Context().Done():
		}
	}()
	if err := first.Wait(); fmt.Sprint(err) != "signal: terminated" {
		t.Fatalf("the first run ended with %v:\n%s", err, &messages)
	}
	if out, err := command().CombinedOutput(); fmt.Sprint(err) != "exit status 123" {
		t.Fatalf("the second run ended with %v:\n%s", err, out)
	}

	var got []int
	for documents := json.NewDecoder(strings.NewReader(fileText(dir, "users.json"))); documents.More(); {
		var user struct{ ID int }
		if err := documents.Decode(&user); err != nil {
			t.Fatal(err)
		}
		got = append(got, user.ID)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the output has the users %v", got)
	}
	if failed := fileText(dir, "bad.csv"); failed != wantFailed {
		t.Errorf("bad.csv has:\n%s", failed)
	}
	t.Logf("%d requests, %d refused", api.requests, api.refused)
}
