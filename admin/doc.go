// Package admin serves a live page of who holds each lock and who waits for it,
// and the same as JSON.
//
//	mux.Handle("/debug/locks", admin.Handler(locker))
//
// Like net/http/pprof, it shows what it knows to anyone who can reach it: ids,
// hosts, metadata and source paths. Serve it on a private port, or behind
// authentication. It changes nothing unless it is given [WithRelease].
//
// The page loads nothing from elsewhere, and its Content-Security-Policy forbids framing.
//
// # The page
//
//   - The filter finds locks that have all of its words in their name, or in a caller's host, pid
//     or metadata, in any case. A whole namespace:id puts that lock first, with more of its
//     callers. The filter also applies to "Most contended", and keeps each deadlock that a matching
//     lock is in or waits behind. The URL has the filter and the page number.
//   - "Most contended" ranks the ten keys that this instance's callers waited for most in the last
//     5 minutes. A refusal counts as a wait of one second, and waits under 5 ms are left out. It
//     tracks 256 keys in each minute and drops the least busy, so with more keys than that its
//     counts are minimums.
//   - Text with a quote, a backslash, an unprintable character, a space at either end or invalid
//     UTF-8 is shown as a Go string literal. The filter takes it quoted, as in project:"a\x00b", or
//     plain.
//   - Selecting text pauses the table, but not the totals or the notice of an outage.
//
// # Limits
//
//   - There is one scan at a time for all viewers of a handler, and none with no viewer. A result
//     is reused for three times as long as it took, and 1 s at least.
//   - A scan ends after 5 s, 50,000 locks, or 32 MiB of ids and values. SCAN walks the whole
//     database, so other keys count against the time.
//   - An answer has 100 locks, each with 5 holders and 5 waiters, or 200 of each for the lock that
//     the filter names. It has 10 deadlocks, each with 50 links.
//   - A caller has 1 KiB of each text, and 1 KiB or 16 entries of metadata. "weblock show" has the
//     rest.
//
// The page says so when it cannot list every lock: the scan was cut short, Redis is down, the ACL
// has no +scan, or the locker has a key function. The totals are then a minimum, or unknown. It
// still shows this process's holders and waiters, and asks Redis about the 256 of their keys that
// have been waited for longest. It also looks up any namespace:id in the filter.
//
// # The JSON
//
// ?format=json takes the parameters filter and offset. Later releases may add fields. Text is
// quoted as on the page, so a string that starts with a double quote is a Go literal. The status is
// 200 even when Redis is down, so check "redis" before you take an empty list to mean that nothing
// is held.
//
//   - The answer has the "time" of the reading; "redis", which is complete, partial, unlisted or
//     unavailable, with a "notice" unless complete; "totals" of "locks", "holders", "slow" and
//     "waiters", before the filter; "waiters_at_least" if that last total is a minimum; "matched",
//     "offset" and "page_size"; "locks"; and the "deadlocks" and "hot_keys" that the filter keeps.
//   - A lock has "namespace", "id", "holder_count", "waiter_count", "waiters_at_least", and the
//     first "holders" and "waiters".
//   - Any caller has "value", "mode", and "local" for this process. Where they apply, it has
//     "host", "pid", "asked", "limit", "meta" and "meta_cut".
//   - A holder has "held_ms", which may include the wait unless "held_exact", and is null for
//     another client or a parked lock; "ttl_ms", -1 for no expiry; and "slow". Where they apply, it
//     has "resting", "parked", "place", "token", "deadlocked", "taken_by" (the participant that
//     first took the lock), "others" (up to 5 other participants at work) and "other_count".
//   - A participant has "host", "pid", "asked", "meta" and "meta_cut", where they are known.
//   - A waiter has "waited_ms". Where they apply, it has "position", and "behind" for how many more
//     wait in its process.
//   - A deadlock has "link_count", and "links" of "namespace", "id", "host", "pid", "place" and
//     "waits_for".
//   - A hot key has "namespace", "id", "calls", "refused" and "waited_ms".
//
// # Releasing from a script
//
// A holder's "token" names one holder of one lock, and any instance accepts it. It grants no
// permission, and is not a hold token. [http.CrossOriginProtection] guards the POST.
//
//	token=$(curl -s "$url?format=json&filter=project:42" |
//		jq -r '.locks[] | select(.namespace == "project" and .id == "42") | .holders[0].token')
//	curl -s "$url" -H 'Content-Type: application/json' -d "{\"holder\": \"$token\"}"
//
// With the status 200, "released" is true. "other_holders" counts those that still hold a shared or
// limited lock, and "parked" is true if the lock was parked by then. Every other status has an
// "error":
//
//	409       that holder no longer has the lock, or another participant is now at work in its hold
//	403, 405  not authorised or from another origin; the page is read-only
//	400, 415  a bad token; a type other than JSON
//	503       Redis failed. The error says whether the holder may have been evicted. It is safe to repeat
//
// # How it works
//
// The page is one static document, whose script asks for the JSON every 2 s. Such a
// request passes through four steps:
//
//  1. The cache returns a recent listing, or has the lister make one. All viewers share it (cache.go).
//  2. The lister scans Redis, within limits, and then takes this process's snapshot (listing.go).
//  3. For each key, the two are merged into one lock. Redis knows the holders in every
//     process, but only each process's first waiter. The snapshot adds this process's
//     other waiters and its call sites, and is still there when Redis is down (merge.go).
//  4. The viewer's filter picks locks from the listing (query.go), and one page of them is
//     written as JSON, with a bound on every list and text (response.go, contention.go).
//
// A release names one holder by a reference from that JSON (holderref.go). The handler
// reads the lock again and evicts only that holder, never a successor (release.go).
package admin
