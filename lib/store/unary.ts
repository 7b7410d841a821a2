// A unary gRPC call, as the one HTTP/2 request that it is.
import { constants, type ClientHttp2Session, type OutgoingHttpHeaders } from 'node:http2';
import { unescape } from 'node:querystring';
import { cutShort, type Status } from './failures';

/**
 * The deadline is all that keeps the process alive during a call, since gRPC holds the socket open
 * only for its own. So it must not follow timers that a user's test fakes later.
 */
const { setTimeout, clearTimeout } = globalThis;

/** A flag for compression, which is neither used nor offered, and then the message's length. */
const PREFIX_BYTES = 5;

export const UNARY_HEADERS = {
  ':method': 'POST',
  'content-type': 'application/grpc',
  te: 'trailers',
};

function frame(message: Buffer): Buffer {
  const framed = Buffer.allocUnsafe(PREFIX_BYTES + message.length);
  framed.writeUInt32BE(message.length, framed.writeUInt8(0));
  framed.set(message, PREFIX_BYTES);
  return framed;
}

/** `ending` is the trailers, or the headers where there are none. */
function replyOf(ending: OutgoingHttpHeaders, body: Buffer): Buffer | Status {
  const { 'grpc-status': code, 'grpc-message': details = '' } = ending;
  if (code === undefined) return cutShort('the call ended without a status');
  if (code !== '0') return { code: Number(code), details: unescape(String(details)) };
  const length = body.length - PREFIX_BYTES;
  const whole = length >= 0 && body[0] === 0 && body.readUInt32BE(1) === length;
  return whole ? body.subarray(PREFIX_BYTES) : cutShort('the reply was not one whole message');
}

/** Resolves to the message of the reply, or to why there is none. */
export function callUnary(
  session: ClientHttp2Session,
  headers: OutgoingHttpHeaders,
  message: Buffer,
  timeoutMs: number,
): Promise<Buffer | Status> {
  const stream = session.request(headers).end(frame(message));
  return new Promise((resolve) => {
    const chunks: Buffer[] = [];
    let ending: OutgoingHttpHeaders = {};
    const deadline = setTimeout(() => {
      settle(cutShort(`no reply within ${timeoutMs} ms`));
      stream.close(constants.NGHTTP2_CANCEL);
    }, timeoutMs);
    const settle = (reply: Buffer | Status) => {
      clearTimeout(deadline);
      resolve(reply);
    };
    const note = (received: OutgoingHttpHeaders) => (ending = received);
    stream.on('response', note).on('trailers', note);
    stream.on('data', (chunk: Buffer) => chunks.push(chunk));
    stream.on('end', () => settle(replyOf(ending, Buffer.concat(chunks.splice(0)))));
    stream.on('error', (error: Error) => settle(cutShort(error.message)));
    stream.on('close', () => settle(cutShort('the call was cut off')));
  });
}
