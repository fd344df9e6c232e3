//! Sends that meet a shutdown.

use amqp_rabbit::{prelude::*, test::*};
use anyhow::Result;

use super::links::{FAR, FAST, enqueue_all, link, verdicts};
use crate::rig::*;

/// Sends until one fails, which has to be as not sent. Returns how many were confirmed.
async fn send_until_closed(template: RabbitTemplate, in_transactions: bool) -> u32 {
    let mut confirmed = 0;
    loop {
        let send = template.convert_and_send("", "orders", &confirmed);
        let outcome = if in_transactions {
            let Ok(mut transaction) = template.transaction().await else { return confirmed };
            async { transaction.add(send).await.and(transaction.commit().await) }.await
        } else {
            send.await
        };
        match outcome {
            Ok(()) => confirmed += 1,
            Err(SendError::NotSent { .. }) => return confirmed,
            Err(other) => panic!("{other}"),
        }
    }
}

async fn close_amid_sends(rabbit: &Rabbit, template: RabbitTemplate, close: impl Future) -> Result<()> {
    let direct = connect(rabbit.config(), &["orders"]).await?;
    let senders = Vec::from_iter((0..16).map(|n| tokio::spawn(send_until_closed(template.clone(), n % 2 == 0))));
    until(async || depth(&direct, "orders").await > 100).await;
    close.await;
    let confirmed = soon(futures::future::try_join_all(senders)).await?.into_iter().sum::<u32>();
    assert_eq!(depth(&direct, "orders").await, confirmed);
    Ok(())
}

#[rabbit_test(multi_thread)]
async fn each_send_that_meets_a_shutdown_is_confirmed_or_not_sent(rabbit: Rabbit) -> Result<()> {
    let far = link(&rabbit, FAR / 5, FAST).await?;
    let app = RabbitApp::new(far.config()).start().await?;
    close_amid_sends(&rabbit, app.template(), async { app.shutdown().await.expect("not flushed") }).await
}

#[rabbit_test(multi_thread)]
async fn each_send_that_meets_a_close_is_too(rabbit: Rabbit) -> Result<()> {
    let template = RabbitTemplate::connect(rabbit.config()).await?;
    close_amid_sends(&rabbit, template.clone(), template.close()).await
}

#[rabbit_test]
async fn a_backlog_that_outlasts_the_shutdown_is_confirmed_or_not_sent(rabbit: Rabbit) -> Result<()> {
    let (direct, slow) = (connect(rabbit.config(), &["orders"]).await?, link(&rabbit, FAR / 5, 500_000).await?);
    let config = slow.config().listener(ListenerSettings::default().shutdown_timeout(Duration::from_secs(6)));
    let app = RabbitApp::new(config).start().await?;
    let template = app.template();
    let sends = (0..200).map(|_| template.send("", "orders", Message::new(vec![0; 50_000])).transient());
    let pending = enqueue_all(sends).await;
    app.shutdown().await?;

    let mut verdicts = verdicts(pending).await;
    let confirmed = verdicts.iter().filter(|verdict| **verdict == "ok").count();
    verdicts.sort_unstable();
    verdicts.dedup();
    assert_eq!(verdicts, ["not sent", "ok"]);
    assert_eq!(depth(&direct, "orders").await as usize, confirmed);
    Ok(())
}
