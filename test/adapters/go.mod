module github.com/weblock/weblock/test/adapters

go 1.26.0

replace (
	github.com/weblock/weblock => ../..
	github.com/weblock/weblock/contrib/weblockecho => ../../contrib/weblockecho
	github.com/weblock/weblock/contrib/weblockecho5 => ../../contrib/weblockecho5
	github.com/weblock/weblock/contrib/weblockfiber => ../../contrib/weblockfiber
	github.com/weblock/weblock/contrib/weblockgin => ../../contrib/weblockgin
	github.com/weblock/weblock/contrib/weblockgrpc => ../../contrib/weblockgrpc
)

require (
	github.com/go-chi/chi/v5 v5.5.0
	github.com/weblock/weblock v0.0.0-00010101000000-000000000000
)

require (
	github.com/alicebob/miniredis/v2 v2.40.0 // indirect
	github.com/beorn7/perks v1.0.1 // indirect
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/munnerz/goautoneg v0.0.0-20191010083416-a7dc8b61c822 // indirect
	github.com/prometheus/client_golang v1.25.0 // indirect
	github.com/prometheus/client_model v0.6.3 // indirect
	github.com/prometheus/common v0.72.0 // indirect
	github.com/prometheus/procfs v0.22.0 // indirect
	github.com/redis/go-redis/v9 v9.24.0 // indirect
	github.com/yuin/gopher-lua v1.1.1 // indirect
	go.uber.org/atomic v1.12.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
	google.golang.org/protobuf v1.36.12 // indirect
)
