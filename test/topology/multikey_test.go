package topology

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/weblocker"
)

func TestHungPrimaryOfALaterKeyIsAnOutage(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 0, "--cluster-node-timeout", "600000")
	f := newFleet(t, single(c.Client))
	primaryOf := func(id string) *redistest.Server {
		primary, err := c.Primary(f.key(id))
		must(t, err)
		return primary
	}
	const early = "a"
	late := "b"
	for i := 0; primaryOf(late) == primaryOf(early); i++ {
		late = "b" + strconv.Itoa(i)
	}
	keys := []weblocker.Key{{Namespace: ns, ID: early}, {Namespace: ns, ID: late}}
	l := f.locker(weblocker.WithCommandTimeout(2 * time.Second))
	must(t, l.RunWithLocks(t.Context(), keys, nothing))

	pause(t, primaryOf(late))
	for _, limit := range []time.Duration{time.Second, 3 * time.Second} { // below and above the command timeout
		if err := l.RunWithLocks(t.Context(), keys, nothing, weblocker.WithMaxWait(limit)); !errors.Is(err, weblocker.ErrUnavailable) {
			t.Errorf("with a wait limit of %v: got %v, want ErrUnavailable", limit, err)
		}
	}
}
