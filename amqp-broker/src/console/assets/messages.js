// Messages in a queue: body, properties, headers and death history.

import { hrefOf } from './address.js';
import { h } from './dom.js';
import * as format from './format.js';
import { badge, empty, facts, icon, link, muted, table } from './widgets.js';

const SUMMARY_LENGTH = 160;

export function messageList(messages, whenEmpty = empty('No ready messages')) {
  return messages.length > 0 ? h('.messages', messages.map(drawMessage)) : whenEmpty;
}

/** When a delayed message is due, and where it goes then. */
function drawDelay({ exchange, routing_key, due_ms, due_in_ms }) {
  const date = new Date(due_ms);
  const destination = exchange
    ? [link('exchange', exchange), muted(' with key '), format.keyText(routing_key)]
    : [muted('queue '), link('queue', routing_key)];
  return [
    h('span.due', { class: due_in_ms < 0 && 'overdue' }, format.dueIn(due_in_ms)),
    h('time.muted', { datetime: date.toISOString() }, date.toLocaleString()),
    h('span.destination', destination),
  ];
}

function drawMessage(message) {
  const { headers = {}, ...properties } = Array.isArray(message.properties) ? {} : message.properties;
  const deaths = deathsOf(headers);
  const isShownAsDeath = (name) => deaths.length > 0 && /^x-(death$|(first|last)-death-)/.test(name);
  const asText = (entries) => entries.map(([name, value]) => [name, format.valueText(value)]);
  const otherHeaders = Object.entries(headers).filter(([name]) => !isShownAsDeath(name));
  const isText = message.payload_encoding === 'string';
  const route = [
    ['exchange', link('exchange', message.exchange)],
    ['routing_key', format.keyText(message.routing_key)],
  ];
  return h(
    'details.message',
    { 'data-key': message.serial },
    h(
      'summary',
      h('span.serial', `#${message.serial}`),
      message.delay ? drawDelay(message.delay) : h('span.route', format.visible(message.routing_key)),
      h('code.preview', isText ? message.payload.slice(0, SUMMARY_LENGTH) : muted('binary')),
      // A delayed message expires in each level that it passes, which is no failure.
      deaths.length > 0 && !message.delay && badge(format.valueText(deaths[0].reason), 'bad'),
      message.redelivered && badge('redelivered', 'warn'),
      muted(format.bytes(message.payload_bytes)),
    ),
    h(
      '.inside',
      h(
        'div',
        h('h3', isText ? 'Body' : 'Body, as base64', message.is_truncated && ' (its start)'),
        h('pre', message.payload),
        deaths.length > 0 && [h('h3', 'Death history, newest first'), table(DEATH_COLUMNS, deaths)],
        h('a.button', { href: hrefOf('journey', message.serial) }, icon('journey'), 'Follow its journey'),
      ),
      h(
        'div',
        h('h3', 'Properties'),
        facts([...route, ...asText(Object.entries(properties))]),
        otherHeaders.length > 0 && [h('h3', 'Headers'), facts(asText(otherHeaders))],
      ),
    ),
  );
}

/** A client may send any value as `x-death`. What is not a history stays among the headers. */
function deathsOf({ 'x-death': deaths }) {
  const isDeath = (death) => typeof death?.queue === 'string' && typeof death.reason === 'string';
  return Array.isArray(deaths) && deaths.every(isDeath) ? deaths : [];
}

const DEATH_COLUMNS = [
  { title: 'Queue', cell: (death) => link('queue', death.queue) },
  { title: 'Reason', cell: (death) => badge(death.reason, 'bad') },
  { title: 'Routing keys', cell: (death) => [death['routing-keys'] ?? []].flat().map(format.valueText).join(', ') },
  { title: 'First at', cell: (death) => Number.isInteger(death.time) && new Date(death.time * 1000).toLocaleString() },
  { title: 'Times', numeric: true, cell: (death) => format.valueText(death.count) },
];
