// The live picture of exchanges, queues and the routes between them.

import { addressOf, hrefOf } from './address.js';
import { h } from './dom.js';
import * as format from './format.js';
import { layOut } from './graph.js';
import { NODE_HEIGHT, labelText } from './layout.js';
import { rateOf } from './store.js';
import { icon } from './widgets.js';

const MAX_LOOSE = 20;
const MAX_LABELS = 3;
const MIN_ZOOM = 0.72;
/** The sidebar and the padding around the picture. */
const PAGE_MARGINS = 304;
const BACK_EDGE_ROOM = 30;

const px = (value) => `${Math.round(value)}px`;
const total = (node, valueOf) => node.members.reduce((sum, member) => sum + (valueOf(member) ?? 0), 0);

/** Returns null if there is nothing to draw. */
export function topologyMap(state) {
  const { groups, omitted, loose } = layOut(state);
  if (groups.length + loose.length === 0) return null;
  const more = (count, noun) =>
    count > 0 && h('p.more', `And ${format.count(count)} more ${noun}. Filter by name to see them.`);
  return h(
    '.map',
    groups.length > 0 && h('.groups', groups.map(drawGroup)),
    more(omitted, 'queues and exchanges'),
    loose.length > 0 &&
      h(
        '.loose',
        h('h3', 'No bindings'),
        h(
          '.grid',
          loose.slice(0, MAX_LOOSE).map((node) => drawNode(node)),
        ),
      ),
    more(loose.length - MAX_LOOSE, 'with no bindings'),
  );
}

export function legend() {
  const entries = [
    ['binding', 'Binding'],
    ['dead', 'Dead letters'],
    ['alternate', 'Alternate'],
  ];
  const lines = entries.map(([kind, label]) => h('span', h('i', { class: kind }), label));
  return h('.legend', lines, h('span', h('u.unacked'), 'Unacked'), h('span', h('u.filled'), 'Ready'));
}

/** A group shrinks to fit the page, as far as its text stays readable. Beyond that the picture scrolls. */
function drawGroup({ nodes, edges, width, height }) {
  const margin = edges.some((edge) => edge.isBack) ? BACK_EDGE_ROOM : 0;
  const room = document.documentElement.clientWidth - PAGE_MARGINS;
  const zoom = Math.min(1, Math.max(MIN_ZOOM, room / (width + margin))).toFixed(3);
  return h(
    '.group',
    { style: { width: px(width + margin), height: px(height + margin), zoom } },
    h(
      'svg.edges',
      { 'aria-hidden': 'true' },
      edges.map((edge) => drawEdge(edge, height)),
    ),
    edges.map((edge) => drawLabel(edge, height)),
    nodes.map((node) => drawNode(node, { left: px(node.x), top: px(node.y), width: px(node.width) })),
  );
}

const middle = (node) => node.y + NODE_HEIGHT / 2;
const floorOf = (height) => height + BACK_EDGE_ROOM * 0.6;

function isFlowing({ kind, from, to }) {
  const isMoving = (node, counter) => total(node, (member) => rateOf(member, counter)) > 0;
  if (kind === 'dead') return isMoving(from, 'dead_letter');
  const isFed = isMoving(from, 'publish_out') || from.ins.some((edge) => edge.kind === 'dead' && isFlowing(edge));
  return isFed && isMoving(to, 'publish');
}

function drawEdge(edge, height) {
  const { from, to } = edge;
  let [d, tip] = [`M${from.x + from.width},${middle(from)}`, `M${to.x - 1},${middle(to)}l-7,-4v8z`];
  if (edge.isBack) {
    const [floor, end] = [floorOf(height), to.x + to.width / 2];
    d += `h10q8,0 8,8V${floor - 8}q0,8 -8,8H${end + 8}q-8,0 -8,-8V${to.y + NODE_HEIGHT + 6}`;
    tip = `M${end},${to.y + NODE_HEIGHT + 1}l-4,7h8z`;
  } else {
    // Each bend is near the start, which leaves a straight run for the label.
    edge.stops.slice(1).forEach((stop, index) => {
      const start = stop.x - stop.gap;
      d += `C${start + 24},${middle(edge.stops[index])} ${start + 8},${middle(stop)} ${start + 36},${middle(stop)}`;
      d += `H${stop.isLane ? stop.x + stop.width : stop.x - 6}`;
    });
  }
  const line = h('path.edge', { d, class: `${edge.kind}${isFlowing(edge) ? ' flowing' : ''}` });
  return [line, h('path.tip', { d: tip, class: edge.kind })];
}

/** A label sits on the last straight run of its edge. Labels into one node stand above each other. */
function drawLabel(edge, height) {
  const { from, to, labels } = edge;
  if (labels.size === 0) return null;
  const siblings = to.ins.filter((other) => !other.isBack && other.labels.size > 0).sort((a, b) => a.from.y - b.from.y);
  const index = siblings.indexOf(edge);
  if (index >= MAX_LABELS) return null;
  const shown = Math.min(siblings.length, MAX_LABELS);
  const isSummary = siblings.length > MAX_LABELS && index === MAX_LABELS - 1;
  const [x, y] = edge.isBack
    ? [(from.x + from.width + to.x + to.width / 2) / 2, floorOf(height)]
    : [to.x - to.gap / 2 + 7, middle(to) + (index - (shown - 1) / 2) * 20];
  const title = (isSummary ? siblings.slice(index) : [edge]).flatMap((e) =>
    [...e.labels].map((key) => `${e.from.label}: ${key}`),
  );
  const text = isSummary ? `+${siblings.length - index} more` : labelText(edge);
  return h('span.key', { style: { left: px(x), top: px(y) }, title: title.join('\n') }, text);
}

function drawNode(node, position) {
  const [ready, unacked] = [total(node, (q) => q.messages_ready), total(node, (q) => q.messages_unacknowledged)];
  const speed = total(node, (member) => rateOf(member, 'publish') + rateOf(member, 'publish_in'));
  const consumers = total(node, (queue) => queue.consumers);
  const delayed = total(node, (exchange) => exchange.messages_delayed);
  const traffic = speed > 0 && format.rate(speed);
  const activity = [consumers > 0 ? format.plural(consumers, 'consumer') : 'no consumer', traffic];
  const [href, symbol, notes] = {
    exchange: () => [
      hrefOf('exchange', node.name),
      'exchange',
      [node.members[0].type, delayed > 0 && `${format.count(delayed)} waiting`, traffic],
    ],
    queue: () => [hrefOf('queue', node.name), 'queue', activity],
    stack: () => [hrefOf('exchange', node.source.name), 'queue', activity],
    ladder: () => [addressOf({ section: 'delays' }), 'clock', [format.visible(node.name)]],
    missing: () => [null, 'exchange', ['missing: messages are lost']],
  }[node.kind]();
  const holdsMessages = node.kind !== 'exchange' && node.kind !== 'missing';
  return h(
    'a.node',
    {
      class: node.isExact ? `${node.kind} exact` : node.kind,
      href,
      style: { height: px(NODE_HEIGHT), ...position },
      title: node.name,
    },
    h('span.title', icon(symbol), h('span', node.label)),
    h(
      'span.detail',
      h('span', notes.filter(Boolean).join(' · ')),
      unacked > 0 && h('b.unacked', { title: 'Unacked messages' }, format.count(unacked)),
      holdsMessages && h('b.depth', { class: ready > 0 && 'filled', title: 'Ready messages' }, format.count(ready)),
    ),
  );
}
