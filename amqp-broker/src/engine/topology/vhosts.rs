//! What reaches a whole virtual host: its creation and deletion, its policies, and a restart.

use super::Topology;
use crate::engine::VhostId;
use crate::engine::context::Context;
use crate::engine::policy::{Checked, Level, Matched, Subject};
use crate::wire::Result;
use crate::{ExchangeSpec, Keep, Policy};

const BUILT_IN_EXCHANGES: [(&str, &str); 7] = [
    ("", "direct"),
    ("amq.direct", "direct"),
    ("amq.fanout", "fanout"),
    ("amq.headers", "headers"),
    ("amq.match", "headers"),
    ("amq.rabbitmq.trace", "topic"),
    ("amq.topic", "topic"),
];

impl Topology {
    /// The name is not taken.
    pub(crate) fn add_vhost(&mut self, name: &str, cx: &mut Context) -> VhostId {
        let id = self.vhosts.insert(name);
        self.vhosts[id].default_queue_type = cx.config.default_queue_type;
        self.add_built_in_exchanges(id);
        for policy in cx.config.blanket_policies.clone() {
            // These are the broker's own, and valid.
            _ = self.set_policy(id, Level::Regular, policy, cx);
        }
        id
    }

    fn add_built_in_exchanges(&mut self, vhost: VhostId) {
        for (name, kind) in BUILT_IN_EXCHANGES {
            let spec = ExchangeSpec { internal: name == "amq.rabbitmq.trace", ..ExchangeSpec::new(name, kind) };
            // Only arguments can make this fail, and these have none.
            _ = self.add_exchange(vhost, spec);
        }
    }

    pub(crate) fn remove_vhost(&mut self, vhost: VhostId, cx: &mut Context) {
        self.restart_vhost(vhost, Keep::Nothing, cx);
        for id in self.vhosts[vhost].exchanges.values().copied().collect::<Vec<_>>() {
            self.remove_exchange(id);
        }
        self.vhosts.remove(vhost);
    }

    /// Forgets what a restart does not keep.
    pub(crate) fn restart_vhost(&mut self, vhost: VhostId, keep: Keep, cx: &mut Context) {
        let survives = |durable: bool| durable && keep == Keep::Durable;
        // A restart keeps every right, also those on the exchanges that it loses.
        let topic_grants = std::mem::take(&mut self.vhosts[vhost].topic_grants);
        let mut queues: Vec<_> = self.vhosts[vhost].queues.values().copied().collect();
        queues.sort_unstable();
        for id in queues {
            let queue = &mut self.queues[id];
            if survives(queue.common.spec.durable) {
                queue.typed.restart();
                queue.common.restart_expiry(cx);
                queue.common.wake(cx);
            } else {
                self.remove_queue(id, cx);
            }
        }
        let exchanges = self.vhosts[vhost].exchanges.values().copied();
        for id in exchanges.filter(|&id| !survives(self.exchanges[id].spec.durable)).collect::<Vec<_>>() {
            self.remove_exchange(id);
        }
        self.vhosts[vhost].topic_grants = topic_grants;
        if keep == Keep::Nothing {
            self.vhosts[vhost].delayed.clear();
            self.add_built_in_exchanges(vhost);
        }
    }

    /// True if it replaced one of the same name.
    pub(crate) fn set_policy(
        &mut self,
        vhost: VhostId,
        level: Level,
        policy: Policy,
        cx: &mut Context,
    ) -> Result<bool> {
        let name = policy.name.clone();
        let new = Checked::new(policy, level)?;
        let replaced = self.vhosts[vhost].policies.insert(level, new.clone());
        self.rematch(vhost, cx, |subject, had| had.name(level) == Some(&name) || new.matches(subject));
        Ok(replaced)
    }

    /// True if there was one.
    pub(crate) fn clear_policy(&mut self, vhost: VhostId, level: Level, name: &str, cx: &mut Context) -> bool {
        let existed = self.vhosts[vhost].policies.remove(level, name);
        self.rematch(vhost, cx, |_, had| had.name(level) == Some(name));
        existed
    }

    /// Finds the policies again for each exchange and queue that a change may have affected.
    fn rematch(&mut self, vhost: VhostId, cx: &mut Context, is_affected: impl Fn(Subject<'_>, &Matched) -> bool) {
        let host = &self.vhosts[vhost];
        let changed = |subject: Subject<'_>, had: &Matched| {
            let matched = is_affected(subject, had).then(|| host.policies.matching(subject))?;
            (!matched.is_same_as(had)).then_some(matched)
        };
        for exchange in self.exchanges.values_mut().filter(|exchange| exchange.vhost == vhost) {
            if let Some(matched) = changed(Subject::Exchange(&exchange.spec.name), &exchange.policies) {
                exchange.configure(matched);
            }
        }
        for queue in self.queues.values_mut() {
            let common = &queue.common;
            if common.vhost == vhost
                && !common.is_reply_queue
                && let Some(matched) = changed(Subject::Queue(&common.spec.name, common.kind), &common.policies)
            {
                queue.configure(matched, cx);
            }
        }
        // A new consumer time-out holds for the deliveries that are out, too.
        let holding = cx.clients.channels.iter().filter(|(_, it)| it.vhost == vhost && it.unacked.len() > 0);
        for channel in holding.map(|(id, _)| id).collect::<Vec<_>>() {
            self.check_consumer_timeouts(channel, cx);
        }
    }
}
