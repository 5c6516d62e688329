package wire

import (
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/redistest"
)

const theirValue = "locked:host=old:pid=7:random=0b:time=1700000000000:count=3"

func FuzzParseValue(f *testing.F) {
	for _, seed := range []string{"", theirValue, theirValue + ":limit=-1:meta=%zz&;=:rest", "locked:host=a:pid=1:pid=2:random=0:time=1:count=1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		sig, ok := ParseValue(value)
		if ok && (sig.PID < 0 || sig.Mode < 0 || !strings.HasPrefix(value, "locked:host="+sig.Host+":pid=") || !strings.Contains(value, ":random="+sig.LockerID+":")) {
			t.Errorf("%q gave %+v", value, sig)
		}
	})
}

func FuzzSignedValuesReadBack(f *testing.F) {
	f.Add("web-1", "user", "a:rest=1&b", uint16(3))
	f.Add("[::1]:80\xff", "", "\x00\xff;", uint16(0))
	f.Fuzz(func(t *testing.T, host, name, text string, limit uint16) {
		if strings.Contains(host, ":pid=") {
			return // no locker accepts it
		}
		s, meta := NewSigner(host, 7, "0a"), map[string]string{name: text}
		value, _ := s.Sign(time.UnixMilli(12), Mode(limit), EncodeMeta(meta), DefaultSlow)
		sig, ok := ParseValue(value)
		if !ok || sig.Host != host || sig.LockerID != s.ID() || sig.Mode != Mode(limit) || sig.InMinHold || !maps.Equal(sig.Meta, meta) {
			t.Errorf("%q gave %+v, %v", value, sig, ok)
		}
	})
}

func FuzzParseMessage(f *testing.F) {
	f.Add("grant 1 2 3 1 kv")
	f.Add("grant 1 2 3 9 kv")
	f.Fuzz(func(t *testing.T, text string) {
		if m, ok := ParseMessage(text); ok && !strings.HasSuffix(text, m.Key+m.Value) {
			t.Errorf("%q gave %+v", text, m)
		}
	})
}

func TestHelperKeysShareTheLocksSlot(t *testing.T) {
	client := redistest.Start(t, "--cluster-enabled", "yes").Client()
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 500 {
		prefix := []string{"lock:web:", "", "a}:", "{app}:"}[i%4]
		key := []byte(prefix + "n:")
		for range 1 + random.IntN(6) {
			key = append(key, "{}{}a\x00\xff"[random.IntN(7)])
		}
		queue, group := HelperKeys(prefix, string(key))
		for _, name := range []string{string(key), queue, group} {
			if slot := client.ClusterKeySlot(t.Context(), name).Val(); int(slot) != Slot(string(key)) {
				t.Fatalf("%q is in slot %d, and its lock %q in %d", name, slot, key, Slot(string(key)))
			}
		}
	}
}
