package main

import "golang.org/x/sys/unix"

// adoptOrphans makes this process the parent of the command's orphans. In a
// container nobody else may be there to collect them.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }
