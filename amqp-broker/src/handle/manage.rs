use super::Access::Change;
use super::BrokerHandle;
use crate::config::is_exactly;
use crate::wire::properties::check_short;
use crate::{Binding, ControlError, ExchangeSpec, Message, QueueSpec, QueuedMessage};

/// Topology and messages. These follow the rules for clients, but may also touch a connection's exclusive queues.
impl BrokerHandle {
    /// Creates a virtual host, unless it exists.
    pub async fn add_vhost(&self, name: &str) {
        let name = name.to_owned();
        self.call(Change, move |engine| engine.add_vhost(&name)).await;
    }

    /// Creates a user, or changes the password of one.
    pub async fn add_user(&self, name: &str, password: &str) {
        let (name, password) = (name.to_owned(), is_exactly(password.to_owned()));
        self.call(Change, |engine| engine.add_user(name, password)).await;
    }

    /// Declares an exchange.
    pub async fn declare_exchange(&self, exchange: ExchangeSpec) -> Result<(), ControlError> {
        self.try_in_vhost(Change, |engine, vhost| {
            check_short("the exchange name", &exchange.name)?;
            exchange.arguments.check()?;
            engine.declare_exchange(vhost, exchange)
        })
        .await
    }

    /// Deletes an exchange with its bindings, if it exists.
    pub async fn delete_exchange(&self, name: &str) -> Result<(), ControlError> {
        let name = name.to_owned();
        self.try_in_vhost(Change, move |engine, vhost| engine.delete_exchange(vhost, &name, false)).await
    }

    /// Declares a queue, and gives its name.
    pub async fn declare_queue(&self, queue: QueueSpec) -> Result<String, ControlError> {
        self.try_in_vhost(Change, |engine, vhost| {
            check_short("the queue name", &queue.name)?;
            queue.arguments.check()?;
            engine.declare_shared_queue(vhost, queue)
        })
        .await
    }

    /// Deletes a queue, if it exists, and cancels its consumers. Gives the number of messages that were ready.
    pub async fn delete_queue(&self, name: &str) -> Result<usize, ControlError> {
        let name = name.to_owned();
        self.try_in_vhost(Change, move |engine, vhost| engine.delete_queue(vhost, None, &name, [false; 2])).await
    }

    /// Adds a binding, unless it exists.
    pub async fn bind(&self, binding: Binding) -> Result<(), ControlError> {
        self.try_in_vhost(Change, |engine, vhost| {
            check_short("the routing key", &binding.routing_key)?;
            binding.arguments.check()?;
            engine.bind(vhost, None, binding)
        })
        .await
    }

    /// Removes a binding, if it exists.
    pub async fn unbind(&self, binding: Binding) -> Result<(), ControlError> {
        self.try_in_vhost(Change, |engine, vhost| engine.unbind(vhost, None, binding)).await
    }

    /// Publishes a message, even during an alarm. False if it matched no queue, or a full queue refused it.
    pub async fn publish(&self, message: Message) -> Result<bool, ControlError> {
        self.try_in_vhost(Change, |engine, vhost| engine.inject(vhost, message)).await
    }

    /// Takes up to `count` ready messages out of `queue`, as acknowledged. If the call is cancelled, they are lost.
    pub async fn get(&self, queue: &str, count: usize) -> Result<Vec<QueuedMessage>, ControlError> {
        let queue = queue.to_owned();
        self.try_in_vhost(Change, move |engine, vhost| engine.take_messages(vhost, &queue, count)).await
    }

    /// Discards the ready messages of `queue`, and gives their number.
    pub async fn purge(&self, queue: &str) -> Result<usize, ControlError> {
        let queue = queue.to_owned();
        self.try_in_vhost(Change, move |engine, vhost| engine.purge_queue(vhost, None, &queue)).await
    }
}
