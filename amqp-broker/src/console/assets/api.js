// Calls to the broker's HTTP API, with the login that this tab keeps.

import { parseJson } from './json.js';

const LOGIN = 'amqp-broker.login';
const TIMEOUT_MS = 30_000;
/** After this long without an answer, the page says that it waits. */
export const SLOW_MS = 2000;

export class ApiError extends Error {
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

export const isSignedIn = () => sessionStorage.getItem(LOGIN) !== null;
export const signOut = () => sessionStorage.removeItem(LOGIN);

export async function signIn(user, password) {
  const login = btoa(String.fromCharCode(...new TextEncoder().encode(`${user}:${password}`)));
  await api('GET', 'whoami', undefined, login);
  sessionStorage.setItem(LOGIN, login);
}

/** A template tag that escapes each value as one path segment. */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map((value) => encodeURIComponent(padDots(value))));
}

/** A browser resolves `.` and `..` in a path, even escaped. The header `x-padded-dots` has the broker undo this. */
const padDots = (name) => (/^\.+$/.test(name) ? `${name}..` : name);

/** The API's name for an exchange, since a path segment cannot be empty. */
export const exchangeId = (name) => name || 'amq.default';

export async function api(method, url, body, login = sessionStorage.getItem(LOGIN)) {
  const request = {
    method,
    headers: { authorization: `Basic ${login}`, 'content-type': 'application/json', 'x-padded-dots': 'true' },
    body: body === undefined ? undefined : JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  };
  const response = await fetch(`api/${url}`, request).catch((cause) => {
    const outcome = method === 'GET' ? '' : ' It may have got the request, so check before you try again.';
    throw new Error(`The broker is not answering.${outcome}`, { cause });
  });
  const isJson = response.headers.get('content-type')?.includes('json');
  const answer = isJson ? parseJson(await response.text()) : await response.text();
  if (!response.ok) throw new ApiError(response.status, answer.reason ?? (answer || response.statusText));
  return answer;
}

/** Everything about a virtual host. For one that does not exist, or for null, the broker describes its first. */
export function loadState(vhost) {
  const query = vhost === null ? '' : `?${new URLSearchParams({ vhost })}`;
  return api('GET', `console/state${query}`);
}

/** The latest journeys that mention the text. */
export const searchJourneys = (vhost, search) =>
  api('GET', path`console/journeys/${vhost}?` + new URLSearchParams({ search }));
