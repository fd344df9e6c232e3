// The parts that pages are made of.

import { hrefOf } from './address.js';
import { h } from './dom.js';
import * as format from './format.js';
import { HISTORY_SECONDS, redraw, store } from './store.js';

const ICONS = {
  overview: 'M3 10h4v4H3zM17 4h4v4h-4zM17 16h4v4h-4zM7 12c6 0 4-6 10-6M7 12c6 0 4 6 10 6',
  queue: 'M3 7h18v10H3zM12 7v10M16.5 7v10',
  exchange: 'M12 3l9 9-9 9-9-9zM9.5 9.5l5 5M14.5 9.5l-5 5',
  connection: 'M9 3v5M15 3v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3',
  journey:
    'M6 17a2 2 0 1 0 0 4 2 2 0 0 0 0-4M18 3a2 2 0 1 0 0 4 2 2 0 0 0 0-4M8 19h8a3.5 3.5 0 0 0 0-7H8a3.5 3.5 0 0 1 0-7h8',
  clock: 'M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18M12 7v5l3 2',
  lock: 'M5 11h14v10H5zM8 11V7a4 4 0 0 1 8 0v4',
  send: 'M21 3L10 14M21 3l-7 18-4-7-7-4z',
  plus: 'M12 5v14M5 12h14',
};

export const icon = (name) =>
  h('svg.icon', { viewBox: '0 0 24 24', 'aria-hidden': 'true' }, h('path', { d: ICONS[name] }));
export const badge = (text, tone, title) => h('span.badge', { class: tone, title }, text);
export const policyBadge = (kind, name) => name !== undefined && badge(`${kind} ${format.visible(name)}`, 'good');
export const muted = (text) => h('span.muted', text);
export const button = (label, onclick, tone) => h('button', { type: 'button', class: tone, onclick }, label);

export const link = (kind, name) => h('a.name', { href: hrefOf(kind, name), title: name }, format.exchangeName(name));

export const heading = (title, ...actions) => h('header.heading', h('h1', title), h('.actions', actions));
export const card = (title, actions, ...body) =>
  h('section.card', h('header', h('h2', title), h('.actions', actions)), body);
export const empty = (title, ...hint) => h('.empty', h('strong', title), hint.length > 0 && h('p', hint));

/** `onChange` is `refresh` where the broker does the filtering. */
export function filterBox(placeholder, onChange = redraw) {
  const oninput = (event) => {
    store.filter = event.target.value;
    onChange();
  };
  return h('input.filter', { type: 'search', placeholder, 'aria-label': placeholder, value: store.filter, oninput });
}

export function tile(label, value, note, trend) {
  return h('.tile', h('span.label', label), h('strong', value), h('span.note', note), trend);
}

/** The last minute of one field of a subject's history. */
export function sparkline(subject, field) {
  const samples = store.history.get(subject) ?? [];
  const top = Math.max(1, ...samples.map((sample) => sample[field]));
  const span = Math.min(HISTORY_SECONDS, Math.max(1, samples.at(-1)?.at - samples[0]?.at));
  const points = samples.map(
    (s) => `${(((s.at - samples[0].at) / span) * 100).toFixed(1)},${(29 - (s[field] / top) * 26).toFixed(1)}`,
  );
  const line = points.length > 1 ? `M${points.join('L')}` : 'M0,29H100';
  const attributes = { class: field, viewBox: '0 0 100 30', preserveAspectRatio: 'none', 'aria-hidden': 'true' };
  return h('svg.sparkline', attributes, h('path.area', { d: `${line}V30H0z` }), h('path.line', { d: line }));
}

export function facts(entries) {
  return h(
    'dl.facts',
    entries.map(([name, value]) => [h('dt', format.visible(name)), h('dd', value)]),
  );
}

const MAX_ROWS = 500;

/** A column is `{ title, cell, sortBy?, numeric? }`. */
export function table(columns, rows, whenEmpty) {
  if (rows.length === 0) return whenEmpty;
  const sortBy = columns.find((column) => column.title === store.sort?.title)?.sortBy;
  const compare = (a, b) => (typeof a === 'number' ? b - a : a.localeCompare(b, 'en', { numeric: true }));
  const sorted = sortBy ? rows.toSorted((a, b) => store.sort.sign * compare(sortBy(a), sortBy(b))) : rows;
  const cells = (row) => columns.map((column) => h('td', { class: column.numeric && 'numeric' }, column.cell(row)));
  return h(
    '.scroll',
    h(
      'table',
      h('thead', h('tr', columns.map(header))),
      h(
        'tbody',
        sorted.slice(0, MAX_ROWS).map((row) => h('tr', cells(row))),
      ),
    ),
    rows.length > MAX_ROWS &&
      h('p.more', `Showing ${MAX_ROWS} of ${format.count(rows.length)}. Filter or sort to see the rest.`),
  );
}

function header({ title, sortBy, numeric }) {
  const sign = store.sort?.title === title ? store.sort.sign : 0;
  const sort = () => {
    store.sort = { title, sign: -sign || 1 };
    redraw();
  };
  const arrow = sign !== 0 && (sign > 0 === Boolean(numeric) ? ' ↓' : ' ↑');
  return h('th', { class: numeric && 'numeric' }, sortBy ? button([title, arrow], sort, 'plain') : title);
}

export function numberColumn(title, valueOf, show = format.count) {
  return { title, numeric: true, sortBy: valueOf, cell: (row) => (valueOf(row) ? show(valueOf(row)) : muted(show(0))) };
}

export function toast(text, tone) {
  const element = h('.toast', { class: tone }, text);
  document.getElementById('toasts').append(element);
  setTimeout(() => element.remove(), 4000);
}
