package main

import (
	"io"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/weblock/weblock/weblocker"
)

// options are the values of all the flags.
type options struct {
	urls                   []string
	prefix                 string
	timeout                time.Duration
	tlsCA, tlsCert, tlsKey string
	verbose, version, help bool

	json, quoted bool

	yes         bool
	value, host string

	ttl, minHold, grace time.Duration
	wait, maxHold       timeLimit
	shared              bool
	limit, replicaAcks  int
	meta                []string
	busyExitCode        int

	parkFor      time.Duration
	resume, lend bool
}

// commonFlags go with every command.
var commonFlags = []string{"redis", "prefix", "timeout", "tls-ca", "tls-cert", "tls-key", "verbose", "version", "help"}

// newFlags defines the flags of all commands in one set, so that each may come
// before the word that says which command it is for.
func newFlags(o *options) *pflag.FlagSet {
	f := pflag.NewFlagSet("weblock", pflag.ContinueOnError)
	f.SetOutput(io.Discard) // its messages repeat the arguments, passwords included

	f.StringArrayVar(&o.urls, "redis", nil, "the server's `URL`; three or more make a quorum (default $REDIS_URL)")
	f.StringVar(&o.prefix, "prefix", "lock:web:", "the `TEXT` that the service's lock keys start with")
	f.DurationVar(&o.timeout, "timeout", 2*time.Second, "the `TIME` that one request to Redis may take")
	f.StringVar(&o.tlsCA, "tls-ca", "", "trust the certificates in this PEM `FILE`, not the system's")
	f.StringVar(&o.tlsCert, "tls-cert", "", "the client certificate, a PEM `FILE`")
	f.StringVar(&o.tlsKey, "tls-key", "", "the client certificate's key, a PEM `FILE`")
	f.BoolVarP(&o.verbose, "verbose", "v", false, "log each step, and what the Redis client logs")
	f.BoolVar(&o.version, "version", false, "print the version")
	f.BoolVarP(&o.help, "help", "h", false, "print help")

	f.BoolVar(&o.json, "json", false, "print JSON")
	f.BoolVar(&o.quoted, "quoted", false, `read text in double quotes as weblock prints it, such as "a\x00b"`)

	f.BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	f.StringVar(&o.value, "value", "", "free only the holder that has this `VALUE`")
	f.StringVar(&o.host, "host", "", "free only what this `HOST` holds")

	o.wait, o.maxHold = timeLimit(10*time.Second), timeLimit(weblocker.Forever)
	f.DurationVar(&o.ttl, "ttl", 30*time.Second, "the lease: the `TIME` for which a crash blocks others")
	f.VarP(&o.wait, "wait", "w", "the `TIME` to wait for the lock; 0 tries once, and \"forever\" has no limit")
	f.DurationVar(&o.minHold, "min-hold", 0, "keep the lock taken until this `TIME` after it was won")
	f.Var(&o.maxHold, "max-hold", "stop the command once it has run for this `TIME`")
	f.DurationVar(&o.grace, "grace", 5*time.Second, "the longest `TIME` from SIGTERM to SIGKILL")
	f.BoolVar(&o.shared, "shared", false, "take a read lock")
	f.IntVar(&o.limit, "limit", 0, "let up to `N` holders in at once")
	f.IntVar(&o.replicaAcks, "replica-acks", 0, "count the lock as held only once `N` replicas have it")
	f.StringArrayVar(&o.meta, "meta", nil, "show `NAME=TEXT` to whoever inspects the lock; may be repeated")
	f.IntVar(&o.busyExitCode, "busy-exit-code", exitBusy, "exit with `N` if the lock is busy")

	f.DurationVar(&o.parkFor, "for", 0, "the `TIME` after which the lock frees itself, unless it is finished sooner")
	f.BoolVar(&o.resume, "resume", false, "join the hold whose token is in "+tokenVariable+", instead of queueing")
	f.BoolVar(&o.lend, "lend", false, "give the command the hold token, in "+tokenVariable)
	return f
}

// A timeLimit is a duration, or "forever".
type timeLimit time.Duration

func (tl *timeLimit) Type() string { return "duration" }

func (tl *timeLimit) String() string {
	if time.Duration(*tl) == weblocker.Forever {
		return "forever"
	}
	return time.Duration(*tl).String()
}

func (tl *timeLimit) Set(text string) error {
	if text == "forever" {
		*tl = timeLimit(weblocker.Forever)
		return nil
	}
	d, err := time.ParseDuration(text)
	*tl = timeLimit(d)
	return err
}

var flagTypeNames = map[string]string{
	"duration": "a time with its unit, such as 30s or 5m",
	"int":      "a whole number",
	"bool":     "no value, or true or false",
}

// parseFlags returns errors that name the flag but never its value, which may be a misplaced password.
func parseFlags(flags *pflag.FlagSet, args []string) error {
	var invalid *pflag.Flag
	err := flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		err := flags.Set(flag.Name, value)
		if err != nil {
			invalid = flag
		}
		return err
	})
	if err == nil {
		return nil
	}
	if invalid != nil {
		return usageError("--%s takes %s", invalid.Name, flagTypeNames[invalid.Value.Type()])
	}

	// pflag's errors have types only from 1.0.7, and requiring that would upgrade the library's users.
	kind, subject, _ := strings.Cut(err.Error(), ": ")
	_, shorthands, isShort := strings.Cut(subject, "' in -")
	switch {
	case kind == "unknown shorthand flag":
		return usageError("unknown flag -%.1s; long flags take two dashes, and an argument that starts with one goes after --", shorthands)
	case kind == "unknown flag":
		return usageError("unknown flag --%s; see weblock --help", wordOrHidden(strings.TrimPrefix(subject, "--")))
	case kind == "flag needs an argument" && isShort:
		return usageError("--%s needs a value", flags.ShorthandLookup(shorthands).Name)
	case kind == "flag needs an argument":
		return usageError("%s needs a value", subject)
	}
	return usageError("a flag is malformed; see weblock --help")
}
