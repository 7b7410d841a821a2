import { once } from 'node:events';
import { createServer, type IncomingMessage, request, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import Ajv from 'ajv/dist/2020';
import { expect } from 'chai';
import type { LockHandler } from '../../lib/http';
import openapi from '../../openapi.json';

const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema(openapi, 'openapi');
const operations: any = openapi.paths['/v1/locks/{name}'];

/** Whether a value fits one of the OpenAPI file's schemas. */
export function fits(schema: { $ref: string }, value: unknown): boolean {
  return ajv.validate(`openapi${schema.$ref}`, value);
}

export function requestSchema(method: string) {
  return operations[method.toLowerCase()].requestBody.content['application/json'].schema;
}

function checkAgainstOpenApi(method: string, { status, headers, body }: Answer): void {
  const { responses } = operations[method.toLowerCase()] ?? operations.get;
  const listed = responses[status] ?? ([404, 405].includes(status) && responses.default);
  expect(listed, `${method} ${status} in openapi.json`).to.be.an('object');
  const response = listed.$ref
    ? (openapi.components.responses as any)[listed.$ref.split('/').at(-1)]
    : listed;
  for (const [name, { required }] of Object.entries<any>(response.headers ?? {})) {
    if (required) expect(headers).to.have.property(name.toLowerCase());
  }
  if (!response.content || method === 'HEAD') return void expect(body).to.equal(undefined);
  expect(response.content).to.have.keys(headers['content-type']!);
  const { schema } = response.content[headers['content-type']!];
  expect(fits(schema, body), ajv.errorsText()).to.equal(true);
  if (status >= 400) expect(body.status).to.equal(status);
}

export interface Answer {
  status: number;
  headers: IncomingMessage['headers'];
  body: any;
}

export interface Extras {
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

/** A caller of the API, which checks every answer against the OpenAPI file. */
export function apiAt(port: number) {
  async function send(method: string, path: string, body?: unknown, extras: Extras = {}) {
    const raw = typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body);
    const headers = {
      ...(raw !== undefined && {
        'content-type': 'application/json',
        'content-length': Buffer.byteLength(raw),
      }),
      ...extras.headers,
    };
    const options = { host: '127.0.0.1', port, method, path, agent: false, ...extras, headers };
    const [response] = (await once(request(options).end(raw), 'response')) as [IncomingMessage];
    const received = await text(response);
    const answer: Answer = {
      status: response.statusCode!,
      headers: response.headers,
      body: received ? JSON.parse(received) : undefined,
    };
    checkAgainstOpenApi(method, answer);
    return answer;
  }
  const call = (method: string) => (name: string, body?: unknown, extras?: Extras) =>
    send(method, `/v1/locks/${encodeURIComponent(name)}`, body, extras);
  return {
    port,
    send,
    get: call('GET'),
    post: call('POST'),
    put: call('PUT'),
    delete: call('DELETE'),
  };
}

export type Api = ReturnType<typeof apiAt>;

/** Serves handlers on loopback until the end of each test. */
export function useHandlers() {
  const servers: Server[] = [];
  afterEach(() => {
    for (const server of servers.splice(0)) server.close().closeAllConnections();
  });
  return async (handler: LockHandler): Promise<Api> => {
    const server = createServer(handler).listen(0, '127.0.0.1');
    servers.push(server);
    await once(server, 'listening');
    return apiAt((server.address() as AddressInfo).port);
  };
}
