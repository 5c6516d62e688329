package tracing

import (
	"context"
	"fmt"
	"log"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/weblock/weblock/weblocker"
	"github.com/weblock/weblock/weblockotel"
)

func Example() {
	server, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))

	locker, err := weblocker.New(client, weblockotel.WithTracing(weblockotel.WithTracerProvider(provider)))
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	defer client.Close()
	defer locker.Close(context.Background())

	ctx, request := provider.Tracer("app").Start(context.Background(), "POST /projects/{id}/edits")
	err = locker.RunWithLock(ctx, "project", "42", func(context.Context) error { return nil })
	request.End()

	fmt.Println("error:", err)
	for _, span := range spans.Ended() {
		if span.Parent().Equal(request.SpanContext()) {
			fmt.Println("under the request:", span.Name())
		}
	}
	// Output:
	// error: <nil>
	// under the request: weblock.wait project
	// under the request: weblock.hold project
}
