use tokio::sync::oneshot;

use super::BrokerHandle;
use super::Effect::Change;
use crate::server::Command;
use crate::wire::Close;
use crate::{ConfirmMode, Keep, Link, Stage};

/// Faults. Those that give a number say how many open connections, channels or consumers they hit.
impl BrokerHandle {
    /// Cuts every connection with no AMQP close, as a crash would. Unacked messages go back to their queues.
    pub async fn drop_connections(&self) -> usize {
        self.call(Change, |engine| engine.drop_connections(|_| true)).await
    }

    /// Cuts the connection with this [id](crate::ConnectionInfo::id). False if there is none.
    pub async fn drop_connection(&self, id: u64) -> bool {
        self.call(Change, move |engine| engine.drop_connections(|it| it.serial == id)).await > 0
    }

    /// Sends every connection a `connection.close`. An operator's close has the code 320.
    pub async fn close_connections(&self, code: u16, reason: &str) -> usize {
        let reason = reason.to_owned();
        self.call(Change, move |engine| engine.close_connections(|_| true, Close { code, reason: &reason })).await
    }

    /// Sends the connection with this id a `connection.close`. False if there is none.
    pub async fn close_connection(&self, id: u64, code: u16, reason: &str) -> bool {
        let reason = reason.to_owned();
        self.call(Change, move |engine| engine.close_connections(|it| it.serial == id, Close { code, reason: &reason }))
            .await
            > 0
    }

    /// Stops reading from and writing to the present connections, as a broken network would. New ones work.
    ///
    /// The sockets stay open. The broker gives up a muted connection's queues and deliveries when it misses its heartbeats.
    pub async fn mute_connections(&self) -> usize {
        self.call(Change, |engine| engine.mute_connections(|_| true)).await
    }

    /// Mutes the connection with this id. False if there is none.
    pub async fn mute_connection(&self, id: u64) -> bool {
        self.call(Change, move |engine| engine.mute_connections(|it| it.serial == id)).await > 0
    }

    /// From now on, mutes each connection that reaches `stage`.
    pub async fn mute_at(&self, stage: Stage) {
        self.call(Change, move |engine| engine.cx.clients.mute_at = Some(stage)).await;
    }

    /// Undoes all muting. What was held up in either direction then flows.
    pub async fn unmute_connections(&self) {
        self.call(Change, |engine| engine.unmute_connections()).await;
    }

    /// From now on, closes each new socket before a byte is sent. The port stays reserved, and open connections go on.
    pub async fn refuse_connections(&self) {
        self.call(Change, |engine| engine.cx.clients.is_refusing = true).await;
    }

    /// Undoes [`refuse_connections`](Self::refuse_connections).
    pub async fn accept_connections(&self) {
        self.call(Change, |engine| engine.cx.clients.is_refusing = false).await;
    }

    /// Closes one channel with a reply code. False if it is not open.
    pub async fn close_channel(&self, connection: u64, number: u16, code: u16) -> bool {
        self.call(Change, move |engine| engine.close_numbered_channel(connection, number, code)).await > 0
    }

    /// Closes, with a reply code, each channel that consumes `queue`.
    pub async fn close_consumer_channels(&self, queue: &str, code: u16) -> usize {
        let queue = queue.to_owned();
        self.in_vhost(Change, move |engine, vhost| engine.close_consumer_channels(vhost, &queue, code)).await
    }

    /// Closes, with a reply code, each channel that has published. Confirms that were held back are lost.
    pub async fn close_publisher_channels(&self, code: u16) -> usize {
        self.in_vhost(Change, move |engine, vhost| engine.close_publisher_channels(vhost, code)).await
    }

    /// Sends `basic.cancel` to each consumer of `queue`. Their deliveries can still be settled.
    pub async fn cancel_consumers(&self, queue: &str) -> usize {
        let queue = queue.to_owned();
        self.in_vhost(Change, move |engine, vhost| engine.cancel_consumers(vhost, &queue, None)).await
    }

    /// Sends `basic.cancel` to the consumer of `queue` with this tag. False if there is none.
    pub async fn cancel_consumer(&self, queue: &str, tag: &str) -> bool {
        let (queue, tag) = (queue.to_owned(), tag.to_owned());
        self.in_vhost(Change, move |engine, vhost| engine.cancel_consumers(vhost, &queue, Some(&tag))).await > 0
    }

    /// Raises or clears a resource alarm. While it lasts, a connection is blocked at its next publish.
    pub async fn set_alarm(&self, raised: bool) {
        self.call(Change, move |engine| engine.cx.clients.alarm.is_forced = raised).await;
    }

    /// Sets the round trip and the bandwidth, for open connections too. `Link::default()` undoes it.
    ///
    /// Bytes that are on their way arrive when they would have. The controls and the HTTP API are not slowed down.
    pub async fn set_link(&self, link: Link) {
        let (done, is_set) = oneshot::channel();
        _ = self.commands.send(Command::SetLink(link, done));
        _ = is_set.await;
    }

    /// Sets how publishes are confirmed, and sends in that manner any confirms that were held back.
    pub async fn set_confirm_mode(&self, mode: ConfirmMode) {
        self.call(Change, move |engine| engine.set_confirm_mode(mode)).await;
    }

    /// Discards and nacks the next `count` publishes that ask for a confirm.
    pub async fn nack_next(&self, count: usize) {
        self.call(Change, move |engine| engine.cx.clients.confirming.nacks = count).await;
    }

    /// Closes every connection with code 320, forgets what `keep` leaves out, and goes on at the same address.
    ///
    /// For an outage that lasts, [refuse connections](Self::refuse_connections) first.
    pub async fn restart(&self, keep: Keep) {
        self.call(Change, move |engine| engine.restart(keep)).await;
    }
}
