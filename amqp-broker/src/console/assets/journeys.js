// What happened to recent messages, and to one of them step by step.

import { hrefOf } from './address.js';
import { api, path, searchJourneys } from './api.js';
import { h } from './dom.js';
import { searchText } from './filter.js';
import * as format from './format.js';
import { isOfLadder, refresh, store } from './store.js';
import { badge, empty, filterBox, heading, link, muted, table } from './widgets.js';

const queue = (event) => link('queue', event.queue ?? '');
const address = (event) => [
  link('exchange', event.exchange),
  ' with key ',
  h('code', format.keyText(event.routing_key)),
];

/** For each step: its label, its tone and the rest of the sentence. */
const STEPS = {
  published: ['Published', 'info', (e) => ['to ', address(e), muted(` as #${e.serial}`)]],
  delayed: ['Delayed', 'warn', (e) => `by ${format.duration(e.delay_ms)}`],
  waiting: ['Delayed', 'warn', () => 'in the delay queues of amqp-rabbit'],
  routed: ['Queued', 'info', (e) => ['in ', queue(e)]],
  unroutable: ['Unroutable', 'bad', (e) => ['from ', address(e)]],
  refused: ['Refused', 'bad', (e) => ['by ', queue(e), ', which is full']],
  delivered: [
    'Delivered',
    'info',
    (e) => ['from ', queue(e), e.consumer ? [' to ', h('code', format.visible(e.consumer))] : ' by a get'],
  ],
  redelivered: ['Redelivered', 'warn', (e) => STEPS.delivered[2](e)],
  acked: ['Acked', 'good', (e) => ['in ', queue(e)]],
  requeued: ['Requeued', 'warn', (e) => ['in ', queue(e)]],
  rejected: ['Rejected', 'bad', (e) => ['in ', queue(e)]],
  expired: ['Expired', 'warn', (e) => ['in ', queue(e)]],
  dead_lettered: ['Dead-lettered', 'bad', (e) => ['from ', queue(e), ' to ', address(e), ` (${e.reason})`]],
  dropped: ['Dropped', 'bad', (e) => ['by ', queue(e), `, which has no dead-letter exchange (${e.reason})`]],
  cycled: ['Dropped', 'bad', (e) => ['on its way back to ', queue(e), ', as a dead-letter cycle']],
  purged: ['Purged', 'bad', (e) => ['from ', queue(e)]],
  trimmed: ['Trimmed', 'warn', (e) => ['from ', queue(e), ' by its retention']],
  ack_lost: ['Ack lost', 'bad', (e) => ['in ', queue(e), ': the channel closed before the queue heard of the ack']],
  denied: ['Denied', 'bad', (e) => ['to ', h('code', format.visible(e.user)), `: ${e.reason}`]],
};

/** A denied declare or consume is a journey of one step, with no message. */
const hasNoMessage = ({ step, exchange, routing_key, message_id }) =>
  step === 'denied' && exchange === '' && routing_key === '' && message_id === null;

function whereOrWhy(event) {
  if (event.step === 'denied') return h('span.muted', { title: event.reason }, event.reason);
  // A dead letter finds no route from another exchange than the one that its row names.
  if (event.step === 'unroutable') return ['from ', link('exchange', event.exchange)];
  return event.queue && queue(event);
}

const stepBadge = ({ step }) => badge(...STEPS[step].slice(0, 2));

/** A delay is many expiries and dead-letterings that are no failures, so it is shown as one step. */
function foldDelays(events, { queues }) {
  const ladderQueues = new Set(queues.filter(isOfLadder).map(({ name }) => name));
  return events.flatMap((event, index) => {
    if (event.step === 'denied' || !ladderQueues.has(event.queue)) return event;
    return event.step === 'routed' && events[index - 1]?.step === 'published' ? { ...event, step: 'waiting' } : [];
  });
}

export const journeyList = {
  load: ({ vhost }, _name, filter) => searchJourneys(vhost, searchText(filter)),

  draw(state) {
    const columns = [
      {
        title: 'Message',
        cell: ({ first }) =>
          h(
            'a.name',
            { href: hrefOf('journey', first.serial) },
            `#${first.serial}`,
            first.message_id && muted(` ${format.visible(first.message_id)}`),
          ),
      },
      {
        title: 'Exchange',
        cell: ({ first }) => (hasNoMessage(first) ? muted('no message') : link('exchange', first.exchange)),
      },
      { title: 'Routing key', cell: ({ first }) => h('code', format.visible(first.routing_key)) },
      { title: 'Latest', cell: ({ last }) => [stepBadge(last), ' ', whereOrWhy(last)] },
      { title: 'Steps', numeric: true, cell: ({ steps }) => steps },
      { title: 'Age', numeric: true, cell: ({ first }) => format.duration(Math.max(0, state.clock_ms - first.at_ms)) },
    ];
    const nothing = store.filter
      ? empty('No recent message matches')
      : empty('No messages yet', 'Each publish appears here, with every step it takes.');
    return [
      heading('Journeys', filterBox('Filter by id, key or name', refresh)),
      h('section.card', table(columns, store.detail ?? [], nothing)),
    ];
  },
};

export const journeyPage = {
  load: ({ vhost }, serial) => /^\d{1,18}$/.test(serial) && api('GET', path`console/journeys/${vhost}/${serial}`),

  draw(state, serial) {
    const events = foldDelays(store.detail || [], state);
    const subject = events.length > 0 && hasNoMessage(events[0]) ? 'Operation' : 'Message';
    const drawStep = (event) =>
      h(
        'li',
        { class: STEPS[event.step][1] },
        h('time', `+${format.duration(event.at_ms - events[0].at_ms)}`),
        h('i'),
        h('span', h('strong', STEPS[event.step][0]), ' ', STEPS[event.step][2](event)),
      );
    const nothing = empty(
      'No record of this message',
      'The record starts with the console and keeps only the latest steps.',
    );
    return [
      heading([
        h('span.title', `${subject} #${serial}`),
        events[0]?.message_id && badge(format.visible(events[0].message_id)),
      ]),
      h('section.card', events.length > 0 ? h('ol.timeline', events.map(drawStep)) : nothing),
    ];
  },
};
