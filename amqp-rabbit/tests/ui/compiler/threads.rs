use std::{cell::Cell, rc::Rc};

use amqp_rabbit::prelude::*;

#[rabbit_listener(queues = "q")]
async fn not_send(text: String) { // error: future cannot be sent between threads safely
    let text = Rc::new(text);
    tokio::task::yield_now().await;
    println!("{text}");
}

struct NotSync(Cell<u32>);

#[rabbit_listener]
impl NotSync { // error: cannot be shared between threads safely
    #[rabbit_listener(queues = "a")]
    async fn first(&self) {}

    #[rabbit_listener(queues = "b")]
    async fn second(&self) {}
}

fn main() {}
