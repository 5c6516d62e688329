//go:build unix && !linux

package main

// adoptOrphans leaves them to init.
func adoptOrphans() {}
