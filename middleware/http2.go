package middleware

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"reflect"
	"sync"
	"sync/atomic"
	"time"
)

// The streams of an HTTP/2 connection share one flow-control window, and the
// server reopens it only as their bodies are read. So the unread body of a
// waiting request can stop every other upload on its connection, even that of
// the request it is waiting for. To prevent this, a long body is read into
// memory in the background while its request waits.

const (
	prefetchAfter = 10 * time.Millisecond  // spares a request that hardly waits the copy
	prefetchChunk = 32 << 10               // the size of one read
	noticeableLag = 100 * time.Millisecond // a shorter wait with an unread body is not worth a warning
)

// startPrefetch is called as the request begins to wait, with some of its body unread.
func (e *exchange) startPrefetch() {
	if e.r.ProtoMajor != 2 || e.cannotWait != nil {
		return
	}
	source := e.body.ReadCloser
	// A read that is pending when the request ends must be interrupted or waited
	// for, and a client that has announced no length may never send more.
	readWillEnd := isHTTP2Body(source) || e.r.ContentLength >= 0
	// The last read fills in the trailers, and would race with a handler that looks at them.
	hasTrailers := len(e.r.Trailer) > 0
	if e.middleware.bodyLimit == 0 || !readWillEnd || hasTrailers {
		e.bodyLeftUnread.Store(true)
		return
	}
	// Half of the budget is kept for short bodies, which are refused when it is full.
	p := &prefetcher{source: source, reservation: reservation{budget: &e.middleware.budget, limit: e.middleware.budget.size / 2}, done: make(chan struct{})}
	length := e.r.ContentLength
	p.timer = time.AfterFunc(prefetchAfter, func() {
		defer close(p.done)
		if fits := p.run(length); !fits {
			e.bodyLeftUnread.Store(true)
		}
	})
	e.prefetcher, e.body.ReadCloser = p, p
}

// isHTTP2Body reports whether body is the one that the HTTP/2 server made, which
// may be closed during a read. A body that middleware has wrapped may not.
func isHTTP2Body(body io.ReadCloser) bool {
	name := reflect.TypeOf(body).String()
	return name == "*http.http2requestBody" || name == "*http2.requestBody"
}

// A prefetcher is a request body that a goroutine reads into memory until stop
// is called. Its Read gives what was prefetched, and then the rest.
type prefetcher struct {
	source  io.ReadCloser // belongs to the goroutine until done is closed
	timer   *time.Timer   // starts the goroutine
	stopped atomic.Bool
	done    chan struct{}

	mu          sync.Mutex // guards the rest
	reservation reservation
	buffer      bytes.Buffer
	err         error // follows the buffer, if a read has failed or reached the end
}

// run reads until the body ends or stop is called. It returns false if the
// budget has no room for the body. length is -1 if it is unknown.
func (p *prefetcher) run(length int64) (fits bool) {
	defer func() {
		// The server recovers only on the request's goroutine, so here a panic in
		// middleware's wrapper of the body would end the process.
		if panicked := recover(); panicked != nil {
			p.store(nil, fmt.Errorf("weblock/middleware: reading the request's body panicked: %v", panicked))
			fits = true
		}
	}()
	if !p.reserveChunk(length) {
		return false
	}
	chunk := make([]byte, prefetchChunk)
	for !p.stopped.Load() {
		n, err := p.source.Read(chunk)
		hasRoom := p.store(chunk[:n], err)
		if err != nil {
			return true
		}
		if !hasRoom {
			return false
		}
	}
	return true
}

// reserveChunk charges the budget for one read, unless it is clear that the whole body cannot fit.
func (p *prefetcher) reserveChunk(length int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reservation.hasRoom(length) && p.reservation.take(prefetchChunk)
}

// store keeps the result of a read, and reports whether the budget has room for
// another. If it has not, these last bytes are covered by reserveChunk.
func (p *prefetcher) store(data []byte, err error) (hasRoom bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.buffer.Write(data)
	p.err = err
	return p.reservation.take(len(data))
}

// stop is called when the wait ends. A read that has begun goes on. It may be called again.
func (p *prefetcher) stop() {
	p.stopped.Store(true)
	if p.timer.Stop() {
		close(p.done)
	}
}

func (p *prefetcher) Read(dst []byte) (int, error) {
	if len(dst) == 0 {
		return 0, nil
	}
	p.stop()
	if n, err := p.readBuffer(dst); n > 0 || err != nil {
		return n, err
	}
	<-p.done // the goroutine's last read may still add to the buffer
	if n, err := p.readBuffer(dst); n > 0 || err != nil {
		return n, err
	}
	return p.source.Read(dst)
}

// readBuffer returns 0 and no error if the next bytes have yet to be read from the source.
func (p *prefetcher) readBuffer(dst []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.buffer.Len() > 0 {
		return p.buffer.Read(dst)
	}
	p.buffer = bytes.Buffer{}
	p.reservation.release()
	return 0, p.err
}

func (p *prefetcher) Close() error {
	p.finish()
	return p.source.Close()
}

// finish returns once the goroutine has ended. It must come before the
// middleware returns, since outer middleware may then reuse its wrapper of the
// body, such as a pooled gzip reader.
func (p *prefetcher) finish() {
	p.stop()
	select {
	case <-p.done:
	default:
		if isHTTP2Body(p.source) {
			_ = p.source.Close() // ends the pending read, and cannot fail
		}
		<-p.done
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reservation.release()
}

// warnOfUnreadBody logs the first request that may have stalled its HTTP/2 connection.
func (e *exchange) warnOfUnreadBody() {
	if !e.bodyLeftUnread.Load() || e.timeouts.waited < noticeableLag || limitsStreamWindow(e.r) {
		return
	}
	e.middleware.warnedOfUnreadBody.Do(func() {
		e.middleware.log(e.r, slog.LevelWarn, "weblock: a request waited with its body unread, which can stall every upload on its HTTP/2 connection",
			"waited", e.timeouts.waited,
			"mend", "set the server's HTTP2 to &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10, MaxReceiveBufferPerConnection: 4 << 20}")
	})
}

// limitsStreamWindow reports whether r's server keeps one stream from using up its connection's window.
func limitsStreamWindow(r *http.Request) bool {
	server, ok := r.Context().Value(http.ServerContextKey).(*http.Server)
	if !ok || server.HTTP2 == nil {
		return false
	}
	perStream := server.HTTP2.MaxReceiveBufferPerStream
	return perStream > 0 && perStream < server.HTTP2.MaxReceiveBufferPerConnection
}
