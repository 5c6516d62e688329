// Package redisurl turns URLs into go-redis clients that are set up as a locker
// needs. None of its errors shows a password.
//
// A URL with master_name is a Sentinel set, one with addr is a cluster, and several
// URLs are a quorum. A lone URL with neither may be one server or a cluster's node,
// and only the server can say which. So [Open] asks nobody, and works while Redis is
// down; [Set.Resolve] asks, and must succeed before the clients are relied on.
package redisurl

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// Options apply to every URL.
type Options struct {
	// Timeout bounds dialling and reading, unless the URL sets its own, and each
	// attempt of Resolve. It must be positive.
	Timeout time.Duration
	// TLS, if set, may change each URL's configuration, which is nil unless its scheme is rediss.
	TLS func(*tls.Config) error
}

// A Topology is what stands behind one URL.
type Topology int

// The topologies.
const (
	Single Topology = iota
	Sentinel
	Cluster
)

// A Server is one URL's server, Sentinel set or cluster.
type Server struct {
	Name     string // for messages
	Topology Topology
	Client   redis.UniversalClient

	// IgnoresDatabase means that a cluster's URL names a database, though its client uses database 0.
	// Earlier releases did the same, so using that database now would split a rolling deploy in two.
	IgnoresDatabase bool
}

// A Set owns the clients of one URL, or of a quorum's. It is safe for concurrent use.
type Set struct {
	timeout time.Duration
	secrets Secrets
	hints   []hint

	mu       sync.Mutex // guards the rest
	servers  []Server   // replaced, never changed in place
	doubtful *address   // the lone URL that may be a cluster's, until that is known or the set is closed
	attempt  *attempt   // the question that is under way
}

// IsLocal reports whether url asks for locks in the process's own memory. Open takes no such URL.
func IsLocal(url string) bool {
	return strings.EqualFold(strings.TrimSuffix(strings.TrimSpace(url), "//"), "local:")
}

// Open checks the URLs and makes their clients, without waiting for any server.
func Open(urls []string, o Options) (*Set, error) {
	if len(urls) == 0 {
		return nil, errors.New("the Redis URL is empty; write redis://HOST:PORT")
	}
	addresses := make([]address, len(urls))
	for i, raw := range urls {
		var err error
		if addresses[i], err = parseAddress(raw); err != nil {
			return nil, fmt.Errorf("bad Redis URL (%d of %d): %w", i+1, len(urls), err)
		}
		if o.TLS != nil {
			if err := o.TLS(addresses[i].tlsConfig()); err != nil {
				return nil, err
			}
		}
	}
	s := &Set{timeout: o.Timeout, secrets: FindSecrets(urls)}
	for _, a := range addresses {
		s.servers = append(s.servers, a.open(o.Timeout))
		s.hints = append(s.hints, hintsFor(a.url)...)
	}
	if len(addresses) == 1 && addresses[0].single != nil {
		s.doubtful = &addresses[0]
	}
	return s, nil
}

// Servers returns a server for each URL, in a slice that must not be changed. Until the
// set is resolved, a lone plain URL counts as a single server, whose client Resolve may close.
func (s *Set) Servers() []Server {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.servers
}

// Clients returns the client of each of the [Set.Servers]. More than one is a quorum.
func (s *Set) Clients() (clients []redis.UniversalClient) {
	for _, server := range s.Servers() {
		clients = append(clients, server.Client)
	}
	return clients
}

// Close closes the clients, which also ends an attempt of Resolve. A second call is harmless.
func (s *Set) Close() {
	s.mu.Lock()
	s.doubtful = nil // so that no late answer makes a new client
	s.mu.Unlock()
	for _, client := range s.Clients() {
		_ = client.Close() // it fails only if it is closed already, or a connection is broken
	}
}
