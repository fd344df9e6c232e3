use amqp_rabbit::prelude::*;

struct Order;

#[rabbit_listener(queues = "q")]
async fn borrows_text(_text: &str) {}

#[rabbit_listener(queues = "q")]
async fn borrows_a_body(_order: &Order) {}

#[rabbit_listener(queues = "q")]
async fn generic<T>(_body: Payload<T>) {}

#[rabbit_listener(queues = "q")]
async fn hidden_generic(_state: State<impl Clone>) {}

#[rabbit_listener(queues = "q")]
async unsafe fn not_safe() {}

#[rabbit_listener(queues = "q")]
async fn two_tokens(_first: Acknowledgment, _second: Acknowledgment) {}

#[rabbit_listener(queues = "q")]
async fn unnamed_header(#[header()] _tenant: String) {}

#[rabbit_listener(queues = "q")]
async fn two_headers(#[header("a")] #[header("b")] _tenant: String) {}

type S = String;

#[rabbit_listener(queues = "q")]
async fn thirteen(_: S, _: S, _: S, _: S, _: S, _: S, _: S, _: S, _: S, _: S, _: S, _: S, _: Bytes) {}

fn main() {
    let _ = [borrows_text::listener(), generic::listener(), unnamed_header::listener()];
}
