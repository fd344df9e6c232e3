// What the pages show: the broker's latest state, the recent rates and the user's choices.

export const HISTORY_SECONDS = 60;

export const store = {
  vhost: sessionStorage.getItem('amqp-broker.vhost'),
  /** The answer of `api/console/state`. */
  state: null,
  /** What the current page loaded for itself. */
  detail: null,
  /** Samples by subject: the virtual host, or one queue. */
  history: new Map(),
  filter: '',
  sort: null,
  isOffline: false,
  isPaused: false,
};

/** Draws again from what is known. */
export const redraw = () => dispatchEvent(new Event('redraw'));
/** Asks the broker, then draws. */
export const refresh = () => dispatchEvent(new Event('refresh'));

export function selectVhost(vhost) {
  sessionStorage.setItem('amqp-broker.vhost', vhost);
  Object.assign(store, { vhost, history: new Map() });
}

export const rateOf = (subject, name) => Number(subject.message_stats?.[`${name}_details`]?.rate ?? 0);

export function matchesFilter(...texts) {
  return texts.some((text) => text?.toLowerCase().includes(store.filter.trim().toLowerCase()));
}

export function remember(state) {
  const at = performance.now() / 1000;
  const subjects = [['', state], ...state.queues.map((queue) => [queue.name, queue])];
  const extend = ([key, subject]) => {
    const recent = (store.history.get(key) ?? []).filter((sample) => at - sample.at <= HISTORY_SECONDS);
    const [publish, deliver, ready] = [
      rateOf(subject, 'publish'),
      rateOf(subject, 'deliver_get'),
      subject.messages_ready,
    ];
    return [key, [...recent, { at, publish, deliver, ready, unacked: subject.messages_unacknowledged }]];
  };
  Object.assign(store, { state, history: new Map(subjects.map(extend)) });
}
