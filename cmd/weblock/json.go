package main

import (
	"bytes"
	"encoding/json"
	"os"
	"time"
	"unicode/utf8"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/weblocker"
)

// JSON cannot carry bytes that are not UTF-8. Text shows each as \xNN, and an
// id or a value that has any comes whole in base64 too.

type lockJSON struct {
	Namespace string         `json:"namespace"`
	ID        string         `json:"id"`
	IDBase64  []byte         `json:"id_base64,omitempty"`
	Held      bool           `json:"held"`
	Mode      weblocker.Mode `json:"mode,omitempty"`
	Holders   []holderJSON   `json:"holders"`
	Waiters   []waiterJSON   `json:"waiters"`
	Waiting   int            `json:"waiter_count"`
	AtLeast   bool           `json:"waiters_at_least"`
	Deadlock  []linkJSON     `json:"deadlock,omitempty"`
}

type keyJSON struct {
	Namespace string `json:"namespace"`
	ID        string `json:"id"`
}

type linkJSON struct {
	keyJSON
	Holder   callerJSON `json:"holder"`
	CallSite string     `json:"place"`
	WaitsFor keyJSON    `json:"waits_for"`
}

type callerJSON struct {
	Host        string            `json:"host,omitempty"`
	PID         int               `json:"pid,omitempty"`
	Asked       string            `json:"asked,omitempty"`
	Mode        weblocker.Mode    `json:"mode"`
	Limit       int               `json:"limit,omitempty"`
	Meta        map[string]string `json:"meta,omitempty"`
	Value       string            `json:"value"`
	ValueBase64 []byte            `json:"value_base64,omitempty"`
}

type holderJSON struct {
	callerJSON
	TTL     int64  `json:"ttl_ms"`
	Resting bool   `json:"resting,omitempty"`
	Parked  bool   `json:"parked,omitempty"`
	Held    *int64 `json:"held_ms,omitempty"`
	Slow    bool   `json:"slow,omitempty"`

	HeldExact bool `json:"held_exact"` // if false, Held is absent or may include the wait

	// These are for a hold that has a hold token.
	TakenBy *callerJSON  `json:"taken_by,omitempty"`
	Others  []callerJSON `json:"others,omitempty"`
}

type waiterJSON struct {
	callerJSON
	Waited int64 `json:"waited_ms"`
	Behind int   `json:"behind,omitempty"`
}

func printJSON[T lockJSON | []lockJSON | releaseJSON | doctorJSON](value T) error {
	var document bytes.Buffer
	encoder := json.NewEncoder(&document)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := os.Stdout.Write(escapeJSON(document.Bytes()))
	return err
}

func locksJSON(locks []weblocker.LockInfo) []lockJSON {
	all := make([]lockJSON, len(locks))
	for i, lock := range locks {
		all[i] = newLockJSON(lock)
	}
	return all
}

func newLockJSON(lock weblocker.LockInfo) lockJSON {
	j := lockJSON{Namespace: lock.Key.Namespace, Held: lock.Held(), Mode: lock.Mode, Holders: []holderJSON{}, Waiters: []waiterJSON{}}
	j.ID, j.IDBase64 = textAndBytes(lock.Key.ID)
	for _, h := range lock.Holders {
		j.Holders = append(j.Holders, newHolderJSON(h))
	}
	for _, w := range lock.Waiters {
		j.Waiters = append(j.Waiters, waiterJSON{newCallerJSON(w.Caller), w.Waited.Milliseconds(), w.Behind})
	}
	j.Waiting, j.AtLeast = lock.Waiting, lock.AtLeast
	if lock.Deadlock != nil {
		for _, l := range lock.Deadlock.Links {
			j.Deadlock = append(j.Deadlock, linkJSON{newKeyJSON(l.Key), newCallerJSON(l.Holder), escapeInvalid(l.Place), newKeyJSON(l.WaitsFor)})
		}
	}
	return j
}

func newKeyJSON(key weblocker.Key) keyJSON {
	return keyJSON{escapeInvalid(key.Namespace), escapeInvalid(key.ID)}
}

func newHolderJSON(h weblocker.Holder) holderJSON {
	j := holderJSON{callerJSON: newCallerJSON(h.Caller), TTL: h.TTL.Milliseconds(), Resting: h.Resting, Parked: h.Parked}
	if !h.Since.IsZero() {
		j.Held, j.HeldExact, j.Slow = backport.New(heldFor(h).Milliseconds()), !h.MayIncludeWait, slow(h)
	}
	if h.TakenBy != nil {
		j.TakenBy = backport.New(newCallerJSON(*h.TakenBy))
	}
	for _, other := range h.Others {
		j.Others = append(j.Others, newCallerJSON(other))
	}
	return j
}

func newCallerJSON(c weblocker.Caller) callerJSON {
	j := callerJSON{Host: escapeInvalid(c.Host), PID: c.PID, Mode: c.Mode, Limit: c.Limit, Meta: map[string]string{}}
	j.Value, j.ValueBase64 = textAndBytes(c.Value)
	if namesHost(c) { // as text, since time.Time refuses to encode a year past 9999
		j.Asked = c.Asked.UTC().Format(time.RFC3339Nano)
	}
	for name, text := range c.Meta {
		j.Meta[escapeInvalid(name)] = escapeInvalid(text)
	}
	return j
}

func textAndBytes(text string) (string, []byte) {
	if utf8.ValidString(text) {
		return text, nil
	}
	return escapeInvalid(text), []byte(text)
}
