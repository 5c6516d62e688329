package differential

import (
	"sync"
	"testing"
	"time"
)

// The bounds of one [Load].
const (
	loadRequests = 50 // for each client
	loadDuration = time.Second
)

// Load runs clients at once, each of which calls send with its own number, over
// and over. A client stops after 50 requests or a second, or when the test has
// failed. It is for timeouts under the race detector, which then sees any use of
// a context that the framework has given to another request.
func Load(t testing.TB, clients int, send func(client int)) {
	deadline := time.Now().Add(loadDuration)
	var wg sync.WaitGroup
	for client := range clients {
		wg.Go(func() {
			for range loadRequests {
				if send(client); t.Failed() || time.Now().After(deadline) {
					return
				}
			}
		})
	}
	wg.Wait()
}
