// JSON in which a number stays as it was written. AMQP tells 1 from 1.0, and its integers have 64 bits.

/** A number that JavaScript would write differently. In arithmetic it is the nearest JavaScript number. */
export class ExactNumber {
  constructor(text) {
    this.text = text;
  }

  valueOf() {
    return Number(this.text);
  }

  toString() {
    return this.text;
  }

  toJSON() {
    return JSON.rawJSON(this.text);
  }
}

/** `JSON.stringify` writes the numbers of the result back unchanged. */
export function parseJson(text) {
  return JSON.parse(text, (_key, value, context) => {
    const isChanged = typeof value === 'number' && context && context.source !== String(value);
    return isChanged ? new ExactNumber(context.source) : value;
  });
}

export const isObject = (value) => Boolean(value) && Object.getPrototypeOf(value) === Object.prototype;
export const isSameJson = (a, b) => JSON.stringify(a) === JSON.stringify(b);
