package shaper_test

import (
	"fmt"
	"log"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"time"

	"github.com/throttle/throttle/shaper"
)

// limitByAddress tells each client its quota, and answers 429 to one that is over it.
func limitByAddress(clients *shaper.Keyed, next http.Handler) http.Handler {
	seconds := func(d time.Duration) string { return strconv.Itoa(int(math.Ceil(d.Seconds()))) }
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		address, _, _ := net.SplitHostPort(r.RemoteAddr)
		d := clients.Allow(address)
		w.Header().Set("RateLimit-Limit", strconv.FormatInt(d.Limit, 10))
		w.Header().Set("RateLimit-Remaining", strconv.FormatInt(d.Remaining, 10))
		w.Header().Set("RateLimit-Reset", seconds(d.Reset))
		if !d.OK {
			w.Header().Set("Retry-After", seconds(d.RetryAfter))
			http.Error(w, "too many requests", http.StatusTooManyRequests)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func Example_httpMiddleware() {
	clients, err := shaper.NewKeyed(shaper.Limit{Count: 2, Period: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	handler := limitByAddress(clients, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "hello")
	}))

	get := func() {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil)) // from 192.0.2.1
		h := response.Header()
		fmt.Printf("%d: %s of %s left, whole in %s s\n", response.Code, h.Get("RateLimit-Remaining"), h.Get("RateLimit-Limit"), h.Get("RateLimit-Reset"))
	}
	for range 3 {
		get()
	}
	// The client buys a larger plan. What it has spent stays spent.
	if err := clients.UpdateKey("192.0.2.1", shaper.Limit{Count: 10, Period: time.Minute}); err != nil {
		log.Fatal(err)
	}
	get()
	// Output:
	// 200: 1 of 2 left, whole in 60 s
	// 200: 0 of 2 left, whole in 60 s
	// 429: 0 of 2 left, whole in 60 s
	// 200: 7 of 10 left, whole in 60 s
}

// A politeTransport makes each request wait for its host's turn.
type politeTransport struct {
	hosts *shaper.Keyed
	next  http.RoundTripper
}

func (t politeTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := t.hosts.Wait(r.Context(), r.URL.Host, 1); err != nil {
		if r.Body != nil {
			r.Body.Close() // a RoundTripper must, even when it fails
		}
		return nil, err
	}
	return t.next.RoundTrip(r)
}

func Example_httpClient() {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()

	hosts, err := shaper.NewKeyed(shaper.Limit{Count: 50, Period: time.Second, Algorithm: shaper.LeakyBucket})
	if err != nil {
		log.Fatal(err)
	}
	client := &http.Client{Transport: politeTransport{hosts, server.Client().Transport}}

	start := time.Now()
	for range 6 {
		response, err := client.Get(server.URL)
		if err != nil {
			log.Fatal(err)
		}
		response.Body.Close()
	}
	fmt.Println("five gaps of 20 ms:", time.Since(start) >= 100*time.Millisecond)
	// Output: five gaps of 20 ms: true
}
