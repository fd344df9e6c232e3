// Keeps the store in step with the address and the broker.

import { addressOf, readAddress } from './address.js';
import { ApiError, SLOW_MS, isSignedIn, loadState, signOut } from './api.js';
import { pageAt } from './sections.js';
import { POLL_MS, redraw, remember, store } from './store.js';

let latestRequest = 0;
let pollTimer;
let slowTimer = null;

export async function update() {
  clearTimeout(pollTimer);
  const request = ++latestRequest;
  if (isSignedIn()) {
    // A newer request leaves this timer running, or a user who keeps clicking would never be told.
    slowTimer ??= setTimeout(reportWaiting, SLOW_MS);
    try {
      const page = await load(readAddress());
      if (request !== latestRequest) return;
      show(page);
    } catch (error) {
      if (request !== latestRequest) return;
      if (error.status === 401) signOut();
      store.failure = error;
    }
  }
  clearTimeout(slowTimer);
  slowTimer = null;
  store.isWaiting = false;
  const wantsMore = !store.isPaused || store.failure;
  if (isSignedIn() && wantsMore && !document.hidden) pollTimer = setTimeout(update, POLL_MS);
  redraw();
}

function reportWaiting() {
  store.isWaiting = true;
  redraw();
}

const isOnScreen = (address) => store.address !== null && addressOf(address) === addressOf(store.address);

async function load(wanted) {
  const hash = location.hash;
  const state = await loadState(wanted.vhost ?? store.state?.vhost ?? null);
  const address = { ...wanted, vhost: wanted.vhost ?? state.vhost };
  const page = { hash, address, state, detail: null, refusal: null };
  if (address.vhost !== state.vhost) return page;
  try {
    page.detail = await pageAt(address).load?.(state, address.name, isOnScreen(address) ? store.filter : '');
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    page.refusal = error.message;
  }
  return page;
}

function show({ hash, address, state, detail, refusal }) {
  // The user has moved on, and the event that says so is still to come.
  if (hash !== location.hash) return;
  if (!isOnScreen(address)) {
    Object.assign(store, { filter: '', sort: null });
    scrollTo(0, 0);
  }
  if (hash !== addressOf(address)) history.replaceState(null, '', addressOf(address));
  remember(state);
  Object.assign(store, { address, detail, refusal, failure: null });
}
