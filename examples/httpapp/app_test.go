package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// asApp makes the test binary run main instead of the tests, which gives them
// real processes of the app with no build step, under the race detector too.
const asApp = "HTTPAPP_TEST_AS_APP"

func TestMain(m *testing.M) {
	if os.Getenv(asApp) != "" {
		go func() { // the app must not outlive a test that crashed
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(3)
		}()
		main()
		return
	}
	os.Exit(m.Run())
}

// An app is one process of the example.
type app struct {
	url     string // "" if it exited instead of listening
	process *os.Process
	client  *http.Client

	exited chan struct{} // the rest may be read once this is closed
	log    strings.Builder
	err    error
}

// launch starts the app on a free port, and waits until it listens or exits.
func launch(t *testing.T, redisURL string, args ...string) *app {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(self, append([]string{"-addr", "127.0.0.1:0"}, args...)...)
	cmd.Env = append(os.Environ(), asApp+"=1", "REDIS_URL="+redisURL)
	if _, err := cmd.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	stderr, err := cmd.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	a := &app{
		process: cmd.Process,
		client:  &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute},
		exited:  make(chan struct{}),
	}
	listening := make(chan string, 1)
	go func() { // ends with the process
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			fmt.Fprintln(&a.log, lines.Text())
			if _, url, ok := strings.Cut(lines.Text(), "listening url="); ok {
				listening <- url
			}
		}
		a.err = cmd.Wait()
		close(a.exited)
	}()
	t.Cleanup(func() {
		_ = a.process.Kill()
		<-a.exited
		if strings.Contains(a.log.String(), "DATA RACE") {
			t.Error("the app has a data race")
		}
		if t.Failed() {
			t.Logf("the app's log:\n%.4000s", &a.log)
		}
	})
	select {
	case a.url = <-listening:
	case <-a.exited:
	}
	return a
}

// start is launch for an app that must come up. With no redisURL it runs on the embedded Redis.
func start(t *testing.T, redisURL string, args ...string) *app {
	t.Helper()
	a := launch(t, redisURL, args...)
	if a.url == "" {
		t.Fatalf("the app exited: %v", a.err)
	}
	return a
}

func (a *app) do(method, path string) (status int, body []byte, err error) {
	request, err := http.NewRequest(method, a.url+path, nil)
	if err != nil {
		return 0, nil, err
	}
	response, err := a.client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return response.StatusCode, body, err
}

func (a *app) get(t *testing.T, path string) string {
	t.Helper()
	status, body, err := a.do(http.MethodGet, path)
	if err != nil || status != http.StatusOK {
		t.Fatalf("GET %s: %d %s, %v", path, status, body, err)
	}
	return string(body)
}

func (a *app) version(t *testing.T, id string) int {
	t.Helper()
	var p struct{ Version int }
	if err := json.Unmarshal([]byte(a.get(t, "/projects/"+id)), &p); err != nil {
		t.Fatal(err)
	}
	return p.Version
}

// edit posts to path until it is accepted. As a client should, it repeats a
// 423, which a slow machine can bring about and which means that nothing ran.
func (a *app) edit(path string) error {
	for {
		status, body, err := a.do(http.MethodPost, path)
		switch {
		case err != nil:
			return err
		case status == http.StatusOK:
			return nil
		case status != http.StatusLocked:
			return fmt.Errorf("POST %s: %d %s", path, status, body)
		}
	}
}
