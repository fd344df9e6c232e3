// The list of exchanges, and the page of one.

import * as actions from './actions.js';
import { exchangeId } from './api.js';
import { bindingTable } from './bindings.js';
import { allDelaysButton } from './delays.js';
import { h } from './dom.js';
import { filtered } from './filter.js';
import * as format from './format.js';
import { publish } from './publish.js';
import { deleteExchange } from './removals.js';
import { isOfLadder, rateOf } from './store.js';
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
  table,
  tile,
} from './widgets.js';

const isBuiltIn = ({ name }) => name === '' || name.startsWith('amq.');
const isPlumbing = (exchange) => isBuiltIn(exchange) || isOfLadder(exchange);

function features(exchange) {
  const flags = [
    isBuiltIn(exchange) && 'built in',
    !exchange.durable && 'transient',
    exchange.auto_delete && 'auto-delete',
    exchange.internal && 'internal',
    'alternate_exchange' in exchange && 'alternate',
  ];
  return h(
    'span.badges',
    badge(exchange.type, 'exchange'),
    flags.filter(Boolean).map((flag) => badge(flag)),
    policyBadge('policy', exchange.policy),
  );
}

export const exchangeList = {
  draw({ exchanges, bindings }) {
    const bySource = Map.groupBy(bindings, (binding) => binding.source);
    const columns = [
      { title: 'Name', cell: ({ name }) => link('exchange', name), sortBy: ({ name }) => name },
      { title: 'Features', cell: features },
      numberColumn('Bindings', ({ name }) => bySource.get(name)?.length ?? 0),
      numberColumn('Published', (exchange) => exchange.message_stats.publish_in),
      numberColumn('Incoming', (exchange) => rateOf(exchange, 'publish_in'), format.rate),
    ];
    const rows = filtered(exchanges.toSorted((a, b) => isPlumbing(a) - isPlumbing(b)));
    return [
      heading(
        'Exchanges',
        filterBox('Filter by name'),
        button([icon('plus'), 'New exchange'], actions.declareExchange),
      ),
      h('section.card', table(columns, rows, empty('No exchange has that in its name'))),
    ];
  },
};

export const exchangePage = {
  draw(state, id) {
    const exchange = state.exchanges.find(({ name }) => exchangeId(name) === id);
    if (!exchange)
      return empty('No such exchange', `There is no exchange named ${format.visible(id)} in this virtual host.`);
    const {
      name,
      message_stats: { publish_in, publish_out },
    } = exchange;
    const outgoing = state.bindings.filter((binding) => binding.source === name);
    const incoming = state.bindings.filter(
      (binding) => binding.destination_type === 'exchange' && binding.destination === name,
    );
    const settings = format.tableEntries(exchange.arguments);
    return [
      heading(
        [h('span.title', format.exchangeName(name)), features(exchange)],
        ('messages_delayed' in exchange || isOfLadder(exchange)) && allDelaysButton(),
        !exchange.internal && button([icon('send'), 'Publish here'], () => publish(name)),
        !isBuiltIn(exchange) && button('Delete', () => deleteExchange(exchange), 'danger'),
      ),
      h(
        '.tiles',
        tile('Incoming', format.rate(rateOf(exchange, 'publish_in')), `${format.count(publish_in)} in all`),
        tile(
          'Routed',
          format.rate(rateOf(exchange, 'publish_out')),
          `${format.count(publish_out)} reached a queue at once`,
        ),
        'messages_delayed' in exchange &&
          tile('Delayed', format.count(exchange.messages_delayed), 'waiting in the exchange'),
      ),
      card(
        'Routes to',
        name && button([icon('plus'), 'Bind'], () => actions.bind({ source: name })),
        bindingTable(outgoing, 'destination'),
      ),
      incoming.length > 0 && card('Fed by', null, bindingTable(incoming, 'source')),
      'alternate_exchange' in exchange &&
        card('In force', null, facts([['alternate-exchange', link('exchange', exchange.alternate_exchange)]])),
      settings.length > 0 && card('Arguments', null, facts(settings)),
    ];
  },
};
