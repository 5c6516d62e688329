// Package newest pins the newest version of each library that the published modules
// require. Its go.work has every module of the repository, so a go command that is run
// in this directory builds all of them with these versions.
package newest

// These imports keep go mod tidy from dropping the versions.
import (
	_ "github.com/alicebob/miniredis/v2"
	_ "github.com/gin-gonic/gin"
	_ "github.com/gofiber/fiber/v3"
	_ "github.com/labstack/echo/v4"
	_ "github.com/labstack/echo/v5"
	_ "github.com/lmittmann/tint"
	_ "github.com/prometheus/client_golang/prometheus"
	_ "github.com/spf13/pflag"
	_ "go.opentelemetry.io/otel/sdk/trace"
	_ "golang.org/x/term"
	_ "google.golang.org/grpc"
)
