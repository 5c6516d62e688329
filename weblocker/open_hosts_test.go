package weblocker_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weblock/weblock/internal/testkit/redistest"
	wl "github.com/weblock/weblock/weblocker"
)

// warningsAfterUse takes a lock, closes the locker so that its log is complete, and counts text there.
func (p *process) warningsAfterUse(text string) int {
	p.w.Helper()
	p.w.ok(p.try())
	p.w.ok(p.try())
	p.w.ok(p.Close(p.w.Context()))
	return strings.Count(p.logged(), text)
}

func TestADatabaseInAClusterURLIsIgnoredWithAWarning(t *testing.T) {
	w := bare(t)
	addrs := redistest.StartCluster(t, 0, "--cluster-node-timeout", "600000").Addrs()
	withPath := func(path string) *process { return w.open("redis://" + addrs[0] + path + "?addr=" + addrs[1]) }

	holder := withPath("/1").hold()
	w.refused(withPath("/2").try(wl.WithNoWait()), wl.ErrLocked) // as in earlier releases, which may be running beside this one
	holder.passes()
	for path, want := range map[string]int{"/1": 1, "/0": 0, "/": 0, "": 0} {
		got := withPath(path).warningsAfterUse("uses database 0")
		w.true(got == want, "%q: %d warnings, want %d", path, got, want)
	}
	w.open("redis://" + addrs[0] + "/1").unready("take the database out of the URL")
}

func TestAnEmptyKeyPrefixGetsOneWarning(t *testing.T) {
	w := bare(t)
	addr, empty := redistest.Start(t).Addr, wl.WithKeyPrefix("")
	const warning = "key prefix is empty"
	w.true(w.open(addr, empty).warningsAfterUse(warning) == 1, "no single warning")
	ownKeys := wl.WithKeyFunc(func(namespace, id string) string { return "locks/" + namespace + "/" + id })
	for _, p := range []*process{w.open(addr), w.open(addr, empty, ownKeys), w.open("local:", empty)} {
		w.true(p.warningsAfterUse(warning) == 0, "a needless warning: %s", p.logged())
	}
}

func TestASentinelLoginThatFailsNamesTheFix(t *testing.T) {
	w := bare(t)
	set := redistest.StartSentinel(t, 0)
	w.ok(set.Nodes[0].Do("acl", "setuser", "app", "on", ">ab+cd=", "~*", "&*", "+@all").Err())
	url := set.Addrs()[0] + "?master_name=" + redistest.MasterName
	w.ok(w.open("redis://" + url + "&username=app&password=ab%2Bcd=").try())
	w.open("redis://" + url + "&username=app&password=ab+cd=").unready("%2B")
	err := w.open("redis://" + url + "&username=app&password=wrong").try()
	w.true(err != nil && !strings.Contains(err.Error(), "%2B"), "got %v", err)

	w.ok(set.Nodes[0].Do("config", "set", "requirepass", "sesame").Err())
	w.open("redis://" + url).unready("options username and password")
}

func TestAClientNameThatTheACLForbidsNamesTheFix(t *testing.T) {
	w := bare(t)
	server := redistest.Start(t)
	w.ok(server.Do("acl", "setuser", "app", "on", ">sesame", "~*", "&*", "+@all", "-client").Err())
	url := "redis://app:sesame@" + server.Addr + "?client_name=web"
	w.open(url).unready("+client|setname")
	w.ok(server.Do("acl", "setuser", "app", "+client|setname").Err())
	w.ok(w.open(url).try())
}

func TestTwemproxyIsNamedAsTheCause(t *testing.T) {
	w := bare(t)
	program, server := redistest.Program(t, "nutcracker", "/usr/sbin/nutcracker"), redistest.Start(t)
	dir, err := os.MkdirTemp("", "twemproxy") // t.TempDir is too long for a socket's name on some systems
	w.ok(err)
	w.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket, config := filepath.Join(dir, "socket"), filepath.Join(dir, "pools.yml")
	w.ok(os.WriteFile(config, fmt.Appendf(nil, "locks:\n  listen: %s 0600\n  redis: true\n  servers:\n    - %s:1\n", socket, server.Addr), 0o600))
	proxy := exec.CommandContext(w.Context(), program, "--conf-file", config, "--stats-addr", filepath.Join(dir, "stats"))
	w.ok(proxy.Start())
	w.Cleanup(func() { _ = proxy.Wait() })
	w.eventually("twemproxy to listen", func() bool {
		conn, err := net.Dial("unix", socket)
		return err == nil && conn.Close() == nil
	})
	w.open("unix://" + socket).unready("twemproxy")
}
