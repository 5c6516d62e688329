package combinations

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const (
	// readTimeout is how long the client waits for a reply that never comes.
	readTimeout = 3 * time.Second
	// longestDelay is the most that a fault holds anything back.
	longestDelay = 2500 * time.Millisecond
	// recovery is how long a locker may need after a failure: its longest pause
	// between two polls or retries, with jitter.
	recovery = 1500 * time.Millisecond
)

var (
	errRefused  = &net.OpError{Op: "dial", Err: errors.New("connection refused")}
	errTimedOut = &net.OpError{Op: "read", Err: os.ErrDeadlineExceeded}
)

const errNoScript = errorReply("NOSCRIPT No matching script")

// errNoHello keeps the client to RESP2. Whether HELLO passes through hooks depends on the version of go-redis.
const errNoHello = errorReply("ERR unknown command 'hello'")

// An errorReply is an error that Redis sends.
type errorReply string

func (e errorReply) Error() string { return string(e) }
func (errorReply) RedisError()     {}

// A link carries one process's traffic to one server. It is a go-redis hook that
// answers every command itself, so the client opens no socket.
type link struct {
	w        *world
	process  *process
	database int
	latency  time.Duration // each way; 0 for the auditor
	dice     dice          // world.mu guards it
}

func (l *link) newClient() *redis.Client {
	client := redis.NewClient(&redis.Options{
		Addr:   fmt.Sprint("127.0.0.1:", 1+l.database), // a name only: Dialer takes its place
		Dialer: l.subscribe, DialerRetries: 1, Protocol: 2, DisableIdentity: true, ReadBufferSize: 1024, WriteBufferSize: 1024,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
	client.AddHook(l)
	return client
}

func (*link) DialHook(next redis.DialHook) redis.DialHook { return next }

func (l *link) ProcessHook(redis.ProcessHook) redis.ProcessHook {
	return func(_ context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "hello" {
			cmd.SetErr(errNoHello)
			return cmd.Err()
		}
		return l.exchange([]redis.Cmder{cmd})
	}
}

func (l *link) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(_ context.Context, cmds []redis.Cmder) error { return l.exchange(cmds) }
}

// A fate is what happens to one pipeline. The zero value is a plain round trip.
type fate struct {
	requestDelay, replyDelay time.Duration
	requestLost              bool
	err                      error         // what the client gets in place of the replies
	copyAfter                time.Duration // if set, a copy reaches the server this long after the client's answer
	unreplicated             bool          // WAIT finds no replica
}

// A lag is a delay near a process, which also hits what it sends to a quorum's other servers at that instant.
type lag struct {
	link *link
	at   time.Duration
	fate fate
}

// exchange takes a pipeline to the server and its replies back.
func (l *link) exchange(cmds []redis.Cmder) error {
	sent, requests := l.encode(cmds)
	if len(sent) > 0 {
		f, there, back := l.drawFate()
		time.Sleep(there + f.requestDelay)
		if death := l.w.death; l.isDead() && death.silent && l.latency > 0 {
			f = fate{requestLost: true, replyDelay: readTimeout, err: errTimedOut}
		} else if l.isDead() {
			f = fate{requestLost: true, err: errRefused}
		}
		for i, args := range requests {
			if f.err != nil {
				sent[i].SetErr(f.err)
			}
			if !f.requestLost {
				if reply, err := l.execute(args, f); f.err == nil {
					setReply(sent[i], reply, err)
				}
			}
		}
		time.Sleep(back + f.replyDelay)
		if f.copyAfter > 0 {
			l.w.after(f.copyAfter, func() { l.deliverCopy(requests) })
		}
	}
	for _, cmd := range cmds {
		if cmd.Err() != nil {
			return cmd.Err()
		}
	}
	return nil
}

// encode returns the commands that are to travel, with their arguments as text. One
// that names an unknown script is answered at once, so that a seed runs the same
// whether or not earlier seeds have loaded the script.
func (l *link) encode(cmds []redis.Cmder) (sent []redis.Cmder, requests [][]string) {
	for _, cmd := range cmds {
		args := make([]string, len(cmd.Args()))
		for i, arg := range cmd.Args() {
			var isText bool
			if args[i], isText = arg.(string); !isText {
				args[i] = fmt.Sprint(arg)
			}
		}
		if l.w.redis.lacksScript(args) {
			cmd.SetErr(errNoScript)
			continue
		}
		if l.w.bug.request != nil && l.process != l.w.auditor {
			l.w.bug.request(args)
		}
		sent, requests = append(sent, cmd), append(requests, args)
	}
	if len(sent) > 0 && len(sent) < len(cmds) { // the script follows a round trip late
		l.w.locked(func() { l.recordFault(0, false) })
	}
	return sent, requests
}

func setReply(cmd redis.Cmder, reply any, err error) {
	if reply == nil && err == nil {
		err = redis.Nil
	}
	if cmd.SetErr(err); err != nil {
		return
	}
	switch cmd := cmd.(type) {
	case interface{ SetVal(any) }:
		cmd.SetVal(reply)
	case interface{ SetVal(int64) }:
		cmd.SetVal(reply.(int64))
	case interface{ SetVal(string) }:
		cmd.SetVal(reply.(string))
	default:
		panic(fmt.Sprintf("the link cannot answer a %T", cmd))
	}
}

func (l *link) isDead() bool { return l.database == l.w.death.database && l.w.now() >= l.w.death.at }

// travelTime varies a little, so that requests on different connections can pass each other.
func (l *link) travelTime() time.Duration { return l.latency - l.dice.upTo(l.latency/4) }

// strikes reports whether a fault of this kind hits the next request or message.
func (l *link) strikes(kind name) bool {
	return l.latency > 0 && l.w.has(kind) && l.w.now() < l.w.faultsEnd && l.dice.chance(l.w.faultOdds)
}

// drawFate also returns the travel times of the request and the reply.
func (l *link) drawFate() (f fate, there, back time.Duration) {
	l.w.mu.Lock()
	defer l.w.mu.Unlock()
	d, now := l.dice, l.w.now()
	switch outage := l.process.outage; {
	case outage.contains(now) && outage.silent:
		f.requestDelay = outage.to - now
	case outage.contains(now):
		f = fate{requestLost: true, err: errRefused}
	case l.process.lag.link != nil && l.process.lag.link != l && l.process.lag.at == now:
		f = l.process.lag.fate
	case l.strikes(delays):
		delay := d.between(l.latency, l.w.longestDelay)
		if f = oneOf(d, fate{requestDelay: delay}, fate{replyDelay: delay}); d.chance(0.7) {
			l.process.lag = lag{l, now, f}
		}
	case l.strikes(losses):
		f = oneOf(d,
			fate{requestLost: true, err: io.EOF}, fate{err: io.EOF},
			fate{requestLost: true, replyDelay: readTimeout, err: errTimedOut}, fate{replyDelay: readTimeout, err: errTimedOut},
			fate{requestLost: true, err: errorReply("LOADING Redis is loading the dataset in memory")},
			fate{requestLost: true, err: errorReply("READONLY You can't write against a read only replica.")},
			fate{requestLost: true, err: errNoScript}, fate{unreplicated: true})
	case l.strikes(repeats):
		late := d.between(l.latency, longestDelay)
		f = oneOf(d, fate{copyAfter: late}, fate{requestLost: true, err: io.EOF, copyAfter: late})
	}
	if f != (fate{}) {
		l.recordFault(f.requestDelay+f.replyDelay, f.err != nil || f.unreplicated)
		l.w.tracef("%v to server %d: %+v", l.process, l.database, f)
	}
	return f, l.travelTime(), l.travelTime()
}

// recordFault notes a fault that begins now. The caller holds world.mu.
func (l *link) recordFault(delay time.Duration, failed bool) {
	now := l.w.now()
	end := now + delay + l.w.slack()
	if failed || delay > l.w.commandTimeout/2 {
		end += recovery
	}
	if failed && l.w.death.silent && l.w.death.at <= end { // the request then waits for the dead server's vote
		end += l.w.commandTimeout
	}
	l.process.faults = append(l.process.faults, interval{now, end})
}

// deliverCopy runs requests whose sender believes them to be over.
func (l *link) deliverCopy(requests [][]string) {
	for _, args := range requests {
		if !l.isDead() {
			l.w.locked(func() {
				l.w.strays = append(l.w.strays, stray{l.w.now(), strings.Join(args, " ")})
				l.w.tracef("a late copy arrives:")
			})
			_, _ = l.execute(args, fate{}) // nobody waits for its reply
		}
	}
}

// execute runs one command on the server, and sends what it publishes.
func (l *link) execute(args []string, f fate) (any, error) {
	switch {
	case args[0] == "info":
		return "", nil
	case args[0] == "wait" && f.unreplicated:
		return int64(0), nil
	case args[0] == "wait":
		return int64(1), nil
	}
	w := l.w
	reply, published, err := w.redis.execute(l.database, w.start, args)
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		w.failures = append(w.failures, fmt.Errorf("%v failed: %w", command(args), err))
	}
	if l.process != w.auditor {
		w.tracef("%v on server %d: %v -> %v", l.process, l.database, command(args), reply)
	}
	for _, m := range published {
		if strings.HasPrefix(m.payload, "evicted ") {
			w.recordEviction(m.payload, w.now(), !slices.Contains(args, "takeover"))
		}
		if strings.HasPrefix(m.payload, "revoked ") { // by a run's takeover, whose reply has the lock's value
			w.recordEviction(fmt.Sprint(reply), w.now(), false)
		}
		if s := w.subscriptions[channel{l.database, m.channel}]; s != nil {
			s.publish(m)
		}
	}
	return reply, err
}

// A command prints without its script and its helper keys.
type command []string

func (c command) String() string {
	if strings.HasPrefix(c[0], "eval") {
		c = c[3:]
	}
	return strings.Join(slices.DeleteFunc(slices.Clone(c), func(arg string) bool { return strings.Contains(arg, "~") }), " ")
}
