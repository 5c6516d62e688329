package deadlock

import (
	"cmp"
	"slices"
)

// routineReads is how many locks a search reads for waits that show no sign of a cycle.
const routineReads = 200

// A Rotation chooses the locks that each search starts from, so that a search stays
// short however many waits a locker has. The zero value is ready for use.
type Rotation struct {
	searches uint64
	lastRead map[string]uint64 // the search that last started from each lock
}

// Next returns all the suspects, which are the locks that may be on a cycle, and those
// of the others that have gone longest without being read. Among locks that were never
// read, later ones in the list go first, since it is the newest wait that closes a cycle.
func (r *Rotation) Next(suspects, others []string) []string {
	r.searches++
	lastRead := make(map[string]uint64, len(others))
	var due []string
	for _, name := range slices.Backward(others) {
		if _, listed := lastRead[name]; !listed {
			lastRead[name], due = r.lastRead[name], append(due, name)
		}
	}
	slices.SortStableFunc(due, func(a, b string) int { return cmp.Compare(lastRead[a], lastRead[b]) })
	due = due[:min(len(due), routineReads)]
	for _, name := range due {
		lastRead[name] = r.searches
	}
	r.lastRead = lastRead
	return slices.Concat(suspects, due)
}

// Awaited returns the names of the locks that the holders in g wait for.
func (g Graph) Awaited() map[string]bool {
	awaited := make(map[string]bool)
	for _, l := range g.links() {
		awaited[l.Wait.Key.Name] = true
	}
	return awaited
}
