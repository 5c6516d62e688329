package weblocker

import (
	"context"
	"log/slog"

	"github.com/weblock/weblock/internal/store/redis/batch"
)

// maxNotices wait for the log handler. Past that, new ones are dropped.
const maxNotices = 64

// notices are the log lines that belong to no call. They come from the subscription
// and from the rounds, which a blocked log handler must not stop, so a goroutine
// writes them for as long as there are any. core.mu guards them.
type notices struct {
	pending []notice
	written chan struct{} // closed when that goroutine ends; nil while there is none
}

type notice struct {
	level   slog.Level
	message string
	attrs   []slog.Attr
}

func (c *core) notice(level slog.Level, message string, attrs ...slog.Attr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := &c.notices
	if len(n.pending) < maxNotices {
		n.pending = append(n.pending, notice{level, message, attrs})
	}
	if n.written == nil {
		n.written = make(chan struct{})
		go c.writeNotices()
	}
}

func (c *core) writeNotices() {
	n, returned := &c.notices, false
	defer func() {
		if !returned { // the handler has ended the goroutine
			go c.writeNotices()
		}
	}()
	for c.mu.Lock(); len(n.pending) > 0; c.mu.Lock() {
		next := n.pending[0]
		n.pending = n.pending[1:]
		c.mu.Unlock()
		c.log(context.Background(), next.level, next.message, next.attrs...)
	}
	returned = true
	close(n.written)
	*n = notices{}
	c.mu.Unlock()
}

// awaitNotices keeps a program that exits after Close from losing a warning.
func (c *core) awaitNotices(ctx context.Context) {
	c.mu.Lock()
	written := c.notices.written
	c.mu.Unlock()
	if written != nil {
		_ = batch.Await(ctx, written, c.commandTimeout) // or the handler is stuck
	}
}
