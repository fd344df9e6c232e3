// Names, numbers, sizes and times as people read them.

const whole = new Intl.NumberFormat('en');
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });

export const count = (value) => (value < 100_000 ? whole : compact).format(value);
export const rate = (value) => `${compact.format(value)}/s`;
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
export const exchangeName = (name) => visible(name) || '(default)';
export const keyText = (key) => visible(key) || '""';

/** An emoji holds characters that would be invisible anywhere else. */
const EMOJI = /\p{Extended_Pictographic}\p{Emoji_Modifier}?\uFE0F?(?:\u200D(?=\p{Extended_Pictographic}))?/u;
const HIDDEN_SPACES = /^ +| +$| {2,}/u;
const HIDDEN_CHARACTER = /(?! )[\p{White_Space}\p{Cc}\p{Default_Ignorable_Code_Point}␣]/u;
const HIDDEN = new RegExp(`(${EMOJI.source})|(${HIDDEN_SPACES.source})|${HIDDEN_CHARACTER.source}`, 'gu');

/** Writes a space that would not show as `␣`, and any other invisible character as its code, such as `‹U+00A0›`. */
export function visible(text) {
  return text.replace(HIDDEN, (match, emoji, spaces) => {
    if (emoji) return emoji;
    if (spaces) return '␣'.repeat(spaces.length);
    return `‹U+${match.codePointAt(0).toString(16).toUpperCase().padStart(4, '0')}›`;
  });
}

export function bytes(value) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(value, 1)) / 10));
  return `${Number((value / 1024 ** power).toFixed(1))} ${['B', 'KiB', 'MiB', 'GiB'][power]}`;
}

const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
];

/** The two largest units: `15 min`, `1 h 30 min`, `250 ms`. */
export function duration(ms) {
  const index = UNITS.findIndex(([, size]) => ms >= size);
  if (index < 0) return `${Math.round(ms)} ms`;
  const [[unit, size], next] = UNITS.slice(index);
  if (!next) return `${Number((ms / size).toFixed(1))} ${unit}`;
  const rest = Math.floor((ms % size) / next[1]);
  return `${Math.floor(ms / size)} ${unit}${rest ? ` ${rest} ${next[0]}` : ''}`;
}

/** A time that lies `ms` ahead: `in 14 min 5 s`. */
export const dueIn = (ms) => (ms < 0 ? `overdue by ${duration(-ms)}` : `in ${duration(ms)}`);

const LOOKS_LIKE_JSON = /^(-?\d[\d.eE+-]*|true|false|null|)$/;

/** The value of a header or an argument. Text has quotes only where it could be taken for another type. */
export function valueText(value) {
  const isPlainText = typeof value === 'string' && !LOOKS_LIKE_JSON.test(value);
  if (!isPlainText) return visible(JSON.stringify(value));
  // Several lines, such as a stack trace, are easier to read as they are.
  return value.trim().includes('\n') ? value : visible(value);
}

export const tableEntries = (table) => Object.entries(table).map(([key, value]) => [key, valueText(value)]);
export const tableText = (table) =>
  Object.entries(table)
    .map(([key, value]) => `${visible(key)}=${valueText(value)}`)
    .join(', ');

/** What a binding matches on. Empty if it has neither a key nor arguments. */
export const matchText = (binding) =>
  [visible(binding.routing_key), tableText(binding.arguments)].filter(Boolean).join(' ');
