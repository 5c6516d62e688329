// Package backport has what the library uses of Go 1.26, so that it builds on Go 1.25.
package backport

import "errors"

// AsType is errors.AsType: it finds the first error of type E in err's tree.
func AsType[E error](err error) (E, bool) {
	// The target of errors.As is allocated on the heap, so settle the usual cases first.
	if found, ok := err.(E); ok || err == nil { //nolint:errorlint // errors.As follows
		return found, ok
	}
	var target E
	ok := errors.As(err, &target)
	return target, ok
}

// New is new(value): it returns a pointer to a copy of value.
func New[T any](value T) *T { return &value }
