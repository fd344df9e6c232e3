use amqp_rabbit::prelude::*;

#[derive(serde::Deserialize)]
struct Order;

#[rabbit_listener(queues = "q")]
async fn not_an_extractor(_text: String, _order: Order) {} // error: a listener cannot take `Order`

#[rabbit_listener(queues = "q")]
fn blocking_and_not_an_extractor(_order: Order) {} // error: a listener cannot take `Order`

#[rabbit_listener(queues = "q")]
async fn state_that_is_not_clone(_order: State<Order>) {} // error: Order: Clone

#[rabbit_listener(queues = "q")]
async fn not_a_header_type(#[header("order")] _order: Order) {} // error: FromValue

#[rabbit_listener(queues = "q")]
async fn not_an_outcome() -> bool { // error: a listener cannot return `bool`
    true
}

#[rabbit_listener(queues = "q")]
async fn not_an_error() -> Result<(), Order> { // error: a listener cannot return
    Ok(())
}

#[rabbit_listener(queues = 7)] // error: expected a name or a list of names
async fn not_a_name() {}

#[rabbit_listener(queues = "q", timeout = 30)] // error: or a string
async fn not_a_duration() {}

#[rabbit_listener(queues = "q", retry = 3)] // error: mismatched types
async fn not_a_policy() {}

#[rabbit_listener(queues = "q")]
async fn error_that_is_not_send() -> Result<(), Box<dyn std::error::Error>> { // error: a listener cannot return
    Ok(())
}

#[rabbit_listener(bind(queue = "q", arguments = [("x-order", Order)]))] // error: From<Order>
async fn not_an_argument() {}

struct Service;

#[rabbit_listener(queues = "q")]
impl Service {
    #[rabbit_handler(default)]
    async fn not_an_extractor(&self, _order: Order) {} // error: a listener cannot take `Order`
}

fn main() {}
