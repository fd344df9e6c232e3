// Everything that changes the broker, each as a dialog.

import { api, exchangeId, path } from './api.js';
import { checkbox, confirmAction, field, input, jsonField, openDialog, parseObject, row, select } from './dialog.js';
import { h } from './dom.js';
import * as format from './format.js';
import { store } from './store.js';

const exchangeChoices = (keep) =>
  store.state.exchanges.filter(keep).map(({ name }) => [name, format.exchangeName(name)]);
const withoutBlanks = (table) => Object.fromEntries(Object.entries(table).filter(([, value]) => value !== ''));
const numberOrBlank = (text) => text && Number(text);
const wholeNumber = (name) => input(name, { type: 'number', min: 0, step: 1 });

export function publish(exchange = '', routingKey = '') {
  openDialog({
    title: 'Publish a message',
    action: 'Publish',
    fields: [
      row(
        field(
          'Exchange',
          select(
            'exchange',
            exchangeChoices((x) => !x.internal),
            exchange,
          ),
        ),
        field('Routing key', input('routing_key', { value: routingKey })),
      ),
      field('Body', h('textarea', { name: 'payload', rows: 6, spellcheck: 'false', placeholder: '{"id": 1}' })),
      row(
        field('Content type', input('content_type', { value: 'application/json' })),
        field('Message id', input('message_id')),
        field('Expiration (ms)', wholeNumber('expiration')),
      ),
      jsonField('Headers', 'headers', { tenant: 'acme' }),
      jsonField('Other properties', 'properties', { priority: 5, reply_to: 'replies' }),
      checkbox('persistent', 'Persistent', true),
    ],
    async submit({ exchange, routing_key, payload, content_type, message_id, expiration, persistent, ...json }) {
      const properties = {
        ...withoutBlanks({ content_type, message_id, expiration }),
        delivery_mode: persistent ? 2 : 1,
        headers: parseObject('Headers', json.headers),
        ...parseObject('Other properties', json.properties),
      };
      const body = { routing_key, payload, payload_encoding: 'string', properties };
      const { routed } = await api('POST', path`exchanges/${store.vhost}/${exchangeId(exchange)}/publish`, body);
      return routed ? 'Published' : 'Published, but it matched no queue or a full one refused it';
    },
  });
}

export function declareQueue() {
  const deadLetterChoices = [
    ['', 'None'],
    ...exchangeChoices(() => true).map(([name, label]) => [exchangeId(name), label]),
  ];
  openDialog({
    title: 'New queue',
    action: 'Declare',
    fields: [
      row(
        field('Name', input('name', { required: true })),
        field(
          'Type',
          select('type', [
            ['classic', 'Classic'],
            ['quorum', 'Quorum'],
          ]),
        ),
      ),
      row(field('Message TTL (ms)', wholeNumber('ttl')), field('Maximum length', wholeNumber('length'))),
      row(
        field('Dead-letter exchange', select('dlx', deadLetterChoices)),
        field('Dead-letter routing key', input('key')),
      ),
      jsonField('Other arguments', 'more', { 'x-max-priority': 5 }),
      row(checkbox('durable', 'Durable', true), checkbox('auto_delete', 'Delete with its last consumer')),
    ],
    async submit({ name, type, ttl, length, dlx, key, more, durable, auto_delete }) {
      const settings = {
        ...withoutBlanks({ 'x-queue-type': type, 'x-dead-letter-routing-key': key }),
        ...withoutBlanks({ 'x-message-ttl': numberOrBlank(ttl), 'x-max-length': numberOrBlank(length) }),
        ...(dlx && { 'x-dead-letter-exchange': dlx === exchangeId('') ? '' : dlx }),
        ...parseObject('Other arguments', more),
      };
      await api('PUT', path`queues/${store.vhost}/${name}`, {
        durable: !!durable,
        auto_delete: !!auto_delete,
        arguments: settings,
      });
      return `Declared queue ${name}`;
    },
  });
}

export function declareExchange() {
  const types = ['direct', 'topic', 'fanout', 'headers', 'x-consistent-hash', 'x-delayed-message'];
  openDialog({
    title: 'New exchange',
    action: 'Declare',
    fields: [
      row(
        field('Name', input('name', { required: true })),
        field(
          'Type',
          select(
            'type',
            types.map((type) => [type, type]),
          ),
        ),
      ),
      jsonField('Arguments', 'more', { 'alternate-exchange': 'unrouted' }),
      row(
        checkbox('durable', 'Durable', true),
        checkbox('auto_delete', 'Auto-delete'),
        checkbox('internal', 'Internal'),
      ),
    ],
    async submit({ name, type, more, durable, auto_delete, internal }) {
      const flags = { durable: !!durable, auto_delete: !!auto_delete, internal: !!internal };
      await api('PUT', path`exchanges/${store.vhost}/${name}`, {
        type,
        ...flags,
        arguments: parseObject('Arguments', more),
      });
      return `Declared exchange ${name}`;
    },
  });
}

export function bind({ source, queue }) {
  const sources = exchangeChoices(({ name }) => name !== '');
  const destinations = [
    ...store.state.queues.map(({ name }) => [path`q/${name}`, `queue ${name}`]),
    ...sources.map(([name]) => [path`e/${name}`, `exchange ${name}`]),
  ];
  openDialog({
    title: 'New binding',
    action: 'Bind',
    fields: [
      row(
        field(
          'From exchange',
          select('source', sources, source ?? sources.find(([name]) => !name.startsWith('amq.'))?.[0]),
        ),
        field('To', select('destination', destinations, path`q/${queue ?? ''}`)),
      ),
      field('Routing key', input('routing_key'), 'On a topic exchange, * is one word and # is any number of words.'),
      jsonField('Arguments', 'more', { 'x-match': 'all', tenant: 'acme' }),
    ],
    async submit({ source, destination, routing_key, more }) {
      const body = { routing_key, arguments: parseObject('Arguments', more) };
      await api('POST', path`bindings/${store.vhost}/e/${source}/` + destination, body);
      return 'Bound';
    },
  });
}

export function advanceClock() {
  const units = [
    ['1000', 'seconds'],
    ['60000', 'minutes'],
    ['3600000', 'hours'],
    ['86400000', 'days'],
  ];
  openDialog({
    title: 'Advance the clock',
    action: 'Advance',
    fields: [
      h('p', 'TTLs, delays, queue expiry and consumer time-outs fire in order. The clock cannot go back.'),
      row(
        field('By', input('amount', { type: 'number', min: 0, step: 'any', value: 15, required: true })),
        field('Unit', select('unit', units, '60000')),
      ),
    ],
    async submit({ amount, unit }) {
      const milliseconds = Math.round(amount * unit);
      await api('POST', 'console/advance', { milliseconds });
      return `Advanced by ${format.duration(milliseconds)}`;
    },
  });
}

function remove(action, consequence, url, done, nextPage) {
  confirmAction(action, consequence, async () => {
    await api('DELETE', url);
    if (nextPage) location.hash = nextPage;
    return done;
  });
}

export function purge({ name, messages_ready }) {
  const consequence = `This discards ${format.plural(messages_ready, 'ready message')} in ${name}.`;
  remove('Purge', consequence, path`queues/${store.vhost}/${name}/contents`, `Purged ${name}`);
}

export function deleteQueue({ name, messages }) {
  const consequence = `This deletes ${name} with ${format.plural(messages, 'message')}, and cancels its consumers.`;
  remove('Delete queue', consequence, path`queues/${store.vhost}/${name}`, `Deleted ${name}`, '#/queues');
}

export function deleteExchange({ name }) {
  const consequence = `This deletes ${name} and its bindings.`;
  remove('Delete exchange', consequence, path`exchanges/${store.vhost}/${name}`, `Deleted ${name}`, '#/exchanges');
}

export function unbind({ source, destination, destination_type, properties_key }) {
  const url = path`bindings/${store.vhost}/e/${source}/${destination_type[0]}/${destination}/${properties_key}`;
  remove('Unbind', `This binding will no longer route from ${source} to ${destination}.`, url, 'Unbound');
}

export function closeConnection({ name }) {
  const consequence =
    'The client is told that its connection was forced closed. Its unacknowledged messages are requeued.';
  remove('Close connection', consequence, path`connections/${name}`, 'Closed');
}

export function dropConnections() {
  const consequence = 'Every client of every virtual host loses its socket without a word, as in a network failure.';
  remove('Drop all connections', consequence, 'console/connections', 'Dropped');
}
