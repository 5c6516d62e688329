package weblocker

import (
	"context"
	"errors"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/store/redis/batch"
	"github.com/weblock/weblock/internal/wire"
)

// retryTransient calls send, and if retry is set repeats it after each transient
// fault. When ctx ends it returns the last fault.
func retryTransient(ctx context.Context, retry bool, send func() error) error {
	fault := unavailable(wire.ErrNoAnswer)
	for try := 0; ctx.Err() == nil; try++ {
		switch err := send(); {
		case err != nil && errors.Is(err, ctx.Err()):
			return fault
		case !retry || !errors.Is(err, ErrUnavailable) || batch.Permanent(err):
			return err
		default:
			fault = err
		}
		select {
		case <-time.After(locktable.RetryPause(try)):
		case <-ctx.Done():
		}
	}
	return fault
}
