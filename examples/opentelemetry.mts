// The wait for a lock, and its hold, as OpenTelemetry spans of the request that made them.
// parts/lock-tracing.mts is the file to copy.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  InMemorySpanExporter,
  NodeTracerProvider,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-node';
import { Lock, LockClient } from 'etcd-fenced-lock';
import { startEtcd } from '../spec/support/index.js';
import { traceLocks } from './parts/lock-tracing.mjs';

const exporter = new InMemorySpanExporter();
const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
provider.register();
const tracer = provider.getTracer('example');
traceLocks(tracer);

const etcd = await startEtcd();
const client = new LockClient({ hosts: etcd.hosts });
const lock = new Lock(client, 'report');

// Two requests take turns.
await Promise.all(
  ['first request', 'second request'].map((request) =>
    tracer.startActiveSpan(request, async (span) => {
      await lock.withLock(() => sleep(100));
      span.end();
    }),
  ),
);

const spans = exporter.getFinishedSpans();
const requests = spans.filter(({ parentSpanContext }) => !parentSpanContext);
assert.equal(requests.length, 2);
for (const request of requests) {
  const { spanId } = request.spanContext();
  const children = spans.filter(({ parentSpanContext }) => parentSpanContext?.spanId === spanId);
  assert.deepEqual(
    children.map(({ name }) => name),
    ['lock wait', 'lock hold'],
  );
  for (const { name, duration } of children) {
    console.log(
      `${request.name}: ${name}, ${Math.round(duration[0] * 1e3 + duration[1] / 1e6)} ms`,
    );
  }
}

await client.close();
await etcd.stop();
