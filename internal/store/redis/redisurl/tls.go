package redisurl

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
)

type dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

// dialEachHost returns the dialer for a Sentinel set or a cluster, or nil if go-redis's own will do.
//
// go-redis wants every server's certificate to name the URL's host. That suits a service that
// has one certificate and announces its servers by IP address, so it is tried first. A server
// that has a certificate of its own is dialled again, and verified as the host that was dialled.
func dialEachHost(config *tls.Config, timeout time.Duration) dialer {
	if config == nil || config.ServerName == "" {
		return nil
	}
	unnamed := config.Clone()
	unnamed.ServerName = "" // crypto/tls then takes it from the address
	asURLHost := redis.NewDialer(&redis.Options{TLSConfig: config, DialTimeout: timeout})
	asOwnHost := redis.NewDialer(&redis.Options{TLSConfig: unnamed, DialTimeout: timeout})

	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := asURLHost(ctx, network, addr)
		host, _, _ := net.SplitHostPort(addr)
		if !isWrongName(err) || host == config.ServerName {
			return conn, err
		}
		if conn, err = asOwnHost(ctx, network, addr); isWrongName(err) {
			return nil, fmt.Errorf("%w; the server at %s needs a certificate for %s or %s, or must be announced by the name in its certificate",
				err, addr, host, config.ServerName)
		}
		return conn, err
	}
}

func isWrongName(err error) bool { return errors.As(err, new(x509.HostnameError)) }
