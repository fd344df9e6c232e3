//! Waiting until the apps have nothing left to do.

use std::time::Duration;

use futures::future::join_all;

use super::{Rabbit, waiting::Pauses};

/// RabbitMQ tells no client when it has finished dead-lettering or requeueing a message.
const BROKER_MOVE_TIME: Duration = Duration::from_millis(200);

impl Rabbit {
    /// Waits until the apps from [`start`](Self::start) and [`adopt`](Self::adopt) have handled every message: the
    /// queues of their running listeners are empty, no handler runs or waits for a retry, and every send is confirmed.
    ///
    /// That includes what the handlers send on to one another. It does not include messages that wait out a delay or a
    /// TTL at the broker: call [`advance`](super::BrokerHandle::advance), and then this again.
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
            join_all(apps.iter().map(|app| app.idle())).await;
            let probes = join_all(apps.iter().map(|app| app.probe())).await.concat();
            let drained = probes.iter().all(|probe| probe.is_some_and(|probe| probe.drained));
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
