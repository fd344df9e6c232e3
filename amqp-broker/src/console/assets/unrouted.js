// Says why a publish was not routed. The API only says that it was not, so the cause comes from its journey.

import { api, loadState, path, searchJourneys } from './api.js';
import { FormError } from './dialog.js';
import { h } from './dom.js';
import { exchangeName, keyText, matchText, visible } from './format.js';

const MAX_CANDIDATES = 5;
const MAX_BINDINGS = 20;

/** `message` is `{ vhost, exchange, routing_key }`. */
export async function explainUnrouted(message) {
  const [state, steps] = await Promise.all([loadState(message.vhost), findSteps(message)]);
  const queuesAt = (step) => steps.filter((event) => event.step === step).map((event) => event.queue);
  const full = queuesAt('refused');
  if (full.length > 0) return refusedBy(full, queuesAt('routed'));
  if (message.exchange === '') return notInQueue(state, message.routing_key);
  return unmatched(state, message, steps.length > 0);
}

/** The steps of the latest such message that failed. Empty if other traffic has pushed it out of the record. */
async function findSteps({ vhost, exchange, routing_key }) {
  const journeys = await searchJourneys(vhost, routing_key || exchange);
  const alike = journeys.filter(({ first }) => first.exchange === exchange && first.routing_key === routing_key);
  for (const { first } of alike.slice(0, MAX_CANDIDATES)) {
    const related = await api('GET', path`console/journeys/${vhost}/${first.serial}`);
    const steps = related.filter(({ serial }) => serial === first.serial);
    if (steps.some(({ step }) => step === 'refused' || step === 'unroutable')) return steps;
  }
  return [];
}

function refusedBy(full, reached) {
  const list = (names) => [...new Set(names)].map(visible).join(', ');
  const cause = full.length === 1 ? `the queue ${list(full)} is full` : `the queues ${list(full)} are full`;
  const warning = `The message did reach ${list(reached)}. Publishing it again would put a second copy there.`;
  return new FormError(`Refused: ${cause}.`, reached.length > 0 && h('p', warning));
}

/** For the default exchange, where the key is the name of a queue. */
function notInQueue({ queues }, key) {
  if (queues.some(({ name }) => name === key)) return refusedBy([key], []);
  const similar = queues.find(({ name }) => looksLike(name, key));
  return new FormError(
    `Not routed: there is no queue named ${keyText(key)}.`,
    h('p', 'The default exchange routes to the queue that the key names.'),
    similar && h('p', 'Did you mean ', h('code', visible(similar.name)), '?'),
  );
}

function unmatched(state, { exchange, routing_key }, isOnRecord) {
  const { bindings, notes } = routesFrom(state, exchange);
  const isNear = (binding) => looksLike(binding.routing_key, routing_key);
  const shown = bindings.toSorted((a, b) => isNear(b) - isNear(a)).slice(0, MAX_BINDINGS);
  // A binding to another exchange may have matched, and the message then stopped there.
  const goesFurther = bindings.some((binding) => binding.destination_type === 'exchange');
  const subject = goesFurther ? 'no binding to a queue' : 'no binding';
  const doubt = isOnRecord || bindings.length === 0 ? '' : ', or a queue was full. The record of journeys does not say';
  const sent = `the message with key ${keyText(routing_key)} from ${exchangeName(exchange)}`;
  return new FormError(
    `Not routed: ${subject} matched ${sent}${doubt}.`,
    notes.map((note) => h('p', note)),
    shown.length > 0 && [
      h('p', goesFurther ? 'Bindings tried, and those beyond them:' : 'Bindings tried:'),
      h('ul', shown.map(drawBinding)),
    ],
    bindings.length > shown.length && h('p', `And ${bindings.length - shown.length} more.`),
  );
}

/** The bindings of an exchange and of every exchange that it leads to, with notes on what the bindings do not show. */
function routesFrom(state, start) {
  const bindings = [];
  const notes = [];
  const reached = new Set([start]);
  for (const name of reached) {
    const exchange = state.exchanges.find((exchange) => exchange.name === name);
    if (!exchange) {
      notes.push(`The exchange ${exchangeName(name)} does not exist.`);
      continue;
    }
    const own = state.bindings.filter(({ source }) => source === name);
    if (own.length === 0) notes.push(`The exchange ${exchangeName(name)} has no bindings.`);
    if (exchange.type === 'headers') notes.push(`The exchange ${exchangeName(name)} matches headers, not the key.`);
    for (const binding of own) {
      bindings.push(binding);
      if (binding.destination_type === 'exchange') reached.add(binding.destination);
    }
    const alternate = exchange.alternate_exchange;
    if (alternate !== undefined) {
      notes.push(`The alternate exchange of ${exchangeName(name)} is ${exchangeName(alternate)}.`);
      reached.add(alternate);
    }
  }
  return { bindings, notes };
}

function drawBinding(binding) {
  const ends = `${exchangeName(binding.source)} → ${binding.destination_type} ${visible(binding.destination)}`;
  return h('li', h('code', matchText(binding) || '""'), ' ', h('span.muted', ends));
}

/** Equal but for case, punctuation and what cannot be seen. */
function looksLike(a, b) {
  const letters = (text) => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, '');
  return letters(a) === letters(b);
}
