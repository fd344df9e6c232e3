use amqp_rabbit::prelude::*;

#[rabbit_listener(queues = "q", concurency = 8)]
async fn misspelt() {}

#[rabbit_listener(queue = "q")]
async fn singular() {}

#[rabbit_listener(queues = "q", containerFactory = "fast")]
async fn springs_name() {}

#[rabbit_listener(queues = "q", zzz = 1)]
async fn unlike_any() {}

#[rabbit_listener("q")]
async fn no_key() {}

#[rabbit_listener(queues = "a", queues = "b")]
async fn twice() {}

#[rabbit_listener(queues = "q", prefetch)]
async fn no_value() {}

#[rabbit_listener(concurrency = 2)]
async fn no_queue() {}

#[rabbit_listener(queues = [])]
async fn empty_list() {}

#[rabbit_listener(queues = ["a", ""])]
async fn empty_name() {}

#[rabbit_listener(queues = "q", concurrency = 0)]
async fn zero() {}

#[rabbit_listener(queues = "q", concurrency = "8-2")]
async fn backwards() {}

#[rabbit_listener(queues = "q", prefetch = 70000)]
async fn too_many() {}

#[rabbit_listener(queues = "q", ack_mode = "manul")]
async fn unknown_mode(_ack: Acknowledgment) {}

#[rabbit_listener(queues = "q", ack_mode = "manual")]
async fn manual_without_token(_text: String) {}

#[rabbit_listener(queues = "q", ack_mode = AckMode::Auto)]
async fn auto_with_token(_ack: Acknowledgment) {}

#[rabbit_listener(queues = "q", batch_size = 10)]
async fn size_without_batch(_text: String) {}

#[rabbit_listener(queues = "q", consumer_argument = "x-priority")]
async fn not_a_pair() {}

#[rabbit_listener(queues = "q")]
struct NotAFunction;

// Using what has a mistake adds no error.
fn main() {
    let _ = [misspelt::listener(), no_queue::listener(), zero::listener()];
    let _ = (misspelt(), NotAFunction);
}
