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
	github.com/gofiber/fiber/v3 v3.7.0
	github.com/weblock/weblock v0.0.0-00010101000000-000000000000
	github.com/valyala/fasthttp v1.78.0
	google.golang.org/genproto/googleapis/rpc v0.0.0-20261208174415-ec42e8b014cb
	google.golang.org/grpc v1.86.0
)

require (
	github.com/gofiber/schema v1.9.3 // indirect
	github.com/gofiber/utils/v2 v2.6.4 // indirect
	github.com/google/uuid v1.6.0 // indirect
	github.com/klauspost/compress v1.20.3 // indirect
	github.com/mattn/go-colorable v0.1.16 // indirect
	github.com/mattn/go-isatty v0.0.24 // indirect
	github.com/molecule-man/go-brrr v1.3.1 // indirect
	github.com/philhofer/fwd v1.2.1 // indirect
	github.com/tinylib/msgp v1.6.5 // indirect
	github.com/valyala/bytebufferpool v1.0.0 // indirect
	golang.org/x/crypto v0.58.0 // indirect
	golang.org/x/net v0.62.0 // indirect
	golang.org/x/text v0.43.0 // indirect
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
	github.com/weblock/weblock/contrib/weblockfiber v0.0.0-00010101000000-000000000000
	github.com/weblock/weblock/contrib/weblockgrpc v0.0.0-00010101000000-000000000000
	github.com/yuin/gopher-lua v1.1.1 // indirect
	go.uber.org/atomic v1.12.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
	google.golang.org/protobuf v1.36.12 // indirect
)
