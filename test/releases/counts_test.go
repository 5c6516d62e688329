package releases

import "testing"

// Release 1 does not say how many wait in a process, so a count that involves it is a minimum.
func TestCountsBesideRelease1(t *testing.T) {
	t.Parallel()
	tree := workingTree(t)
	inBothOrders(t, release1(t), tree, func(t *testing.T, a, b release) {
		f := newFleet(t, 1, exclusiveRow, handOffRow)
		observer, waiting := f.start(tree), f.start(b)
		holder := f.start(a).hold("1", "fenced")
		first := waiting.queue("1", "fenced")
		second := waiting.ask("1", "fenced")
		want := 1 // the ticket alone
		if b == tree {
			want = 2
		}
		eventually(t, "a minimum", func() bool {
			info := observer.inspect("1")
			return info.Waiting == want && info.AtLeast
		})
		if known := !observer.inspect("1").Holders[0].Since.IsZero(); known != (a == tree) {
			t.Errorf("the start of a hold of %s is known: %v", a.name, known)
		}

		holder.letGo()
		first.gets("")
		eventually(t, "a count that is exact once release 1 has left", func() bool {
			info := observer.inspect("1")
			return info.AtLeast == (b != tree) && info.Waiting == want-1
		})
		inTurn(first, second)
	})
}

func TestCountsBesideRelease2AreExact(t *testing.T) {
	bothWaysWithRelease2(t, func(t *testing.T, a, b release) {
		f := newFleet(t, 1, exclusiveRow, handOffRow)
		observer, waiting := f.start(a), f.start(b)
		f.start(b).hold("1")
		waiting.queue("1")
		waiting.ask("1")
		eventually(t, "a count of both waiters", func() bool {
			info := observer.inspect("1")
			return info.Waiting == 2 && !info.AtLeast && !info.Holders[0].Since.IsZero()
		})
	})
}
