package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/weblock/weblock/internal/participants"
	"github.com/weblock/weblock/internal/peek"
	"github.com/weblock/weblock/internal/wire"
	"github.com/weblock/weblock/weblocker"
)

// releaseJSON divides the holders that were shown into those that were freed, and
// those that had let go, or passed the lock on, by then.
type releaseJSON struct {
	Released []evictionJSON `json:"released"`
	Gone     []evictionJSON `json:"gone"`
}

type evictionJSON struct {
	Namespace string     `json:"namespace"`
	ID        string     `json:"id"`
	IDBase64  []byte     `json:"id_base64,omitempty"`
	Holder    holderJSON `json:"holder"`
}

func (a *app) release(ctx context.Context) error {
	byHostAlone := a.host != "" && !a.given("value")
	switch {
	case a.given("host") && a.host == "":
		return usageError("--host is empty")
	case a.key.ID == "" && !byHostAlone:
		return a.command.usageError()
	}
	surviveBrokenPipe()
	b, err := a.connect()
	if err != nil {
		return err
	}
	defer b.close()
	locks, err := b.find(ctx, a.key)
	if err != nil {
		return err
	}
	result := releaseJSON{Released: []evictionJSON{}, Gone: []evictionJSON{}}
	if locks, err = a.choose(locks); err == nil && !a.yes {
		err = a.confirm(locks)
	}
	if err == nil {
		err = a.evict(ctx, b, locks, &result)
	}
	if a.json { // after a failure too, since some may have been freed
		err = errors.Join(err, printJSON(result))
	}
	return err
}

// choose keeps the holders that the flags ask for, and fails if there are none.
func (a *app) choose(locks []weblocker.LockInfo) (chosen []weblocker.LockInfo, err error) {
	for _, lock := range locks {
		a.explainSpared(lock)
		lock.Holders = slices.DeleteFunc(slices.Clone(lock.Holders), func(h weblocker.Holder) bool { return !a.matchesFlags(h) })
		if slices.ContainsFunc(lock.Holders, a.mayBeData) {
			return nil, fmt.Errorf("nothing released: --prefix is empty, and the key %s does not hold a value of weblock's, so it may be the application's data; "+
				"set --prefix, or if it is a lock give its value with --value", quote(lock.Key.Namespace+":"+lock.Key.ID))
		}
		if lock.Held() {
			chosen = append(chosen, lock)
		}
	}
	switch {
	case len(chosen) > 0:
		return chosen, nil
	case a.key.ID == "":
		return nil, fmt.Errorf("nothing released: %s holds no lock under %s", quote(a.host), quote(a.prefix+a.key.Namespace))
	case locks[0].Held():
		return nil, fmt.Errorf("nothing released: %s has another holder: %s", keyText(a.key), holderText(locks[0].Holders[0]))
	}
	return nil, fmt.Errorf("nothing released: %s is free", keyText(a.key))
}

// matchesFlags reports whether --value and --host allow this holder to be freed.
func (a *app) matchesFlags(h weblocker.Holder) bool {
	// A value from before the hold had a hold token names the first holder, not a worker that has resumed it.
	namesFirstHolder := a.value == wire.WithoutHold(h.Value) && stillHolds(participants.First, h)
	valueMatches := !a.given("value") || a.value == h.Value || namesFirstHolder
	hostMatches := !a.given("host") || peek.OnlyOn(h, a.host)
	return valueMatches && hostMatches
}

// stillHolds reports whether a participant is at work in a hold, or the hold is parked.
func stillHolds(who participants.ID, h weblocker.Holder) bool {
	return h.Parked || slices.Contains(participants.Present(h), who)
}

// explainSpared names each hold that --host leaves alone though that host has had a part in it.
func (a *app) explainSpared(lock weblocker.LockInfo) {
	onHost := func(c weblocker.Caller) bool { return c.Host == a.host }
	for _, h := range lock.Holders {
		tookIt := h.TakenBy != nil && onHost(*h.TakenBy)
		hadPart := tookIt || onHost(h.Caller) || slices.ContainsFunc(h.Others, onHost)
		switch {
		case !a.given("host") || !hadPart || peek.OnlyOn(h, a.host):
		case h.Parked:
			a.log.Info("sparing " + keyText(lock.Key) + ": it is parked, and any host may resume it")
		default:
			a.log.Info("sparing " + keyText(lock.Key) + ": another host is at work in it")
		}
	}
}

// mayBeData reports whether nothing shows that a chosen holder is a lock at all. An unset
// shell variable makes an empty prefix, under which every key of the application looks like one.
func (a *app) mayBeData(h weblocker.Holder) bool {
	return a.prefix == "" && a.value == "" && h.Asked.IsZero()
}

// confirm shows the holders and asks. Both go to stderr, so that they are seen
// when the result is piped elsewhere.
func (a *app) confirm(locks []weblocker.LockInfo) (err error) {
	if a.key.ID != "" {
		err = writeLock(os.Stderr, locks[0])
	} else {
		err = writeTable(os.Stderr, locks)
	}
	switch {
	case err != nil:
		return err
	case !isTerminal(os.Stdin) || !isTerminal(os.Stderr):
		return usageError("nothing released: there is no terminal to ask on; pass --yes to release without asking")
	}
	who := "this holder"
	if len(locks) > 1 || len(locks[0].Holders) > 1 {
		who = "these holders"
	}
	fmt.Fprintf(os.Stderr, "\nWork that is under way may overlap the next holder's. Release %s? [y/N] ", who)
	line, err := bufio.NewReader(os.Stdin).ReadString('\n')
	if err != nil {
		fmt.Fprintln(os.Stderr)
	}
	answer := strings.ToLower(strings.TrimSpace(line))
	if yes := answer == "y" || answer == "yes"; err != nil || !yes {
		return errors.New("nothing released: the answer was not yes")
	}
	return nil
}

// evict frees each holder by its value, so never one that came after the question.
func (a *app) evict(ctx context.Context, b *backend, locks []weblocker.LockInfo, result *releaseJSON) error {
	for _, lock := range locks {
		for _, shown := range lock.Holders {
			h, unchanged, err := a.recheck(ctx, b, lock.Key, shown)
			if err != nil {
				return fmt.Errorf("%s was not released: %w", keyText(lock.Key), err)
			}
			if !unchanged {
				a.record(result, lock.Key, shown, false)
				continue
			}
			freed, err := a.free(ctx, b, lock.Key, h)
			if err != nil {
				return fmt.Errorf("%s may or may not have been released: %w", keyText(lock.Key), err)
			}
			a.record(result, lock.Key, h, freed)
		}
	}
	if len(result.Released) == 0 {
		return errors.New("nothing released: what was found had ended or changed hands meanwhile")
	}
	return nil
}

// free evicts one holder. The store itself spares a hold that another worker has just joined, and
// with --host one that has just been parked.
func (a *app) free(ctx context.Context, b *backend, key weblocker.Key, h weblocker.Holder) (bool, error) {
	if a.given("host") {
		return peek.ReleaseAsSeen(ctx, b.WebLocker, key.Namespace, key.ID, h)
	}
	return peek.ReleaseAsSeenOrParked(ctx, b.WebLocker, key.Namespace, key.ID, h)
}

// recheck returns a holder that was shown as it is now, and whether it may still be freed. Its
// value alone does not say whether another participant has taken over: see package participants.
func (a *app) recheck(ctx context.Context, b *backend, key weblocker.Key, shown weblocker.Holder) (weblocker.Holder, bool, error) {
	if a.quorum() || shown.Mode != weblocker.ModeExclusive { // it cannot have a hold token
		return shown, true, nil
	}
	lock, err := b.Inspect(ctx, key.Namespace, key.ID)
	for _, h := range lock.Holders {
		if participants.SameHold(h.Value, shown.Value) {
			return h, stillHolds(participants.Described(shown), h) && a.matchesFlags(h), nil
		}
	}
	return shown, true, err // an eviction by its value finds out for certain that it has gone
}

func (a *app) record(result *releaseJSON, key weblocker.Key, h weblocker.Holder, freed bool) {
	entry := evictionJSON{Namespace: key.Namespace, Holder: newHolderJSON(h)}
	entry.ID, entry.IDBase64 = textAndBytes(key.ID)
	list, format := &result.Gone, "Skipped %s: no longer held by %s\n"
	if freed {
		list, format = &result.Released, "Released %s, held by %s\n"
	}
	*list = append(*list, entry)
	if !a.json {
		fmt.Printf(format, keyText(key), holderText(h))
	}
}
