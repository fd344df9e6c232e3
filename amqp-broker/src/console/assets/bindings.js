// The bindings into or out of one queue or exchange.

import { h } from './dom.js';
import { matchText } from './format.js';
import { unbind } from './removals.js';
import { button, empty, icon, link, muted, table } from './widgets.js';

const end = (kind, name) => h('span.end', icon(kind), link(kind, name));

const ENDS = {
  source: { title: 'From', cell: (binding) => end('exchange', binding.source) },
  destination: { title: 'To', cell: (binding) => end(binding.destination_type, binding.destination) },
};

function matchOf(binding) {
  const text = matchText(binding);
  return text ? h('code', text) : muted('empty key');
}

/** `otherEnd` is `source` or `destination`. */
export function bindingTable(bindings, otherEnd) {
  const columns = [
    ENDS[otherEnd],
    { title: 'Matches', cell: matchOf },
    { title: '', numeric: true, cell: (binding) => binding.source && button('Unbind', () => unbind(binding), 'small') },
  ];
  return table(columns, bindings, empty('No bindings'));
}
