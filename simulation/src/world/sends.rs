//! Each way to send.

use amqp_rabbit::{Message, RabbitTemplate, SendBuilder};

use super::{World, setup::WORK};
use crate::{
    ledger::Outcome,
    scenario::{Behaviour, Cancel, Id, Manner, Route},
    story::tell,
};

const PERSISTENT: u8 = 2;

impl World {
    pub(super) async fn send(&self, instance: Option<usize>, manner: Manner, ids: &[Id], cancel: Option<Cancel>) {
        let (process, template) = match instance.and_then(|number| self.instances[number].app()) {
            Some((process, app)) => (process, app.template()),
            None => (self.client_process.clone(), self.client.clone()),
        };
        let sends = async {
            match manner {
                Manner::OneByOne => self.send_one_by_one(&template, ids).await,
                Manner::SendAll => self.send_all(&template, ids).await,
                Manner::Enqueued => self.enqueue(&template, ids).await,
                Manner::Packed => self.send_packed(&template, ids).await,
                Manner::Committed | Manner::RolledBack => self.send_in_transaction(&template, ids, manner).await,
                Manner::ByOperator => self.put_in_queue(ids).await,
            }
        };
        self.call(&process, format!("{manner:?} {ids:?}"), cancel, sends).await;
    }

    fn body(&self, id: Id) -> Vec<u8> {
        let plan = self.scenario.message(id);
        let start = if plan.behaviour == Behaviour::IsUndecodable { "?".into() } else { id.to_string() };
        let mut body = vec![0; plan.size];
        body[..start.len()].copy_from_slice(start.as_bytes());
        body
    }

    fn begin_send(&self, template: &RabbitTemplate, id: Id) -> SendBuilder {
        self.ledger().begin_send(id, None);
        let queue = self.scenario.queue_of(id).name;
        let (exchange, key) = match self.scenario.message(id).route {
            Route::Routable => (WORK, queue),
            Route::UnboundKey => (WORK, "unbound"),
            Route::MissingExchange => ("missing", queue),
        };
        let send = template.send(exchange, key, Message::new(self.body(id))).message_id(id.to_string());
        send.delay(self.scenario.message(id).delay.unwrap_or_default())
    }

    async fn send_one_by_one(&self, template: &RabbitTemplate, ids: &[Id]) {
        for &id in ids {
            let result = self.begin_send(template, id).await;
            self.ledger().end_send(id, &result);
        }
    }

    async fn send_all(&self, template: &RabbitTemplate, ids: &[Id]) {
        let sends: Vec<_> = ids.iter().map(|&id| self.begin_send(template, id)).collect();
        for (&id, result) in ids.iter().zip(template.send_all(sends).await) {
            self.ledger().end_send(id, &result);
        }
    }

    async fn enqueue(&self, template: &RabbitTemplate, ids: &[Id]) {
        let mut pending = Vec::new();
        for &id in ids {
            pending.push((id, self.begin_send(template, id).enqueue().await));
        }
        for (id, outcome) in pending {
            let result = outcome.await;
            self.ledger().end_send(id, &result);
        }
    }

    async fn send_packed(&self, template: &RabbitTemplate, ids: &[Id]) {
        for &id in ids {
            self.ledger().begin_send(id, None);
        }
        let parts = ids.iter().map(Id::to_string);
        let send = template.convert_and_send_batch(WORK, self.scenario.queue_of(ids[0]).name, parts);
        let result = send.message_id(ids[0].to_string()).await;
        for &id in ids {
            self.ledger().end_send(id, &result);
        }
    }

    async fn send_in_transaction(&self, template: &RabbitTemplate, ids: &[Id], manner: Manner) {
        let mut transaction = match template.transaction().await {
            Ok(transaction) => transaction,
            Err(error) => return tell!("cannot begin a transaction: {error}"),
        };
        for &id in ids {
            let send = self.begin_send(template, id);
            self.ledger().begin_send(id, Some(Outcome::Uncommitted));
            if let Err(error) = transaction.add(send).await {
                return tell!("cannot add {id} to the transaction: {error}");
            }
        }
        if manner == Manner::RolledBack {
            return transaction.rollback().await;
        }
        for &id in ids {
            self.ledger().begin_send(id, None);
        }
        let result = transaction.commit().await;
        for &id in ids {
            self.ledger().end_send(id, &result);
        }
    }

    async fn put_in_queue(&self, ids: &[Id]) {
        for &id in ids {
            let mut message = amqp_broker::Message::new(WORK, self.scenario.queue_of(id).name, self.body(id));
            message.properties.message_id = Some(id.to_string());
            message.properties.delivery_mode = Some(PERSISTENT);
            self.broker.publish(message).await.expect("the operator can publish");
            self.ledger().begin_send(id, Some(Outcome::Confirmed));
        }
    }
}
