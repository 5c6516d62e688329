package weblockfiber

import (
	"errors"
	"net"
	"os"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	watchAfter   = 10 * time.Millisecond // spares a request that hardly waits the cost of a watch
	pollInterval = 100 * time.Millisecond
)

// A clientWatch notices that the client of a queued request has left, which
// fasthttp does not.
//
// Where it can, it asks the operating system about the socket. That changes
// nothing, so it is safe even after a timeout has given the connection to the
// next request. Otherwise it keeps a read pending, as net/http does, but only if
// the adapter owns the connection: the read could take a byte of the next request.
type clientWatch struct {
	request   *fasthttp.RequestCtx
	timer     *time.Timer   // starts the watch; nil if there is none to stop
	interrupt func()        // ends a watch that has started, and waits for done
	done      chan struct{} // closed once the fields below are final

	clientLeft bool
	// tookByte means that the read got the start of a pipelined request. It cannot
	// be put back, so the connection is closed, and the client sends that again.
	tookByte bool
}

// watchClient calls onLeave if the client leaves. The caller must finish the watch.
func watchClient(request *fasthttp.RequestCtx, ownsConn bool, onLeave func()) *clientWatch {
	w := &clientWatch{request: request}
	conn := request.Conn()
	if !onNetwork(conn) || !request.Request.Header.IsHTTP11() {
		return w
	}
	var waitForLeave func() bool
	if hungUp := hangUpCheck(conn); hungUp != nil {
		waitForLeave = w.byPolling(hungUp)
	} else if ownsConn && !request.Request.IsBodyStream() {
		waitForLeave = w.byReading(conn)
	} else {
		return w
	}
	w.done = make(chan struct{})
	w.timer = time.AfterFunc(watchAfter, func() {
		defer close(w.done)
		if w.clientLeft = waitForLeave(); w.clientLeft {
			onLeave()
		}
	})
	return w
}

// byPolling sets w.interrupt, and returns a function that waits until the client
// leaves or the watch is interrupted, and reports whether the client has left.
func (w *clientWatch) byPolling(hungUp func() bool) func() bool {
	interrupted := make(chan struct{})
	w.interrupt = func() {
		close(interrupted)
		<-w.done
	}
	return func() bool {
		ticker := time.NewTicker(pollInterval)
		defer ticker.Stop()
		for !hungUp() {
			select {
			case <-ticker.C:
			case <-interrupted:
				return hungUp() // the client may have left since the last poll
			}
		}
		return true
	}
}

// byReading is byPolling for a connection that can only be read.
func (w *clientWatch) byReading(conn net.Conn) func() bool {
	_ = conn.SetReadDeadline(time.Time{}) // the request has been read, and fasthttp sets another for the next
	w.interrupt = func() {
		_ = conn.SetReadDeadline(longAgo) // if this fails the connection is closed, and the read has ended
		<-w.done
		_ = conn.SetReadDeadline(time.Time{})
	}
	return func() bool {
		n, err := conn.Read(make([]byte, 1))
		w.tookByte = n > 0
		return err != nil && !errors.Is(err, os.ErrDeadlineExceeded)
	}
}

// onNetwork is false for the stand-ins of App.Test and adaptor.FiberApp, whose
// reads end at once though the client is there.
func onNetwork(conn net.Conn) bool {
	if conn == nil {
		return false
	}
	switch addr := conn.LocalAddr().(type) {
	case *net.TCPAddr:
		return addr.Port != 0
	case *net.UnixAddr:
		return true
	}
	return false
}

// stop ends the watch, and reports whether the client has left. It may be called again.
func (w *clientWatch) stop() (clientLeft bool) {
	if w.timer != nil && !w.timer.Stop() {
		w.interrupt()
	}
	w.timer = nil
	return w.clientLeft
}

// finish is stop, once the response is final.
func (w *clientWatch) finish() {
	if w.stop(); w.tookByte {
		w.request.SetConnectionClose()
	}
}
