//! What a test costs. Run with `--nocapture` to see it; nothing here asserts a speed.

use std::time::Instant;

use amqp_rabbit::{prelude::*, test::*};
use tokio::sync::mpsc;

#[test]
fn a_whole_test_can_be_run_many_times() -> anyhow::Result<()> {
    let mut times = Vec::new();
    for number in 0..51 {
        let ((seen, mut handled), started) = (mpsc::unbounded_channel(), Instant::now());
        RabbitTest::new().broker(Broker::builder()).run(async |rabbit: Rabbit| {
            let listener = Listener::new(move |Payload(number): Payload<u32>| std::future::ready(seen.send(number)));
            rabbit
                .start(rabbit.app().topology(QueueBuilder::durable("orders")).listener(listener.queues("orders")))
                .await?;
            rabbit.template().convert_and_send("", "orders", &number).await?;
            rabbit.idle().await;
            anyhow::Ok(())
        })?;
        times.push(started.elapsed());
        assert_eq!(handled.try_recv()?, number);
    }
    times.sort();
    println!("start, declare, send, handle, stop: fastest {:?}, median {:?}", times[0], times[times.len() / 2]);
    Ok(())
}
