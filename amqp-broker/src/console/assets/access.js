// Who may do what in the virtual host, and the limits and policies that it has.

import { h } from './dom.js';
import * as format from './format.js';
import { badge, card, empty, facts, heading, link, muted, table } from './widgets.js';

export const access = {
  draw(state) {
    const here = (entries) => entries.filter(({ vhost }) => vhost === state.vhost);
    const tagsOf = (user) => state.users.find(({ name }) => name === user)?.tags ?? [];
    const userColumn = {
      title: 'User',
      cell: ({ user }) =>
        h(
          'span.badges',
          h('span.name', format.visible(user)),
          tagsOf(user).map((tag) => badge(tag)),
        ),
    };
    const isAdministrator = tagsOf(state.user).includes('administrator');
    const scope = () => !isAdministrator && muted('Only your own. An administrator sees those of every user.');
    const permissions = table([userColumn, ...PERMISSION_COLUMNS], here(state.permissions), empty('No permissions'));
    const topics = table(
      [userColumn, ...TOPIC_COLUMNS],
      here(state.topic_permissions),
      empty('No topic is restricted'),
    );
    return [
      heading('Access', state.description && muted(state.description)),
      card('Permissions', scope(), permissions),
      card('Topic permissions', scope(), topics),
      card('Limits and defaults', null, limitsOf(state)),
      card('Policies', null, policyTable(here(state.policies), 'No policies')),
      card('Operator policies', null, policyTable(here(state.operator_policies), 'No operator policies')),
    ];
  },
};

const pattern = (text) => h('code', format.keyText(text));
/** As a permission on queues and exchanges, an empty pattern grants nothing. */
const right = (text) => (text === '' ? muted('nothing') : pattern(text));

const PERMISSION_COLUMNS = [
  { title: 'Configure', cell: ({ configure }) => right(configure) },
  { title: 'Write', cell: ({ write }) => right(write) },
  { title: 'Read', cell: ({ read }) => right(read) },
];

const TOPIC_COLUMNS = [
  { title: 'Exchange', cell: ({ exchange }) => link('exchange', exchange) },
  { title: 'Write', cell: ({ write }) => pattern(write) },
  { title: 'Read', cell: ({ read }) => pattern(read) },
];

const POLICY_COLUMNS = [
  { title: 'Name', cell: ({ name }) => h('span.name', format.visible(name)) },
  { title: 'Pattern', cell: (policy) => pattern(policy.pattern) },
  { title: 'Applies to', cell: (policy) => policy['apply-to'] },
  { title: 'Priority', numeric: true, cell: ({ priority }) => priority },
  { title: 'Definition', cell: ({ definition }) => facts(format.tableEntries(definition)) },
];

/** Of the policies that match, the one with the highest priority applies, so that one comes first. */
function policyTable(policies, whenEmpty) {
  const sorted = policies.toSorted((a, b) => b.priority - a.priority);
  return table(POLICY_COLUMNS, sorted, empty(whenEmpty));
}

function limitsOf({ limits, default_queue_type }) {
  const limit = (name) => [name, limits[name] >= 0 ? format.valueText(limits[name]) : 'no limit'];
  return facts([limit('max-connections'), limit('max-queues'), ['default queue type', default_queue_type]]);
}
