// Package tracing tests weblockotel with the OpenTelemetry SDK. It is a module of its own,
// so that weblockotel requires only the API.
package tracing

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/weblocker"
	"github.com/weblock/weblock/weblocker/weblockertest"
	"github.com/weblock/weblock/weblockotel"
)

// A scene is one request, on a fake clock.
type scene struct {
	*weblockertest.Locker
	t     *testing.T
	ctx   context.Context
	spans *tracetest.SpanRecorder
	start time.Time
}

func play(t *testing.T, act func(scene), opts ...weblockotel.Option) {
	synctest.Test(t, func(t *testing.T) {
		s := scene{t: t, spans: tracetest.NewSpanRecorder(), start: time.Now()}
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(s.spans))
		s.Locker = weblockertest.New(t, weblocker.WithLogger(slog.New(slog.DiscardHandler)),
			weblockotel.WithTracing(append(opts, weblockotel.WithTracerProvider(provider))...))
		s.ctx, _ = provider.Tracer("test").Start(t.Context(), "request")
		act(s)
		synctest.Wait()
		if open := len(s.spans.Started()) - len(s.spans.Ended()); open != 1 {
			t.Errorf("%d spans are open, want only the request's", open)
		}
	})
}

// work holds project:42 for d. The spans tell how it went.
func (s scene) work(d time.Duration, opts ...weblocker.LockOption) {
	_ = s.RunWithLock(s.ctx, "project", "42", func(context.Context) error { time.Sleep(d); return nil }, opts...)
}

func value(span sdktrace.ReadOnlySpan, name attribute.Key) string {
	set := attribute.NewSet(span.Attributes()...)
	v, _ := set.Value(name)
	return fmt.Sprint(v.AsInterface())
}

// expect compares the request's children, each as "name start..end outcome status".
func (s scene) expect(want ...string) {
	s.t.Helper()
	synctest.Wait()
	var got []string
	for _, span := range s.spans.Ended() {
		if !span.Parent().Equal(trace.SpanContextFromContext(s.ctx)) {
			s.t.Errorf("%s is not under the request", span.Name())
		}
		got = append(got, fmt.Sprintf("%s %v..%v %s %v", span.Name(),
			span.StartTime().Sub(s.start), span.EndTime().Sub(s.start), value(span, "weblock.outcome"), span.Status().Code))
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("got spans\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func (s scene) expectAttributes(want map[attribute.Key]string) {
	s.t.Helper()
	for name, text := range want {
		if got := value(s.spans.Ended()[0], name); got != text {
			s.t.Errorf("%s is %s, want %s", name, got, text)
		}
	}
}

func TestWaitAndHoldUnderAnHTTPRequest(t *testing.T) {
	play(t, func(s scene) {
		time.AfterFunc(2*time.Second, s.Hold("project", "42"))
		lock := middleware.Lock(s.WebLocker, "project", middleware.Query("id"))
		lock(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) })).
			ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(s.ctx, http.MethodPost, "/?id=42", nil))
		s.expect("weblock.wait project 0s..2s acquired Unset", "weblock.hold project 2s..3s released Unset")
		s.expectAttributes(map[attribute.Key]string{"weblock.namespace": "project", "weblock.id": "42"})
	})
}

func TestATimeoutNamesTheHolder(t *testing.T) {
	play(t, func(s scene) {
		s.Hold("project", "42")
		s.work(0, weblocker.WithMaxWait(time.Second))
		s.expect("weblock.wait project 0s..1s timeout Error")
		s.expectAttributes(map[attribute.Key]string{"weblock.holder.host": "weblockertest", "weblock.queue_length": "0", "error.type": "timeout"})
	})
}

func TestOtherRefusals(t *testing.T) {
	for want, act := range map[string]func(scene){
		"weblock.wait project 0s..0s locked Unset": func(s scene) { s.work(0, weblocker.WithNoWait()) },
		"weblock.wait 0s..0s invalid Error":        func(s scene) { _, _ = s.Acquire(s.ctx, "not a namespace", "42") },
		"weblock.wait project 0s..0s closed Error": func(s scene) { _ = s.Close(s.ctx); s.work(0) },
		"weblock.wait project 0s..10s unavailable Error": func(s scene) {
			s.StopRedis()
			s.work(0)
		},
		"weblock.wait project 0s..1s canceled Unset": func(s scene) {
			ctx, cancel := context.WithCancel(s.ctx)
			time.AfterFunc(time.Second, cancel)
			_, _ = s.Acquire(ctx, "project", "42")
		},
	} {
		play(t, func(s scene) {
			s.Hold("project", "42")
			act(s)
			s.expect(want)
		})
	}
}

func TestALockThatIsNeverReleasedEndsWithItsLease(t *testing.T) {
	play(t, func(s scene) {
		if _, err := s.Acquire(s.ctx, "project", "42", weblocker.WithTTL(time.Second)); err != nil {
			s.t.Fatal(err)
		}
		time.Sleep(time.Minute)
		s.expect("weblock.wait project 0s..0s acquired Unset", "weblock.hold project 0s..988ms lost Error")
	})
}

func TestSeveralKeysEachHaveTheirSpans(t *testing.T) {
	play(t, func(s scene) {
		keys := []weblocker.Key{{Namespace: "account", ID: "1"}, {Namespace: "account", ID: "2"}}
		_ = s.RunWithLocks(s.ctx, keys, func(context.Context) error { time.Sleep(time.Second); return nil })
		const wait, hold = "weblock.wait account 0s..0s acquired Unset", "weblock.hold account 0s..1s released Unset"
		s.expect(wait, wait, hold, hold)
	})
}

func TestWhatHappensDuringAHoldIsMarkedOnTheRequest(t *testing.T) {
	play(t, func(s scene) {
		_ = s.RunWithLock(s.ctx, "project", "42", func(ctx context.Context) error {
			inner, _ := s.Acquire(ctx, "project", "42", weblocker.WithReentry(weblocker.ReentryJoin))
			_ = inner.Extend(ctx, time.Minute)
			time.Sleep(6 * time.Second)
			s.StopRedis()
			_ = inner.Extend(ctx, time.Minute)
			return inner.Release(ctx)
		})
		var got []string
		for _, event := range s.spans.Started()[0].Events() {
			got = append(got, event.Name)
		}
		if want := []string{"weblock.reentered", "weblock.slow", "weblock.renewal_failed"}; !slices.Equal(got, want) {
			s.t.Errorf("got events %v, want %v", got, want)
		}
		if hold := s.spans.Ended()[1]; value(hold, "weblock.outcome") != "release_failed" || !hold.StartTime().Equal(s.start) {
			s.t.Errorf("the hold began after %v, with %v", hold.StartTime().Sub(s.start), hold.Attributes())
		}
	})
}

func TestNoSpansOutsideASampledTrace(t *testing.T) {
	play(t, func(s scene) {
		unsampled := trace.SpanContextFromContext(s.ctx).WithTraceFlags(0)
		for _, s.ctx = range []context.Context{s.t.Context(), trace.ContextWithSpanContext(s.t.Context(), unsampled)} {
			s.work(time.Second)
		}
		s.expect()
	})
}

func TestAnyIDIsBoundedUTF8(t *testing.T) {
	play(t, func(s scene) {
		for _, id := range []string{"\xff\n", strings.Repeat("日", 1<<20)} {
			_ = s.RunWithLock(s.ctx, "project", id, func(context.Context) error { return nil })
		}
		s.expectAttributes(map[attribute.Key]string{"weblock.id": `"\xff\n"`})
		for _, attr := range s.spans.Ended()[2].Attributes() {
			if text := attr.Value.AsString(); !utf8.ValidString(text) || len(text) > 2048 {
				s.t.Errorf("%s is %d bytes: %.40q", attr.Key, len(text), text)
			}
		}
	})
}

func TestWithoutIDs(t *testing.T) {
	play(t, func(s scene) {
		const id = "ada@example.com"
		_, _ = s.Acquire(s.ctx, "user", id, weblocker.WithTTL(8*time.Second), weblocker.WithMeta(map[string]string{"who": id}))
		_, _ = s.Acquire(s.ctx, "user", id, weblocker.WithMaxWait(time.Second))
		time.Sleep(time.Minute)
		var all strings.Builder
		for _, span := range s.spans.Started() {
			fmt.Fprintln(&all, span.Name(), span.Status(), span.Attributes(), span.Events())
		}
		for word, want := range map[string]bool{id: false, "timeout": true, "lost": true, "weblock.slow": true} {
			if strings.Contains(all.String(), word) != want {
				s.t.Errorf("want %q to be present: %v, in\n%s", word, want, &all)
			}
		}
	}, weblockotel.WithoutIDs())
}

func TestTheDefaultIsTheGlobalProvider(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	ctx, _ := otel.Tracer("test").Start(t.Context(), "request")
	err := weblockertest.New(t, weblockotel.WithTracing()).RunWithLock(ctx, "project", "42", func(context.Context) error { return nil })
	if n := len(spans.Ended()); n != 2 || err != nil {
		t.Errorf("%d spans and error %v, want 2 and none", n, err)
	}
}
