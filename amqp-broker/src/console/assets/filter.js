// How the text in the filter box matches names.

import { visible } from './format.js';
import { store } from './store.js';

/** Spaces around the text are taken for a slip, unless they are all that there is. */
export const searchText = (filter) => filter.trim() || filter;

/** A name can be typed as it is or as it is shown. */
const spellings = (name) => [name, visible(name)];

export function matchesFilter(name) {
  const wanted = searchText(store.filter).toLowerCase();
  return wanted === '' || spellings(name).some((text) => text.toLowerCase().includes(wanted));
}

/** No longer filter could single out such a name, so it must never be among those that are left out. */
export function equalsFilter(name) {
  if (store.filter === '') return false;
  const wanted = [store.filter.toLowerCase(), searchText(store.filter).toLowerCase()];
  return spellings(name).some((text) => wanted.includes(text.toLowerCase()));
}

/** The items whose names match: an exact match first, and the others in their order. */
export function filtered(items) {
  const matches = items.filter(({ name }) => matchesFilter(name));
  return [...matches.filter(({ name }) => equalsFilter(name)), ...matches.filter(({ name }) => !equalsFilter(name))];
}
