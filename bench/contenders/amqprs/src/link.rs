use amqprs::BasicProperties;
use amqprs::channel::{
    BasicAckArguments, BasicConsumeArguments, BasicPublishArguments, BasicQosArguments, Channel, ConsumerMessage,
};
use amqprs::connection::{Connection, OpenConnectionArguments};
use anyhow::{Context, Result};
use bench_harness::{ACK_EVERY, Job, Order, PREFETCH};
use tokio::sync::mpsc::UnboundedReceiver;

pub type Deliveries = UnboundedReceiver<ConsumerMessage>;

/// A connection with one channel.
pub struct Link {
    connection: Connection,
    pub channel: Channel,
}

impl Link {
    pub async fn open(job: &Job) -> Result<Self> {
        let arguments = OpenConnectionArguments::new("127.0.0.1", job.port, "guest", "guest");
        let connection = Connection::open(&arguments).await?;
        let channel = connection.open_channel(None).await?;
        Ok(Self { connection, channel })
    }

    /// The broker does the work of confirming, if the job asks for it, and nothing waits for that.
    pub async fn for_calls(job: &Job) -> Result<Self> {
        let link = Self::open(job).await?;
        if job.confirms_calls() {
            link.channel.confirm_select(Default::default()).await?;
        }
        Ok(link)
    }

    pub async fn subscribe(&self, queue: &str) -> Result<Deliveries> {
        self.channel.basic_qos(BasicQosArguments::new(0, PREFETCH, false)).await?;
        Ok(self.channel.basic_consume_rx(BasicConsumeArguments::new(queue, "")).await?.1)
    }

    pub async fn publish(&self, key: &str, body: Vec<u8>, mut properties: BasicProperties) -> Result<()> {
        properties.with_content_type("application/json").with_persistence(true);
        Ok(self.channel.basic_publish(properties, body, BasicPublishArguments::new("", key)).await?)
    }

    /// Acknowledges all deliveries so far, if this one ends a batch or the job.
    pub async fn settle(&self, message: &ConsumerMessage, job: &Job) -> Result<()> {
        let tag = message.deliver.as_ref().context("a delivery has no tag")?.delivery_tag();
        if tag % ACK_EVERY == 0 || tag == job.total() {
            self.channel.basic_ack(BasicAckArguments::new(tag, true)).await?;
        }
        Ok(())
    }

    pub async fn close(&self) -> Result<()> {
        self.channel.clone().close().await?;
        Ok(self.connection.clone().close().await?)
    }
}

pub async fn receive(deliveries: &mut Deliveries) -> Result<(ConsumerMessage, Order)> {
    let message = deliveries.recv().await.context("the consumer was cancelled")?;
    let order = serde_json::from_slice(message.content.as_deref().unwrap_or_default())?;
    Ok((message, order))
}
