//! What handlers can take as parameters.

use amqp_rabbit::{FromDelivery, NamedHeader, StartError, prelude::*, test::*};
use serde::{Deserialize, Serialize};

use crate::listening::support::*;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: u64,
    customer: String,
}

/// What a handler with one parameter of type `E` gets for `message`.
async fn extract<E: FromDelivery>(rabbit: &Rabbit, message: Message) -> anyhow::Result<E> {
    let (tell, mut seen) = probe::<E>();
    let listener = Listener::new(move |value: E| {
        tell.tell(value);
        std::future::ready(())
    })
    .queues(WORK);
    let app = app(rabbit).listener(listener).start().await?;
    rabbit.template().send("", WORK, message).await?;
    let value = seen.next().await;
    finish(rabbit, app).await.map(|()| value)
}

/// Why `message` is parked, at its first attempt, by a handler with one parameter of type `E`.
async fn refusal<E: FromDelivery>(rabbit: &Rabbit, message: Message) -> anyhow::Result<String> {
    let app = app(rabbit).listener(Listener::new(async |_: E| {}).queues(WORK)).start().await?;
    rabbit.template().send("", WORK, message.clone()).await?;
    let parked = take(rabbit, PARKED).await;
    assert_eq!((&parked.body, parked.header("retry-count")?), (&message.body, Some(1)));
    finish(rabbit, app).await.map(|()| reason(&parked))
}

#[rabbit_test]
async fn a_payload_is_read_from_json_of_any_content_type_that_means_it(rabbit: Rabbit) -> anyhow::Result<()> {
    let bare = Message::new(r#"{"id":7,"customer":"Zoë"}"#);
    let typed = |content_type| bare.clone().with_content_type(content_type);
    for message in [typed("application/json"), typed("application/vnd.shop+json; charset=utf-8"), bare.clone()] {
        let Payload(order) = extract::<Payload<Order>>(&rabbit, message).await?;
        assert_eq!(order, Order { id: 7, customer: "Zoë".into() });
    }
    Ok(())
}

#[rabbit_test]
async fn a_string_is_read_by_its_charset_and_a_json_string_is_unquoted(rabbit: Rabbit) -> anyhow::Result<()> {
    let gbk = Message::new(&b"\xc4\xe3\xba\xc3"[..]).with_content_type("text/plain").with_content_encoding("GBK");
    let quoted = Message::new("\"你好\"").with_content_type("application/json");
    for message in [Message::text("你好"), gbk, quoted] {
        assert_eq!(extract::<String>(&rabbit, message).await?, "你好");
    }
    Ok(())
}

#[rabbit_test]
async fn bytes_come_as_they_are_at_any_size(rabbit: Rabbit) -> anyhow::Result<()> {
    for body in [vec![], vec![0, 0xff, 0xfe], vec![7; 1 << 20]] {
        let (bytes, vec) = extract::<(Bytes, Vec<u8>)>(&rabbit, Message::new(body.clone())).await?;
        assert!(bytes == body && vec == body);
    }
    Ok(())
}

#[rabbit_test]
async fn the_message_its_properties_and_its_route_come_in_any_order(rabbit: Rabbit) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK)]
    async fn look(
        State(tell): State<Tell<(Message, MessageProperties, DeliveryInfo)>>,
        info: DeliveryInfo,
        message: Message,
        properties: MessageProperties,
    ) {
        tell.tell((message, properties, info));
    }

    let (tell, mut seen) = probe::<(Message, MessageProperties, DeliveryInfo)>();
    let binding = BindingBuilder::bind(WORK).to("amq.topic").with("order.*");
    let app = app(&rabbit).topology(binding).state(tell).listener(look::listener()).start().await?;
    let sent = Message::text("hi").with_message_id("m-1").with_app_id("shop").with_priority(3).with_header("a", 1);
    rabbit.template().send("amq.topic", "order.créé", sent.clone()).await?;

    let (message, properties, info) = seen.next().await;
    assert_eq!((&message, &properties), (&sent, &sent.properties));
    let mut expected = DeliveryInfo::new(WORK, "amq.topic", "order.créé");
    expected.delivery_tag = 1;
    assert_eq!(info, expected);
    finish(&rabbit, app).await
}

struct Tenant;

impl NamedHeader for Tenant {
    const NAME: &'static str = "tenant";
    type Value = u16;
}

#[rabbit_test]
async fn a_header_is_read_from_any_integer_width(rabbit: Rabbit) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK)]
    async fn look(
        #[header("tenant")] tenant: u16,
        #[header("region")] region: Option<String>,
        State(tell): State<Tell<(u16, Option<String>)>>,
    ) {
        tell.tell((tenant, region));
    }

    let (tell, mut seen) = probe::<(u16, Option<String>)>();
    let app = app(&rabbit).state(tell).listener(look::listener()).start().await?;
    let widths =
        [Value::I8(7), Value::U8(7), Value::I16(7), Value::U16(7), Value::I32(7), Value::U32(7), Value::I64(7)];
    for tenant in widths {
        rabbit.template().convert_and_send("", WORK, "hi").header("tenant", tenant).await?;
        assert_eq!(seen.next().await, (7, None));
    }
    rabbit.template().convert_and_send("", WORK, "hi").header("tenant", 8).header("region", "eu").await?;
    assert_eq!(seen.next().await, (8, Some("eu".into())));
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn what_does_not_fit_a_parameter_is_parked_without_a_retry(rabbit: Rabbit) -> anyhow::Result<()> {
    let partial = Message::new(r#"{"id":7}"#).with_content_type("application/json");
    assert_holds(refusal::<Payload<Order>>(&rabbit, partial).await?, "customer");
    let java = Message::new(&b"\xac\xed\0\x05"[..]).with_content_type("application/x-java-serialized-object");
    assert_holds(refusal::<Payload<Order>>(&rabbit, java).await?, "JSON");
    assert_holds(refusal::<String>(&rabbit, Message::new(&b"\xff\xfe\xfd"[..])).await?, "UTF");
    assert_holds(refusal::<Header<Tenant>>(&rabbit, json(1)).await?, "'tenant' is missing");
    assert_holds(refusal::<Header<Tenant>>(&rabbit, json(1).with_header("tenant", -1)).await?, "tenant");
    Ok(())
}

#[rabbit_test]
async fn an_extractor_of_the_users_reads_the_delivery(rabbit: Rabbit) -> anyhow::Result<()> {
    struct Size(usize);

    impl FromDelivery for Size {
        fn from_delivery(delivery: Delivery<'_>) -> Result<Self, HandlerError> {
            match delivery.message().body.len() {
                0 => Err(HandlerError::undecodable("empty")),
                size => Ok(Self(size)),
            }
        }
    }

    assert_eq!(extract::<Size>(&rabbit, Message::text("four")).await?.0, 4);
    assert_eq!(refusal::<Size>(&rabbit, Message::text("")).await?, "empty");
    Ok(())
}

#[rabbit_listener(queues = WORK)]
async fn forward(State(to): State<&'static str>, text: String, template: RabbitTemplate) -> Result<(), SendError> {
    template.convert_and_send("", to, &text).await
}

#[rabbit_test]
async fn a_listeners_state_stands_before_the_apps(rabbit: Rabbit) -> anyhow::Result<()> {
    let app = app(&rabbit).topology(QueueBuilder::durable("own")).state("shared");
    let app = app.listener(forward::listener().state("own")).start().await?;
    rabbit.template().convert_and_send("", WORK, "pass it on").await?;

    assert_eq!(take(&rabbit, "own").await.body, "pass it on");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn missing_state_fails_the_start_by_name(rabbit: Rabbit) -> anyhow::Result<()> {
    let error = app(&rabbit).state(String::new()).listener(forward::listener()).start().await.unwrap_err();
    assert!(matches!(error, StartError::MissingState { .. }));
    assert_holds(error.to_string(), "listener 'forward' takes State<&str>");
    Ok(())
}
