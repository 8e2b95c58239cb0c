package redisstore

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper/store"
	"github.com/throttle/throttle/shaper/store/storetest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// writeEverywhere writes enough keys to reach every shard, in the time that a take has.
func writeEverywhere(t *testing.T, s *Store) error {
	requests := []store.Request{{Name: store.Main, State: []byte("x"), Keep: time.Hour}}
	for i := range 30 {
		requests = append(requests, store.Request{Name: strconv.Itoa(i), State: []byte("x"), Keep: time.Hour})
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	_, _, err := s.Swap(ctx, requests)
	return err
}

// hungServer returns the address of a server that answers nothing.
func hungServer(t *testing.T) string {
	server := storetest.StartRedis(t)
	server.Hang()
	return server.Addr
}

func TestAHungNodeInTheURLHoldsUpNobody(t *testing.T) {
	t.Parallel()
	hung := hungServer(t)
	for _, url := range []string{
		"redis://" + hung + "/0?name=x&addr=" + storetest.StartCluster(t)[0].Addr,
		storetest.StartSentinel(t).URL("x") + "&addr=" + hung,
	} {
		for range 12 { // go-redis shuffles the addresses
			if err := writeEverywhere(t, open(t, url, "")); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestSwapReturnsWhenCancelled(t *testing.T) {
	t.Parallel()
	server := storetest.StartRedis(t)
	connected := open(t, server.URL("x"), "")
	storetest.Put(t, connected, store.Main, []byte("x"))
	server.Hang()
	for _, s := range []*Store{
		connected,
		open(t, server.URL("x")+"&addr="+server.Addr, ""),
		open(t, server.URL("x")+"&master_name=main", ""),
	} {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(20*time.Millisecond, cancel)
		start := time.Now()
		if _, _, err := s.Swap(ctx, write); !errors.Is(err, context.Canceled) || time.Since(start) > 2*time.Second {
			t.Errorf("%v: got %v after %v", s, err, time.Since(start))
		}
	}
}

func TestACancellationFailsNoOtherCall(t *testing.T) {
	t.Parallel()
	server := storetest.StartRedis(t)
	s := open(t, server.URL("x"), "")
	server.Do("CLIENT", "PAUSE", 300, "ALL")
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(50*time.Millisecond, cancel)
	go func() { _, _, _ = s.Swap(ctx, read) }()
	storetest.Put(t, s, store.Main, []byte("x"))
}

func TestADeadShardLeavesTheOthersKeysAlone(t *testing.T) {
	t.Parallel()
	nodes := storetest.StartCluster(t)
	s := open(t, nodes[0].URL("x"), "")
	shardOf := func(name string) int {
		return must(strconv.Atoi(nodes[0].Do("CLUSTER", "KEYSLOT", s.keyOf(name)))) * len(nodes) / 16384
	}
	if err := writeEverywhere(t, s); err != nil {
		t.Fatal(err)
	}
	dead := (shardOf(store.Main) + 1) % len(nodes)
	shards := map[string]int{}
	for i := range 12 {
		shards[strconv.Itoa(i)] = shardOf(strconv.Itoa(i))
	}
	nodes[dead].Kill()
	for name, shard := range shards {
		err := errorOf(t, s, []store.Request{{Name: name}})
		if (err != nil) != (shard == dead) || errors.Is(err, store.ErrUnusable) {
			t.Errorf("with shard %d dead, a key of shard %d got %v", dead, shard, err)
		}
	}
}

func TestACallThatIsSentTwiceHasWritten(t *testing.T) {
	s := open(t, storetest.StartRedis(t).URL("x"), "")
	c := s.newCall(nil, write)
	for range 2 {
		c.result = script.Run(t.Context(), must(s.connection.get(t.Context())), c.keys, c.args...)
		if replies, err := c.appendReplies(nil); err != nil || !replies[0].Written {
			t.Errorf("got %+v, %v", replies, err)
		}
	}
}

// documentedUser has what docs/state-format.md says that an ACL must allow.
var documentedUser = []any{"ACL", "SETUSER", "app", "on", ">s3cret", "~throttle:*", "~throttle-key:*",
	"+eval", "+evalsha", "+exists", "+hmget", "+hset", "+pexpire", "+time", "+mget", "+set", "+cluster|slots", "+command", "+asking"}

func asUser(url string) string { return strings.Replace(url, "//", "//app@", 1) }

func TestTheDocumentedACLSurvivesASlotsMigration(t *testing.T) {
	t.Parallel()
	nodes := storetest.StartCluster(t)
	for _, node := range nodes {
		node.Do(documentedUser...)
	}
	s := open(t, asUser(nodes[0].URL("x")), "s3cret")
	slot := must(strconv.Atoi(nodes[0].Do("CLUSTER", "KEYSLOT", s.mainKey)))
	from, to := nodes[slot*len(nodes)/16384], nodes[(slot*len(nodes)/16384+1)%len(nodes)]
	to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", from.Do("CLUSTER", "MYID"))
	from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", to.Do("CLUSTER", "MYID"))
	if err := writeEverywhere(t, s); err != nil {
		t.Fatal(err)
	}
	if got := to.Do("CLUSTER", "COUNTKEYSINSLOT", slot); got != "1" {
		t.Errorf("the importing node has %s keys of the slot", got)
	}
}

func TestSentinelsNeedNotKnowTheMastersUser(t *testing.T) {
	t.Parallel()
	servers := storetest.StartSentinel(t)
	servers.Master.Do(documentedUser...)
	try := func() error { return writeEverywhere(t, open(t, asUser(servers.URL("x")), "s3cret")) }
	if err, refused := try(), servers.Sentinel.Do("ACL", "LOG"); err != nil || refused != "[]" {
		t.Errorf("at an open Sentinel: %v, and it logged %s", err, refused)
	}

	admin := must(open(t, servers.Sentinel.URL("x"), "").connection.get(t.Context())) // stays logged in
	for _, step := range []struct{ rules, want string }{
		{"default >s3cret", ""},
		{"default resetpass >other", "the Sentinels turn us away"},
		{"app on >s3cret +@all &*", ""},
	} {
		command := []any{"ACL", "SETUSER"}
		for rule := range strings.FieldsSeq(step.rules) {
			command = append(command, rule)
		}
		must(admin.Do(t.Context(), command...).Result())
		if err := try(); (err == nil) != (step.want == "") || err != nil && !strings.Contains(err.Error(), step.want) {
			t.Errorf("after %s: got %v, want %q", step.rules, err, step.want)
		}
	}
}

// An authority signs certificates. Each is in one file with its key.
type authority struct {
	t           *testing.T
	file        string
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

func newAuthority(t *testing.T) *authority {
	a := &authority{t: t, key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	a.certificate = &x509.Certificate{Subject: pkix.Name{CommonName: "authority"}, IsCA: true, BasicConstraintsValid: true}
	a.file = a.sign(a.certificate)
	return a
}

func (a *authority) issue(dnsName string, addresses ...net.IP) (file string) {
	return a.sign(&x509.Certificate{Subject: pkix.Name{CommonName: "leaf"}, DNSNames: []string{dnsName}, IPAddresses: addresses})
}

func (a *authority) sign(c *x509.Certificate) (file string) {
	c.NotBefore, c.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, c, a.certificate, a.key.Public(), a.key))})
	text = append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(a.key))})...)
	file = filepath.Join(a.t.TempDir(), "pem")
	if err := os.WriteFile(file, text, 0o600); err != nil {
		a.t.Fatal(err)
	}
	return file
}

// serverArgs give a server a port for TLS, where Redis asks clients for a certificate.
func (a *authority) serverArgs(port, certificate string) []string {
	return []string{"--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", certificate, "--tls-ca-cert-file", a.file, "--tls-cluster", "yes"}
}

var loopback = net.IPv4(127, 0, 0, 1)

func TestATLSClusterWithACertificateForEachNode(t *testing.T) {
	t.Parallel()
	a, port := newAuthority(t), storetest.FreePort(t)
	storetest.StartCluster(t,
		a.serverArgs(port, a.issue("localhost", loopback)),
		a.serverArgs(storetest.FreePort(t), a.issue("second", loopback)), // only for its own address
		a.serverArgs(storetest.FreePort(t), a.issue("localhost")),        // only for the URL's host
	)
	options := ":" + port + "/0?name=x&cacert=" + a.file + "&cert=" + a.issue("client")
	if err := writeEverywhere(t, open(t, "rediss://localhost"+options, "")); err != nil {
		t.Error(err)
	}
	if err := writeEverywhere(t, open(t, "rediss://127.0.0.1"+options, "")); !errors.Is(err, store.ErrUnusable) {
		t.Errorf("with a node whose certificate is for neither name: %v", err)
	}
}

func TestClientCertificates(t *testing.T) {
	t.Parallel()
	a, port := newAuthority(t), storetest.FreePort(t)
	storetest.StartRedis(t, a.serverArgs(port, a.issue("server", loopback))...)
	url, ours, strangers := "rediss://127.0.0.1:"+port+"/0?name=x", a.issue("client"), newAuthority(t).issue("client")
	for options, want := range map[string]string{
		"&cacert=" + a.file + "&cert=" + ours + "&key=" + ours: "",
		"&skip_verify=true&cert=" + ours:                       "",
		"&cert=" + ours:                                        "&cacert=FILE",
		"&cacert=" + a.file:                                    "&cert=FILE",
		"&cacert=" + a.file + "&cert=" + strangers:             "&cert=FILE",
	} {
		err := errorOf(t, open(t, url+options, ""), read)
		if want == "" && err != nil || want != "" && (!errors.Is(err, store.ErrUnusable) || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %v, want %q", options, err, want)
		}
	}
	for _, bad := range []string{url + "&cert=missing", url + "&key=" + ours, url + "&cacert=" + os.DevNull, "redis://127.0.0.1/0?name=x&cert=" + ours} {
		if _, err := Open(bad, ""); err == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}
