// Reads what was typed into a form. Whatever would be lost or changed on its way to the broker is refused by name.

import { isObject, isSameJson, parseJson } from './json.js';

/** In valid JSON: a string, with its colon if it is a key; a number; a brace; or null. */
const TOKENS = /(?<string>"(?:[^"\\]|\\.)*")(?<colon>\s*:)?|(?<number>-?\d[\d.eE+-]*)|[{}]|null/g;

export function readObject(label, text) {
  let value;
  try {
    value = parseJson(text.trim() || '{}');
  } catch (error) {
    throw new Error(`${label}: ${error.message}`);
  }
  if (!isObject(value)) throw new Error(`${label}: expected a JSON object`);
  checkTokens(label, text.trim());
  return value;
}

/** Works on the text, since parsing keeps only the last of two equal keys. */
function checkTokens(label, text) {
  const openObjects = [];
  for (const { 0: token, groups } of text.matchAll(TOKENS)) {
    const keys = openObjects.at(-1);
    if (token === '{') {
      openObjects.push([]);
    } else if (token === '}') {
      openObjects.pop();
    } else if (groups.colon) {
      const key = JSON.stringify(JSON.parse(groups.string));
      if (keys.includes(key)) throw new Error(`${label}: ${key} is there twice. Keep one.`);
      keys.push(key);
    } else if (groups.number) {
      checkNumber(`${label}: ${keys.at(-1)}`, token);
    } else if (token === 'null') {
      throw new Error(`${label}: ${keys.at(-1)} is null. Give it a value or leave it out.`);
    }
  }
}

function checkNumber(subject, text) {
  const nearest = String(Number(text));
  if (/^-?\d+$/.test(text)) {
    const fits = BigInt.asIntN(64, BigInt(text)) === BigInt(text);
    if (!fits) throw new Error(`${subject} is ${text}, which does not fit a signed 64-bit integer.`);
  } else if (significantDigits(text) !== significantDigits(nearest)) {
    throw new Error(`${subject} is ${text}, which a 64-bit float would change to ${nearest}.`);
  }
  if (text !== nearest && !JSON.rawJSON) {
    throw new Error(`${subject} is ${text}, which this browser would send as ${nearest}. Use a newer browser.`);
  }
}

function significantDigits(number) {
  const [mantissa] = number.split(/e/i);
  return mantissa.replace(/[-.]/g, '').replace(/^0+|0+$/g, '');
}

/** Undefined for a blank field. */
export function readWholeNumber(label, text) {
  const digits = text.trim().replace(/^0+(?=\d)/, '');
  if (digits === '') return undefined;
  if (!/^\d+$/.test(digits)) throw new Error(`${label}: expected a whole number, not ${text}`);
  checkNumber(label, digits);
  return parseJson(digits);
}

/**
 * Joins the values of a form's own fields with the object that was typed under `label`. A blank field says nothing,
 * and a field that still has its value from `presets` gives way.
 */
export function merge(fields, label, typed, presets = {}) {
  const filled = Object.entries(fields).filter(([, value]) => value !== undefined);
  for (const [key, value] of filled) {
    const isContradicted = Object.hasOwn(typed, key) && !isSameJson(value, typed[key]);
    if (isContradicted && value !== presets[key]) {
      const values = `${JSON.stringify(typed[key])} here and ${JSON.stringify(value)} in its own field`;
      throw new Error(`${label}: "${key}" is ${values}. Keep one.`);
    }
  }
  return { ...Object.fromEntries(filled), ...typed };
}
