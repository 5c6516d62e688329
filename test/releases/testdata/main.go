// This is the worker's main in an earlier release. In the tree, the test binary is the worker.
package main

import "github.com/weblock/weblock/test/releases/worker"

func main() { worker.Main() }
