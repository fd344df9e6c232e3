//! The topology methods of a channel.

use lapin::{
    ExchangeKind,
    options::{ExchangeDeclareOptions, QueueDeclareOptions},
    types::{AMQPValue, DecimalValue, FieldTable},
};

use super::{Channel, short};
use crate::{Binding, BrokerError, Destination, Exchange, Queue, QueueInfo, Table, Value};

/// Room for the rest of a method frame: three names of 255 bytes and some flags.
const METHOD_OVERHEAD: usize = 1024;

impl Channel {
    pub(crate) async fn declare_exchange(&self, exchange: &Exchange, passive: bool) -> Result<(), BrokerError> {
        let Exchange { durable, auto_delete, internal, .. } = *exchange;
        let options = ExchangeDeclareOptions { passive, durable, auto_delete, internal, nowait: false };
        let kind = ExchangeKind::Custom(short("exchange type", exchange.kind.as_str())?.into());
        let (name, arguments) = (short("exchange name", &exchange.name)?, self.arguments(&exchange.arguments)?);
        self.call(self.0.inner.exchange_declare(name, kind, options, arguments)).await
    }

    pub(crate) async fn declare_queue(&self, queue: &Queue) -> Result<(), BrokerError> {
        let Queue { durable, exclusive, auto_delete, .. } = *queue;
        let options = QueueDeclareOptions { passive: false, durable, exclusive, auto_delete, nowait: false };
        let (name, arguments) = (short("queue name", &queue.name)?, self.arguments(&queue.arguments)?);
        self.call(self.0.inner.queue_declare(name, options, arguments)).await.map(drop)
    }

    pub async fn queue_info(&self, name: &str) -> Result<QueueInfo, BrokerError> {
        let options = QueueDeclareOptions::default().passive();
        let queue = self.call(self.0.inner.queue_declare(queue_name(name)?, options, FieldTable::default())).await?;
        Ok(QueueInfo { name: name.into(), messages: queue.message_count(), consumers: queue.consumer_count() })
    }

    /// Adds the binding, or with `bound` false removes it.
    pub(crate) async fn set_binding(&self, binding: &Binding, bound: bool) -> Result<(), BrokerError> {
        let (source, key) = (short("exchange name", &binding.source)?, short("routing key", &binding.routing_key)?);
        let (channel, arguments) = (&self.0.inner, self.arguments(&binding.arguments)?);
        match (&binding.destination, bound) {
            (Destination::Queue(name), true) => {
                self.call(channel.queue_bind(queue_name(name)?, source, key, Default::default(), arguments)).await
            }
            (Destination::Queue(name), false) => {
                self.call(channel.queue_unbind(queue_name(name)?, source, key, arguments)).await
            }
            (Destination::Exchange(name), true) => {
                let name = short("exchange name", name)?;
                self.call(channel.exchange_bind(name, source, key, Default::default(), arguments)).await
            }
            (Destination::Exchange(name), false) => {
                let name = short("exchange name", name)?;
                self.call(channel.exchange_unbind(name, source, key, Default::default(), arguments)).await
            }
        }
    }

    pub(crate) async fn delete_exchange(&self, name: &str) -> Result<(), BrokerError> {
        self.call(self.0.inner.exchange_delete(short("exchange name", name)?, Default::default())).await
    }

    pub(crate) async fn delete_queue(&self, name: &str) -> Result<u32, BrokerError> {
        self.call(self.0.inner.queue_delete(queue_name(name)?, Default::default())).await
    }

    pub(crate) async fn purge_queue(&self, name: &str) -> Result<u32, BrokerError> {
        self.call(self.0.inner.queue_purge(queue_name(name)?, Default::default())).await
    }

    /// lapin fails the connection on a method frame that is too large.
    fn arguments(&self, table: &Table) -> Result<FieldTable, BrokerError> {
        let mut encoded = Vec::new();
        crate::wire::write_table(&mut encoded, table, 0).map_err(BrokerError::Invalid)?;
        if encoded.len() + METHOD_OVERHEAD > self.0.frame_max {
            return Err(BrokerError::Invalid(format!(
                "the arguments are {} bytes, too many for a frame",
                encoded.len()
            )));
        }
        field_table(table)
    }
}

/// To the broker, an empty name means the queue that the channel declared last.
fn queue_name(name: &str) -> Result<lapin::types::ShortString, BrokerError> {
    if name.is_empty() {
        Err(BrokerError::Invalid("the queue name is empty".into()))
    } else {
        short("queue name", name)
    }
}

pub(super) fn field_table(table: &Table) -> Result<FieldTable, BrokerError> {
    let mut fields = FieldTable::default();
    for (name, value) in table.iter() {
        fields.insert(short("argument name", name)?, field(value)?);
    }
    Ok(fields)
}

fn field(value: &Value) -> Result<AMQPValue, BrokerError> {
    Ok(match *value {
        Value::Bool(value) => AMQPValue::Boolean(value),
        Value::I8(value) => AMQPValue::ShortShortInt(value),
        Value::U8(value) => AMQPValue::ShortShortUInt(value),
        Value::I16(value) => AMQPValue::ShortInt(value),
        Value::U16(value) => AMQPValue::ShortUInt(value),
        Value::I32(value) => AMQPValue::LongInt(value),
        Value::U32(value) => AMQPValue::LongUInt(value),
        Value::I64(value) => AMQPValue::LongLongInt(value),
        Value::F32(value) => AMQPValue::Float(value),
        Value::F64(value) => AMQPValue::Double(value),
        Value::Decimal { scale, value } => {
            AMQPValue::DecimalValue(DecimalValue { scale, value: value.cast_unsigned() })
        }
        Value::String(ref text) => AMQPValue::LongString(text.as_str().into()),
        Value::BinaryString(ref bytes) => AMQPValue::LongString(bytes.clone().into()),
        Value::Bytes(ref bytes) => AMQPValue::ByteArray(bytes.clone().into()),
        Value::Timestamp(seconds) => AMQPValue::Timestamp(seconds),
        Value::Array(ref values) => {
            AMQPValue::FieldArray(values.iter().map(field).collect::<Result<Vec<_>, _>>()?.into())
        }
        Value::Table(ref table) => AMQPValue::FieldTable(field_table(table)?),
        Value::Void => AMQPValue::Void,
    })
}
