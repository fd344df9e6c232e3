//! Pipelined publishes on a channel in confirm mode.

use std::{
    collections::VecDeque,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use lapin::{PublisherConfirm, options::ConfirmSelectOptions};

use super::{Channel, Publication, error::broker_error};
use crate::BrokerError;

/// A publish's number, and whether the broker acked it.
type Confirm = (u64, Result<bool, BrokerError>);

#[doc(hidden)]
pub struct ConfirmChannel {
    channel: Channel,
    /// Writes finish in order, so only the first is polled.
    writing: VecDeque<(u64, BoxFuture<'static, lapin::Result<PublisherConfirm>>)>,
    confirming: FuturesUnordered<Numbered>,
}

struct Numbered(u64, PublisherConfirm);

impl Future for Numbered {
    type Output = Confirm;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Confirm> {
        let result = ready!(self.1.poll_unpin(cx));
        Poll::Ready((self.0, result.map(|confirmation| confirmation.is_ack()).map_err(broker_error)))
    }
}

impl ConfirmChannel {
    pub async fn new(channel: Channel) -> Result<Self, BrokerError> {
        channel.call(channel.0.inner.confirm_select(ConfirmSelectOptions::default())).await?;
        Ok(Self { channel, writing: VecDeque::new(), confirming: FuturesUnordered::new() })
    }

    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    /// Queues the frames without waiting. After an error nothing was sent.
    pub fn publish(&mut self, number: u64, publication: &Publication) -> Result<(), BrokerError> {
        if !self.channel.is_open() {
            return Err(BrokerError::Disconnected("the channel is closed".into()));
        }
        let mut write = self.channel.write(publication)?;
        if let Some(result) = (&mut write).now_or_never() {
            write = std::future::ready(result).boxed();
        }
        self.writing.push_back((number, write));
        Ok(())
    }

    /// The next confirm, in the broker's order.
    pub fn poll_confirm(&mut self, cx: &mut Context<'_>) -> Poll<Confirm> {
        while let Some((number, write)) = self.writing.front_mut() {
            let (number, Poll::Ready(written)) = (*number, write.poll_unpin(cx)) else { break };
            self.writing.pop_front();
            match written {
                Ok(confirm) => self.confirming.push(Numbered(number, confirm)),
                Err(error) => return Poll::Ready((number, Err(broker_error(error)))),
            }
        }
        ready!(self.confirming.poll_next_unpin(cx)).map_or(Poll::Pending, Poll::Ready)
    }
}
