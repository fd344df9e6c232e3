// The messages that wait in delay queues and delayed exchanges, in the order in which they are due.

import { addressOf } from './address.js';
import { api, path } from './api.js';
import { h } from './dom.js';
import { searchText } from './filter.js';
import * as format from './format.js';
import { messageList } from './messages.js';
import { refresh, store } from './store.js';
import { card, empty, filterBox, heading, icon, muted } from './widgets.js';

export const allDelaysButton = () =>
  h('a.button', { href: addressOf({ section: 'delays' }) }, icon('clock'), 'All waiting messages');

function scopeText({ messages, total, hidden }) {
  const shown = total > messages.length ? `The first ${messages.length} of ${format.count(total)}` : format.count(total);
  const more = hidden > 0 ? ` ${format.count(hidden)} more where you may not read.` : '';
  return `${shown}, soonest first, by the broker's clock.${more}`;
}

export const delayList = {
  load: ({ vhost }, _name, filter) =>
    api('GET', path`console/delays/${vhost}?` + new URLSearchParams({ search: searchText(filter) })),

  draw() {
    const found = store.detail ?? { messages: [], total: 0, hidden: 0 };
    const nothing = store.filter
      ? empty('No waiting message matches')
      : empty('No waiting messages', 'Delayed messages and retries appear here until they are due.');
    return [
      heading('Delays', filterBox('Filter by destination, key or id', refresh)),
      card('Waiting messages', muted(scopeText(found)), messageList(found.messages, nothing)),
    ];
  },
};
