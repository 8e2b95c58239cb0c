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

// limitByAddress answers 429, with Retry-After, to a client that is over its limit.
func limitByAddress(clients *shaper.Keyed, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		address, _, _ := net.SplitHostPort(r.RemoteAddr)
		if d := clients.Allow(address); !d.OK {
			w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(d.RetryAfter.Seconds()))))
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

	for range 3 {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(response.Code, response.Header()["Retry-After"])
	}
	// Output:
	// 200 []
	// 200 []
	// 429 [60]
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
