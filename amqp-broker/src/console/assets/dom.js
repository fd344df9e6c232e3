// Builds and updates elements. Strings only ever become text nodes, so no name or body can be read as markup.

const SVG_TAGS = new Set(['svg', 'path', 'line', 'circle']);
const EVENTS = ['onclick', 'oninput', 'onchange', 'onsubmit'];

/** `h('a.button', { href }, 'text', [more])`. The attributes may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS('http://www.w3.org/2000/svg', tag)
    : document.createElement(tag || 'div');
  const { class: extraClass, style, ...attributes } = rest[0]?.constructor === Object ? rest.shift() : {};
  const className = [...classes, extraClass].filter(Boolean).join(' ');
  if (className) element.setAttribute('class', className);
  if (style) Object.assign(element.style, style);
  for (const [name, value] of Object.entries(attributes)) {
    if (EVENTS.includes(name)) element[name] = value;
    else if (isPresent(value)) element.setAttribute(name, value === true ? '' : value);
  }
  element.append(...rest.flat(Infinity).filter(isPresent));
  return element;
}

const isPresent = (value) => value !== false && value !== null && value !== undefined;

/** Makes `live` look like `next` in place, which keeps focus, selection, scrolling and open sections. */
export function patch(live, next) {
  if (live.nodeName !== next.nodeName || live.dataset?.key !== next.dataset?.key) return live.replaceWith(next);
  if (live.nodeType === Node.TEXT_NODE) {
    if (live.data !== next.data) live.data = next.data;
    return;
  }
  for (const name of new Set([...live.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (name === 'open' || value === live.getAttribute(name)) continue;
    if (value === null) live.removeAttribute(name);
    // The content security policy refuses the style attribute but allows the property.
    else if (name === 'style') live.style.cssText = value;
    else live.setAttribute(name, value);
  }
  // Once the user has chosen, the attribute no longer moves the selection.
  if (live.nodeName === 'OPTION' && next.defaultSelected && !live.selected) live.selected = true;
  for (const name of EVENTS) live[name] = next[name];
  const [before, after] = [[...live.childNodes], [...next.childNodes]];
  after.forEach((child, index) => (before[index] ? patch(before[index], child) : live.append(child)));
  before.slice(after.length).forEach((child) => child.remove());
}
