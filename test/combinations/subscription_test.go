package combinations

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"
)

// A channel is a pub/sub channel on one server.
type channel struct {
	database int
	name     string
}

// A subscription is the connection on which a locker receives messages. It speaks
// just enough of Redis's protocol for that, and for the INFO and PUBLISH with which a
// locker starts one: some versions of go-redis send those past the hooks.
type subscription struct {
	link   *link
	inbox  chan string
	closed chan struct{}
	once   sync.Once

	// Only the reader uses these.
	unread   string
	deadline time.Time

	lastArrival time.Duration // world.mu guards it
}

// subscribe is the client's dialer.
func (l *link) subscribe(context.Context, string, string) (net.Conn, error) {
	if l.isDown() {
		return nil, errRefused
	}
	return &subscription{link: l, inbox: make(chan string, 16), closed: make(chan struct{})}, nil
}

func (l *link) isDown() bool {
	return l.isDead() || l.process.outage.contains(l.w.now()) && !l.process.outage.silent
}

// publish sends a message on its way. The caller holds world.mu.
func (s *subscription) publish(m message) {
	l := s.link
	select {
	case <-s.closed:
		l.recordFault(0, true)
		return
	default:
	}
	var delay time.Duration
	if l.w.bug.message != nil {
		if m.payload, delay = l.w.bug.message(m.payload); m.payload == "" {
			return
		}
	}
	frame := fmt.Sprintf("*3\r\n$7\r\nmessage\r\n$%d\r\n%s\r\n$%d\r\n%s\r\n", len(m.channel), m.channel, len(m.payload), m.payload)
	l.w.tracef("  to %v: %s", l.process, m.payload)
	switch {
	case l.strikes(losses):
		l.recordFault(0, true)
		l.w.tracef("  which is lost")
		return
	case l.strikes(delays):
		delay = l.dice.between(l.latency, l.w.longestDelay)
		l.recordFault(delay, false)
		l.w.tracef("  which is %v late", delay)
	case l.strikes(repeats):
		late := l.dice.between(l.latency, longestDelay)
		l.recordFault(late, false)
		l.w.tracef("  which comes again after %v", late)
		s.send(frame, late)
	}
	s.send(frame, delay)
}

// send keeps frames in order unless they are delayed. The caller holds world.mu.
func (s *subscription) send(frame string, delay time.Duration) {
	l := s.link
	now := l.w.now()
	arrival := now + l.travelTime() + delay
	if outage := l.process.outage; outage.contains(arrival) && outage.silent {
		arrival = outage.to
	}
	if delay == 0 && l.latency > 0 {
		arrival = max(arrival, s.lastArrival+1)
		s.lastArrival = arrival
	}
	time.AfterFunc(arrival-now, func() {
		if l.isDown() {
			_ = s.Close()
			return
		}
		select {
		case s.inbox <- frame:
		case <-s.closed:
		}
	})
}

// Write takes one whole command, as go-redis sends it.
func (s *subscription) Write(p []byte) (int, error) {
	w, lines := s.link.w, strings.Split(string(p), "\r\n")
	if lines[2] == "publish" {
		if _, err := s.link.execute([]string{lines[2], lines[4], lines[6]}, fate{}); err != nil {
			return 0, err
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch lines[2] {
	case "publish":
		s.send(":1\r\n", 0)
	case "info":
		s.send("$0\r\n\r\n", 0)
	case "hello":
		// The client waits for this under a mutex, and the virtual clock stands still for whoever wants that mutex.
		s.inbox <- "-" + errNoHello.Error() + "\r\n"
	case "subscribe":
		w.subscriptions[channel{s.link.database, lines[4]}] = s
		s.send(fmt.Sprintf("*3\r\n$9\r\nsubscribe\r\n%s\r\n%s\r\n:1\r\n", lines[3], lines[4]), 0)
	case "ping":
		s.send("*2\r\n$4\r\npong\r\n$0\r\n\r\n", 0)
	default:
		w.failures = append(w.failures, fmt.Errorf("a subscription cannot answer %q", p))
	}
	return len(p), nil
}

func (s *subscription) Read(p []byte) (int, error) {
	if s.unread == "" {
		var timeout <-chan time.Time
		if !s.deadline.IsZero() {
			timer := time.NewTimer(time.Until(s.deadline))
			defer timer.Stop()
			timeout = timer.C
		}
		select {
		case s.unread = <-s.inbox:
		case <-s.closed:
			return 0, io.EOF
		case <-timeout:
			return 0, errTimedOut
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *subscription) Close() error {
	s.once.Do(func() { close(s.closed) })
	return nil
}

func (s *subscription) SetReadDeadline(t time.Time) error {
	s.deadline = t
	return nil
}

func (s *subscription) SetDeadline(t time.Time) error  { return s.SetReadDeadline(t) }
func (*subscription) SetWriteDeadline(time.Time) error { return nil }
func (*subscription) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (*subscription) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
