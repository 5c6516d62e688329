// Package routers holds recipes for using weblock's middleware with chi,
// gorilla/mux, gin and echo. They are meant to be copied: this module keeps
// the routers out of weblock's own dependencies.
//
// chi needs no adapter; see its example. The others do not set a request's
// path values, and gin and echo have middleware types of their own.
package routers
