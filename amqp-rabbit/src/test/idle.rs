//! Waiting until the apps have nothing left to do.

use std::time::Duration;

use amqp_listener::Probe;
use amqp_template::SharedParts;
use futures::future::join_all;

use super::{Rabbit, TestApp, waiting::Pauses};

/// RabbitMQ tells no client when it has finished dead-lettering or requeueing a message.
const BROKER_MOVE_TIME: Duration = Duration::from_millis(200);
/// A longer pause is left for the test to advance over. No pause of a default `RetryPolicy` is longer.
const LONGEST_AWAITED_PAUSE: Duration = Duration::from_secs(10);
/// How often listeners that hold messages are asked whether they only wait for an advance.
const PROBE_INTERVAL: Duration = Duration::from_millis(2);

impl Rabbit {
    /// Waits until the apps from [`start`](Self::start) and [`adopt`](Self::adopt) have handled every message: the
    /// queues of their running listeners are empty, no handler runs or waits for a retry, and every send is confirmed.
    ///
    /// That includes what the handlers send on to one another. It does not include messages that wait out a delay or a
    /// TTL at the broker: call [`advance`](super::BrokerHandle::advance), and then this again. In a test that takes
    /// [`Broker`](super::Broker), the same goes for messages that are held up by a retry's pause, the circuit breaker
    /// or a batch's wait, if the whole pause is longer than 10 s.
    ///
    /// # Panics
    /// If no app was started, or this takes longer than [`within`](Self::within) allows.
    #[track_caller]
    pub fn idle(&self) -> impl Future<Output = ()> + Send {
        self.or_panic("the apps to handle all their messages".into(), async {
            if self.apps().is_empty() {
                return Err("no app was started with Rabbit::start or Rabbit::adopt".into());
            }
            self.settle().await;
            Ok(())
        })
    }

    /// Ends at the second of two equal rounds of probes that found no work. Whatever a handler sent before the first
    /// was confirmed between them, so the second would have found it.
    pub(super) async fn settle(&self) {
        let (mut before, mut pauses) = (None, Pauses::default());
        loop {
            let apps = self.apps();
            self.template().flush().await;
            join_all(apps.iter().map(wait_before_probe)).await;
            let probes = join_all(apps.iter().map(|app| app.probe())).await.concat();
            let drained = probes.iter().all(|probe| probe.is_some_and(is_idle));
            match (drained, before.as_ref() == Some(&probes)) {
                (true, true) => return,
                (true, false) if !self.is_bundled() && probes.iter().flatten().any(|probe| probe.has_given_back) => {
                    tokio::time::sleep(BROKER_MOVE_TIME).await;
                }
                // Another client has the queue's messages, or a handler works on after its ack.
                (false, true) => pauses.pause().await,
                (_, false) => {}
            }
            before = Some(probes);
        }
    }
}

async fn wait_before_probe(app: &TestApp) {
    let template = app.template();
    if !template.connections().config().clock.can_advance() {
        return app.idle().await;
    }
    // An app that waits for an advance keeps its messages, so `idle` may never return.
    let _ = tokio::time::timeout(PROBE_INTERVAL, app.idle()).await;
    template.flush().await;
}

fn is_idle(probe: Probe) -> bool {
    probe.drained || probe.waits_for.is_some_and(|pause| pause > LONGEST_AWAITED_PAUSE)
}
