package peer.interop;

import io.micrometer.observation.Observation;
import io.micrometer.observation.ObservationHandler.FirstMatchingCompositeObservationHandler;
import io.micrometer.observation.ObservationRegistry;
import io.micrometer.tracing.Span;
import io.micrometer.tracing.TraceContext;
import io.micrometer.tracing.Tracer;
import io.micrometer.tracing.handler.DefaultTracingObservationHandler;
import io.micrometer.tracing.handler.PropagatingReceiverTracingObservationHandler;
import io.micrometer.tracing.handler.PropagatingSenderTracingObservationHandler;
import io.micrometer.tracing.otel.bridge.OtelCurrentTraceContext;
import io.micrometer.tracing.otel.bridge.OtelPropagator;
import io.micrometer.tracing.otel.bridge.OtelTracer;
import io.opentelemetry.api.trace.propagation.W3CTraceContextPropagator;
import io.opentelemetry.context.propagation.ContextPropagators;
import io.opentelemetry.sdk.trace.SdkTracerProvider;
import io.opentelemetry.sdk.trace.export.SimpleSpanProcessor;
import io.opentelemetry.sdk.trace.export.SpanExporter;
import java.util.function.Function;

/** Micrometer observation over OpenTelemetry, with W3C propagation and no exporter. */
final class Tracing {
    record Ids(String traceId, String spanId, String parentId) {}

    final ObservationRegistry registry = ObservationRegistry.create();
    private final Tracer tracer;

    Tracing() {
        // The SDK makes no spans unless something processes them.
        var discard = SimpleSpanProcessor.create(SpanExporter.composite());
        var otel = SdkTracerProvider.builder().addSpanProcessor(discard).build().get("spring-peer");
        tracer = new OtelTracer(otel, new OtelCurrentTraceContext(), event -> { });
        var propagator = new OtelPropagator(ContextPropagators.create(W3CTraceContextPropagator.getInstance()), otel);
        registry.observationConfig().observationHandler(new FirstMatchingCompositeObservationHandler(
                new PropagatingSenderTracingObservationHandler<>(tracer, propagator),
                new PropagatingReceiverTracingObservationHandler<>(tracer, propagator),
                new DefaultTracingObservationHandler(tracer)));
    }

    /** The current span, or null outside an observation. */
    Ids current() {
        Span span = tracer.currentSpan();
        if (span == null || span.isNoop()) {
            return null;
        }
        TraceContext context = span.context();
        return new Ids(context.traceId(), context.spanId(), context.parentId());
    }

    /** Does the work, in a new trace if asked to, and gives it that trace's root span. */
    <T> T within(boolean observe, Function<Ids, T> work) {
        if (!observe) {
            return work.apply(null);
        }
        return Observation.createNotStarted("interop", registry).observe(() -> work.apply(current()));
    }
}
