// What the pages show: the broker's latest state, the recent rates and the user's choices.

export const HISTORY_SECONDS = 60;
export const POLL_MS = 1000;

export const store = {
  /** The address of the page on screen. It changes only once the data for a new address has arrived. */
  address: null,
  /** The answer of `api/console/state`. */
  state: null,
  /** What the current page loaded for itself. */
  detail: null,
  /** Why the broker would not give that. */
  refusal: null,
  /** Samples by subject: the virtual host, or one queue. */
  history: new Map(),
  filter: '',
  sort: null,
  /** Why the latest request for the state failed. */
  failure: null,
  /** The broker is taking long over a request. */
  isWaiting: false,
  isPaused: false,
};

/** Draws again from what is known. */
export const redraw = () => dispatchEvent(new Event('redraw'));
/** Asks the broker, then draws. */
export const refresh = () => dispatchEvent(new Event('refresh'));

export const rateOf = (subject, name) => Number(subject.message_stats?.[`${name}_details`]?.rate ?? 0);

/** What is in force for a queue, from an argument, a policy or a default: `{ key, value, source }` or undefined. */
export const settingOf = (queue, key) => queue.settings.find((setting) => setting.key === key);

/** Whether a queue or an exchange is part of one of amqp-rabbit's delay ladders. A ladder's parking queue is not. */
export const isOfLadder = (item) => 'ladder' in item;

export function remember(state) {
  if (state.vhost !== store.state?.vhost) store.history.clear();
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
