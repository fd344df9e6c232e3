use std::{
    fmt::Display,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
};

use amqp_core::{Message, QueueBuilder, Topology};
use amqp_listener::{Payload, SharedListener, SharedListeners, State, rabbit_handler, rabbit_listener};

use crate::{Fixture, Outcome, PATIENCE, Seen};

struct Counter {
    queue: &'static str,
    total: AtomicU32,
}

#[rabbit_listener]
impl Counter {
    #[rabbit_listener(bind(queue = self.queue))]
    async fn add(&self, Payload(number): Payload<u32>) -> Payload<u32> {
        Payload(self.total.fetch_add(number, SeqCst) + number)
    }

    #[rabbit_listener(bind(queue = "reset"))]
    fn reset(self: Arc<Self>, #[header] to: u32) -> Payload<u32> {
        Payload(self.total.swap(to, SeqCst))
    }

    #[cfg(any())]
    #[rabbit_listener(queues = "missing")]
    async fn left_out(&self) {}
}

#[tokio::test]
async fn methods_share_their_value_with_its_other_owners() -> Outcome {
    let counter = Arc::new(Counter { queue: "add", total: 40.into() });
    let test = Fixture::start(Topology::new(), counter.clone().listeners()).await?;
    let template = test.app.template();
    assert_eq!(test.app.listeners().iter().map(|it| it.id().to_owned()).collect::<Vec<_>>(), ["add", "reset"]);

    assert_eq!(template.convert_send_and_receive::<u32>("", "add", &2).timeout(PATIENCE).await?, 42);
    assert_eq!(template.convert_send_and_receive::<u32>("", "reset", "").header("to", 7).timeout(PATIENCE).await?, 42);
    assert_eq!(counter.total.load(SeqCst), 7);
    Ok(())
}

struct Events<T>(T);

#[rabbit_listener(queues = "events")]
impl<T: Display> Events<T> {
    #[rabbit_handler(type_id = "placed")]
    async fn placed(&self, Payload(id): Payload<u64>, seen: State<Seen>) -> Outcome {
        Ok(seen.send(format!("{} placed {id}", self.0))?)
    }

    #[rabbit_handler(type_id = ["paid", "settled"])]
    fn paid(&self, text: String, seen: State<Seen>) -> Outcome {
        Ok(seen.send(format!("{} paid {text}", self.0))?)
    }

    #[rabbit_handler(default)]
    async fn other(message: Message, seen: State<Seen>) -> Outcome {
        Ok(seen.send(format!("{} bytes", message.body.len()))?)
    }
}

#[tokio::test]
async fn handlers_are_picked_by_type() -> Outcome {
    for listeners in
        [vec![Events("shop").listener()], vec![Arc::new(Events("shop")).listener()], Events("shop").listeners()]
    {
        let mut test = Fixture::start(QueueBuilder::durable("events"), listeners).await?;
        assert!(test.app.listener("Events").is_some());
        for (type_id, seen) in [("placed", "shop placed 17"), ("settled", "shop paid 17"), ("lost", "2 bytes")] {
            test.app.template().convert_and_send("", "events", &17).type_id(type_id).await?;
            assert_eq!(test.next().await?, seen);
        }
    }
    Ok(())
}
