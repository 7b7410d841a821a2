// What happens on a new socket before HTTP/2 can start.
import { once } from 'node:events';
import { request, type IncomingMessage } from 'node:http';
import { isIP, type Socket } from 'node:net';
import { connect, type SecureContext, type TLSSocket } from 'node:tls';
import type { HttpProxy } from '../config/proxy';

/** Has the proxy at the other end of `socket` pass it on to `authority`. */
export async function openTunnel(socket: Socket, proxy: HttpProxy, authority: string) {
  const login = proxy.login && Buffer.from(proxy.login).toString('base64');
  const headers = { host: authority, ...(login && { 'proxy-authorization': `Basic ${login}` }) };
  const options = { method: 'CONNECT', path: authority, headers, createConnection: () => socket };
  const connected = once(request(options).end(), 'connect');
  const [{ statusCode }, , early] = (await connected) as [IncomingMessage, Socket, Buffer];
  if (statusCode !== 200) throw new Error(`the tunnel was refused with ${String(statusCode)}`);
  if (early.length > 0) socket.unshift(early);
}

/** Starts TLS with a server that must have a certificate for `name`. */
export function startTls(socket: Socket, secureContext: SecureContext, name: string): TLSSocket {
  return connect({
    socket,
    secureContext,
    host: name,
    // TLS allows no address as a server name.
    servername: isIP(name) ? undefined : name,
    ALPNProtocols: ['h2'],
    rejectUnauthorized: true,
  });
}
