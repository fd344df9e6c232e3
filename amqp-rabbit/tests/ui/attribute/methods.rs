use amqp_rabbit::prelude::*;

struct Mutable;

#[rabbit_listener]
impl Mutable {
    #[rabbit_listener(queues = "q")]
    async fn handle(&mut self) {}
}

struct Consumed;

#[rabbit_listener]
impl Consumed {
    #[rabbit_listener(queues = "q")]
    async fn handle(self) {}
}

struct Unannotated;

impl Unannotated {
    #[rabbit_listener(queues = "q")]
    async fn listen(&self, #[header] _tenant: String) {}

    #[rabbit_handler(default)]
    async fn handle(&self, #[header] _tenant: String) {}
}

struct Empty;

#[rabbit_listener]
impl Empty {
    async fn handle(&self) {}
}

struct OptionsForNobody;

#[rabbit_listener(concurrency = 2)]
impl OptionsForNobody {
    #[rabbit_listener(queues = "q")]
    async fn handle(&self) {}
}

struct NoQueue;

#[rabbit_listener]
impl NoQueue {
    #[rabbit_handler(default)]
    async fn handle(&self) {}
}

struct TwoDefaults;

#[rabbit_listener(queues = "q")]
impl TwoDefaults {
    #[rabbit_handler(default)]
    async fn first(&self) {}

    #[rabbit_handler(default)]
    async fn second(&self) {}
}

struct SameType;

#[rabbit_listener(queues = "q")]
impl SameType {
    #[rabbit_handler(type_id = "paid")]
    async fn first(&self) {}

    #[rabbit_handler(type_id = ["settled", "paid"])]
    async fn second(&self) {}
}

struct NoType;

#[rabbit_listener(queues = "q")]
impl NoType {
    #[rabbit_handler]
    async fn handle(&self) {}
}

trait Handle {
    async fn handle(&self);
}

struct OfATrait;

#[rabbit_listener]
impl Handle for OfATrait {
    #[rabbit_listener(queues = "q")]
    async fn handle(&self) {}
}

fn main() {
    let _ = (Mutable.listeners(), TwoDefaults.listener(), SameType.listeners());
}
