package admin

import (
	"strings"
	"testing"
	"time"

	"github.com/weblock/weblock/weblocker/weblockertest"
)

func TestSlowThresholdAsABareNumberWarns(t *testing.T) {
	var log logBuffer
	locker := weblockertest.New(t, log.option()).WebLocker
	for _, d := range []time.Duration{0, time.Second, 5000} {
		Handler(locker, WithSlowThreshold(d))
	}
	if text := log.String(); strings.Count(text, "level=WARN") != 1 || !strings.Contains(text, "admin.WithSlowThreshold was given 5000") {
		t.Errorf("log:\n%s", text)
	}
}
