//! Request/reply.

use amqp_rabbit::{prelude::*, test::*};
use anyhow::Result;

use crate::rig::*;

async fn double(Payload(number): Payload<u32>) -> Result<u32, HandlerError> {
    match number {
        13 => Err(HandlerError::reply(Unlucky { number })),
        14 => Err(HandlerError::fatal("out of stock")),
        _ => Ok(number * 2),
    }
}

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
struct Unlucky {
    number: u32,
}

impl std::fmt::Display for Unlucky {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} is unlucky", self.number)
    }
}

async fn serve(rabbit: &Rabbit) -> Result<TestApp> {
    let listener = Listener::new(double).queues("double").concurrency(8).reply_errors(true);
    Ok(rabbit.start(rabbit.app().topology(fanout("double")).listener(listener)).await?)
}

/// A caller that takes its replies by direct reply-to, and one that takes them from a queue.
async fn callers(config: RabbitConfig) -> Result<[RabbitTemplate; 2]> {
    let template = connect(config.reply_timeout(PATIENCE * 2), &["by hand", "replies", "unanswered"]).await?;
    Ok([template.clone(), template.with_reply_queue("replies")])
}

fn ask(caller: &RabbitTemplate, queue: &str, number: u32) -> tokio::task::JoinHandle<Result<u32, RequestError>> {
    tokio::spawn(caller.convert_send_and_receive("", queue, &number).into_future())
}

/// Replies as Spring does.
async fn reply(server: &RabbitTemplate, request: &Message, value: u32) -> Result<()> {
    let MessageProperties { reply_to: Some(reply_to), correlation_id: Some(id), .. } = &request.properties else {
        anyhow::bail!("not a request: {request:?}");
    };
    Ok(server.send("", reply_to, Message::new(value.to_string()).with_correlation_id(id)).allow_unroutable().await?)
}

#[rabbit_test]
async fn each_of_2000_concurrent_calls_gets_its_own_reply(rabbit: Rabbit) -> Result<()> {
    serve(&rabbit).await?;
    for caller in callers(rabbit.config().channel_max(2)).await? {
        let calls = (100..2100).map(|number| ask(&caller, "double", number));
        let replies = futures::future::try_join_all(calls).await?.into_iter().collect::<Result<Vec<_>, _>>()?;
        assert!(replies.into_iter().eq((100..2100).map(|number| number * 2)));
    }
    Ok(())
}

#[rabbit_test]
async fn callers_may_repeat_their_own_correlation_id_and_get_it_back(rabbit: Rabbit) -> Result<()> {
    serve(&rabbit).await?;
    for caller in callers(rabbit.config()).await? {
        let call =
            |body| caller.send_and_receive("double", "", Message::new(body).with_correlation_id("same")).into_future();
        let (one, two) = tokio::try_join!(call("1"), call("2"))?;
        assert_eq!((&*one.body, &*two.body), (&b"2"[..], &b"4"[..]));
        assert_eq!(two.properties.correlation_id.as_deref(), Some("same"));
    }
    Ok(())
}

#[rabbit_test]
async fn a_handlers_error_reaches_the_caller_typed_or_as_text(rabbit: Rabbit) -> Result<()> {
    serve(&rabbit).await?;
    for caller in callers(rabbit.config()).await? {
        let Err(RequestError::Remote(typed)) = ask(&caller, "double", 13).await? else { panic!("no remote error") };
        assert_eq!((typed.text(), typed.detail()?), ("13 is unlucky", Unlucky { number: 13 }));
        assert_mentions(ask(&caller, "double", 14).await?.unwrap_err(), &["the handler failed", "out of stock"]);
        let wrong_type = caller.convert_send_and_receive::<Unlucky>("double", "", &1).await;
        assert!(matches!(wrong_type, Err(RequestError::Undecodable(_))), "{wrong_type:?}");
    }
    Ok(())
}

#[rabbit_test]
async fn a_request_that_cannot_be_routed_fails_at_once_and_spares_those_that_wait(rabbit: Rabbit) -> Result<()> {
    for caller in callers(rabbit.config().mandatory(false)).await? {
        let waiting = ask(&caller, "by hand", 1);
        let request = next(&caller, "by hand").await?;
        for (exchange, expected) in [("", "unroutable"), ("missing", "404")] {
            let failed = soon(caller.convert_send_and_receive::<u32>(exchange, "nobody", &1)).await;
            let Err(RequestError::Send(error)) = failed else { panic!("{failed:?}") };
            assert_eq!(verdict(&Err(error)), expected);
        }
        reply(&rabbit.template(), &request, 2).await?;
        assert_eq!(waiting.await??, 2);
    }
    Ok(())
}

#[rabbit_test]
async fn late_repeated_and_unwanted_replies_reach_no_other_call(rabbit: Rabbit) -> Result<()> {
    let server = rabbit.template();
    for caller in callers(rabbit.config()).await? {
        // On a slow machine the deadline may pass before the request is confirmed.
        let hasty = || caller.convert_send_and_receive::<u32>("", "unanswered", &1).timeout(BRIEF);
        until(|| async { matches!(hasty().await, Err(RequestError::Timeout { timeout: BRIEF, .. })) }).await;
        let (late, cancelled) = (next(&server, "unanswered").await?, ask(&caller, "by hand", 2));
        let unwanted = next(&server, "by hand").await?;
        cancelled.abort();

        let waiting = ask(&caller, "by hand", 3);
        let wanted = next(&server, "by hand").await?;
        for (request, value) in [(&late, 1), (&unwanted, 2), (&wanted, 3), (&wanted, 4)] {
            reply(&server, request, value).await?;
        }
        assert_eq!(waiting.await??, 3);
    }
    Ok(())
}

#[rabbit_test]
async fn slow_calls_do_not_hold_back_larger_requests(rabbit: Rabbit) -> Result<()> {
    let [caller, _] = callers(rabbit.config()).await?;
    let mut calls = Vec::new();
    for size in 1..=20 {
        let call =
            tokio::spawn(caller.convert_send_and_receive::<u32>("", "by hand", &vec![0_u8; size * 1000]).into_future());
        calls.push((call, next(&caller, "by hand").await?));
    }
    for (call, request) in calls {
        reply(&caller, &request, 7).await?;
        assert_eq!(call.await??, 7);
    }
    Ok(())
}

#[rabbit_test]
async fn a_cut_during_the_second_of_three_calls_fails_it_promptly_and_the_third_works(rabbit: Rabbit) -> Result<()> {
    serve(&rabbit).await?;
    let proxy = Proxy::start(rabbit.config()).await?;
    let [caller, _] = callers(proxy.config()).await?;
    assert_eq!(ask(&caller, "double", 1).await??, 2);
    let second = ask(&caller, "by hand", 2);
    next(&rabbit.template(), "by hand").await?;
    proxy.cut();
    let lost = soon(second).await?;
    assert!(
        matches!(lost, Err(RequestError::ReplyLost(_) | RequestError::Send(SendError::OutcomeUnknown { .. }))),
        "{lost:?}"
    );
    assert_eq!(ask(&caller, "double", 3).await??, 6);
    Ok(())
}

#[rabbit_test]
async fn a_reply_waits_in_a_named_queue_through_an_outage(rabbit: Rabbit) -> Result<()> {
    let (proxy, server, (record, mut confirms)) =
        (Proxy::start(rabbit.config()).await?, rabbit.template(), Seen::new());
    let [_, caller] = callers(proxy.config()).await?;
    let waiting = ask(&caller.on_confirm(record), "by hand", 1);
    assert!(confirms.next().await.ack);
    proxy.shut();
    until(|| async { matches!(server.admin().queue_info("replies").await, Ok(Some(it)) if it.consumers == 0) }).await;
    reply(&server, &next(&server, "by hand").await?, 2).await?;
    proxy.reopen();
    assert_eq!(soon(waiting).await??, 2);
    Ok(())
}

#[rabbit_test]
async fn a_missing_reply_queue_fails_the_call_unsent_and_a_later_one_works(rabbit: Rabbit) -> Result<()> {
    serve(&rabbit).await?;
    let [caller, _] = callers(rabbit.config().reply_queue("absent")).await?;
    assert_mentions(soon(ask(&caller, "by hand", 1)).await?.unwrap_err(), &["404", "absent"]);
    assert_eq!(depth(&caller, "by hand").await, 0);
    caller.admin().declare(QueueBuilder::durable("absent")).await?;
    until(|| async { matches!(ask(&caller, "double", 1).await, Ok(Ok(2))) }).await;
    Ok(())
}

#[rabbit_test]
async fn closing_the_template_fails_the_calls_that_wait(rabbit: Rabbit) -> Result<()> {
    let callers = callers(rabbit.config()).await?;
    let calls = callers.each_ref().map(|caller| ask(caller, "by hand", 1));
    until_depth(&rabbit.template(), "by hand", 2).await;
    callers[0].close().await;
    for call in calls {
        let lost = soon(call).await?;
        assert!(matches!(lost, Err(RequestError::ReplyLost(_) | RequestError::Send(_))), "{lost:?}");
    }
    Ok(())
}

#[rabbit_test]
async fn a_reply_that_overtakes_its_confirm_is_returned(rabbit: Rabbit, broker: Broker) -> Result<()> {
    serve(&rabbit).await?;
    broker.set_confirm_mode(ConfirmMode::Withhold).await;
    for caller in callers(rabbit.config()).await? {
        assert_eq!(soon(ask(&caller, "double", 1)).await??, 2);
    }
    broker.set_confirm_mode(ConfirmMode::Normal).await;
    Ok(())
}
