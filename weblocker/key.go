package weblocker

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/weblock/weblock/internal/wire"
)

const (
	maxNamespaceLen = 128
	maxIDLen        = 1024
)

// A Key names a lock. The namespace is the kind of resource, and becomes a
// metric label: 1 to 128 of A-Z a-z 0-9 _ . and -. The ID is any 1 to 1,024
// bytes, compared exactly, so "7" and "007" are two locks.
type Key struct{ Namespace, ID string }

// String returns namespace:id, quoted where that is needed to print it safely.
func (key Key) String() string {
	return printable(key.Namespace) + ":" + printable(key.ID)
}

// printable keeps a user's text from acting on a terminal or forging a log line.
func printable(s string) string {
	if len(s) > maxIDLen {
		s = s[:maxIDLen] + "..."
	}
	if quoted := strconv.Quote(s); len(quoted) != len(s)+2 {
		return quoted
	}
	return s
}

func validNamespace(namespace string) bool {
	for i := range len(namespace) {
		switch c := namespace[i]; {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9', c == '_', c == '.', c == '-':
		default:
			return false
		}
	}
	return namespace != "" && len(namespace) <= maxNamespaceLen
}

func checkNamespace(namespace string) error {
	if !validNamespace(namespace) {
		return fmt.Errorf("%w: a namespace is 1 to %d of A-Z a-z 0-9 _ . -, got %.140q", ErrInvalidKey, maxNamespaceLen, namespace)
	}
	return nil
}

// A target is a checked Key and its name in Redis. Its strings are copies,
// since a router may reuse the buffer behind an id.
type target struct {
	Key
	name string
}

func (s *lockerOptions) resolve(key Key) (target, error) {
	if err := checkNamespace(key.Namespace); err != nil {
		return target{}, err
	}
	if key.ID == "" || len(key.ID) > maxIDLen {
		return target{}, fmt.Errorf("%w: an id is 1 to %d bytes, got %d", ErrInvalidKey, maxIDLen, len(key.ID))
	}
	name := s.prefix + key.Namespace + ":" + key.ID
	key = Key{Namespace: name[len(s.prefix):][:len(key.Namespace)], ID: name[len(name)-len(key.ID):]}
	if s.keyFunc == nil {
		return target{key, name}, nil
	}
	name = s.keyFunc(key.Namespace, key.ID)
	if name == "" || strings.HasPrefix(name, s.prefix+wire.Reserved) {
		return target{}, fmt.Errorf("%w: the key function returned %.140q, which is empty or reserved", ErrInvalidKey, name)
	}
	if tag, tagged := wire.HashTag(s.prefix); tagged && wire.Slot(name) != wire.Slot(s.prefix) {
		return target{}, fmt.Errorf("%w: the key function returned %.140q, which lacks the prefix's hash tag {%s}", ErrInvalidKey, name, tag)
	}
	return target{key, strings.Clone(name)}, nil
}

// keyOf is the inverse of resolve, for the default layout.
func (s *lockerOptions) keyOf(name string) (Key, bool) {
	namespace, id, _ := strings.Cut(strings.TrimPrefix(name, s.prefix), ":")
	return Key{namespace, id}, validNamespace(namespace) && id != "" && len(id) <= maxIDLen
}
