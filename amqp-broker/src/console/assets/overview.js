// The first page: totals and the topology.

import { declareExchange, declareQueue } from './actions.js';
import { h } from './dom.js';
import * as format from './format.js';
import { legend, topologyMap } from './map.js';
import { busiestQueues, trafficTiles } from './queues.js';
import { store } from './store.js';
import { button, card, empty, filterBox, icon, tile } from './widgets.js';

export const overview = {
  draw(state) {
    const { dead_letter, drop_unroutable, drop } = state.message_stats;
    const losses = `${format.count(drop_unroutable)} unroutable · ${format.count(drop)} dropped`;
    const map = topologyMap(state);
    return [
      h(
        '.tiles',
        trafficTiles(state, '', `in ${format.plural(state.queues.length, 'queue')}`),
        tile('Dead-lettered', format.count(dead_letter), losses),
      ),
      card(
        'Topology',
        (map || store.filter) && [legend(), filterBox('Filter by name')],
        map ?? (store.filter ? empty('No exchange or queue has that in its name') : welcome(state)),
      ),
      busiestQueues(state),
    ];
  },
};

function welcome({ amqp_port, user, vhost }) {
  const login = `${encodeURIComponent(user)}:PASSWORD`;
  const url = `amqp://${login}@${location.hostname}:${amqp_port}/${encodeURIComponent(vhost)}`;
  return h(
    '.welcome',
    icon('overview'),
    h('strong', 'Nothing is declared yet'),
    h('p', 'Connect any AMQP 0-9-1 client. Its exchanges, queues and routes appear here as it declares them.'),
    h('code', url),
    h(
      '.actions',
      button([icon('plus'), 'New exchange'], declareExchange),
      button([icon('plus'), 'New queue'], declareQueue),
    ),
  );
}
