package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/internal/testkit/transcript"
	"github.com/weblock/weblock/weblocker"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 30 * time.Second

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "weblock-cli-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "weblock.exe") // Windows needs the suffix, and others do not mind
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, ".").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("go build: %v\n%s", err, out))
	}
	_ = flag.Set("test.parallel", "6") // the tests mostly wait; the command line can still override it
	if signal.Ignored(os.Interrupt) {
		// A background job ignores it, and so would our children. They do not inherit a handler.
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	}
	m.Run()
}

// A cli runs the real program against the servers of one test.
type cli struct {
	*testing.T
	urls  string // its REDIS_URL, whatever the test's own environment has
	dir   string // its working directory
	token string // its WEBLOCK_TOKEN
}

func newCLI(t *testing.T, urls ...string) cli {
	return cli{T: t, urls: strings.Join(urls, " "), dir: t.TempDir()}
}

// onServer starts a parallel test that has a server of its own.
func onServer(t *testing.T, args ...string) (cli, *redistest.Server) {
	t.Parallel()
	server := redistest.Start(t, args...)
	return newCLI(t, "redis://"+server.Addr), server
}

func (c cli) at(urls ...string) cli { return cli{c.T, strings.Join(urls, " "), c.dir, c.token} }

func (c cli) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.WaitDelay = c.dir, time.Second
	cmd.Env = append(os.Environ(), "REDIS_URL="+c.urls, "WEBLOCK="+binary, "NO_COLOR=1", tokenVariable+"="+c.token)
	return cmd
}

func (c cli) start(args ...string) *process {
	c.Helper()
	return c.launch(c.command(binary, args...))
}

func (c cli) launch(cmd *exec.Cmd) *process {
	c.Helper()
	p := &process{t: c.T, cmd: cmd, done: make(chan struct{})}
	var err error
	if cmd.Stdin == nil {
		p.stdin, err = cmd.StdinPipe()
		redistest.Must(c.T, err)
	}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	redistest.Must(c.T, cmd.Start())
	go func() {
		defer close(p.done)
		_ = cmd.Wait()
	}()
	c.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-p.done
	})
	return p
}

// run runs the program to its end, and checks its exit code.
func (c cli) run(code int, args ...string) *process {
	c.Helper()
	return c.start(args...).exits(code)
}

func (c cli) show(namespace, id string) lockJSON {
	c.Helper()
	return decode[lockJSON](c.run(0, "show", "--json", "--", namespace, id))
}

func (c cli) wantFree(namespace, id string) {
	c.Helper()
	if lock := c.show(namespace, id); lock.Held || len(lock.Waiters) > 0 {
		c.Fatalf("want the lock free, with no waiter, got %+v", lock)
	}
}

// awaitWaiters waits until n processes are queued for the lock doc 1.
func (c cli) awaitWaiters(n int) {
	c.Helper()
	eventually(c.T, "the waiters", func() bool { return len(c.show("doc", "1").Waiters) == n })
}

type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr transcript.Buffer
	lagging        bool // its output may arrive after its end
	done           chan struct{}
}

// exits waits for the end. The code is -1 for a death by signal.
func (p *process) exits(code int) *process {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		p.t.Fatalf("%q is still running\n%s", p.cmd.Args[1:], p.output())
	}
	if p.cmd.ProcessState.ExitCode() != code {
		p.t.Fatalf("%q: %v, want code %d\n%s", p.cmd.Args[1:], p.cmd.ProcessState, code, p.output())
	}
	return p
}

func (p *process) output() string { return p.stdout.String() + p.stderr.String() }

// says waits until the output has each of the texts.
func (p *process) says(texts ...string) *process {
	p.t.Helper()
	for _, text := range texts {
		for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
			over := p.ended() && !p.lagging || time.Now().After(deadline)
			if strings.Contains(p.output(), text) {
				break
			}
			if over {
				p.t.Fatalf("%q did not say %q:\n%s", p.cmd.Args[1:], text, p.output())
			}
		}
	}
	return p
}

func (p *process) omits(texts ...string) *process {
	p.t.Helper()
	if i := slices.IndexFunc(texts, func(text string) bool { return strings.Contains(p.output(), text) }); i >= 0 {
		p.t.Fatalf("%q said %q:\n%s", p.cmd.Args[1:], texts[i], p.output())
	}
	return p
}

func (p *process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *process) write(text string) *process {
	p.t.Helper()
	_, err := io.WriteString(p.stdin, text)
	redistest.Must(p.t, err)
	return p
}

func decode[T lockJSON | []lockJSON | releaseJSON | doctorJSON](p *process) (value T) {
	p.t.Helper()
	if err := json.Unmarshal([]byte(p.stdout.String()), &value); err != nil {
		p.t.Fatalf("%v:\n%s", err, p.output())
	}
	return value
}

func eventually(t *testing.T, what string, check func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !check(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// A service is an instance of the application whose locks the program works on.
type service struct {
	*weblocker.WebLocker
	t *testing.T
}

func newService(t *testing.T, host string, clients ...redis.UniversalClient) service {
	t.Helper()
	opts := []weblocker.Option{weblocker.WithIdentity(host), weblocker.WithTTL(time.Minute), weblocker.WithLogger(slog.New(slog.DiscardHandler))}
	var locker *weblocker.WebLocker
	var err error
	if len(clients) == 1 {
		locker, err = weblocker.New(clients[0], opts...)
	} else {
		locker, err = weblocker.NewQuorum(clients, opts...)
	}
	redistest.Must(t, err)
	t.Cleanup(func() { _ = locker.Close(t.Context()) })
	return service{locker, t}
}

func (s service) hold(namespace, id string, opts ...weblocker.LockOption) *weblocker.Lock {
	s.t.Helper()
	lock, err := s.Acquire(context.Background(), namespace, id, opts...)
	redistest.Must(s.t, err)
	return lock
}

func wantHeld(t *testing.T, want bool, locks ...*weblocker.Lock) {
	t.Helper()
	for _, lock := range locks {
		if _, err := lock.Check(t.Context()); (err == nil) != want {
			t.Fatalf("%v: want held %v, got %v", lock.Key(), want, err)
		}
	}
}

func wantNoKeys(t *testing.T, servers ...*redistest.Server) {
	t.Helper()
	for _, server := range servers {
		if keys, err := server.Do("keys", "*").StringSlice(); err != nil || len(keys) > 0 {
			t.Fatalf("%s has the keys %q: %v", server.Addr, keys, err)
		}
	}
}
