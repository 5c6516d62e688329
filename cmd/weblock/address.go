package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/redis/go-redis/v9"
)

// An address is a parsed URL. Exactly one of its options is set.
type address struct {
	raw      string
	single   *redis.Options
	sentinel *redis.FailoverOptions
	cluster  *redis.ClusterOptions
}

const encodingHint = "percent-encode any @ / ? # % or space in a password"

// parseAddress reads a URL as go-redis does. Its errors never repeat the URL.
func parseAddress(raw string) (address, error) {
	u, err := url.Parse(raw)
	switch {
	case err != nil:
		return address{}, errors.New("it is malformed; " + encodingHint)
	case u.Scheme != "redis" && u.Scheme != "rediss" && u.Scheme != "unix":
		return address{}, errors.New("its scheme must be redis, rediss or unix, as in redis://HOST:PORT")
	case strings.Contains(raw, "#") || strings.Contains(u.RawQuery, "@") || u.Scheme != "unix" && strings.Contains(u.Path, "@"):
		// The start of a password would otherwise be dialled, and printed, as a host and port.
		return address{}, errors.New("it is ambiguous; " + encodingHint)
	case u.Scheme != "unix" && u.Hostname() == "": // go-redis would choose localhost
		return address{}, errors.New("it names no host")
	}
	query, err := url.ParseQuery(u.RawQuery)
	a := address{raw: raw}
	switch {
	case err != nil:
	case query.Has("master_name"):
		a.sentinel, err = redis.ParseFailoverURL(raw)
	case query.Has("addr"):
		a.cluster, err = redis.ParseClusterURL(raw)
	default:
		a.single, err = redis.ParseURL(raw)
	}
	return a, optionError(err, query)
}

// optionError passes on go-redis's words, unless they could be about part of a
// password that an ampersand has cut in two.
func optionError(err error, query url.Values) error {
	if err != nil && (query.Has("password") || strings.Contains(err.Error(), "escape")) {
		return errors.New("it has an unknown or malformed option; percent-encode any & in a password, which is an option only with master_name")
	}
	return err
}

func (a address) tlsConfig() *tls.Config {
	switch {
	case a.sentinel != nil:
		return a.sentinel.TLSConfig
	case a.cluster != nil:
		return a.cluster.TLSConfig
	}
	return a.single.TLSConfig
}

// open returns a client that talks to primaries only, heeds deadlines, and
// reports a refused connection before the deadline hides it.
func (a address) open(o *options) (redis.UniversalClient, error) {
	if err := o.configureTLS(a.tlsConfig()); err != nil {
		return nil, usageError("%w", err)
	}
	if s := a.sentinel; s != nil {
		s.ReplicaOnly, s.RouteByLatency, s.RouteRandomly = false, false, false
		s.ContextTimeoutEnabled, s.DialerRetries = true, cmp.Or(s.DialerRetries, 1)
		s.DialTimeout, s.ReadTimeout = cmp.Or(s.DialTimeout, o.timeout), cmp.Or(s.ReadTimeout, o.timeout)
		return redis.NewFailoverClient(s), nil
	}
	if c := a.cluster; c != nil {
		c.ReadOnly, c.RouteByLatency, c.RouteRandomly = false, false, false
		c.ContextTimeoutEnabled, c.DialerRetries = true, cmp.Or(c.DialerRetries, 1)
		c.DialTimeout, c.ReadTimeout = cmp.Or(c.DialTimeout, o.timeout), cmp.Or(c.ReadTimeout, o.timeout)
		return redis.NewClusterClient(c), nil
	}
	s := a.single
	s.ContextTimeoutEnabled, s.DialerRetries = true, cmp.Or(s.DialerRetries, 1)
	s.DialTimeout, s.ReadTimeout = cmp.Or(s.DialTimeout, o.timeout), cmp.Or(s.ReadTimeout, o.timeout)
	return redis.NewClient(s), nil
}

func (o *options) configureTLS(config *tls.Config) error {
	switch {
	case o.tlsCA == "" && o.tlsCert == "" && o.tlsKey == "":
		return nil
	case config == nil:
		return errors.New("the --tls flags need a URL whose scheme is rediss")
	case (o.tlsCert == "") != (o.tlsKey == ""):
		return errors.New("--tls-cert and --tls-key go together")
	}
	if o.tlsCA != "" {
		pem, err := os.ReadFile(o.tlsCA)
		if err != nil {
			return fmt.Errorf("--tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("--tls-ca: %s holds no PEM certificate", o.tlsCA)
		}
	}
	if o.tlsCert != "" {
		pair, err := tls.LoadX509KeyPair(o.tlsCert, o.tlsKey)
		if err != nil {
			return fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return nil
}
