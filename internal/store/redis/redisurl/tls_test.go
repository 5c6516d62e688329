package redisurl

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/redistest"
)

// tlsFront serves a plain server over TLS, with a certificate for name alone, which it adds to roots.
func tlsFront(t *testing.T, server *redistest.Server, name string, roots *x509.CertPool) (port string) {
	port, serve := listenTLS(t, name, roots)
	serve(server)
	return port
}

// listenTLS is tlsFront for a server that must know the port before it starts.
func listenTLS(t *testing.T, name string, roots *x509.CertPool) (port string, serve func(*redistest.Server)) {
	public, private, err := ed25519.GenerateKey(nil)
	redistest.Must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), DNSNames: []string{name}}
	if ip := net.ParseIP(name); ip != nil {
		template.DNSNames, template.IPAddresses = nil, []net.IP{ip}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	redistest.Must(t, err)
	certificate, err := x509.ParseCertificate(der)
	redistest.Must(t, err)
	roots.AddCert(certificate)

	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}})
	redistest.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	accept := func(server *redistest.Server) {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if backend, err := net.Dial("tcp", server.Addr); err == nil {
				go relay(backend, client)
				go relay(client, backend)
			}
		}
	}
	_, port, _ = net.SplitHostPort(listener.Addr().String())
	return port, func(server *redistest.Server) { go accept(server) }
}

// The URL names localhost, and the server there sends the client on to a primary at 127.0.0.1.
func TestAPrimarysCertificateMayHaveItsOwnNameOrTheURLs(t *testing.T) {
	t.Parallel()
	sentinels := redistest.StartSentinel(t, 0)

	for topology, setUp := range map[string]func(name string, roots *x509.CertPool) (url string){
		"Sentinel": func(name string, roots *x509.CertPool) string {
			sentinel := sentinels.Sentinels[0]
			redistest.Must(t, sentinel.Do("sentinel", "monitor", name, "127.0.0.1", tlsFront(t, sentinels.Nodes[0], name, roots), 2).Err())
			return "rediss://localhost:" + tlsFront(t, sentinel, "localhost", roots) + "?master_name=" + name
		},
		"Cluster": func(name string, roots *x509.CertPool) string {
			port, serve := listenTLS(t, name, roots) // Redis 6.2 reads the port to announce only when it starts
			node := redistest.Start(t, "--cluster-enabled", "yes", "--cluster-announce-ip", "127.0.0.1", "--cluster-announce-port", port)
			redistest.Must(t, node.Client().ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
			serve(node)
			return "valkeys://localhost:" + tlsFront(t, node, "localhost", roots)
		},
	} {
		for name, accepted := range map[string]bool{"127.0.0.1": true, "localhost": true, "stranger.test": false} {
			roots := x509.NewCertPool()
			set, err := Open([]string{setUp(name, roots)}, Options{Timeout: usual.Timeout, TLS: func(c *tls.Config) error {
				c.RootCAs = roots
				return nil
			}})
			redistest.Must(t, err)
			redistest.Must(t, set.Resolve(t.Context()))
			err = pingPrimaries(t.Context(), set.Clients()[0])
			set.Close()
			if accepted && err != nil {
				t.Errorf("%s, a certificate for %s: %v", topology, name, err)
			}
			if !accepted && (err == nil || !strings.Contains(err.Error(), "needs a certificate for 127.0.0.1 or localhost")) {
				t.Errorf("%s, a certificate for %s: got %v, want it refused with the fix", topology, name, err)
			}
		}
	}
}

func pingPrimaries(ctx context.Context, client redis.UniversalClient) error {
	if cluster, ok := client.(*redis.ClusterClient); ok {
		return cluster.ForEachMaster(ctx, func(ctx context.Context, primary *redis.Client) error { return primary.Ping(ctx).Err() })
	}
	return client.Ping(ctx).Err()
}
