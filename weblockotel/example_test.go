package weblockotel_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weblock/weblock/weblocker"
	"github.com/weblock/weblock/weblockotel"
)

func ExampleWithTracing() {
	// The spans go to the provider of otel.SetTracerProvider, unless WithTracerProvider names another.
	locker, err := weblocker.Open("local:", weblockotel.WithTracing())
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background() // in a service, the request's
	defer locker.Close(ctx)

	// The span in ctx gets the children "weblock.wait project" and "weblock.hold project".
	fmt.Println(locker.RunWithLock(ctx, "project", "42", func(context.Context) error { return nil }))
	// Output: <nil>
}
