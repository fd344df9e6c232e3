// Gives each node of a connected group its place.

export const NODE = { width: 188, height: 54, columnGap: 116, rowGap: 14 };

export const byName = (a, b) => a.name.localeCompare(b.name, 'en', { numeric: true });

/** Columns follow the flow from left to right. An edge that closes a cycle is marked `isBack` and runs below. */
export function place(group) {
  const order = flowOrder(group);
  const forward = (edges) => edges.filter((edge) => !edge.isBack);
  const columns = [];
  for (const node of order) node.column = Math.max(0, ...forward(node.ins).map((edge) => edge.from.column + 1));
  for (const node of order.filter((node) => forward(node.ins).length === 0)) {
    const next = forward(node.outs).map((edge) => edge.to.column);
    node.column = next.length > 0 ? Math.min(...next) - 1 : 0;
  }
  for (const node of order) (columns[node.column] ??= []).push(node);
  const edges = order.flatMap((node) => node.outs);
  // An edge that skips columns reserves a lane in each, so that it does not run behind a node.
  for (const edge of forward(edges)) {
    edge.stops = [edge.from];
    for (let column = edge.from.column + 1; column < edge.to.column; column++) {
      edge.stops.push({ column, isLane: true, before: [edge.stops.at(-1)] });
      (columns[column] ??= []).push(edge.stops.at(-1));
    }
    (edge.to.before ??= []).push(edge.stops.at(-1));
    edge.stops.push(edge.to);
  }
  const all = columns.flatMap(stack);
  const top = Math.min(...all.map((node) => node.y));
  for (const node of all) node.y -= top;
  const height = Math.max(...all.map((node) => node.y)) + NODE.height;
  return { nodes: order, edges, width: Math.max(...all.map((node) => node.x)) + NODE.width, height };
}

function flowOrder(group) {
  const [order, open, done] = [[], new Set(), new Set()];
  const visit = (node) => {
    if (done.has(node)) return;
    done.add(node);
    open.add(node);
    for (const edge of node.outs.toReversed()) {
      edge.isBack = open.has(edge.to);
      visit(edge.to);
    }
    open.delete(node);
    order.unshift(node);
  };
  // In a retry loop every node has a way in, and an exchange is the likelier start.
  const distance = (node) => Math.min(node.ins.length, 1) + (node.kind === 'exchange' ? 0 : 2);
  group.toSorted((a, b) => distance(a) - distance(b)).forEach(visit);
  return order;
}

/** Puts each node of a column as near to what feeds it as its neighbours allow. */
function stack(column) {
  const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
  const pitch = NODE.height + NODE.rowGap;
  for (const node of column) node.wish = node.before ? mean(node.before.map(({ y }) => y)) : 0;
  const isLast = (node) => Number(node.kind === 'stack' || Boolean(node.isLane));
  column.sort((a, b) => a.wish - b.wish || isLast(a) - isLast(b) || (a.name && b.name ? byName(a, b) : 0));
  column.forEach((node, index) => (node.y = Math.max(node.wish, index > 0 ? column[index - 1].y + pitch : -Infinity)));
  const drift = mean(column.map((node) => node.y - node.wish));
  return column.map((node) => Object.assign(node, { x: node.column * (NODE.width + NODE.columnGap), y: node.y - drift }));
}
