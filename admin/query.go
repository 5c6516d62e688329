package admin

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/weblock/weblock/internal/contention/hotkeys"
	"github.com/weblock/weblock/weblocker"
)

const (
	maxFilter = 8 << 10 // room for the longest id with every byte escaped
	maxWords  = 8       // a filter with more words is searched for as one phrase
)

// A query is the part of a listing that a viewer asked for.
type query struct {
	words  []string        // in lower case; a lock must have them all
	keys   []weblocker.Key // the filter read as namespace:id, with the id as shown and then as typed; they need not be valid
	offset int
}

func parseQuery(values url.Values) (query, error) {
	var q query
	if values.Has("offset") {
		var err error
		if q.offset, err = strconv.Atoi(values.Get("offset")); err != nil || q.offset < 0 {
			return q, errors.New("offset must be a whole number, 0 or more")
		}
	}
	filter := strings.TrimSpace(values.Get("filter"))
	if len(filter) > maxFilter {
		return q, fmt.Errorf("filter must be at most %d bytes, got %d", maxFilter, len(filter))
	}
	namespace, id, _ := strings.Cut(filter, ":")
	q.keys = slices.Compact([]weblocker.Key{{Namespace: namespace, ID: parseDisplayText(id)}, {Namespace: namespace, ID: id}})
	filter = strings.ToLower(filter)
	if q.words = strings.Fields(filter); len(q.words) > maxWords {
		q.words = []string{filter}
	}
	return q, nil
}

// filter returns the locks that match, after the one that the filter names, if any.
func (q query) filter(locks []*lock, named *lock) []*lock {
	if len(q.words) == 0 {
		return locks
	}
	var chosen []*lock
	if named != nil {
		chosen = append(chosen, named)
	}
	for _, l := range locks {
		isNamed := named != nil && l.local.Key == named.local.Key
		if !isNamed && q.matches(l.searchText) {
			chosen = append(chosen, l)
		}
	}
	return chosen
}

// matches reports whether text, which is in lower case, has every word of the filter.
func (q query) matches(text string) bool {
	return !slices.ContainsFunc(q.words, func(word string) bool { return !strings.Contains(text, word) })
}

// filterHotKeys returns the hot keys whose names match, and those of the locks that match.
// A hot key need not be held now, and then has only its name to go by.
func (q query) filterHotKeys(tallies []hotkeys.Tally, matching []*lock) []hotkeys.Tally {
	if len(q.words) == 0 {
		return tallies
	}
	lockMatches := make(map[weblocker.Key]bool, len(matching))
	for _, l := range matching {
		lockMatches[l.local.Key] = true
	}
	return slices.DeleteFunc(slices.Clone(tallies), func(t hotkeys.Tally) bool {
		key := weblocker.Key(t.Key)
		return !lockMatches[key] && !q.matches(strings.ToLower(searchableKey(key)))
	})
}
