//! Republished failures and retry counts.

use amqp_rabbit::{Reject, Republish, prelude::*};
use serde_json::json;

use crate::{peer::with_spring, support::*};

const REASON: &str = "out of stock: 库存不足";

fn failing() -> Listener {
    Listener::new(async || Err::<(), _>(HandlerError::retry(REASON)))
}

#[test]
fn what_spring_republishes_is_listed_and_replayed() {
    with_spring(async |rabbit, spring| {
        rabbit.admin().declare(route("shop", "placed", JAVA).with(route("errors", "error.placed", "failed"))).await?;
        rabbit.admin().declare(QueueBuilder::durable("kept")).await?;
        let template = rabbit.template();
        for stack_trace in [true, false] {
            let republish = json!({"exchange": "errors", "stackTrace": stack_trace});
            spring.listen(JAVA, "fail", json!({"republish": republish})).await?;
            template.convert_and_send("shop", "placed", "tea").await?;
            let failed = rabbit.expect_message("failed").await;
            let trace = text_header(&failed, "x-exception-stacktrace");
            assert_eq!(trace.is_some_and(|trace| trace.contains("IllegalStateException")), stack_trace);
            spring.ask("stop", json!({"queue": JAVA})).await?;
            template.send("", "kept", failed).await?;
        }

        let letters = template.dead_letters("kept").list().await?;
        assert_eq!(letters.len(), 2);
        for letter in letters {
            assert_eq!((&*letter.exchange, &*letter.routing_key), ("shop", "placed"));
            assert_eq!(letter.reason.as_deref(), Some(REASON));
        }

        spring.listen(JAVA, "string", json!({})).await?;
        let replayed = template.dead_letters("kept").or_to_queue(JAVA).replay().await?;
        assert_eq!(replayed.replayed, 2, "{replayed:?}");
        assert_eq!(spring.next(JAVA).await?["body"], java_text("tea"));
        Ok(())
    });
}

#[test]
fn spring_reads_what_we_republish() {
    with_spring(async |rabbit, spring| {
        rabbit.admin().declare(route("shop", "placed", RUST).with(route("errors", "error.placed", JAVA))).await?;
        serve(&rabbit, RUST, failing().retry(RetryPolicy::attempts(2)).recoverer(Republish::to("errors"))).await?;
        let user = rabbit.config().connection.credentials.username;
        let send =
            json!({"exchange": "shop", "key": "placed", "body": java_text("tea"), "properties": {"userId": user}});
        spring.ask("send", send).await?;

        let seen = spring.receive(JAVA).await?;
        assert_eq!(seen["body"], java_text("tea"));
        assert_eq!(seen["headers"]["x-exception-message"], java_text(REASON));
        assert_eq!(seen["headers"]["x-original-exchange"], java_text("shop"));
        assert_eq!(seen["headers"]["x-original-routingKey"], java_text("placed"));
        assert_eq!(seen["retryCount"], 2);
        assert_eq!(seen["userId"], json!(null));
        Ok(())
    });
}

#[test]
fn springs_retry_count_is_read() {
    with_spring(async |rabbit, spring| {
        rabbit.admin().declare(QueueBuilder::durable(RUST)).await?;
        for count in [0, 4] {
            spring.send(RUST, json!({"body": java_text("tea"), "properties": {"retryCount": count}})).await?;
            assert_eq!(rabbit.expect_message(RUST).await.retry_count(), count);
        }
        Ok(())
    });
}

#[test]
fn both_sides_count_a_rejection_by_the_other() {
    with_spring(async |rabbit, spring| {
        let dying = |queue: &str, to: &str| {
            let to = QueueBuilder::durable(to).build();
            let queue = QueueBuilder::durable(queue).dead_letter_exchange("").dead_letter_routing_key(&to.name);
            Topology::new().with(queue).with(to)
        };
        let rejecting = failing().queues("rust.fails").retry(RetryPolicy::none()).recoverer(Reject);
        let topology = dying("rust.fails", JAVA).with(dying("java.fails", RUST));
        rabbit.start(rabbit.app().topology(topology).listener(rejecting)).await?;

        spring.send("rust.fails", json!({"body": java_text("tea")})).await?;
        assert_eq!(spring.receive(JAVA).await?["retryCount"], 1);

        spring.ask("listen", json!({"queue": "java.fails", "handler": "fail"})).await?;
        rabbit.template().convert_and_send("", "java.fails", "tea").await?;
        let rejected = rabbit.expect_message(RUST).await;
        assert_eq!(rejected.header::<i64>("retry-count")?, None);
        assert_eq!(rejected.retry_count(), 1);
        Ok(())
    });
}
