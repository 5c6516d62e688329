//go:build !release1 && !release2

package worker

import (
	"context"

	"github.com/weblock/weblock/weblocker"
)

// Run keeps a RunWithToken inside its work until the hold is released, which is the run's success.
func (w *Worker) Run(r Resumption, reply *Reply) error {
	opts, err := parseOptions(lockOptions, r.Options)
	if err != nil {
		return err
	}
	entered, leave, result := make(chan *weblocker.Lock), make(chan struct{}), make(chan error)
	go func() {
		result <- w.locker.RunWithToken(context.Background(), Namespace, r.ID, r.Token, func(ctx context.Context) error {
			lock, ok := weblocker.FromContext(ctx)
			if !ok {
				return weblocker.ErrLockLost
			}
			entered <- lock
			<-leave
			return nil
		}, opts...)
	}()
	select {
	case lock := <-entered:
		*reply = w.keep(hold{lock, func() error { close(leave); return <-result }}, nil)
	case err := <-result:
		*reply = w.keep(hold{}, err)
	}
	return nil
}

// ForceReleaseHost evicts a host from its locks, and counts them.
func (w *Worker) ForceReleaseHost(host string, n *int) (err error) {
	*n, err = w.locker.ForceReleaseHost(context.Background(), host)
	return err
}
