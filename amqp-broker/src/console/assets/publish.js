// The dialog that publishes a message.

import { api, exchangeId, path } from './api.js';
import { checkbox, exchangeChoices, field, input, jsonField, openDialog, row, select, wholeNumber } from './dialog.js';
import { h } from './dom.js';
import { merge, readObject, readWholeNumber } from './input.js';
import { isObject } from './json.js';
import { refresh, store } from './store.js';
import { explainUnrouted } from './unrouted.js';

const PRESETS = { content_type: 'application/json', delivery_mode: 2 };

const TEXT = { expected: 'a string', accepts: (value) => typeof value === 'string' };
const upTo = (limit) => ({
  expected: `a whole number up to ${limit}`,
  accepts: (value) => !Array.isArray(value) && /^\d+$/.test(value) && BigInt(String(value)) <= limit,
});

/** The API ignores any other name, as RabbitMQ's does. */
const PROPERTIES = new Map([
  ['app_id', TEXT],
  ['cluster_id', TEXT],
  ['content_encoding', TEXT],
  ['content_type', TEXT],
  ['correlation_id', TEXT],
  ['delivery_mode', upTo(255)],
  ['expiration', TEXT],
  ['headers', { expected: 'an object', accepts: isObject }],
  ['message_id', TEXT],
  ['priority', upTo(255)],
  ['reply_to', TEXT],
  ['timestamp', upTo(2n ** 63n - 1n)],
  ['type', TEXT],
  ['user_id', TEXT],
]);

export function publish(exchange = '', routingKey = '') {
  const { vhost, exchanges } = store.state;
  const choices = exchangeChoices(exchanges.filter(({ internal }) => !internal));
  openDialog({
    title: 'Publish a message',
    vhost,
    action: 'Publish',
    fields: [
      row(
        field('Exchange', select('exchange', choices, exchange)),
        field('Routing key', input('routing_key', { value: routingKey })),
      ),
      field('Body', h('textarea', { name: 'payload', rows: 6, spellcheck: 'false', placeholder: '{"id": 1}' })),
      row(
        field('Content type', input('content_type', { value: PRESETS.content_type })),
        field('Message id', input('message_id')),
        field('Expiration (ms)', wholeNumber('expiration')),
      ),
      jsonField('Headers', 'headers', { tenant: 'acme' }),
      jsonField('Other properties', 'properties', { priority: 5, reply_to: 'replies' }),
      checkbox('persistent', 'Persistent', true),
    ],
    async submit(values) {
      const { exchange, routing_key, payload } = values;
      const body = { routing_key, payload, payload_encoding: 'string', properties: readProperties(values) };
      const { routed } = await api('POST', path`exchanges/${vhost}/${exchangeId(exchange)}/publish`, body);
      if (routed) return 'Published';
      refresh();
      throw await explainUnrouted({ vhost, exchange, routing_key }).catch(unexplained);
    },
  });
}

const unexplained = (error) => new Error(`Not routed, and the cause could not be looked up: ${error.message}`);

function readProperties(values) {
  const label = 'Other properties';
  const others = readObject(label, values.properties);
  for (const [name, value] of Object.entries(others)) checkProperty(label, name, value);
  const fields = {
    content_type: values.content_type || undefined,
    message_id: values.message_id || undefined,
    expiration: readWholeNumber('Expiration', values.expiration)?.toString(),
    delivery_mode: values.persistent ? 2 : 1,
  };
  const headers = merge(readObject('Headers', values.headers), `${label}: headers`, others.headers ?? {});
  return { ...merge(fields, label, others, PRESETS), headers };
}

function checkProperty(label, name, value) {
  const property = PROPERTIES.get(name);
  if (!property) throw new Error(`${label}: "${name}" is not a property. ${adviceFor(name)}`);
  if (!property.accepts(value)) throw new Error(`${label}: "${name}" must be ${property.expected}.`);
}

function adviceFor(unknownName) {
  const letters = (name) => name.toLowerCase().replace(/[^a-z]/g, '');
  const names = [...PROPERTIES.keys()];
  const meant = names.find((name) => letters(name) === letters(unknownName));
  return meant ? `Write "${meant}".` : `Put it under Headers, or use one of ${names.join(', ')}.`;
}
