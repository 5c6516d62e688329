//go:build !release1 && !release2

package worker

import "context"

// Run keeps a RunWithToken inside its work until the hold is released, which is the run's success.
func (w *Worker) Run(r Resumption, reply *Reply) error {
	opts, err := parseOptions(lockOptions, r.Options)
	if err != nil {
		return err
	}
	*reply = w.keep(w.stayInside(r.ID, func(work func(context.Context) error) error {
		return w.locker.RunWithToken(context.Background(), Namespace, r.ID, r.Token, work, opts...)
	}))
	return nil
}

// ForceReleaseHost evicts a host from its locks, and counts them.
func (w *Worker) ForceReleaseHost(host string, n *int) (err error) {
	*n, err = w.locker.ForceReleaseHost(context.Background(), host)
	return err
}
