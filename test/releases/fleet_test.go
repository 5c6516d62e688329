package releases

import (
	"io"
	"net/rpc"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/internal/testkit/transcript"
	"github.com/weblock/weblock/test/releases/worker"
	"github.com/weblock/weblock/weblocker"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 30 * time.Second

// usualOptions outlast patience, so that no test passes because something expired.
var usualOptions = []string{"ttl=5m", "wait=5m", "ticket-ttl=5m", "timeout=20s"}

// A fleet is the servers of one test: one, or a quorum.
type fleet struct {
	*testing.T
	servers []*redistest.Server
}

// newFleet starts servers whose user has only these rows of release 1's ACL.
func newFleet(t *testing.T, servers int, rows ...aclRow) fleet {
	t.Helper()
	setUser := []any{"acl", "setuser", "app", "on", ">secret", "resetchannels"}
	for _, row := range rows {
		for _, rule := range row.rules(t) {
			setUser = append(setUser, rule)
		}
	}
	f := fleet{T: t}
	for range servers {
		server := redistest.Start(t)
		redistest.Must(t, server.Do(setUser...).Err())
		f.servers = append(f.servers, server)
	}
	return f
}

// A process is a running worker.
type process struct {
	*testing.T
	release string
	client  *rpc.Client
}

// start starts a worker whose locker has these options, and its release's name as its host.
func (f fleet) start(r release, options ...string) process {
	f.Helper()
	cmd := exec.Command(r.program)
	var stderr transcript.Buffer
	cmd.Stderr, cmd.Env = &stderr, append(os.Environ(), workerEnv+"=1", "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	stdin, err := cmd.StdinPipe()
	redistest.Must(f, err)
	stdout, err := cmd.StdoutPipe()
	redistest.Must(f, err)
	redistest.Must(f, cmd.Start())
	p := process{f.T, r.name, rpc.NewClient(struct {
		io.Reader
		io.WriteCloser
	}{stdout, stdin})}
	f.Cleanup(func() {
		_ = p.client.Close()
		if err := cmd.Wait(); err != nil || f.Failed() {
			f.Errorf("a worker of %s: %v\n%s", r.name, cmd.ProcessState, stderr.String())
		}
	})
	setup := worker.Setup{User: "app", Password: "secret", Options: slices.Concat(usualOptions, options, []string{"host=" + r.name})}
	for _, server := range f.servers {
		setup.Addrs = append(setup.Addrs, server.Addr)
	}
	p.call("Open", setup, new(worker.Reply))
	return p
}

// call runs a method of the worker. Its argument and reply are whatever net/rpc can carry.
func (p process) call(method string, arg, reply any) {
	p.Helper()
	p.await(p.client.Go("Worker."+method, arg, reply, nil))
}

func (p process) await(call *rpc.Call) {
	p.Helper()
	select {
	case <-call.Done:
		redistest.Must(p, call.Error)
	case <-time.After(patience):
		p.Fatalf("%s: %s(%v) did not return", p.release, call.ServiceMethod, call.Args)
	}
}

func (p process) inspect(id string) (info weblocker.LockInfo) {
	p.Helper()
	p.call("Inspect", id, &info)
	return info
}

func eventually(t testing.TB, what string, check func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !check(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// A caller is one request for locks, and then their holder.
type caller struct {
	process
	request *rpc.Call
	worker.Reply
}

// ask asks for the locks of ids, which are parted by spaces, and does not wait.
func (p process) ask(ids string, options ...string) *caller {
	c := &caller{process: p}
	c.request = p.client.Go("Worker.Acquire", worker.Request{IDs: strings.Fields(ids), Options: options}, &c.Reply, nil)
	return c
}

// hold takes the locks.
func (p process) hold(ids string, options ...string) *caller {
	p.Helper()
	return p.ask(ids, options...).gets("")
}

// queue asks for one lock, and returns once Redis shows a new waiter of p's release.
// A count would not do, since a ticket that is no longer needed may go meanwhile.
func (p process) queue(id string, options ...string) *caller {
	p.Helper()
	before := p.inspect(id).Waiters
	c := p.ask(id, options...)
	eventually(p, "a queue position", func() bool {
		c.waits()
		return slices.ContainsFunc(p.inspect(id).Waiters, func(w weblocker.Waiter) bool {
			return w.Host == p.release && !slices.ContainsFunc(before, func(old weblocker.Waiter) bool { return old.Value == w.Value })
		})
	})
	return c
}

// refused checks that one attempt finds the locks taken.
func (p process) refused(ids string, options ...string) {
	p.Helper()
	p.ask(ids, append(options, "wait=0s")...).gets("locked")
}

// gets waits for the request to end for this reason, or with "" in a grant.
func (c *caller) gets(reason string) *caller {
	c.Helper()
	if c.await(c.request); c.Reason != reason {
		c.Fatalf("%s asked for %v: got %q, want %q", c.release, c.request.Args, c.Reason, reason)
	}
	return c
}

// waits checks that the request has not ended.
func (c *caller) waits() {
	c.Helper()
	if len(c.request.Done) > 0 {
		c.Fatalf("%s asked for %v, and should still be waiting: got %+v", c.release, c.request.Args, c.Reply)
	}
}

// do calls a method on the hold, and checks the reason for which it fails, or with "" that it does not.
func (c *caller) do(method, reason string) {
	c.Helper()
	var reply worker.Reply
	if c.call(method, c.Value, &reply); reply.Reason != reason {
		c.Fatalf("%s: %s of %v: got %q, want %q", c.release, method, c.request.Args, reply.Reason, reason)
	}
}

func (c *caller) letGo() {
	c.Helper()
	c.do("Release", "")
}

// follows checks that c's fence is above an earlier holder's.
func (c *caller) follows(earlier *caller) *caller {
	c.Helper()
	if earlier.Fence <= 0 || c.Fence <= earlier.Fence {
		c.Fatalf("%s got the fence %d after %s got %d", c.release, c.Fence, earlier.release, earlier.Fence)
	}
	return c
}
