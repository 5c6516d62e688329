//go:build unix && !linux

package main

// ignoringInterrupt cannot tell here which processes ignore SIGINT, so its one target is the whole group.
func ignoringInterrupt(group int) (targets []int) { return []int{-group} }
