// Makes an OpenTelemetry span of each wait for a lock, and of each hold. Copy this file, and call
// traceLocks() once at start-up. It needs no reference to any client or lock.
import { tracingChannel } from 'node:diagnostics_channel';
import { SpanStatusCode, type Span, type Tracer } from '@opentelemetry/api';

interface LockTrace {
  name: string | readonly string[];
  mode: string;
  token?: number;
  error?: unknown;
}

export function traceLocks(tracer: Tracer): void {
  for (const phase of ['wait', 'hold']) {
    const spans = new WeakMap<LockTrace, Span>();
    const channel = tracingChannel<unknown, LockTrace>(`etcd-fenced-lock:${phase}`);

    // This runs in the caller's context, so the caller's active span becomes the parent.
    channel.start.subscribe((message) => {
      const trace = message as LockTrace;
      const attributes = {
        'lock.name': [trace.name].flat(),
        'lock.mode': trace.mode,
        'lock.token': trace.token,
      };
      spans.set(trace, tracer.startSpan(`lock ${phase}`, { attributes }));
    });

    channel.asyncEnd.subscribe((message) => {
      const trace = message as LockTrace;
      const span = spans.get(trace);
      if ('error' in trace) {
        span?.setStatus({ code: SpanStatusCode.ERROR, message: String(trace.error) });
      }
      span?.end();
    });
  }
}
