package leaks

import (
	"strings"
	"testing"
)

func TestMain(m *testing.M) { VerifyTestMain(m) }

func TestARunningGoroutineIsFound(t *testing.T) {
	stop := make(chan struct{})
	defer close(stop)
	go func() { <-stop }()
	if stacks := strings.Join(find(0), "\n"); !strings.Contains(stacks, t.Name()+".func1") {
		t.Errorf("found only:\n%s", stacks)
	}
}
