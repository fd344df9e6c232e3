// The dialogs that destroy something. Each asks the broker what would be lost, since the page may be paused.

import { addressOf } from './address.js';
import { SLOW_MS, api, loadState, path } from './api.js';
import { openDialog } from './dialog.js';
import { h } from './dom.js';
import { matchText, visible } from './format.js';
import { POLL_MS } from './store.js';

/** Unlike the short figures of the lists, this is never rounded. */
const exactly = (count, noun) => `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;

/** `describe` gives the consequence, or throws if there is nothing to remove. `nextSection` is shown afterwards. */
function confirmRemoval({ action, vhost, describe, url, done, nextSection }) {
  const submit = async () => {
    await api('DELETE', url);
    if (nextSection && dialog.open) location.hash = addressOf({ section: nextSection, vhost });
    return done;
  };
  const fields = h('p.consequence');
  const dialog = openDialog({ title: `${action}?`, vhost, action, tone: 'danger solid', fields, submit });
  keepDescribing(dialog, describe);
}

/** The button works only while the text beside it is current. */
async function keepDescribing(dialog, describe) {
  const show = (text, isCurrent) => {
    dialog.querySelector('.consequence').textContent = text;
    dialog.querySelector('[type=submit]').disabled = !isCurrent;
  };
  show('Asking the broker…', false);
  while (dialog.open) {
    const slowTimer = setTimeout(() => show('Waiting for the broker…', false), SLOW_MS);
    try {
      show(await describe(), true);
    } catch (error) {
      show(error.message, false);
    }
    clearTimeout(slowTimer);
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

/** The state of the virtual host as it is now, and its queue, exchange or connection of that name. */
async function lookUp(kind, { vhost, name }) {
  const state = await loadState(vhost);
  const item = state.vhost === vhost && state[`${kind}s`].find((item) => item.name === name);
  if (!item) throw new Error(`The ${kind} ${visible(name)} no longer exists.`);
  return { state, item };
}

export function purge({ vhost, name }) {
  confirmRemoval({
    action: 'Purge',
    vhost,
    async describe() {
      const { item } = await lookUp('queue', { vhost, name });
      return `This discards ${exactly(item.messages_ready, 'ready message')} in ${visible(name)}.`;
    },
    url: path`queues/${vhost}/${name}/contents`,
    done: `Purged ${visible(name)}`,
  });
}

export function deleteQueue({ vhost, name }) {
  confirmRemoval({
    action: 'Delete queue',
    vhost,
    async describe() {
      const { item } = await lookUp('queue', { vhost, name });
      const messages = exactly(item.messages, 'message');
      return `This deletes ${visible(name)} with ${messages}, and cancels ${exactly(item.consumers, 'consumer')}.`;
    },
    url: path`queues/${vhost}/${name}`,
    done: `Deleted ${visible(name)}`,
    nextSection: 'queues',
  });
}

export function deleteExchange({ vhost, name }) {
  const isAttached = ({ source, destination, destination_type }) =>
    source === name || (destination_type === 'exchange' && destination === name);
  confirmRemoval({
    action: 'Delete exchange',
    vhost,
    async describe() {
      const { state, item } = await lookUp('exchange', { vhost, name });
      const losses = [exactly(state.bindings.filter(isAttached).length, 'binding')];
      if (item.messages_delayed > 0) losses.push(exactly(item.messages_delayed, 'delayed message'));
      return `This deletes ${visible(name)} with ${losses.join(' and ')}.`;
    },
    url: path`exchanges/${vhost}/${name}`,
    done: `Deleted ${visible(name)}`,
    nextSection: 'exchanges',
  });
}

export function unbind(binding) {
  const { vhost, source, destination, destination_type, properties_key } = binding;
  const route = `from ${visible(source)} to ${visible(destination)}`;
  confirmRemoval({
    action: 'Unbind',
    vhost,
    describe: () => `This removes the binding ${route} with ${matchText(binding) || 'an empty key'}.`,
    url: path`bindings/${vhost}/e/${source}/${destination_type[0]}/${destination}/${properties_key}`,
    done: 'Unbound',
  });
}

export function closeConnection({ vhost, name, user_provided_name }) {
  const client = user_provided_name ?? name;
  confirmRemoval({
    action: 'Close connection',
    vhost,
    async describe() {
      await lookUp('connection', { vhost, name });
      const channels = await api('GET', path`connections/${name}/channels`);
      const unacked = channels.reduce((sum, channel) => sum + channel.messages_unacknowledged, 0);
      const requeued = exactly(unacked, 'unacknowledged message');
      return `This tells ${visible(client)} that its connection was forced closed, and requeues ${requeued}.`;
    },
    url: path`connections/${name}`,
    done: 'Closed',
  });
}

export function dropConnections() {
  confirmRemoval({
    action: 'Drop all connections',
    async describe() {
      const connections = await api('GET', 'connections?columns=name');
      return `This cuts ${exactly(connections.length, 'connection')} without a word, as a network failure would.`;
    },
    url: 'control/connections',
    done: 'Dropped',
  });
}
