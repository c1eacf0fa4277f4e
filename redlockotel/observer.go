// Package redlockotel turns a Locker's events into OpenTelemetry metrics and spans.
//
//	observe, err := redlockotel.NewObserver(redlockotel.Config{})
//	locker, err := redlock.Dial(ctx, nodes, redlock.Config{Observe: observe})
package redlockotel

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/redlock/redlock"
)

const scope = "github.com/redlock/redlock/redlockotel"

// The default buckets suit milliseconds, and these are in seconds.
var buckets = metric.WithExplicitBucketBoundaries(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)

// Config holds an observer's settings. The zero value uses the global providers.
type Config struct {
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider

	// Attributes adds labels to a lock's metrics. Names are left out by default,
	// because each one would make new time series. It must return the same for
	// the same target.
	Attributes func(redlock.Target) []attribute.KeyValue
}

type observer struct {
	attributes func(redlock.Target) []attribute.KeyValue
	tracer     trace.Tracer

	wait, hold       metric.Float64Histogram
	held             metric.Int64UpDownCounter
	losses, renewals metric.Int64Counter
	voting           metric.Int64Gauge
}

// NewObserver returns a function for [redlock.Config.Observe].
func NewObserver(cfg Config) (func(context.Context, redlock.Event), error) {
	meter := cmp.Or(cfg.MeterProvider, otel.GetMeterProvider()).Meter(scope)
	o := &observer{attributes: cfg.Attributes, tracer: cmp.Or(cfg.TracerProvider, otel.GetTracerProvider()).Tracer(scope)}
	about, seconds := metric.WithDescription, metric.WithUnit("s")

	var errs [6]error
	o.wait, errs[0] = meter.Float64Histogram("redlock.wait.duration", about("Time from asking for a lock to the answer."), seconds, buckets)
	o.hold, errs[1] = meter.Float64Histogram("redlock.hold.duration", about("Time from a lease's grant to its end."), seconds, buckets)
	o.held, errs[2] = meter.Int64UpDownCounter("redlock.leases", about("Leases held now."))
	o.losses, errs[3] = meter.Int64Counter("redlock.losses", about("Leases that ended before their holder let go."))
	o.renewals, errs[4] = meter.Int64Counter("redlock.renewals", about("Rounds of renewal."))
	o.voting, errs[5] = meter.Int64Gauge("redlock.node.voting", about("1 if the node votes, and 0 if it is down or sits out."))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return o.observe, nil
}

func (o *observer) observe(ctx context.Context, e redlock.Event) {
	switch e.Kind {
	case redlock.EventAcquire:
		o.wait.Record(ctx, e.Duration.Seconds(), o.labels(e.Target, outcome(e.Err)))
		o.span(ctx, "redlock.acquire", e, e.Duration, attribute.Int("redlock.attempts", e.Attempts))
		if e.Err == nil {
			o.held.Add(ctx, 1, o.labels(e.Target))
		}
	case redlock.EventRenew:
		o.renewals.Add(ctx, 1, o.labels(e.Target, outcome(e.Err)))
	case redlock.EventRelease, redlock.EventLoss:
		o.hold.Record(ctx, e.Held.Seconds(), o.labels(e.Target, outcome(e.Err)))
		o.span(ctx, "redlock.hold", e, e.Held+e.Duration)
		o.held.Add(ctx, -1, o.labels(e.Target))
		if errors.Is(e.Err, redlock.ErrLost) {
			o.losses.Add(ctx, 1, o.labels(e.Target))
		}
	case redlock.EventNodeUp:
		o.voting.Record(ctx, 1, metric.WithAttributes(attribute.String("redlock.node", e.Node)))
	case redlock.EventNodeDown, redlock.EventNodeSittingOut:
		o.voting.Record(ctx, 0, metric.WithAttributes(attribute.String("redlock.node", e.Node)))
	}
}

func (o *observer) labels(target redlock.Target, labels ...attribute.KeyValue) metric.MeasurementOption {
	labels = append(labels, attribute.String("redlock.kind", string(target.Kind())))
	if o.attributes != nil {
		labels = append(labels, o.attributes(target)...)
	}
	return metric.WithAttributes(labels...)
}

// span records something that has just ended.
func (o *observer) span(ctx context.Context, name string, e redlock.Event, took time.Duration, attributes ...attribute.KeyValue) {
	_, span := o.tracer.Start(ctx, name, trace.WithTimestamp(time.Now().Add(-took)))
	defer span.End()
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(append(attributes, attribute.Stringer("redlock.target", e.Target), outcome(e.Err))...)
	if e.LeaseID != "" {
		span.SetAttributes(attribute.String("redlock.lease", e.LeaseID), attribute.Int64("redlock.fence", int64(e.Fence)))
	}
	if e.Err != nil && !errors.Is(e.Err, redlock.ErrHeld) { // a lock that is held is doing its job
		span.SetStatus(codes.Error, e.Err.Error())
	}
}

func outcome(err error) attribute.KeyValue {
	const key = attribute.Key("redlock.outcome")
	switch {
	case err == nil:
		return key.String("ok")
	case errors.Is(err, redlock.ErrHeld):
		return key.String("held")
	case errors.Is(err, redlock.ErrNoQuorum):
		return key.String("no_quorum")
	case errors.Is(err, redlock.ErrLost):
		return key.String("lost")
	case errors.Is(err, redlock.ErrClosed):
		return key.String("closed")
	case errors.Is(err, redlock.ErrInvalid):
		return key.String("invalid")
	default:
		return key.String("canceled")
	}
}
