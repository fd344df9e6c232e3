//! A slow and a fast worker share a queue: round robin, then fair dispatch with a prefetch of 1.

use std::sync::Arc;

use amqp_rabbit::prelude::*;
use anyhow::Result;
use examples::Journal;
use tokio::sync::Semaphore;

const TASKS: &str = "example.tasks";
const COUNT: usize = 6;

fn main() -> Result<()> {
    examples::launch(run, &[TASKS])
}

struct Worker {
    name: &'static str,
    /// A task takes until there is a permit. With a sleep, the result would depend on the machine.
    pace: Semaphore,
}

#[rabbit_listener]
impl Worker {
    #[rabbit_listener(bind(queue = TASKS), id = self.name)]
    async fn work(&self, journal: State<Journal>) -> Result<()> {
        self.pace.acquire().await?.forget();
        journal.note(self.name);
        Ok(())
    }
}

pub(crate) async fn run(config: RabbitConfig) -> Result<()> {
    println!("With a large prefetch the broker deals in turn, and half the tasks wait for the slow worker.");
    share(config.clone(), 250, &["hare 🐇"; 3], &["tortoise 🐢"; 3]).await?;

    println!("With a prefetch of 1 a worker gets a task only when it is free.");
    share(config, 1, &["hare 🐇"; 5], &["tortoise 🐢"; 1]).await
}

async fn share(config: RabbitConfig, prefetch: u16, first: &[&str], then: &[&str]) -> Result<()> {
    let journal = Journal::default();
    let fast = Worker { name: "hare 🐇", pace: Semaphore::new(COUNT) };
    let slow = Arc::new(Worker { name: "tortoise 🐢", pace: Semaphore::new(0) });
    let app = RabbitApp::new(config.listener(ListenerSettings::default().prefetch(prefetch)))
        .state(journal.clone())
        .listeners(fast.listeners())
        .listeners(slow.clone().listeners())
        .start()
        .await?;

    for task in 0..COUNT {
        app.template().convert_and_send("", TASKS, &task).await?;
    }
    journal.expect(first).await?;
    slow.pace.add_permits(COUNT);
    journal.expect(then).await?;

    Ok(app.shutdown().await?)
}
