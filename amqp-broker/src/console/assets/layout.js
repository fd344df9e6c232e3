// Gives each node of a connected group its place.

export const NODE_HEIGHT = 54;
const ROW_GAP = 16;
const MIN_COLUMN_GAP = 56;
/** The room around a name: an icon and padding. Around a label: the line on both sides. */
const PADDING = { name: 58, label: 54 };

const ruler = new OffscreenCanvas(0, 0).getContext('2d');

function textWidth(text, font) {
  ruler.font = `${font} Inter, system-ui, sans-serif`;
  return Math.ceil(ruler.measureText(text).width);
}

export const labelText = ({ labels: [first = '', ...others] }) =>
  others.length > 0 ? `${first} +${others.length}` : first;
const labelRoom = (edge) =>
  edge.labels.size > 0 ? Math.min(textWidth(labelText(edge), '11px'), 120) + PADDING.label : 0;
const nodeWidth = ({ kind, label }) =>
  Math.min(
    290,
    Math.max(kind === 'exchange' ? 140 : 200, textWidth(label, '600 13px') + PADDING.name),
  );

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
  const width = spread(columns);
  const top = Math.min(...all.map((node) => node.y));
  for (const node of all) node.y -= top;
  const height = Math.max(...all.map((node) => node.y)) + NODE_HEIGHT;
  return { nodes: order, edges, width, height };
}

/** Makes each column as wide as its longest name, and each gap as its longest label. Returns the whole width. */
function spread(columns) {
  let [x, labelsBefore] = [0, []];
  for (const column of columns.filter(Boolean)) {
    const nodes = column.filter((node) => !node.isLane);
    const labelled = [...labelsBefore, ...nodes.flatMap((node) => node.ins)].filter((edge) => !edge.isBack);
    const gap = x === 0 ? 0 : Math.max(MIN_COLUMN_GAP, ...labelled.map(labelRoom));
    const width = Math.max(0, ...nodes.map(nodeWidth));
    for (const node of column) Object.assign(node, { x: x + gap, gap, width });
    x += gap + width;
    labelsBefore = nodes.flatMap((node) => node.outs);
  }
  return x;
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
  const pitch = NODE_HEIGHT + ROW_GAP;
  for (const node of column) node.wish = node.before ? mean(node.before.map(({ y }) => y)) : 0;
  const rank = (node) => ['queue', 'stack', 'exchange', 'ladder', 'missing', undefined].indexOf(node.kind);
  column.sort((a, b) => a.wish - b.wish || rank(a) - rank(b) || (a.name && b.name ? byName(a, b) : 0));
  column.forEach((node, index) => (node.y = Math.max(node.wish, index > 0 ? column[index - 1].y + pitch : -Infinity)));
  const drift = mean(column.map((node) => node.y - node.wish));
  return column.map((node) => Object.assign(node, { y: node.y - drift }));
}
