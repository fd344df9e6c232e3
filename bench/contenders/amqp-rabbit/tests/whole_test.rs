//! The test that the `rabbit-test` scenario times: start a broker, declare, send, handle, stop.

use amqp_rabbit::{prelude::*, test::*};

#[rabbit_listener(queues = "numbers", send_to = "doubles")]
async fn double(Payload(number): Payload<u64>) -> Payload<u64> {
    Payload(number * 2)
}

#[rabbit_test]
async fn a_number_is_doubled(rabbit: Rabbit) -> anyhow::Result<()> {
    let queues = [QueueBuilder::durable("numbers"), QueueBuilder::durable("doubles")];
    let app = rabbit.start(rabbit.app().topology(queues).listener(double::listener())).await?;
    app.template().convert_and_send("", "numbers", &21).await?;
    assert_eq!(rabbit.expect::<u64>("doubles").await, 42);
    Ok(())
}
