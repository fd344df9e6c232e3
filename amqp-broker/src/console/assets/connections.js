// Who is connected, and what they consume.

import { h } from './dom.js';
import * as format from './format.js';
import { closeConnection, dropConnections } from './removals.js';
import { badge, button, card, empty, heading, link, muted, numberColumn, table } from './widgets.js';

const addressOf = (connection) => `${connection.peer_host}:${connection.peer_port}`;
const labelOf = (connection) => format.visible(connection.user_provided_name ?? addressOf(connection));

const asText = (value) => (typeof value === 'string' ? value : format.valueText(value));

export function consumerTable({ connections }, consumers) {
  const byName = new Map(connections.map((connection) => [connection.name, connection]));
  const clientOf = ({ channel_details: channel }) => [
    labelOf(byName.get(channel.connection_name) ?? channel),
    muted(` channel ${channel.number}`),
  ];
  const modeOf = (consumer) =>
    h(
      'span.badges',
      consumer.active ? badge('active', 'good') : badge('waiting'),
      !consumer.ack_required && badge('no ack'),
      consumer.exclusive && badge('exclusive'),
    );
  const columns = [
    { title: 'Queue', cell: ({ queue }) => link('queue', queue.name), sortBy: ({ queue }) => queue.name },
    { title: 'Tag', cell: (consumer) => h('code', format.visible(consumer.consumer_tag)) },
    { title: 'Client', cell: clientOf },
    { title: 'Status', cell: modeOf },
    numberColumn(
      'Prefetch',
      (consumer) => consumer.prefetch_count,
      (limit) => limit || 'no limit',
    ),
    numberColumn('Unacked', (consumer) => consumer.messages_unacknowledged),
  ];
  return table(columns, consumers, empty('No consumers'));
}

export const connectionList = {
  draw(state) {
    const productOf = ({ client_properties: { product, version } }) =>
      [product, version].filter(Boolean).map(asText).join(' ');
    const columns = [
      { title: 'Name', cell: (connection) => h('span.name', labelOf(connection)), sortBy: labelOf },
      { title: 'Address', cell: (connection) => h('code', addressOf(connection)) },
      { title: 'User', cell: (connection) => format.visible(connection.user) },
      { title: 'Library', cell: productOf },
      { title: 'State', cell: ({ state }) => badge(state, state === 'running' ? 'good' : 'bad') },
      numberColumn('Channels', (connection) => connection.channels),
      numberColumn(
        'Heartbeat',
        (connection) => connection.timeout,
        (seconds) => (seconds ? `${seconds} s` : 'off'),
      ),
      { title: '', numeric: true, cell: (connection) => button('Close', () => closeConnection(connection), 'small') },
    ];
    return [
      heading('Connections', state.connections.length > 0 && button('Drop all', dropConnections, 'danger')),
      h('section.card', table(columns, state.connections, empty('No client is connected'))),
      card('Consumers', null, consumerTable(state, state.consumers)),
    ];
  },
};
