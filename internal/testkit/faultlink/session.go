package faultlink

import (
	"bufio"
	"context"
	"net"
	"sync"
)

// session is one connection through the link.
type session struct {
	link           *Link
	route          route
	client, server net.Conn
	ctx            context.Context // ends when the session is aborted or over
	cancel         context.CancelFunc
	up, down       lane

	// The link's mutex guards the rest.
	hung       bool
	opaque     bool       // the stream is not requests and replies
	subscribed bool       // a RESP2 array may be a message
	serverGone bool       // no more replies will come
	pending    []*request // forwarded and not yet answered, oldest first
	answered   sync.Cond  // pending shrank, or no longer matters
	handshake  [][]string // what another connection must send to be like this one
}

func newSession(l *Link, client, server net.Conn, to route) *session {
	s := &session{link: l, route: to, client: client, server: server, opaque: l.opaque}
	s.ctx, s.cancel = context.WithCancel(l.ctx)
	s.up.session, s.down.session = s, s
	s.up.changed.L, s.down.changed.L, s.answered.L = &l.mu, &l.mu, &l.mu
	return s
}

// run returns once both ends have closed, or the session is aborted. Each end's
// closing travels down its lane behind the data.
func (s *session) run() {
	var pumps sync.WaitGroup
	pumps.Go(func() {
		s.readRequests(bufio.NewReader(s.client))
		s.up.send(packet{end: true})
	})
	pumps.Go(func() {
		s.up.deliver(s.server)
		s.awaitReplies()
		s.server.Close()
	})
	pumps.Go(func() {
		s.readReplies(bufio.NewReader(s.server))
		s.change(func() { s.serverGone = true })
		s.down.send(packet{end: true})
	})
	s.down.deliver(s.client)
	s.client.Close()
	pumps.Wait()
	s.cancel()
	s.change(func() { delete(s.link.sessions, s) })
}

// awaitReplies keeps the server's end open until it has applied what a departed client sent.
func (s *session) awaitReplies() {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	for len(s.pending) > 0 && !s.serverGone && !s.opaque && s.alive() {
		s.answered.Wait()
	}
}

func (s *session) alive() bool { return s.ctx.Err() == nil }

func (s *session) abort() {
	s.cancel()
	s.client.Close()
	s.server.Close()
}

func (s *session) wake() {
	s.up.changed.Broadcast()
	s.down.changed.Broadcast()
	s.answered.Broadcast()
}

func (s *session) change(edit func()) {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	edit()
	s.answered.Broadcast()
}

func (s *session) isOpaque() bool {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	return s.opaque
}

// copyBytes forwards all that is left of r without looking at it.
func copyBytes(r *bufio.Reader, to *lane) {
	buf := make([]byte, 32<<10)
	for {
		n, err := r.Read(buf)
		if err != nil {
			return
		}
		to.send(packet{data: append([]byte(nil), buf[:n]...)})
	}
}
