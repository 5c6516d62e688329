package memstore

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weblock/weblock/internal/wire"
)

// Dump prints a lock's keys as Redis would have them. Each key is a line of its
// kind and its milliseconds left, and under it are its contents, sorted as text.
func (store *Store) Dump(now Micros, name string) string {
	l := store.open(name, now)
	defer store.close(name, l)
	var b strings.Builder
	key := func(kind string, expires int64, contents []string) {
		if len(contents) > 0 {
			slices.Sort(contents)
			fmt.Fprintf(&b, "%s %d\n  %s\n", kind, expires-now.millis(), strings.Join(contents, "\n  "))
		}
	}
	if l.taken {
		key("lock", l.expires, []string{l.holder})
	}
	key("group", l.groupExpires, l.group.dump())
	key("queue", l.queueExpires, l.queue.dump())
	key("record", l.record.expires, l.record.dump())
	return b.String()
}

func (r *record) dump() []string {
	if r.digest == "" {
		return nil
	}
	head := []string{r.digest, fmt.Sprint(r.minHoldEnds)}
	if r.finished {
		head = append(head, fmt.Sprint("f", r.fence))
	} else if r.fence > 0 {
		head = append(head, fmt.Sprint("e", r.fence))
	}
	lines := []string{strings.Join(append(head, r.earlier...), " ")}
	for i, e := range r.entries {
		// A participant whose lease had ended by the last write keeps its details only if it is a run.
		name, wasLive := e.id, i >= r.ended
		if hasDetails := wasLive || e.attempt > 0; e.kind == holding && hasDetails {
			name = fmt.Sprintf("%s;%d;%d;%d;%s", e.id, e.began, e.attempt, e.parkingLeft, wire.EscapeValue(e.value))
		}
		lines = append(lines, fmt.Sprintf("%c %s %d", e.kind, name, e.ends))
	}
	for i, lockerID := range r.waitingLockers {
		lines = slices.Insert(lines, 1+r.ended+i, "w "+lockerID+" 0")
	}
	return []string{strings.Join(lines, "\n")}
}

func (g *group) dump() (members []string) {
	for _, m := range g.members {
		members = append(members, fmt.Sprintf("%s %d", m.value, m.expires))
	}
	return members
}

func (q *queue) dump() (fields []string) {
	for t := range maps.Values(q.tickets) {
		fields = append(fields, fmt.Sprintf("%s %d %d %d %d %d %d %d %v %s",
			t.channel, t.position, t.nextPosition, t.enqueuedAt, t.expiresAt, int64(t.sentAt), t.ttl, t.limit, t.flags, t.value))
	}
	if q.fence != 0 {
		fields = append(fields, fmt.Sprint("fence ", q.fence))
	}
	if q.turns != (turnRecord{}) {
		fields = append(fields, fmt.Sprint("turns ", q.turns.heldSince, q.turns.freedAt))
	}
	return fields
}
