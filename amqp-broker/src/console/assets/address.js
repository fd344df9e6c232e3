// The page's address, such as `#/queues/orders?vhost=%2F`. It holds the virtual host, so a link has one meaning.

import { exchangeId } from './api.js';
import { store } from './store.js';

/** `vhost` is null if the address names none. */
export function readAddress() {
  const [place, query] = location.hash.split('?');
  const [, section = '', name = ''] = place.split('/');
  return { section, name: decode(name), vhost: new URLSearchParams(query).get('vhost') };
}

function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    // An address that was typed may have a bare `%`.
    return text;
  }
}

export function addressOf({ section, name = '', vhost = store.address.vhost }) {
  const item = name === '' ? '' : `/${encodeURIComponent(name)}`;
  return `#/${section}${item}?vhost=${encodeURIComponent(vhost)}`;
}

/** The address of a queue, an exchange or a journey, in the virtual host on screen. */
export const hrefOf = (kind, name) =>
  addressOf({ section: `${kind}s`, name: kind === 'exchange' ? exchangeId(name) : name });
