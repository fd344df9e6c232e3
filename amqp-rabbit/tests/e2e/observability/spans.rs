use std::{collections::BTreeMap, fmt::Debug};

use amqp_rabbit::{prelude::*, test::*};
use tracing::{
    Subscriber,
    field::{Field, Visit},
    span::{Attributes, Id, Record},
};
use tracing_subscriber::{Layer, layer::Context, prelude::*, registry::LookupSpan};

use super::passed_alone;
use crate::listening::support::*;

/// A span's fields, with its name and its parent's.
#[derive(Debug, Default)]
struct Fields(BTreeMap<&'static str, String>);

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.0.insert(field.name(), format!("{value:?}").trim_matches('"').to_owned());
    }
}

struct Closed(Tell<Fields>);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Closed {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let (span, mut fields) = (context.span(id).unwrap(), Fields::default());
        attributes.record(&mut fields);
        fields.0.insert("name", span.name().into());
        fields.0.extend(span.parent().map(|parent| ("parent", parent.name().into())));
        span.extensions_mut().insert(fields);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        values.record(context.span(id).unwrap().extensions_mut().get_mut::<Fields>().unwrap());
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        self.0.tell(context.span(&id).unwrap().extensions_mut().remove().unwrap());
    }
}

/// Waits for a closed span that has all of `wanted`.
async fn assert_span(closed: &mut Vec<Fields>, closing: &mut Seen<Fields>, wanted: &[(&str, &str)]) {
    let fits = |span: &Fields| wanted.iter().all(|(name, value)| span.0.get(name).is_some_and(|it| it == value));
    while !closed.iter().any(fits) {
        println!("no span with {wanted:?} yet");
        closed.push(closing.next().await);
    }
}

#[rabbit_test]
async fn spans_follow_the_messaging_conventions(rabbit: Rabbit) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK, retry = quick(2))]
    async fn audit(info: DeliveryInfo, template: RabbitTemplate) -> anyhow::Result<&'static str> {
        anyhow::ensure!(info.attempt == 2, "not yet");
        template.convert_and_send("", "audit", "seen").await?;
        Ok("done")
    }

    if passed_alone(module_path!(), "spans_follow_the_messaging_conventions") {
        return Ok(());
    }
    let (tell, mut closing) = probe();
    tracing_subscriber::registry().with(Closed(tell)).init();
    let topology = Topology::new()
        .with(QueueBuilder::durable("audit"))
        .with(BindingBuilder::bind(WORK).to("amq.direct").with("go"));
    let app = app(&rabbit).topology(topology).listener(audit::listener()).start().await?;
    let template = app.template();
    soon(template.send_and_receive("amq.direct", "go", json(1).with_message_id("m-1")).timeout(HOUR)).await?;
    template.convert_and_send("amq.direct", "unbound", &1).await.unwrap_err();
    template.receive("audit").await?;

    let closed = &mut Vec::new();
    let mut expect = async |wanted| assert_span(closed, &mut closing, wanted).await;
    expect(&[
        ("name", "send"),
        ("otel.name", "send amq.direct"),
        ("otel.kind", "client"),
        ("messaging.system", "rabbitmq"),
        ("messaging.operation.type", "send"),
        ("messaging.destination.name", "amq.direct"),
        ("messaging.rabbitmq.destination.routing_key", "go"),
        ("messaging.message.id", "m-1"),
    ])
    .await;
    expect(&[
        ("name", "process"),
        ("otel.name", "process work"),
        ("otel.kind", "consumer"),
        ("messaging.system", "rabbitmq"),
        ("messaging.operation.type", "process"),
        ("messaging.destination.name", "work"),
        ("messaging.rabbitmq.destination.routing_key", "go"),
        ("messaging.message.id", "m-1"),
        ("listener", "audit"),
        ("attempt", "2"),
    ])
    .await;
    expect(&[("name", "process"), ("attempt", "1"), ("otel.status_code", "error"), ("error.type", "error")]).await;
    expect(&[("otel.name", "send amq.default"), ("otel.kind", "producer"), ("parent", "process")]).await;
    expect(&[("name", "send"), ("otel.status_code", "error"), ("error.type", "unroutable")]).await;
    expect(&[("name", "receive"), ("otel.name", "receive audit"), ("messaging.operation.type", "receive")]).await;
    Ok(())
}
