package deadlock

import "slices"

// A Watch tells a deadlock from reports that only look like one. The zero value is ready for use.
type Watch struct {
	// suspects has the links that were on a cycle in the previous call of Look, and the version of
	// the report in which each was first seen on it.
	suspects map[linkID]int64
}

type linkID struct {
	held   string
	holder uint64
	waiter Caller
}

func (l Link) id() linkID { return linkID{l.Held.Name, l.Holder.Count, l.Waiter()} }

// Look takes a newly read graph, and returns the cycle of each wait that is certainly deadlocked.
// A report that was rewritten after the whole cycle had been seen shows that its wait was
// still going on then. So these waits were all under way at once, in live processes.
func (w *Watch) Look(g Graph) map[Caller]Cycle {
	suspects, seen := make(map[linkID]int64), make(map[Caller]Cycle)
	for _, cycle := range Find(g) {
		for _, l := range cycle {
			first, known := w.suspects[l.id()]
			if !known {
				first = l.Holder.Written
			}
			suspects[l.id()], seen[l.Waiter()] = first, cycle
		}
	}
	w.suspects = suspects
	if len(suspects) == 0 {
		return nil
	}
	proved := slices.DeleteFunc(g.links(), func(l Link) bool {
		first, suspect := suspects[l.id()]
		return suspect && first == l.Holder.Written
	})
	confirmed := make(map[Caller]Cycle)
	for _, cycle := range cycles(stuck(g, proved)) {
		for _, l := range cycle {
			confirmed[l.Waiter()] = seen[l.Waiter()]
		}
	}
	return confirmed
}
