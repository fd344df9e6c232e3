// Draws the login, or the frame with the current page in it.

import { advanceClock } from './actions.js';
import { addressOf } from './address.js';
import { ApiError, isSignedIn, signIn, signOut } from './api.js';
import { closeDialogs, field, form, input } from './dialog.js';
import { h, patch } from './dom.js';
import * as format from './format.js';
import { publish } from './publish.js';
import { SECTIONS, pageAt, sectionAt } from './sections.js';
import { store } from './store.js';
import { update } from './updates.js';
import { badge, button, empty, icon } from './widgets.js';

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
  const submit = async ({ user, password }) => {
    await signIn(user, password);
    // This user may not be allowed to see what the last one saw.
    Object.assign(store, { state: null, detail: null, failure: null });
    await update();
  };
  return h(
    '.sign-in',
    { 'data-key': 'sign-in' },
    h('section.card', brand(), form(fields, h('button.primary', 'Sign in'), submit)),
  );
}

/** When the address names a virtual host that does not exist, the state is that of another and must not be shown. */
const hasVhost = () => store.state.vhost === store.address.vhost;

function shell() {
  const { state, address } = store;
  const text = bannerText();
  const banner = h('.banner', { role: 'alert', hidden: !text }, text);
  if (!state) return h('.content', { 'data-key': 'no-state' }, banner, store.failure && h('main', signOutButton()));
  const section = sectionAt(address);
  const page = pageAt(address);
  document.title = `${page === section.list ? section.label : format.visible(address.name)} · amqp-broker`;
  const content = hasVhost()
    ? page.draw(state, address.name)
    : empty(
        'No such virtual host',
        `There is no virtual host named ${format.visible(address.vhost)} that you may use. Choose another above.`,
      );
  const main = h('main', { 'data-key': addressOf(address) }, content);
  return h('.shell', { 'data-key': 'shell' }, sidebar(state), h('.content', toolbar(state), banner, main));
}

function bannerText() {
  const { state, failure, refusal, isWaiting } = store;
  if (failure instanceof ApiError)
    return `The broker is not answering with its state: ${failure.message}. Trying again…`;
  if (failure) return 'The broker is not answering. Trying again…';
  if (isWaiting) return 'Waiting for the broker, which is not answering. What is shown may be out of date.';
  if (refusal) return `The broker refused a part of this page: ${refusal}`;
  return state?.alarm && 'A resource alarm is blocking publishers.';
}

function statusText() {
  if (store.isPaused) return 'Paused';
  if (store.failure) return 'Offline';
  return store.isWaiting ? 'Waiting' : 'Live';
}

function signOutButton(tone) {
  const leave = () => {
    signOut();
    update();
  };
  return button('Sign out', leave, tone);
}

function sidebar(state) {
  const entry = (section) =>
    h(
      'a',
      { href: addressOf({ section: section.id }), 'aria-current': section === sectionAt(store.address) && 'page' },
      icon(section.symbol),
      section.label,
      hasVhost() && state[section.id] && h('small', format.count(state[section.id].length)),
    );
  return h(
    'aside',
    brand(),
    h('nav', SECTIONS.map(entry)),
    h(
      'footer',
      h('span', `As RabbitMQ ${state.version}`),
      h('span', `AMQP port ${state.amqp_port}`),
      h('span', state.user, ' · ', signOutButton('plain')),
    ),
  );
}

function toolbar(state) {
  const onchange = (event) => {
    location.hash = addressOf({ ...store.address, vhost: event.target.value });
  };
  const togglePause = () => {
    store.isPaused = !store.isPaused;
    draw();
    update();
  };
  const status = statusText();
  const { vhost } = store.address;
  const names = hasVhost() ? state.vhosts : [vhost, ...state.vhosts];
  const choices = names.map((name) => h('option', { value: name, selected: name === vhost }, format.visible(name)));
  return h(
    '.toolbar',
    h('label.vhost', 'Virtual host', h('select', { onchange, 'data-key': JSON.stringify(names) }, choices)),
    h(
      'button.plain.live',
      { class: status.toLowerCase(), title: 'Pause or resume updates', onclick: togglePause },
      status,
    ),
    h(
      '.actions',
      state.advanced_ms > 0 && badge(`clock ${format.duration(state.advanced_ms)} ahead`, 'warn'),
      button([icon('clock'), 'Advance clock'], advanceClock),
      hasVhost() && button([icon('send'), 'Publish'], () => publish(), 'primary'),
    ),
  );
}

for (const name of ['redraw', 'resize']) addEventListener(name, draw);
for (const name of ['refresh', 'hashchange', 'visibilitychange']) addEventListener(name, update);
addEventListener('hashchange', closeDialogs);
update();
