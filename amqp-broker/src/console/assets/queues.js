// The list of queues, and the page of one.

import * as actions from './actions.js';
import { addressOf } from './address.js';
import { api, path } from './api.js';
import { bindingTable } from './bindings.js';
import { consumerTable } from './connections.js';
import { allDelaysButton } from './delays.js';
import { h } from './dom.js';
import { filtered, matchesFilter } from './filter.js';
import * as format from './format.js';
import { byName } from './layout.js';
import { messageList } from './messages.js';
import { publish } from './publish.js';
import { deleteQueue, purge } from './removals.js';
import { isOfLadder, rateOf, settingOf, store } from './store.js';
import {
  badge,
  button,
  card,
  empty,
  facts,
  filterBox,
  heading,
  icon,
  link,
  numberColumn,
  policyBadge,
  sparkline,
  table,
  tile,
} from './widgets.js';

const PEEK_COUNT = 50;
const BUSIEST_COUNT = 6;

const usersFirst = (a, b) => isOfLadder(a) - isOfLadder(b) || byName(a, b);

const FEATURES = {
  'message-ttl': (ms) => `TTL ${format.duration(ms)}`,
  expires: (ms) => `expires ${format.duration(ms)}`,
  'max-length': (length) => `max ${format.count(length)}`,
  'max-length-bytes': (size) => `max ${format.bytes(size)}`,
  'max-priority': () => 'priority',
  'single-active-consumer': (isOn) => isOn && 'single active',
  'dead-letter-exchange': () => 'DLX',
};

function features(queue) {
  const flags = [!queue.durable && 'transient', queue.exclusive && 'exclusive', queue.auto_delete && 'auto-delete'];
  const fromSetting = ([key, describe]) => {
    const setting = settingOf(queue, key);
    if (!setting || setting.source === 'default') return null;
    const text = describe(setting.value);
    return text && badge(text, null, `${key}: ${setting.value} (${setting.source})`);
  };
  return h(
    'span.badges',
    badge(queue.type, queue.type !== 'classic' && 'info'),
    flags.filter(Boolean).map((flag) => badge(flag)),
    Object.entries(FEATURES).map(fromSetting),
    policyBadge('policy', queue.policy),
    policyBadge('operator policy', queue.operator_policy),
  );
}

const COLUMNS = [
  { title: 'Name', cell: (queue) => link('queue', queue.name), sortBy: (queue) => queue.name },
  { title: 'Features', cell: features },
  numberColumn('Ready', (queue) => queue.messages_ready),
  numberColumn('Unacked', (queue) => queue.messages_unacknowledged),
  numberColumn('Consumers', (queue) => queue.consumers),
  numberColumn('Incoming', (queue) => rateOf(queue, 'publish'), format.rate),
  numberColumn('Delivered', (queue) => rateOf(queue, 'deliver_get'), format.rate),
];

function settingsTable(queue) {
  const policies = { policy: queue.policy, 'operator policy': queue.operator_policy };
  const columns = [
    { title: 'Setting', cell: ({ key }) => h('code', key) },
    { title: 'Value', cell: ({ value }) => h('code', format.valueText(value)) },
    { title: 'From', cell: ({ source }) => policyBadge(source, policies[source]) || badge(source) },
  ];
  return table(columns, queue.settings, empty('No settings'));
}

/** The four figures of a virtual host or a queue. `key` names its history. */
export function trafficTiles(subject, key, readyNote) {
  const totals = subject.message_stats;
  const consumers = subject.consumers.length ?? subject.consumers;
  return [
    tile('Ready', format.count(subject.messages_ready), readyNote, sparkline(key, 'ready')),
    tile(
      'Unacked',
      format.count(subject.messages_unacknowledged),
      format.plural(consumers, 'consumer'),
      sparkline(key, 'unacked'),
    ),
    tile(
      'Incoming',
      format.rate(rateOf(subject, 'publish')),
      `${format.count(totals.publish)} in all`,
      sparkline(key, 'publish'),
    ),
    tile(
      'Delivered',
      format.rate(rateOf(subject, 'deliver_get')),
      `${format.count(totals.deliver_get)} in all`,
      sparkline(key, 'deliver'),
    ),
  ];
}

/** The queues that hold or move the most messages, in a steady order. Null if all are at rest. */
export function busiestQueues({ queues }) {
  const load = (queue) => queue.messages + rateOf(queue, 'publish');
  const busy = queues.filter((queue) => load(queue) > 0 && matchesFilter(queue.name) && !isOfLadder(queue));
  const top = busy
    .sort((a, b) => load(b) - load(a))
    .slice(0, BUSIEST_COUNT)
    .sort(byName);
  return top.length > 0
    ? card('Busiest queues', h('a.name', { href: addressOf({ section: 'queues' }) }, 'All queues'), table(COLUMNS, top))
    : null;
}

export const queueList = {
  draw: ({ queues }) => [
    heading('Queues', filterBox('Filter by name'), button([icon('plus'), 'New queue'], actions.declareQueue)),
    h(
      'section.card',
      table(
        COLUMNS,
        filtered(queues.toSorted(usersFirst)),
        empty(store.filter ? 'No queue has that in its name' : 'No queues yet'),
      ),
    ),
  ],
};

export const queuePage = {
  load: (state, name) =>
    state.queues.some((queue) => queue.name === name) &&
    api('GET', path`console/messages/${state.vhost}/${name}?count=${PEEK_COUNT}`),

  draw(state, name) {
    const queue = state.queues.find((queue) => queue.name === name);
    if (!queue) return empty('No such queue', `There is no queue named ${format.visible(name)} in this virtual host.`);
    const bindings = state.bindings.filter((b) => b.source && b.destination_type === 'queue' && b.destination === name);
    const { dead_letter, drop, redeliver } = queue.message_stats;
    const messages = store.detail || [];
    const scope =
      queue.messages_ready > messages.length
        ? `The first ${messages.length} of ${format.count(queue.messages_ready)}. `
        : '';
    return [
      heading(
        [h('span.title', format.visible(name)), features(queue)],
        isOfLadder(queue) && allDelaysButton(),
        button([icon('send'), 'Publish here'], () => publish('', name)),
        queue.type !== 'stream' && button('Purge', () => purge(queue), 'danger'),
        button('Delete', () => deleteQueue(queue), 'danger'),
      ),
      h(
        '.tiles',
        trafficTiles(queue, name, format.bytes(queue.message_bytes_ready)),
        tile(
          'Dead-lettered',
          format.count(dead_letter),
          `${format.count(redeliver)} redelivered · ${format.count(drop)} dropped`,
        ),
      ),
      card(
        'Ready messages',
        h('span.muted', `${scope}Looking does not change the queue.`),
        store.refusal ? empty('The messages cannot be shown') : messageList(messages),
      ),
      h(
        '.columns',
        card(
          'Bindings',
          button([icon('plus'), 'Bind'], () => actions.bind({ queue: name })),
          bindingTable(bindings, 'source'),
        ),
        card('Arguments', null, facts(format.tableEntries(queue.arguments))),
      ),
      card('In force', null, settingsTable(queue)),
      card(
        'Consumers',
        null,
        consumerTable(
          state,
          state.consumers.filter((consumer) => consumer.queue.name === name),
        ),
      ),
    ];
  },
};
