use super::BrokerHandle;
use crate::engine::{Conditions, Outcome};
use crate::{Binding, ControlError, ExchangeSpec, Message, QueueSpec, QueuedMessage};

/// Topology and messages. These follow the rules for clients, but need no right and may touch exclusive queues.
impl BrokerHandle {
    /// Declares an exchange.
    pub async fn declare_exchange(&self, exchange: ExchangeSpec) -> Result<(), ControlError> {
        self.act(None, |scope| scope.declare_exchange(exchange).map(drop)).await
    }

    /// Deletes an exchange with its bindings, if it exists.
    pub async fn delete_exchange(&self, name: &str) -> Result<(), ControlError> {
        let name = name.to_owned();
        self.act(None, move |scope| scope.delete_exchange(&name, false).map(drop)).await
    }

    /// Declares a queue, and gives its name.
    pub async fn declare_queue(&self, queue: QueueSpec) -> Result<String, ControlError> {
        self.act(None, |scope| scope.declare_shared_queue(queue)).await
    }

    /// Deletes a queue, if it exists, and cancels its consumers. Gives the number of messages that were ready.
    pub async fn delete_queue(&self, name: &str) -> Result<usize, ControlError> {
        let name = name.to_owned();
        self.act(None, move |scope| Ok(scope.delete_queue(&name, Conditions::default())?.unwrap_or(0))).await
    }

    /// Adds a binding, unless it exists.
    pub async fn bind(&self, binding: Binding) -> Result<(), ControlError> {
        self.act(None, |scope| scope.bind(binding)).await
    }

    /// Removes a binding, if it exists.
    pub async fn unbind(&self, binding: Binding) -> Result<(), ControlError> {
        self.act(None, |scope| scope.unbind(binding)).await
    }

    /// Publishes a message, even during an alarm. False if it matched no queue, or a full queue refused it.
    pub async fn publish(&self, message: Message) -> Result<bool, ControlError> {
        self.act(None, |scope| scope.publish(message)).await
    }

    /// Takes up to `count` ready messages out of `queue`, as acknowledged. If the call is cancelled, they are lost.
    ///
    /// It fails where `basic.get` does, as on a stream: use [`peek`](Self::peek) there.
    pub async fn get(&self, queue: &str, count: usize) -> Result<Vec<QueuedMessage>, ControlError> {
        let queue = queue.to_owned();
        let taken = self.act(None, move |scope| scope.get(&queue, count, Outcome::Ack)).await?;
        Ok(taken.into_iter().map(|(message, _)| message).collect())
    }

    /// Discards the ready messages of `queue`, and gives their number.
    pub async fn purge(&self, queue: &str) -> Result<usize, ControlError> {
        let queue = queue.to_owned();
        self.act(None, move |scope| scope.purge_queue(&queue)).await
    }
}
