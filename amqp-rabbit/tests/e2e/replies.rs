//! What becomes of a handler's return value.

use amqp_rabbit::{prelude::*, test::*};

use crate::listening::support::*;

/// 0 has no reply, and 13 fails.
#[rabbit_listener(queues = WORK, declare = ["replies", "results"].map(QueueBuilder::durable), retry = quick(2))]
async fn double(Payload(number): Payload<u32>, State(calls): State<Tell<u32>>) -> anyhow::Result<Option<u32>> {
    calls.tell(number);
    anyhow::ensure!(number != 13, "unlucky");
    Ok((number > 0).then_some(number * 2))
}

async fn doubling(rabbit: &Rabbit, options: fn(Listener) -> Listener) -> anyhow::Result<(RunningApp, Seen<u32>)> {
    let (tell, calls) = probe::<u32>();
    Ok((app(rabbit).state(tell).listener(options(double::listener())).start().await?, calls))
}

#[rabbit_test]
async fn a_reply_goes_to_reply_to_else_to_send_to(rabbit: Rabbit) -> anyhow::Result<()> {
    let (app, _) = doubling(&rabbit, |listener| listener.send_to("results")).await?;
    rabbit.admin().declare(BindingBuilder::bind("replies").to("amq.direct").with("a/b")).await?;

    for (request, queue) in [
        (json(1).with_reply_to("replies"), "replies"),
        (json(1).with_reply_to("/replies"), "replies"),
        (json(1).with_reply_to("amq.direct/a/b"), "replies"),
        (json(1).with_reply_to(""), "results"),
        (json(1), "results"),
    ] {
        rabbit.template().send("", WORK, json(0).with_properties(request.properties.clone())).await?;
        rabbit.template().send("", WORK, request).await?;
        assert_eq!(take(&rabbit, queue).await.body, "2");
    }
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_reply_carries_the_correlation_id_unchanged_or_else_the_message_id(rabbit: Rabbit) -> anyhow::Result<()> {
    let (app, _) = doubling(&rabbit, |listener| listener).await?;
    let request = json(1).with_reply_to("replies").with_message_id("m-1");
    // It stands for the bytes ff 00 80.
    let binary = "\u{10FFFF}\0\u{10FF80}";

    for (request, id) in [(request.clone().with_correlation_id(binary), binary), (request, "m-1")] {
        rabbit.template().send("", WORK, request).await?;
        assert_eq!(take(&rabbit, "replies").await.properties.correlation_id.as_deref(), Some(id));
    }
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn each_return_type_has_its_content_type(rabbit: Rabbit) -> anyhow::Result<()> {
    let custom = async || Message::new("<a/>").with_content_type("text/xml");
    for (listener, body, content_type) in [
        (Listener::new(async || "grüße".to_owned()), "grüße", "text/plain"),
        (Listener::new(async || b"raw".to_vec()), "raw", "application/octet-stream"),
        (Listener::new(async || Payload([1, 2])), "[1,2]", "application/json"),
        (Listener::new(async || anyhow::Ok("null")), "null", "text/plain"),
        (Listener::new(custom), "<a/>", "text/xml"),
    ] {
        let app = app(&rabbit).listener(listener.queues(WORK)).start().await?;
        let reply = soon(rabbit.template().send_and_receive("", WORK, json(1)).timeout(HOUR)).await?;
        assert_eq!((&reply.body[..], reply.properties.content_type.as_deref()), (body.as_bytes(), Some(content_type)));
        finish(&rabbit, app).await?;
    }
    Ok(())
}

#[rabbit_test]
async fn a_reply_with_nowhere_to_go_never_reruns_the_handler(rabbit: Rabbit) -> anyhow::Result<()> {
    let (app, mut calls) = doubling(&rabbit, |listener| listener).await?;
    for request in [json(1), json(2).with_reply_to("gone"), json(3).with_reply_to("no-exchange/key")] {
        rabbit.template().send("", WORK, request).await?;
    }
    rabbit.template().send("", WORK, json(4).with_reply_to("replies")).await?;

    assert_eq!(take(&rabbit, "replies").await.body, "8");
    finish(&rabbit, app).await?;
    assert_eq!(calls.so_far(), [1, 2, 3, 4]);
    Ok(())
}

#[rabbit_test]
async fn a_send_to_that_has_no_route_parks_the_request(rabbit: Rabbit) -> anyhow::Result<()> {
    let (app, mut calls) = doubling(&rabbit, |listener| listener.send_to("amq.direct/unbound")).await?;
    send(&rabbit, [1]).await;

    assert_holds(reason(&take(&rabbit, PARKED).await), "the handler succeeded, but its reply failed");
    assert_eq!(calls.so_far(), [1]);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn the_request_is_acked_only_when_its_reply_is_confirmed(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (app, mut calls) = doubling(&rabbit, |listener| listener.send_to("results")).await?;
    broker.set_confirm_mode(ConfirmMode::Nack).await;
    broker.publish(amqp_broker::Message::new("", WORK, "1")).await?;
    until_unhealthy(&app, "cannot send a reply").await;

    broker.set_confirm_mode(ConfirmMode::Withhold).await;
    until_depth(&rabbit, "results", 1).await;
    assert_eq!(broker.queue(WORK).await.unwrap().unacked, 1);
    broker.set_confirm_mode(ConfirmMode::Normal).await;
    finish(&rabbit, app).await?;
    assert_eq!(calls.so_far(), [1]);
    Ok(())
}

#[rabbit_test]
async fn replies_keep_the_order_of_their_requests_and_a_shutdown_flushes_them(rabbit: Rabbit) -> anyhow::Result<()> {
    let (app, mut calls) = doubling(&rabbit, |listener| listener.send_to("results")).await?;
    send(&rabbit, 20..70).await;
    calls.take(50).await;
    app.shutdown().await?;

    assert_eq!([depth(&rabbit, WORK).await, depth(&rabbit, "results").await], [0, 50]);
    for number in 20..70 {
        assert_eq!(take(&rabbit, "results").await.body, (number * 2).to_string());
    }
    Ok(())
}

#[rabbit_test]
async fn with_reply_errors_the_caller_gets_the_last_error_and_others_are_parked(rabbit: Rabbit) -> anyhow::Result<()> {
    let (app, mut calls) = doubling(&rabbit, |listener| listener.reply_errors(true)).await?;
    let answer = soon(rabbit.template().convert_send_and_receive::<u32>("", WORK, &13).timeout(HOUR)).await;
    assert!(matches!(answer, Err(RequestError::Remote(error)) if error.text() == "unlucky"));
    assert_eq!(calls.so_far(), [13, 13]);

    send(&rabbit, [13]).await;
    assert_eq!(reason(&take(&rabbit, PARKED).await), "unlucky");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_handler_in_manual_mode_replies_too(rabbit: Rabbit) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK)]
    async fn echo(message: Message, ack: Acknowledgment) -> anyhow::Result<Message> {
        ack.ack().await?;
        Ok(message)
    }

    let app = app(&rabbit).listener(echo::listener()).start().await?;
    let reply = soon(rabbit.template().send_and_receive("", WORK, json(1)).timeout(HOUR)).await?;
    assert_eq!((&reply.body[..], reply.properties.reply_to), (&b"1"[..], None));
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn an_error_with_no_caller_to_tell_is_parked(rabbit: Rabbit) -> anyhow::Result<()> {
    let (app, _) = doubling(&rabbit, |listener| listener.reply_errors(true)).await?;
    rabbit.template().send("", WORK, json(13).with_reply_to("")).await?;
    assert_holds(reason(&take(&rabbit, PARKED).await), "unlucky");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_post_processor_that_panics_on_a_reply_costs_no_worker(rabbit: Rabbit) -> anyhow::Result<()> {
    let picky = |reply: &mut Message| assert_ne!(reply.body, "2");
    let app = app(&rabbit).state(probe::<u32>().0).configure_template(move |template| template.before_publish(picky));
    let app = app.listener(double::listener().send_to("results")).start().await?;
    send(&rabbit, [1, 2]).await;
    assert_holds(reason(&take(&rabbit, PARKED).await), "a post-processor panicked");
    assert_eq!(take(&rabbit, "results").await.body, "4");
    finish(&rabbit, app).await
}
