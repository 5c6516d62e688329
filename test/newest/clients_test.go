package newest

import (
	"errors"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/weblocker"
)

// The library cannot name this type, which the oldest go-redis lacks, and knows it by a method.
func TestAMultiDBClientIsRefused(t *testing.T) {
	first, second := redistest.Start(t), redistest.Start(t)
	multi, err := redis.NewMultiDBClient(t.Context(), &redis.MultiDBOptions{Clients: []redis.MultiDBClientConfig{
		{Options: &redis.Options{Addr: first.Addr}},
		{Options: &redis.Options{Addr: second.Addr}},
	}})
	redistest.Must(t, err)
	defer multi.Close()

	for _, client := range []redis.UniversalClient{multi, (*redis.MultiDBClient)(nil), struct{ *redis.MultiDBClient }{multi}} {
		_, alone := weblocker.New(client)
		_, inQuorum := weblocker.NewQuorum([]redis.UniversalClient{first.Client(), second.Client(), client})
		for _, err := range []error{alone, inQuorum} {
			if !errors.Is(err, weblocker.ErrInvalidOption) || !strings.Contains(err.Error(), "MultiDBClient") {
				t.Errorf("%T: got %v", client, err)
			}
		}
	}
}
