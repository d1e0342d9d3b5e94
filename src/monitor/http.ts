import { createHash, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server } from 'node:http';
import { isIPv4, isIPv6, type AddressInfo } from 'node:net';
import { LandfallError, messageOf, UsageError } from '../common/errors.js';
import type { Logger } from '../common/log.js';
import { quoted } from '../common/text.js';
import type { Settings } from '../settings/settings.js';

export interface Reply {
  status?: number;
  type?: string;
  headers?: Record<string, string>;
  body: string | Buffer;
}

export interface Route {
  /** Needs no token, so that an orchestrator can probe it. */
  open?: boolean;
  reply(query: URLSearchParams): Reply | Promise<Reply>;
}

const HEADERS = {
  'cache-control': 'no-store',
  'content-security-policy':
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  'x-content-type-options': 'nosniff',
};

export function isLoopback(host: string): boolean {
  return /^(localhost|::1|\[::1\])$/i.test(host) || (isIPv4(host) && host.startsWith('127.'));
}

export function checkExposure({ host, token }: Settings['http']): void {
  if (token !== undefined || isLoopback(host)) return;
  throw new UsageError(
    `LANDFALL_HTTP_HOST is ${quoted(host)}, which other machines can reach, and the dashboard shows scraped text. Set LANDFALL_HTTP_TOKEN too, or use 127.0.0.1.`,
  );
}

/** A bearer token, or the password that a browser asked for, with any user name. */
function tokenOf({ headers }: IncomingMessage): string {
  const [, scheme = '', value = ''] = /^(\w+) +(.*)$/.exec(headers.authorization ?? '') ?? [];
  if (scheme.toLowerCase() === 'bearer') return value;
  return scheme.toLowerCase() === 'basic'
    ? Buffer.from(value, 'base64')
        .toString()
        .replace(/^[^:]*:/, '')
    : '';
}

function refusal(request: IncomingMessage, token?: string): Reply | undefined {
  if (token === undefined) {
    // A web page can point a name of its own at 127.0.0.1, but it cannot forge the Host header.
    if (isLoopback((request.headers.host ?? '').replace(/:\d+$/, ''))) return undefined;
    return { status: 403, body: 'Open this as localhost. To use another name, set LANDFALL_HTTP_TOKEN.\n' };
  }
  const digest = (text: string): Buffer => createHash('sha256').update(text).digest();
  if (timingSafeEqual(digest(tokenOf(request)), digest(token))) return undefined;
  return {
    status: 401,
    headers: { 'www-authenticate': 'Basic realm="Landfall", charset="UTF-8"' },
    body: 'Send LANDFALL_HTTP_TOKEN as a bearer token, or as the password with any user name.\n',
  };
}

async function answer(request: IncomingMessage, routes: Map<string, Route>, token?: string): Promise<Reply> {
  const [path = '', query] = (request.url ?? '').split('?');
  const route = routes.get(path);
  const refused = route?.open ? undefined : refusal(request, token);
  if (refused) return refused;
  if (!route) return { status: 404, body: 'Not found. Try /, /api/status, /metrics, /healthz or /readyz.\n' };
  if (request.method !== 'GET' && request.method !== 'HEAD')
    return { status: 405, headers: { allow: 'GET, HEAD' }, body: 'Everything here is read-only.\n' };
  return route.reply(new URLSearchParams(query));
}

export async function listen(
  { host, port, token }: Settings['http'],
  routes: Map<string, Route>,
  log: Logger,
): Promise<{ server: Server; url: string }> {
  const server = createServer((request, response) => {
    void answer(request, routes, token)
      .catch((err: unknown): Reply => {
        log.error({ err }, 'a request failed');
        return { status: 500, body: "The request failed. The service's log says why.\n" };
      })
      .then(({ status = 200, type = 'text/plain; charset=utf-8', headers, body }) =>
        response.writeHead(status, { ...HEADERS, ...headers, 'content-type': type }).end(body),
      );
  });
  try {
    await once(server.listen(port, host.replace(/^\[(.*)\]$/, '$1')), 'listening');
  } catch (error) {
    throw new LandfallError(
      (error as NodeJS.ErrnoException).code === 'EADDRINUSE'
        ? `Port ${port} on ${host} is in use, perhaps by another Landfall. Set LANDFALL_HTTP_PORT to a free one, or leave the monitor out with --only.`
        : `The monitor cannot listen on ${host}:${port} (${messageOf(error)}). Check LANDFALL_HTTP_HOST and LANDFALL_HTTP_PORT.`,
    );
  }
  const shown = host === '0.0.0.0' || host === '::' ? 'localhost' : isIPv6(host) ? `[${host}]` : host;
  return { server, url: `http://${shown}:${(server.address() as AddressInfo).port}/` };
}
