import type { IncomingMessage, ServerResponse } from 'node:http';
import { checkNumber, checkOptions } from '../arguments';
import { contextOf, type LockClient } from '../locks/client';
import { accessCheck } from './access';
import { bodyOf, fieldsInQuery, nameIn, requestIdOf } from './input';
import { Operations } from './operations';
import { Problem, problemOf, type Reply } from './problems';

export interface LockHandlerOptions {
  /**
   * What callers must send as `Authorization: Bearer <token>`. Without one, the handler answers
   * only direct requests from its own machine.
   */
  bearerToken?: string | undefined;
  /** How many requests may wait for locks at a time. Defaults to 10,000. */
  maxWaiters?: number | undefined;
}

/** A listener for `http.createServer`, or for any framework that passes on Node's own objects. */
export type LockHandler = (request: IncomingMessage, response: ServerResponse) => void;

const METHODS = 'GET, HEAD, POST, PUT, DELETE';

/** Gives `work` a signal that aborts once its answer could no longer reach the caller. */
async function whileAwaited(
  { socket }: IncomingMessage,
  response: ServerResponse,
  work: (gone: AbortSignal) => Promise<Reply>,
): Promise<Reply> {
  const gone = new AbortController();
  const abort = () => gone.abort(new Problem('invalid-request', 'The caller has disconnected.'));
  if (socket.destroyed || response.headersSent) abort();
  // Middleware may end the response alone, and a pipelined one never hears of its socket.
  for (const each of [socket, response]) each.on('close', abort);
  try {
    return await work(gone.signal);
  } finally {
    for (const each of [socket, response]) each.off('close', abort);
  }
}

async function route(api: Operations, request: IncomingMessage, response: ServerResponse) {
  const [, path = '', query] = /^([^?]*)\??(.*)/.exec(request.url ?? '') ?? [];
  const name = nameIn(path);
  switch (request.method) {
    case 'GET':
    case 'HEAD':
      return api.inspect(name);
    case 'POST': {
      const body = await bodyOf(request);
      const requestId = requestIdOf(request);
      return whileAwaited(request, response, (gone) => api.acquire(name, body, requestId, gone));
    }
    case 'PUT':
      return api.renew(name, await bodyOf(request));
    case 'DELETE':
      return api.release(name, query ? fieldsInQuery(query) : await bodyOf(request));
    default:
      throw new Problem('method-not-allowed', `Use one of ${METHODS}.`, { Allow: METHODS });
  }
}

function send(response: ServerResponse, { status, headers, body }: Reply): void {
  if (response.headersSent) return; // Middleware has answered already, as on a timeout.
  const text = body && `${JSON.stringify(body)}\n`;
  response.writeHead(status, {
    'Cache-Control': 'no-store',
    ...(text && { 'Content-Type': 'application/json', 'Content-Length': Buffer.byteLength(text) }),
    ...headers,
  });
  response.end(text);
}

/**
 * Serves the HTTP API under `/v1/locks/`, on the client's cluster and prefix. A hold lives in etcd
 * alone, so any handler can renew or release it, and closing the client does not end it.
 */
export function lockHandler(client: LockClient, options: LockHandlerOptions = {}): LockHandler {
  checkOptions('lockHandler', options, ['bearerToken', 'maxWaiters']);
  const { bearerToken, maxWaiters = 10_000 } = options;
  const checkAccess = accessCheck(bearerToken);
  const api = new Operations(contextOf(client), checkNumber('maxWaiters', maxWaiters, { min: 0 }));

  async function answer(request: IncomingMessage, response: ServerResponse): Promise<Reply> {
    checkAccess(request);
    return await route(api, request, response);
  }

  return (request, response) => {
    void answer(request, response)
      .catch(problemOf)
      .then((reply) => send(response, reply));
  };
}
