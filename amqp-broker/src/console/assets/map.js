// The live picture of exchanges, queues and the routes between them.

import { h } from './dom.js';
import * as format from './format.js';
import { layOut } from './graph.js';
import { NODE } from './layout.js';
import { matchesFilter, rateOf } from './store.js';
import { hrefOf, icon } from './widgets.js';

const MAX_GROUPS = 60;
const MAX_LOOSE = 24;
const BACK_EDGE_ROOM = 30;

const px = (value) => `${Math.round(value)}px`;
const total = (node, valueOf) => node.members.reduce((sum, member) => sum + (valueOf(member) ?? 0), 0);

/** Returns null if there is nothing to draw. */
export function topologyMap(state) {
  const { groups, loose } = layOut(state, matchesFilter);
  if (groups.length + loose.length === 0) return null;
  const more = (all, limit, noun) =>
    all.length > limit && h('p.more', `And ${format.count(all.length - limit)} more ${noun}. Filter by name to see them.`);
  return h(
    '.map',
    groups.length > 0 && h('.groups', groups.slice(0, MAX_GROUPS).map(drawGroup)),
    more(groups, MAX_GROUPS, 'groups'),
    loose.length > 0 && h('.loose', h('h3', 'No bindings'), h('.grid', loose.slice(0, MAX_LOOSE).map((node) => drawNode(node)))),
    more(loose, MAX_LOOSE, 'with no bindings'),
  );
}

export function legend() {
  const entries = [['binding', 'Binding'], ['dead', 'Dead letters'], ['alternate', 'Alternate']];
  return h('.legend', entries.map(([kind, label]) => h('span', h('i', { class: kind }), label)));
}

function drawGroup({ nodes, edges, width, height }) {
  const hasBackEdge = edges.some((edge) => edge.isBack);
  const size = { width: px(width + (hasBackEdge ? BACK_EDGE_ROOM : 0)), height: px(height + (hasBackEdge ? BACK_EDGE_ROOM : 0)) };
  return h(
    '.group',
    { style: size },
    h('svg.edges', { 'aria-hidden': 'true' }, edges.map((edge) => drawEdge(edge, height))),
    edges.map((edge) => drawLabel(edge, height)),
    nodes.map((node) => drawNode(node, { left: px(node.x), top: px(node.y) })),
  );
}

const middle = (node) => node.y + NODE.height / 2;
const floorOf = (height) => height + BACK_EDGE_ROOM * 0.6;

function drawEdge(edge, height) {
  const { from, to } = edge;
  const isFlowing = edge.kind === 'dead'
    ? total(from, (queue) => rateOf(queue, 'dead_letter')) > 0
    : total(from, (exchange) => rateOf(exchange, 'publish_out')) > 0 && total(to, (queue) => rateOf(queue, 'publish')) > 0;
  let [d, tip] = [`M${from.x + NODE.width},${middle(from)}`, `M${to.x - 1},${middle(to)}l-7,-4v8z`];
  if (edge.isBack) {
    const [floor, end] = [floorOf(height), to.x + NODE.width / 2];
    d += `h10q8,0 8,8V${floor - 8}q0,8 -8,8H${end + 8}q-8,0 -8,-8V${to.y + NODE.height + 6}`;
    tip = `M${end},${to.y + NODE.height + 1}l-4,7h8z`;
  } else {
    edge.stops.slice(1).forEach((stop, index) => {
      const bend = stop.x - NODE.columnGap * 0.72;
      d += `C${bend},${middle(edge.stops[index])} ${bend - 14},${middle(stop)} ${stop.x - NODE.columnGap * 0.4},${middle(stop)}`;
      d += `H${stop.isLane ? stop.x + NODE.width : stop.x - 6}`;
    });
  }
  return [h('path.edge', { d, class: `${edge.kind}${isFlowing ? ' flowing' : ''}` }), h('path.tip', { d: tip, class: edge.kind })];
}

/** A label sits at the end of its edge that it has to itself. */
function drawLabel({ from, to, labels, isBack }, height) {
  if (labels.size === 0) return null;
  const [first, ...others] = labels;
  const isCrowded = (edges) => edges.filter((edge) => !edge.isBack).length > 1;
  let [x, y] = [to.x - NODE.columnGap / 2, middle(to)];
  if (isBack) [x, y] = [(from.x + to.x) / 2 + NODE.width * 0.75, floorOf(height)];
  else if (isCrowded(to.ins)) [x, y] = [from.x + NODE.width + NODE.columnGap / 2, isCrowded(from.outs) ? (middle(from) + y) / 2 : middle(from)];
  const text = others.length > 0 ? `${first} +${others.length}` : first;
  return h('span.key', { style: { left: px(x), top: px(y) }, title: [...labels].join('\n') }, text);
}

function drawNode(node, position) {
  const [ready, unacked] = [total(node, (q) => q.messages_ready), total(node, (q) => q.messages_unacknowledged)];
  const speed = total(node, (member) => (node.kind === 'ladder' ? 0 : rateOf(member, 'publish') + rateOf(member, 'publish_in')));
  const consumers = total(node, (queue) => queue.consumers);
  const delayed = total(node, (exchange) => exchange.messages_delayed);
  const activity = [consumers > 0 ? format.plural(consumers, 'consumer') : 'no consumer', unacked > 0 && `${format.count(unacked)} unacked`];
  const [href, symbol, notes] = {
    exchange: () => [hrefOf('exchange', node.name), 'exchange', [node.members[0].type, delayed > 0 && `${format.count(delayed)} waiting`]],
    queue: () => [hrefOf('queue', node.name), 'queue', activity],
    stack: () => [hrefOf('exchange', node.source.name), 'queue', activity],
    ladder: () => ['#/queues', 'clock', ['amqp-rabbit']],
    missing: () => [null, 'exchange', ['missing: messages are lost']],
  }[node.kind]();
  const holdsMessages = node.kind !== 'exchange' && node.kind !== 'missing';
  return h(
    'a.node',
    { class: node.kind, href, style: { width: px(NODE.width), height: px(NODE.height), ...position }, title: node.name },
    h('span.title', icon(symbol), h('span', node.name)),
    h(
      'span.detail',
      h('span', [...notes, speed > 0 && format.rate(speed)].filter(Boolean).join(' · ')),
      holdsMessages && h('b.depth', { class: ready > 0 && 'filled', title: 'Ready messages' }, format.count(ready)),
    ),
  );
}
