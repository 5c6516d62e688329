module github.com/weblock/weblock

go 1.25.0

// These are the lowest versions that work, since a higher one would upgrade every user.
// A library that only tests use belongs in a module under test/.
require (
	github.com/alicebob/miniredis/v2 v2.40.0
	github.com/lmittmann/tint v1.0.3
	github.com/prometheus/client_golang v1.19.1
	github.com/redis/go-redis/v9 v9.22.0
	github.com/spf13/pflag v1.0.5
	golang.org/x/sys v0.30.0
	golang.org/x/term v0.1.0
)

require (
	github.com/beorn7/perks v1.0.1 // indirect
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/prometheus/client_model v0.5.0 // indirect
	github.com/prometheus/common v0.48.0 // indirect
	github.com/prometheus/procfs v0.12.0 // indirect
	github.com/yuin/gopher-lua v1.1.1 // indirect
	go.uber.org/atomic v1.11.0 // indirect
	google.golang.org/protobuf v1.33.0 // indirect
)
