package redisurl

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weblock/weblock/internal/testkit/redistest"
)

// These addresses are only parsed. Nothing dials them.
func TestAddressesAsPeopleTypeThem(t *testing.T) {
	for raw, want := range map[string]string{
		"10.0.0.5:6379":                              "10.0.0.5:6379 : 0",
		"redis.internal:6380":                        "redis.internal:6380 : 0",
		"my_redis:6379":                              "my_redis:6379 : 0",
		"[::1]:6379":                                 "[::1]:6379 : 0",
		"REDIS://host/2":                             "host:6379 : 2",
		"redis://sesame@host":                        "host:6379 :sesame 0",
		"redis://open%2Fsesame@host":                 "host:6379 :open/sesame 0",
		"redis://:sesame@host":                       "host:6379 :sesame 0",
		"redis://app:a%40b%25@host":                  "host:6379 app:a@b% 0",
		"redis://app:@host":                          "host:6379 app: 0",
		"redis://host/1?pipeline_pool_size=4":        "host:6379 : 1",
		"unix://sesame@/run/redis@1.sock?db=3":       "/run/redis@1.sock :sesame 3",
		"unix:/run/redis.sock":                       "/run/redis.sock : 0",
		"redis://sesame@a:1?addr=b:2":                "cluster [a:1 b:2] :sesame",
		"redis://one@a:1?master_name=m&password=two": "sentinels [a:1] :one, data :two",
	} {
		a, err := parseAddress(" " + raw + "\n") // as pasted, or read from a file
		var got string
		switch {
		case err != nil:
			got = err.Error()
		case a.cluster != nil:
			got = fmt.Sprintf("cluster %v %s:%s", a.cluster.Addrs, a.cluster.Username, a.cluster.Password)
		case a.sentinel != nil:
			s := a.sentinel
			got = fmt.Sprintf("sentinels %v %s:%s, data %s:%s", s.SentinelAddrs, s.SentinelUsername, s.SentinelPassword, s.Username, s.Password)
		default:
			got = fmt.Sprintf("%s %s:%s %d", a.single.Addr, a.single.Username, a.single.Password, a.single.DB)
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", raw, got, want)
		}
	}
}

func TestAUserWithoutAPasswordLogsIn(t *testing.T) {
	server := redistest.Start(t)
	redistest.Must(t, server.Do("acl", "setuser", "app", "on", "nopass", "+@all").Err())
	set, err := Open([]string{"redis://app@" + server.Addr + "?auth_empty_password=true"}, usual)
	redistest.Must(t, err)
	defer set.Close()
	if user, err := set.Clients()[0].Do(t.Context(), "acl", "whoami").Text(); user != "app" {
		t.Errorf("logged in as %q, %v", user, err)
	}
}

func TestABadAddressIsToldWhatToType(t *testing.T) {
	for raw, want := range map[string]string{
		"":                      "redis://USER:PASSWORD@HOST:PORT",
		"10.0.0.5":              "redis://USER:PASSWORD@HOST:PORT",
		"10.0.0.5:6379/2":       "redis://USER:PASSWORD@HOST:PORT",
		"http://host":           "redis://USER:PASSWORD@HOST:PORT",
		"redis://host:port":     "write redis://HOST:PORT",
		"redis://host:637900":   "port",
		"redis://a,b:6379":      "?addr=HOST:PORT",
		"redis://:a b@host":     "percent-encode",
		"redis://host?colour=1": "colour",
	} {
		_, err := parseAddress(raw)
		if err == nil || !strings.Contains(Secrets{}.Scrub(err.Error()), want) || !strings.Contains(raw, "@") && strings.Contains(err.Error(), "encode") {
			t.Errorf("%q: got %v, want %q", raw, err, want)
		}
	}
}

// Each half of a password that was not encoded must stay hidden, and none of
// these URLs may be taken for an address.
func TestBadURLsAreRefusedWithoutRepeatingThem(t *testing.T) {
	for _, raw := range []string{
		"redis://:4711/sesame@host",
		"redis://user:4711/sesame@host",
		"redis://user:4711?sesame@host",
		"redis://user:4711#sesame@host",
		"redis://user:4711 sesame@host",
		"redis://user:4711%sesame@host",
		"redis://user:4711\x00sesame@host",
		"redis://user:sesame@host:port",
		"redis://user:sesame",
		"redis://user:sesame@",
		"redis://:4711",
		"unix://:4711/sesame@/run/redis.sock",
		"sesame@host:6379",
		"sesame",
		"user:sesame@host",
		"sesame:4711@host",
		"redis://host?password=sesame",
		"redis://host?master_name=m&password=4711&sesame",
		"redis://host?master_name=m&password=4711;sesame",
		"redis://host?master_name=m&password=%sesame",
	} {
		_, err := Open([]string{raw}, usual)
		if err == nil || strings.Contains(err.Error(), "4711") || strings.Contains(err.Error(), "%se") || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%q: got %v", raw, err)
		}
	}
}
