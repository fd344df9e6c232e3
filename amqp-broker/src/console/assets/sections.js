// The sections of the console. A page has `draw(state, name)`, and `load(state, name, filter)` if it needs more data.

import { access } from './access.js';
import { connectionList } from './connections.js';
import { delayList } from './delays.js';
import { exchangeList, exchangePage } from './exchanges.js';
import { journeyList, journeyPage } from './journeys.js';
import { overview } from './overview.js';
import { queueList, queuePage } from './queues.js';

export const SECTIONS = [
  { id: '', label: 'Overview', symbol: 'overview', list: overview },
  { id: 'queues', label: 'Queues', symbol: 'queue', list: queueList, item: queuePage },
  { id: 'exchanges', label: 'Exchanges', symbol: 'exchange', list: exchangeList, item: exchangePage },
  { id: 'delays', label: 'Delays', symbol: 'clock', list: delayList },
  { id: 'connections', label: 'Connections', symbol: 'connection', list: connectionList },
  { id: 'journeys', label: 'Journeys', symbol: 'journey', list: journeyList, item: journeyPage },
  { id: 'access', label: 'Access', symbol: 'lock', list: access },
];

export const sectionAt = (address) => SECTIONS.find(({ id }) => id === address.section) ?? SECTIONS[0];

export function pageAt(address) {
  const { list, item } = sectionAt(address);
  return address.name && item ? item : list;
}
