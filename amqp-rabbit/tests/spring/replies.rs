//! Requests and replies.

use amqp_rabbit::prelude::*;
use serde_json::json;

use crate::{peer::with_spring, support::*};

const ANSWERS: &str = "answers";

#[rabbit_listener(bind(queue = RUST), send_to = "results/done")]
async fn next_order(Payload(request): Payload<Order>) -> Payload<Order> {
    Payload(order(request.id + 1))
}

fn typed(template: RabbitTemplate) -> RabbitTemplate {
    template.with_converters(Converters::new().with_type_id::<Order>(ORDER_CLASS))
}

/// Where replies go that name an exchange, and where those go that nobody asked for.
fn reply_routes() -> Topology {
    route("replies", "mine", ANSWERS).with(route("results", "done", "results"))
}

/// The default of 5 s is too short for a JVM on a busy machine.
const PATIENCE: Duration = Duration::from_secs(30);

#[test]
fn spring_calls_us_by_each_kind_of_reply_address() {
    with_spring(async |rabbit, spring| {
        let app = rabbit.app().topology(reply_routes()).configure_template(typed);
        rabbit.start(app.listener(next_order::listener())).await?;
        for mut call in [
            json!({}),
            json!({"temporaryReplyQueue": true}),
            json!({"replyQueue": ANSWERS}),
            json!({"replyQueue": ANSWERS, "replyAddress": "replies/mine"}),
        ] {
            (call["body"], call["format"]) = (java_order(1), jackson());
            assert_eq!(spring.call(RUST, call.clone()).await?["body"], java_order(2), "{call}");
        }
        rabbit.expect_nothing("results").await;
        Ok(())
    });
}

#[test]
fn we_call_spring_by_direct_reply_to_and_by_a_named_queue() {
    with_spring(async |rabbit, spring| {
        rabbit.admin().declare(QueueBuilder::durable(ANSWERS)).await?;
        spring.listen(JAVA, "echoOrders", json!({"format": {"converter": "json", "compress": "gzip"}})).await?;
        for template in [rabbit.template(), rabbit.template().with_reply_queue(ANSWERS)] {
            let call = |id| template.convert_send_and_receive::<Vec<Order>>("", JAVA, &[order(id)]).timeout(PATIENCE);
            let replies = futures::future::try_join_all((0..20).map(|id| call(id).into_future())).await?;
            assert_eq!(replies, Vec::from_iter((0..20).map(|id| vec![order(id)])));
        }

        let request = rabbit.template().converters().encode(&[order(1)])?;
        let reply = rabbit.template().send_and_receive("", JAVA, request).timeout(PATIENCE).await?;
        assert_eq!(text_header(&reply, "__ContentTypeId__").as_deref(), Some(ORDER_CLASS));
        Ok(())
    });
}

/// A request's `reply_to` and `correlation_id`, then the queue and `correlation_id` of its reply. Its id is `m-1`.
const ADDRESSING: [(Option<&str>, Option<&str>, &str, &str); 4] = [
    (Some(ANSWERS), Some("c-1"), ANSWERS, "c-1"),
    (Some("/answers"), None, ANSWERS, "m-1"),
    (Some("replies/mine"), Some("c-1"), ANSWERS, "c-1"),
    (None, None, "results", "m-1"),
];

#[test]
fn we_address_a_reply_to_spring() {
    with_spring(async |rabbit, spring| {
        let shout = Listener::new(async |text: String| text.to_uppercase()).send_to("results/done");
        serve(&rabbit, RUST, shout.declare(reply_routes())).await?;
        for (reply_to, id, queue, reply_id) in ADDRESSING {
            let properties = json!({"replyTo": reply_to, "correlationId": id, "messageId": "m-1"});
            spring.send(RUST, json!({"body": java_text("thé"), "properties": properties})).await?;
            let reply = spring.receive(queue).await?;
            assert_eq!((&reply["body"], &reply["correlationId"]), (&java_text("THÉ"), &json!(reply_id)));
        }
        Ok(())
    });
}

#[test]
fn spring_addresses_a_reply_to_us_in_the_same_way() {
    with_spring(async |rabbit, spring| {
        rabbit.admin().declare(reply_routes()).await?;
        spring.listen(JAVA, "sendTo", json!({"sendTo": "results/done"})).await?;
        for (reply_to, id, queue, reply_id) in ADDRESSING {
            let mut request = Message::text("thé").with_message_id("m-1");
            request.properties.reply_to = reply_to.map(String::from);
            request.properties.correlation_id = id.map(String::from);
            rabbit.template().send("", JAVA, request).await?;
            let reply = rabbit.expect_message(queue).await;
            assert_eq!(reply.body, "thé");
            assert_eq!(reply.properties.correlation_id.as_deref(), Some(reply_id));
        }
        Ok(())
    });
}

#[test]
fn a_text_reply_is_bytes_to_springs_json_template_and_a_json_string_is_text() {
    with_spring(async |rabbit, spring| {
        serve(&rabbit, "plain", Listener::new(async |text: String| text)).await?;
        serve(&rabbit, "json", Listener::new(async |text: String| Payload(json!(text)))).await?;
        let call = json!({"body": java_text("tea"), "format": jackson()});
        assert_eq!(spring.call("plain", call.clone()).await?["body"], java("bytes", b"tea"));
        assert_eq!(spring.call("json", call).await?["body"], java_text("tea"));
        Ok(())
    });
}

#[test]
fn our_error_reaches_a_spring_caller_as_a_marked_reply() {
    with_spring(async |rabbit, spring| {
        serve(&rabbit, RUST, Listener::new(async || Err::<String, _>(HandlerError::reply("sold out")))).await?;
        let reply = spring.call(RUST, json!({"body": java_text("tea")})).await?;
        assert_eq!(reply["headers"]["x-remote-error"], java_text("sold out"));
        Ok(())
    });
}

#[test]
fn a_caller_that_tracks_its_confirms_gets_its_request_echoed() {
    with_spring(async |rabbit, spring| {
        let correlated = [
            format!("--spring.rabbitmq.addresses={}", rabbit.url()),
            "--spring.rabbitmq.publisher-confirm-type=correlated".into(),
            "--spring.rabbitmq.publisher-returns=true".into(),
        ];
        spring.boot(&correlated).await?;
        serve(&rabbit, RUST, Listener::new(async |request: Message| request)).await?;
        let user = rabbit.config().connection.credentials.username;
        let call = json!({"body": java_text("tea"), "properties": {"userId": user}});
        let reply = spring.call(RUST, call).await?;
        assert_eq!(reply["body"], java_text("tea"));
        assert_eq!(reply["headers"]["spring_returned_message_correlation"]["type"], "string", "{reply}");
        assert_eq!(reply["userId"], json!(null));
        Ok(())
    });
}
