package redisstore

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strconv"
)

// A dialFunc opens a connection to a server, for go-redis.
type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// tlsOptions are the URL's options that dialerFor reads. The first three are named as in redis-cli.
var tlsOptions = []string{"cacert", "cert", "key", "skip_verify"}

// dialerFor returns how to reach the servers of a URL.
func dialerFor(u *url.URL, query url.Values) (dialFunc, error) {
	if u.Scheme == "redis" {
		for _, option := range tlsOptions {
			if query.Has(option) {
				return nil, fmt.Errorf("&%s= is for TLS, so the Redis URL must begin with rediss://", option)
			}
		}
		return new(net.Dialer).DialContext, nil
	}
	config, err := tlsConfig(query)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		// A node may have a certificate of its own or, as hosted services have it,
		// the one for the URL's host. go-redis can check for only one of the two.
		conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, network, addr)
		if host, _, _ := net.SplitHostPort(addr); host == u.Hostname() || !errors.As(err, new(x509.HostnameError)) {
			return conn, err
		}
		named := config.Clone()
		named.ServerName = u.Hostname()
		if conn, namedErr := (&tls.Dialer{Config: named}).DialContext(ctx, network, addr); namedErr == nil {
			return conn, nil
		}
		return nil, err
	}, nil
}

func tlsConfig(query url.Values) (*tls.Config, error) {
	skip, err := strconv.ParseBool(cmp.Or(query.Get("skip_verify"), "false"))
	if err != nil {
		return nil, errMalformed
	}
	config := &tls.Config{InsecureSkipVerify: skip}
	if query.Has("cacert") {
		text, err := os.ReadFile(query.Get("cacert"))
		if err != nil {
			return nil, fmt.Errorf("&cacert=: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("&cacert=: %s has no certificate in PEM form", query.Get("cacert"))
		}
	}
	if query.Has("cert") || query.Has("key") {
		// Each connection reads the files, so that a renewed certificate needs no restart.
		certFile, keyFile := query.Get("cert"), cmp.Or(query.Get("key"), query.Get("cert"))
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
			return &certificate, err
		}
		if _, err := config.GetClientCertificate(nil); err != nil {
			return nil, fmt.Errorf("&cert= and &key= must name a client's certificate and its key, in PEM form: %w", err)
		}
	}
	return config, nil
}

// untilAnswered makes a dial last until the server has answered a PING, if only
// with a refusal. That serves twice:
//   - go-redis asks all Sentinels at once, and waits for the losers to give up. It
//     can cancel a dial but not a read, so one that hangs must do so in the dial.
//   - TLS 1.3 refuses a client's certificate after the handshake, and only a read tells why.
func untilAnswered(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
		_, _ = io.WriteString(conn, "*1\r\n$4\r\nPING\r\n") // if this fails, so does the read
		_, err = bufio.NewReader(conn).ReadSlice('\n')
		if !stop() || err != nil {
			_ = conn.Close()
			return nil, cmp.Or(ctx.Err(), err)
		}
		return conn, nil
	}
}
