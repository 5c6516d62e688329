package releases

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// A style is how one of many callers asks for its locks.
type style struct {
	ids     string
	options []string
}

func with(ids string, options ...string) style { return style{ids, options} }

// company returns the kind of holder that a caller may be inside with, and how many may be inside.
func (s style) company() (kind string, most int) {
	switch {
	case slices.Contains(s.options, "shared"):
		return "shared", 1 << 30
	case slices.Contains(s.options, "limit=2"):
		return "limited", 2
	}
	return "exclusive", 1
}

// A room is the resource behind one id. Callers enter after their grant and leave
// before their release, so an overlap here is an overlap of holds, and needs no clock.
type room struct {
	inside int
	kind   string
	fence  int64 // the greatest so far
	floor  int64 // the greatest of the holders that every later one must follow
}

func (r *room) enter(s style, fence int64) error {
	kind, most := s.company()
	if r.inside > 0 && kind != r.kind || r.inside >= most {
		return fmt.Errorf("a holder (%s) joined %d others (%s)", kind, r.inside, r.kind)
	}
	// Holders that may be inside together may also report their grants in any order.
	if kind != r.kind || most == 1 {
		r.floor = r.fence
	}
	if fence != 0 && fence <= r.floor {
		return fmt.Errorf("the fence %d came after %d", fence, r.floor)
	}
	r.inside, r.kind, r.fence = r.inside+1, kind, max(r.fence, fence)
	return nil
}

// A house has a room for each id.
type house struct {
	mu    sync.Mutex // guards rooms
	rooms map[string]*room
}

// visit stays a moment in the rooms of a caller that holds their locks.
func (h *house) visit(c *caller, s style) {
	h.mu.Lock()
	fence := c.Fence
	for id := range strings.FieldsSeq(s.ids) {
		if err := h.rooms[id].enter(s, fence); err != nil {
			c.Errorf("%s, on %s: %v", c.release, id, err)
		} else {
			defer h.leave(id)
		}
		fence = 0 // it is the first id's
	}
	h.mu.Unlock()
	time.Sleep(time.Millisecond)
}

func (h *house) leave(id string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.rooms[id].inside--
}

// Each release runs a caller of each style, all at once.
func TestExclusionAmongManyCallers(t *testing.T) {
	t.Parallel()
	const rounds = 25
	exclusive, all := []aclRow{exclusiveRow, handOffRow}, []aclRow{exclusiveRow, sharedRow, handOffRow}
	plain, fenced, reader, limited := with("1"), with("1", "fenced"), with("1", "shared", "fenced"), with("1", "limit=2", "fenced")
	several := []style{with("1 2"), with("2 1"), with("2")}
	sinceRelease2 := map[string][]string{"relay": {"relay=20ms"}, "foreign turns": {"turns=30ms,5ms"}}
	for name, c := range map[string]struct {
		servers int
		rows    []aclRow
		styles  []style
	}{
		"exclusive":     {1, exclusive, []style{plain, plain, plain}},
		"no messages":   {1, []aclRow{exclusiveRow}, []style{plain, fenced}},
		"fenced":        {1, exclusive, []style{fenced, fenced, plain}},
		"shared":        {1, all, []style{reader, reader, fenced, plain}},
		"limited":       {1, all, []style{limited, limited, limited}},
		"several keys":  {1, exclusive, append(several, with("2 1", "fenced"), fenced)},
		"quorum":        {3, exclusive, append(several, plain, with("1", "renew"))},
		"relay":         {1, exclusive, []style{plain, plain, plain, plain, fenced}},
		"foreign turns": {1, all, []style{plain, plain, fenced, reader, reader}},
		"every mode": {1, all, append(several, plain, fenced, reader, limited, limited,
			with("1", "barging", "fenced"), with("1", "min-hold=5ms", "fenced"), with("1", "renew"))},
	} {
		t.Run(name, func(t *testing.T) {
			besideEach(t, func(t *testing.T, earlier, tree release) {
				f, h := newFleet(t, c.servers, c.rows...), house{rooms: map[string]*room{"1": {}, "2": {}}}
				var callers sync.WaitGroup
				for _, r := range []release{earlier, tree} {
					options := []string{"poll=10ms"}
					if r != release1(t) {
						options = append(options, sinceRelease2[name]...)
					}
					p := f.start(r, options...)
					for _, s := range c.styles {
						callers.Go(func() {
							for i := 0; i < rounds && !t.Failed(); i++ {
								holder := p.hold(s.ids, s.options...)
								h.visit(holder, s)
								holder.letGo()
							}
						})
					}
				}
				callers.Wait()
			})
		})
	}
}
