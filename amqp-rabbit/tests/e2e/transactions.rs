//! Channel transactions.

use amqp_rabbit::{prelude::*, test::*};
use anyhow::Result;

use crate::rig::*;

#[rabbit_test]
async fn a_commit_makes_sends_and_receives_take_effect_together(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["in", "out"]).await?;
    template.convert_and_send("", "in", &20).await?;
    let mut transaction = template.transaction().await?;
    let number: u32 = transaction.receive_and_convert("in").await?.expect("no message");
    assert_eq!(transaction.receive("in").await?, None);
    transaction.convert_and_send("", "out", &(number + 1)).await?;
    transaction.send("", "out", Message::new("22")).await?;
    assert_eq!(depth(&template, "out").await, 0);
    transaction.commit().await?;
    assert_eq!(drain::<u32>(&template, "out").await?, [21, 22]);
    assert_eq!(depth(&template, "in").await, 0);
    Ok(())
}

#[rabbit_test]
async fn a_rollback_a_drop_or_a_lost_link_undoes_everything(rabbit: Rabbit) -> Result<()> {
    let proxy = Proxy::start(rabbit.config()).await?;
    let template = connect(proxy.config(), &["in", "out"]).await?;
    template.convert_and_send("", "in", &1).await?;
    for ending in ["rollback", "drop", "cut"] {
        let (mut transaction, mut events) = (template.transaction().await?, template.events());
        assert!(transaction.receive("in").await?.is_some());
        transaction.convert_and_send("", "out", &2).await?;
        match ending {
            "rollback" => transaction.rollback().await,
            "drop" => drop(transaction),
            _ => {
                proxy.cut();
                until_connected(&mut events, amqp_rabbit::ConnectionRole::Publishing).await;
                assert_eq!(verdict(&transaction.commit().await), "not sent");
            }
        }
        until_depth(&template, "in", 1).await;
        assert_eq!(depth(&template, "out").await, 0, "{ending}");
    }
    Ok(())
}

#[rabbit_test]
async fn a_refused_send_is_named_and_rolls_the_transaction_back(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["out"]).await?;
    let mut transaction = template.transaction().await?;
    transaction.convert_and_send("", "out", &1).await?;
    assert_eq!(verdict(&transaction.convert_and_send("missing", "", &2).await), "404");
    assert_eq!(verdict(&transaction.commit().await), "not sent");
    assert_eq!(depth(&template, "out").await, 0);
    Ok(())
}

#[rabbit_test]
async fn unroutable_messages_fail_the_commit_and_reach_the_returns_callback(rabbit: Rabbit) -> Result<()> {
    let (record, mut returns) = Seen::new();
    let template = connect(rabbit.config(), &["out"]).await?.on_return(record);
    let mut transaction = template.transaction().await?;
    for queue in ["nobody", "out", "no one"] {
        transaction.convert_and_send("", queue, &1).await?;
    }
    assert_mentions(transaction.commit().await.unwrap_err(), &["'nobody'"]);
    assert_eq!([returns.next().await.routing_key, returns.next().await.routing_key], ["nobody", "no one"]);
    assert_eq!(depth(&template, "out").await, 1);
    Ok(())
}

#[rabbit_test]
async fn a_commit_that_a_full_queue_refuses_is_not_ok(rabbit: Rabbit) -> Result<()> {
    let template = rabbit.template();
    template.admin().declare(QueueBuilder::durable("full").max_length(0).overflow(Overflow::RejectPublish)).await?;
    let mut transaction = template.transaction().await?;
    transaction.convert_and_send("", "full", &1).await?;
    assert_eq!(verdict(&transaction.commit().await), "unknown");
    Ok(())
}

#[rabbit_test]
async fn a_send_in_a_transaction_keeps_its_options(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["out"]).await?;
    let mut transaction = template.transaction().await?;
    transaction.add(template.convert_and_send("", "out", &1).priority(4).delay(Duration::from_millis(10))).await?;
    transaction.add(template.convert_and_send("", "nobody", &2).allow_unroutable()).await?;
    transaction.commit().await?;
    assert_eq!(next(&template, "out").await?.properties.priority, Some(4));
    Ok(())
}

#[rabbit_test]
async fn a_message_that_does_not_convert_survives_the_commit(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["in"]).await?;
    template.convert_and_send("", "in", "poison").await?;
    let mut transaction = template.transaction().await?;
    assert!(transaction.receive_and_convert::<Vec<bool>>("in").await.is_err());
    transaction.commit().await?;
    assert_eq!(next(&template, "in").await?.body, "poison");
    Ok(())
}

#[rabbit_test]
async fn cancelled_and_dropped_transactions_give_their_channels_back(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config(), &[]).await?;
    for turns in 0..50 {
        cancel_after(turns % 5 + 1, template.transaction()).await;
    }
    template.transaction().await?.commit().await?;
    until(|| async { broker.channels().await.is_empty() }).await;
    Ok(())
}
