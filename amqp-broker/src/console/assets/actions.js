// The dialogs that declare, bind and move the clock.

import { api, exchangeId, loadState, path } from './api.js';
import { checkbox, exchangeChoices, field, input, jsonField, openDialog, row, select, wholeNumber } from './dialog.js';
import { h } from './dom.js';
import * as format from './format.js';
import { merge, readObject, readWholeNumber } from './input.js';
import { isSameJson } from './json.js';
import { store } from './store.js';

/** The broker accepts a second declaration that differs in arguments it does not know, and keeps the first. */
async function declare(vhost, kind, name, settings) {
  const state = await loadState(vhost);
  const existing = state[`${kind}s`].find((item) => item.name === name);
  await api('PUT', path`${kind}s/${vhost}/${name}`, settings);
  if (!existing) return `Declared ${kind} ${format.visible(name)}`;
  const news = `The ${kind} ${format.visible(name)} exists already`;
  const isIgnored = (key) => !isSameJson(settings.arguments[key], existing.arguments[key]);
  const ignored = Object.keys(settings.arguments).filter(isIgnored);
  if (ignored.length > 0) throw new Error(`${news}, so the broker did not apply ${ignored.join(', ')}.`);
  return news;
}

export function declareQueue() {
  const { vhost, exchanges, default_queue_type } = store.state;
  const types = [
    ['', "The virtual host's default"],
    ['classic', 'Classic'],
    ['quorum', 'Quorum'],
    ['stream', 'Stream'],
  ];
  const deadLetterChoices = [
    ['', 'None'],
    ...exchangeChoices(exchanges).map(([name, label]) => [exchangeId(name), label]),
  ];
  openDialog({
    title: 'New queue',
    vhost,
    action: 'Declare',
    fields: [
      row(
        field('Name', input('name', { required: true })),
        field('Type', select('type', types), `The default here is ${default_queue_type}.`),
      ),
      row(field('Message TTL (ms)', wholeNumber('ttl')), field('Maximum length', wholeNumber('length'))),
      row(
        field('Dead-letter exchange', select('dlx', deadLetterChoices)),
        field('Dead-letter routing key', input('key')),
      ),
      jsonField('Other arguments', 'more', { 'x-max-priority': 5 }),
      row(checkbox('durable', 'Durable', true), checkbox('auto_delete', 'Delete with its last consumer')),
    ],
    submit({ name, type, ttl, length, dlx, key, more, durable, auto_delete }) {
      const fields = {
        'x-queue-type': type || undefined,
        'x-message-ttl': readWholeNumber('Message TTL', ttl),
        'x-max-length': readWholeNumber('Maximum length', length),
        'x-dead-letter-exchange': dlx === exchangeId('') ? '' : dlx || undefined,
        'x-dead-letter-routing-key': key || undefined,
      };
      const others = readObject('Other arguments', more);
      const merged = merge(fields, 'Other arguments', others);
      return declare(vhost, 'queue', name, { durable: !!durable, auto_delete: !!auto_delete, arguments: merged });
    },
  });
}

export function declareExchange() {
  const { vhost } = store.state;
  const types = ['direct', 'topic', 'fanout', 'headers', 'x-consistent-hash', 'x-delayed-message'];
  openDialog({
    title: 'New exchange',
    vhost,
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
    submit({ name, type, more, durable, auto_delete, internal }) {
      const flags = { durable: !!durable, auto_delete: !!auto_delete, internal: !!internal };
      return declare(vhost, 'exchange', name, { type, ...flags, arguments: readObject('Arguments', more) });
    },
  });
}

export function bind({ source, queue }) {
  const { vhost, exchanges, queues } = store.state;
  const sources = exchangeChoices(exchanges.filter(({ name }) => name !== ''));
  const destinations = [
    ...queues.map(({ name }) => [path`q/${name}`, `queue ${format.visible(name)}`]),
    ...sources.map(([name, label]) => [path`e/${name}`, `exchange ${label}`]),
  ];
  openDialog({
    title: 'New binding',
    vhost,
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
      const body = { routing_key, arguments: readObject('Arguments', more) };
      await api('POST', path`bindings/${vhost}/e/${source}/` + destination, body);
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
      await api('POST', 'control/advance', { milliseconds });
      return `Advanced by ${format.duration(milliseconds)}`;
    },
  });
}
