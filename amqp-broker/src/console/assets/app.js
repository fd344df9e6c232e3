// Signs in, picks the page from the address, and keeps it up to date.

import { advanceClock } from './actions.js';
import { api, isSignedIn, path, signIn, signOut } from './api.js';
import { connectionList } from './connections.js';
import { field, form, input } from './dialog.js';
import { h, patch } from './dom.js';
import { exchangeList, exchangePage } from './exchanges.js';
import * as format from './format.js';
import { journeyList, journeyPage } from './journeys.js';
import { overview } from './overview.js';
import { publish } from './publish.js';
import { queueList, queuePage } from './queues.js';
import { remember, selectVhost, store } from './store.js';
import { badge, button, icon } from './widgets.js';

const POLL_MS = 1000;

const SECTIONS = [
  { id: '', label: 'Overview', symbol: 'overview', list: overview },
  { id: 'queues', label: 'Queues', symbol: 'queue', list: queueList, item: queuePage },
  { id: 'exchanges', label: 'Exchanges', symbol: 'exchange', list: exchangeList, item: exchangePage },
  { id: 'connections', label: 'Connections', symbol: 'connection', list: connectionList },
  { id: 'journeys', label: 'Journeys', symbol: 'journey', list: journeyList, item: journeyPage },
];

function currentRoute() {
  const [, id, name] = location.hash.split('/');
  const section = SECTIONS.find((section) => section.id === id) ?? SECTIONS[0];
  const page = (name && section.item) || section.list;
  // Unlike decodeURIComponent, this accepts a mistyped address.
  return { hash: location.hash, section, page, name: new URLSearchParams(`name=${name}`).get('name') };
}

/** The page on screen. It changes only once its data has arrived. */
let route = currentRoute();
let latestRequest = 0;
let timer;

async function update() {
  clearTimeout(timer);
  const request = ++latestRequest;
  const next = currentRoute();
  if (isSignedIn()) {
    try {
      const state = await api('GET', store.vhost === null ? 'console/state' : path`console/state?vhost=${store.vhost}`);
      if (request !== latestRequest) return;
      if (state.vhost !== store.vhost) selectVhost(state.vhost);
      if (next.hash !== route.hash) Object.assign(store, { filter: '', sort: null });
      const detail = await next.page.load?.(state, next.name);
      if (request !== latestRequest) return;
      remember(state);
      Object.assign(store, { detail, isOffline: false });
      if (next.hash !== route.hash) scrollTo(0, 0);
      route = next;
    } catch (error) {
      if (request !== latestRequest) return;
      if (error.status === 401) signOut();
      // A 404 is a queue that went between the two requests. The next round shows that.
      store.isOffline = error.status !== 404;
    }
  }
  if (isSignedIn() && !store.isPaused && !document.hidden) timer = setTimeout(update, POLL_MS);
  draw();
}

function draw() {
  const screen = isSignedIn() ? shell() : signInScreen();
  patch(document.getElementById('app'), h('div', { id: 'app' }, screen));
}

const brand = () => h('.brand', h('img', { src: 'assets/logo.svg', alt: '' }), 'amqp-broker');

function signInScreen() {
  const fields = [
    field('User', input('user', { autocomplete: 'username', required: true, autofocus: true })),
    field(
      'Password',
      input('password', { type: 'password', autocomplete: 'current-password' }),
      'By default guest and guest, from this machine only.',
    ),
  ];
  const submit = ({ user, password }) => signIn(user, password).then(update);
  return h(
    '.sign-in',
    { 'data-key': 'sign-in' },
    h('section.card', brand(), form(fields, h('button.primary', 'Sign in'), submit)),
  );
}

function shell() {
  const { state, isOffline } = store;
  const banner = isOffline
    ? 'The broker is not answering. Trying again…'
    : state?.alarm && 'A resource alarm is blocking publishers.';
  const notice = h('.banner', { role: 'alert', hidden: !banner }, banner);
  if (!state) return notice;
  document.title = `${route.page === route.section.list ? route.section.label : route.name} · amqp-broker`;
  const content = h('main', { 'data-key': `${store.vhost} ${route.hash}` }, route.page.draw(state, route.name));
  return h('.shell', { 'data-key': 'shell' }, sidebar(state), h('.content', toolbar(state), notice, content));
}

function sidebar(state) {
  const entry = (section) =>
    h(
      'a',
      { href: `#/${section.id}`, 'aria-current': section === route.section && 'page' },
      icon(section.symbol),
      section.label,
      state[section.id] && h('small', format.count(state[section.id].length)),
    );
  const leave = () => {
    signOut();
    update();
  };
  return h(
    'aside',
    brand(),
    h('nav', SECTIONS.map(entry)),
    h(
      'footer',
      h('span', `As RabbitMQ ${state.version}`),
      h('span', `AMQP port ${state.amqp_port}`),
      h('span', state.user, ' · ', button('Sign out', leave, 'plain')),
    ),
  );
}

function toolbar(state) {
  const onchange = (event) => {
    selectVhost(event.target.value);
    update();
  };
  const togglePause = () => {
    store.isPaused = !store.isPaused;
    update();
  };
  const status = store.isPaused ? 'Paused' : store.isOffline ? 'Offline' : 'Live';
  const choices = state.vhosts.map((name) => h('option', { value: name, selected: name === store.vhost }, name));
  return h(
    '.toolbar',
    h('label.vhost', 'Virtual host', h('select', { onchange, 'data-key': JSON.stringify(state.vhosts) }, choices)),
    h(
      'button.plain.live',
      { class: status.toLowerCase(), title: 'Pause or resume updates', onclick: togglePause },
      status,
    ),
    h(
      '.actions',
      state.advanced_ms > 0 && badge(`clock ${format.duration(state.advanced_ms)} ahead`, 'warn'),
      button([icon('clock'), 'Advance clock'], advanceClock),
      button([icon('send'), 'Publish'], () => publish(), 'primary'),
    ),
  );
}

for (const name of ['redraw', 'resize']) addEventListener(name, draw);
for (const name of ['refresh', 'hashchange', 'visibilitychange']) addEventListener(name, update);
update();
