// Turns the broker's topology into groups of nodes and edges, few enough to draw.

import { equalsFilter, matchesFilter } from './filter.js';
import { tableText, visible } from './format.js';
import { byName, place } from './layout.js';
import { isOfLadder, settingOf } from './store.js';

/** An exchange shows this many of the queues that only it feeds. The rest become one node. */
const MAX_LEAVES = 6;
const MAX_GROUPS = 40;
const MAX_GROUP_NODES = 40;
const EXCERPT_DEPTH = 3;

/** Returns the connected groups, how many nodes they leave out, and the nodes that have no route at all. */
export function layOut(state) {
  const nodes = connect(state);
  const namesOf = (node) => [node.name, ...node.members.map(({ name }) => name)];
  for (const node of nodes) node.isExact = namesOf(node).some(equalsFilter);
  const wanted = new Set(nodes.filter((node) => namesOf(node).some(matchesFilter)));
  const isNear = (node) =>
    wanted.has(node) || [...node.ins, ...node.outs].some((e) => wanted.has(e.from) || wanted.has(e.to));
  const far = nodes.filter((node) => !isNear(node));
  const shown = foldLeaves(without(nodes, far));
  const isLoose = (node) => node.ins.length + node.outs.length === 0;
  const isBuiltIn = (node) => node.kind === 'exchange' && node.name.startsWith('amq.');
  const hasExact = (group) => group.some((node) => node.isExact);
  const whole = components(shown.filter((node) => !isLoose(node))).sort((a, b) => hasExact(b) - hasExact(a));
  const drawn = whole.slice(0, MAX_GROUPS).map((group) => excerpt(group, wanted));
  const loose = shown.filter((node) => isLoose(node) && (node.isExact || !isBuiltIn(node)));
  return {
    groups: drawn.map(place),
    omitted: whole.flat().length - drawn.flat().length,
    loose: loose.sort((a, b) => b.isExact - a.isExact),
  };
}

/** `isExact` says that the filter is the node's whole name. Such a node is never folded or left out. */
const newNode = (kind, name) => ({ kind, name, label: visible(name), isExact: false, members: [], ins: [], outs: [] });
const ladderNode = (name) => ({ ...newNode('ladder', name), label: 'Delay queues' });

function connect({ exchanges, queues, bindings }) {
  const nodes = new Map();
  // A delay ladder would fill the picture with 60 columns, so all its parts are one node.
  const ladderOf = new Map([...exchanges, ...queues].filter(isOfLadder).map(({ name, ladder }) => [name, ladder]));
  const keyOf = (kind, name) => (ladderOf.has(name) ? `ladder:${ladderOf.get(name)}` : `${kind}:${name}`);
  const find = (kind, name) => nodes.get(keyOf(kind, name));
  for (const [kind, items] of [
    ['exchange', exchanges.filter(({ name }) => name)],
    ['queue', queues],
  ]) {
    for (const item of items.toSorted(byName)) {
      const key = keyOf(kind, item.name);
      if (!nodes.has(key)) nodes.set(key, isOfLadder(item) ? ladderNode(item.ladder) : newNode(kind, item.name));
      // Its other queues hold copies of messages that no longer wait.
      if (!isOfLadder(item) || item.holds_delays) nodes.get(key).members.push(item);
    }
  }
  // A dead-letter key that repeats its queue's name is long and says nothing new, so it gets no label.
  const queueNamed = new Map(queues.map((queue) => [queue.name, queue]));
  const isNamedAfter = (key, exchange) => {
    const queue = queueNamed.get(key);
    return queue && settingOf(queue, 'dead-letter-exchange')?.value === exchange;
  };
  const labelOf = ({ source, destination, routing_key, arguments: table }) => {
    if (!ladderOf.has(source)) return visible(routing_key) || tableText(table);
    return destination === `${ladderOf.get(source)}.dlq` ? 'undelivered' : 'when due';
  };
  for (const binding of bindings) {
    join(
      'binding',
      find('exchange', binding.source),
      find(binding.destination_type, binding.destination),
      !isNamedAfter(binding.routing_key, binding.source) && labelOf(binding),
    );
  }
  for (const { name, alternate_exchange } of exchanges) {
    if (alternate_exchange) join('alternate', find('exchange', name), find('exchange', alternate_exchange));
  }
  for (const queue of queues) {
    const { name } = queue;
    const exchange = settingOf(queue, 'dead-letter-exchange')?.value;
    const key = settingOf(queue, 'dead-letter-routing-key')?.value;
    if (exchange === undefined) continue;
    // The default exchange is not drawn, so the route goes straight to the queue that the key names.
    const [kind, target] = exchange ? ['exchange', exchange] : ['queue', key];
    if (target === undefined) continue;
    if (!find(kind, target)) nodes.set(keyOf(kind, target), newNode('missing', target));
    join('dead', find('queue', name), find(kind, target), exchange && key !== name && key && visible(key));
  }
  return [...nodes.values()];
}

function join(kind, from, to, label) {
  if (!from || !to || (from === to && from.kind === 'ladder')) return;
  let edge = (from.outs.length < to.ins.length ? from.outs : to.ins).find(
    (e) => e.from === from && e.to === to && e.kind === kind,
  );
  if (!edge) {
    edge = { kind, from, to, labels: new Set() };
    from.outs.push(edge);
    to.ins.push(edge);
  }
  if (label) edge.labels.add(label);
}

function without(nodes, unwanted) {
  const gone = new Set(unwanted);
  const kept = nodes.filter((node) => !gone.has(node));
  for (const node of kept) {
    node.ins = node.ins.filter((edge) => !gone.has(edge.from));
    node.outs = node.outs.filter((edge) => !gone.has(edge.to));
  }
  return kept;
}

/** Queues with the same one source and the same dead-letter route differ only in name, so most can share a node. */
function foldLeaves(nodes) {
  const [folded, stacks] = [[], []];
  for (const source of nodes.filter((node) => node.kind === 'exchange')) {
    const leaves = source.outs.map((edge) => edge.to).filter((node) => node.kind === 'queue' && node.ins.length === 1);
    for (const [next, alike] of Map.groupBy(leaves, (leaf) => leaf.outs[0]?.to)) {
      if (alike.length <= MAX_LEAVES) continue;
      const rest = alike.sort((a, b) => b.isExact - a.isExact || byName(a, b)).slice(MAX_LEAVES - 2);
      const stack = {
        ...newNode('stack', `${rest.length} more queues`),
        source,
        members: rest.flatMap((leaf) => leaf.members),
      };
      join('binding', source, stack);
      join('dead', stack, next);
      folded.push(...rest);
      stacks.push(stack);
    }
  }
  return without([...nodes, ...stacks], folded);
}

/** A large group would be a tangle, so only the routes from the exact match, or from its largest exchange, stay. */
function excerpt(group, wanted) {
  if (group.length <= MAX_GROUP_NODES) return group;
  const kept = new Set();
  const follow = (node, depth) => {
    if (kept.size >= MAX_GROUP_NODES || kept.has(node)) return;
    kept.add(node);
    if (depth < EXCERPT_DEPTH) node.outs.slice(0, MAX_LEAVES * 2).forEach((edge) => follow(edge.to, depth + 1));
  };
  const rank = (node) => (wanted.has(node) ? 0 : 2) + (node.kind === 'exchange' ? 0 : 1);
  const [start] = group.toSorted((a, b) => rank(a) - rank(b) || b.outs.length - a.outs.length);
  const exact = group.filter((node) => node.isExact);
  for (const node of exact.length > 0 ? exact : [start]) {
    follow(node, 0);
    kept.add(node);
    node.ins.forEach((edge) => follow(edge.from, EXCERPT_DEPTH));
  }
  return without(
    group,
    group.filter((node) => !kept.has(node)),
  );
}

function components(nodes) {
  const seen = new Set();
  return nodes.flatMap((start) => {
    if (seen.has(start)) return [];
    const group = new Set([start]);
    for (const node of group) {
      seen.add(node);
      for (const edge of [...node.ins, ...node.outs]) group.add(edge.from).add(edge.to);
    }
    return [[...group]];
  });
}
