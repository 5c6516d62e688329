package redisurl

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// An address is a parsed URL. Exactly one of its options is set.
type address struct {
	url      *url.URL // as go-redis reads it
	single   *redis.Options
	sentinel *redis.FailoverOptions
	cluster  *redis.ClusterOptions
}

const (
	encodingHint = "percent-encode any @ / ? # % or space in a password"
	// exampleLogin is the one login that Scrub lets a message show.
	exampleLogin = "://USER:PASSWORD@"
	exampleURL   = "redis" + exampleLogin + "HOST:PORT"
)

var (
	hostAndPort = regexp.MustCompile(`^([\w.-]+|\[[[:xdigit:]:.]+\]):\d+$`)
	knownScheme = regexp.MustCompile(`^(?i:(redis|valkey)s?://|unix:/)`)
)

// parseAddress reads a URL as go-redis does, or a bare HOST:PORT. Its errors never repeat the URL.
func parseAddress(raw string) (address, error) {
	u, err := parseURL(raw)
	if err != nil {
		return address{}, err
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return address{}, optionError(err, query)
	}
	a, err := readOptions(u)
	if err != nil && slices.ContainsFunc(newerOptions, query.Has) && strings.Contains(err.Error(), "unexpected option") {
		a, err = readOptions(withoutNewerOptions(*u))
	}
	return a, optionError(err, query)
}

// readOptions gives u to the parser of go-redis that fits it.
func readOptions(u *url.URL) (a address, err error) {
	a.url = u
	switch query := u.Query(); {
	case query.Has("master_name"):
		a.sentinel, err = redis.ParseFailoverURL(a.url.String())
	case query.Has("addr"):
		a.cluster, err = redis.ParseClusterURL(a.url.String())
	default:
		a.single, err = redis.ParseURL(a.url.String())
	}
	return a, err
}

func parseURL(raw string) (*url.URL, error) {
	if raw = strings.TrimSpace(raw); hostAndPort.MatchString(raw) {
		raw = "redis://" + raw
	}
	u, err := url.Parse(raw)
	switch {
	case !knownScheme.MatchString(raw):
		return nil, errors.New("its scheme must be redis, rediss, valkey, valkeys or unix, as in " + exampleURL + ", where the login is optional")
	case err != nil && strings.Contains(raw, "@"):
		return nil, errors.New("it is malformed; " + encodingHint + ", and write " + exampleURL)
	case err != nil:
		return nil, errors.New("it is malformed; write redis://HOST:PORT")
	case strings.Contains(raw, "#") || strings.Contains(u.RawQuery, "@") || u.Host != "" && strings.Contains(u.Path, "@"):
		// The start of a password would otherwise be dialled, and printed, as a host and port.
		return nil, errors.New("it is ambiguous; " + encodingHint)
	case u.Scheme != "unix" && u.Hostname() == "": // go-redis would choose localhost
		return nil, errors.New("it names no host")
	case strings.Contains(u.Host, ","):
		return nil, errors.New("it has a list of hosts; name one, and add the other nodes or sentinels as ?addr=HOST:PORT&addr=HOST:PORT")
	}
	if _, err := strconv.ParseUint(cmp.Or(u.Port(), "0"), 10, 16); err != nil {
		return nil, errors.New("its port is above 65535")
	}
	u.Scheme = strings.Replace(u.Scheme, "valkey", "redis", 1)
	// One word before the @ is a password, as it is to redis-cli. go-redis would take it for a
	// user, and then not log in at all unless it is told that the password is empty.
	if _, hasPassword := u.User.Password(); !hasPassword && u.User.Username() != "" && !strings.Contains(u.RawQuery, "auth_empty_password=") {
		u.User = url.UserPassword("", u.User.Username())
	}
	return u, nil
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

// asCluster reads a single server's URL again, as a cluster's.
func (a address) asCluster() (address, error) {
	cluster, err := redis.ParseClusterURL(a.url.String())
	if err != nil {
		return address{}, err
	}
	cluster.TLSConfig = a.single.TLSConfig // with what Options.TLS added
	return address{url: a.url, cluster: cluster}, nil
}

// open makes a client that talks to primaries only, heeds deadlines, and reports
// a refused connection before the deadline hides it.
func (a address) open(timeout time.Duration) Server {
	if s := a.sentinel; s != nil {
		s.ReplicaOnly, s.RouteByLatency, s.RouteRandomly = false, false, false
		s.ContextTimeoutEnabled, s.DialerRetries = true, cmp.Or(s.DialerRetries, 1)
		s.DialTimeout, s.ReadTimeout = cmp.Or(s.DialTimeout, timeout), cmp.Or(s.ReadTimeout, timeout)
		s.Dialer = dialEachHost(s.TLSConfig, s.DialTimeout)
		return Server{Name: "the primary of " + s.MasterName, Topology: Sentinel, Client: redis.NewFailoverClient(s)}
	}
	if c := a.cluster; c != nil {
		c.ReadOnly, c.RouteByLatency, c.RouteRandomly = false, false, false
		c.ContextTimeoutEnabled, c.DialerRetries = true, cmp.Or(c.DialerRetries, 1)
		c.DialTimeout, c.ReadTimeout = cmp.Or(c.DialTimeout, timeout), cmp.Or(c.ReadTimeout, timeout)
		c.Dialer = dialEachHost(c.TLSConfig, c.DialTimeout)
		database := strings.Trim(a.url.Path, "/")
		return Server{
			Name: "the cluster of " + c.Addrs[0], Topology: Cluster, Client: redis.NewClusterClient(c),
			IgnoresDatabase: database != "" && database != "0",
		}
	}
	s := a.single
	s.ContextTimeoutEnabled, s.DialerRetries = true, cmp.Or(s.DialerRetries, 1)
	s.DialTimeout, s.ReadTimeout = cmp.Or(s.DialTimeout, timeout), cmp.Or(s.ReadTimeout, timeout)
	return Server{Name: s.Addr, Topology: Single, Client: redis.NewClient(s)}
}
