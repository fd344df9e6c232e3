//! Confirm and returns callbacks.

use amqp_rabbit::{prelude::*, test::*};
use anyhow::Result;

use crate::rig::*;

#[rabbit_test]
async fn the_confirm_callback_hears_each_outcome_once(rabbit: Rabbit) -> Result<()> {
    let (record, mut confirms) = Seen::new();
    let template = connect(rabbit.config(), &["orders"]).await?.on_confirm(record);
    template.admin().declare(QueueBuilder::durable("full").max_length(0).overflow(Overflow::RejectPublish)).await?;
    for (exchange, key, ack, returned, cause) in [
        ("", "orders", true, false, None),
        ("", "nobody", true, true, None),
        ("", "full", false, false, Some("nacked")),
        ("missing", "any", false, false, Some("404")),
        ("", "N\0UL", false, false, Some("NUL")),
    ] {
        let _ = template.convert_and_send(exchange, key, &1).correlation(key).await;
        let confirm = confirms.next().await;
        assert_eq!((confirm.correlation.as_deref(), confirm.ack, confirm.returned), (Some(key), ack, returned));
        assert_eq!(confirm.cause.is_some(), cause.is_some());
        assert_mentions(confirm.cause.unwrap_or_default(), cause.as_slice());
    }
    template.flush().await;
    assert_eq!(confirms.so_far(), []);
    Ok(())
}

#[rabbit_test]
async fn each_return_comes_right_before_its_confirm(rabbit: Rabbit) -> Result<()> {
    let (record, mut calls) = Seen::new();
    let record_return = record.clone();
    let template = rabbit
        .template()
        .on_confirm(move |confirm| record(format!("confirm {}", confirm.correlation.unwrap_or_default())))
        .on_return(move |it| {
            record_return(format!("{} {} {} {} {:?}", it.code, it.text, it.exchange, it.routing_key, it.message.body))
        });
    for number in 0..50 {
        drop(template.convert_and_send("amq.direct", "key", &number).correlation(number.to_string()).enqueue().await);
    }
    template.flush().await;
    let expected = (0..50).flat_map(|n| [format!("312 NO_ROUTE amq.direct key b\"{n}\""), format!("confirm {n}")]);
    assert_eq!(calls.so_far(), expected.collect::<Vec<_>>());
    Ok(())
}

#[rabbit_test]
async fn a_callback_that_blocks_its_thread_holds_up_no_send(rabbit: Rabbit) -> Result<()> {
    let (release, released) = std::sync::mpsc::channel::<()>();
    let (released, (record, mut confirms)) = (std::sync::Mutex::new(released), Seen::new());
    let template = connect(rabbit.config(), &["orders"]).await?.on_confirm(move |confirm| {
        let _ = released.lock().map(|released| released.recv());
        record(confirm)
    });
    for number in 0..20 {
        template.convert_and_send("", "orders", &number).await?;
    }
    assert_eq!(confirms.so_far(), []);
    drop(release);
    template.flush().await;
    assert_eq!(confirms.so_far().len(), 20);
    Ok(())
}

#[rabbit_test]
async fn a_callback_that_panics_harms_neither_sends_nor_later_callbacks(rabbit: Rabbit) -> Result<()> {
    let (record, mut confirms) = Seen::new();
    let template = rabbit.template().on_return(async |_| panic!("in the future")).on_confirm(move |confirm| {
        assert!(confirm.correlation.is_some(), "before the future");
        record(confirm)
    });
    assert_eq!(verdict(&template.convert_and_send("", "nobody", &1).await), "unroutable");
    assert_eq!(verdict(&template.convert_and_send("", "nobody", &2).correlation("2").await), "unroutable");
    assert_eq!(confirms.next().await.correlation.as_deref(), Some("2"));
    Ok(())
}

#[rabbit_test]
async fn a_callback_can_publish_through_a_window_of_one(rabbit: Rabbit) -> Result<()> {
    let plain = connect(rabbit.config().max_pending(1), &["rescued"]).await?;
    let template = plain.clone().on_return(move |returned| {
        let rescue = plain.send("", "rescued", returned.message);
        async { rescue.await.expect("not rescued") }
    });
    template.send_all((0..20).map(|number| template.convert_and_send("", "nobody", &number))).await;
    soon(template.flush()).await;
    assert_eq!(drain::<u32>(&template, "rescued").await?, (0..20).collect::<Vec<_>>());
    Ok(())
}

#[rabbit_test]
async fn callbacks_belong_to_the_template_that_was_given_them(rabbit: Rabbit) -> Result<()> {
    let (plain, (record, mut returns)) = (rabbit.template(), Seen::new());
    let watched = plain.clone().on_return(record);
    let _ = plain.convert_and_send("", "unwatched", &1).await;
    let _ = watched.convert_and_send("", "watched", &1).await;
    assert_eq!(returns.next().await.routing_key, "watched");
    Ok(())
}
