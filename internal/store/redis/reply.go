package redisstore

import (
	"fmt"

	"github.com/weblock/weblock/internal/store/redis/batch"
	"github.com/weblock/weblock/internal/wire"
)

// A replyList reads the items of a script's reply in order. After an item of the
// wrong type, or one too many, bad is set and the values are zero.
type replyList struct {
	items []any
	bad   bool
}

func readList(val any) replyList {
	items, ok := val.([]any)
	return replyList{items: items, bad: !ok}
}

func (l *replyList) more() bool { return len(l.items) > 0 && !l.bad }

func next[T int64 | string | []any](l *replyList) (item T) {
	if !l.more() {
		l.bad = true
		return item
	}
	item, ok := l.items[0].(T)
	l.items, l.bad = l.items[1:], !ok
	return item
}

func (l *replyList) int() int64      { return next[int64](l) }
func (l *replyList) string() string  { return next[string](l) }
func (l *replyList) list() replyList { return replyList{items: next[[]any](l), bad: l.bad} }

// candidate reads an index into candidates, counted from 1. It reports false for 0, which means none.
func (l *replyList) candidate(candidates []wire.Ticket) (wire.Ticket, bool) {
	if i := l.int(); i >= 1 && i <= int64(len(candidates)) {
		return candidates[i-1], true
	}
	return wire.Ticket{}, false
}

func badReply(c *batch.Call) error {
	return fmt.Errorf("unexpected reply from Redis: %.200q", fmt.Sprint(c.Val()))
}
