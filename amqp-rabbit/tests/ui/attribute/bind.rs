use amqp_rabbit::prelude::*;

#[rabbit_listener(bind = "q")]
async fn not_a_group() {}

#[rabbit_listener(bind())]
async fn empty() {}

#[rabbit_listener(bind(queue = "q", exchange = "e", type = "topic"))]
async fn springs_name() {}

#[rabbit_listener(bind(queue = "q", exchange = "e", kind = "topik", keys = "#"))]
async fn unknown_kind() {}

#[rabbit_listener(bind(queue = "q", keys = "k"))]
async fn no_exchange() {}

#[rabbit_listener(bind(queue = ["a", "b"]))]
async fn two_queues() {}

#[rabbit_listener(bind(exchange = "e", quorum))]
async fn anonymous_quorum() {}

#[rabbit_listener(bind(exchange = "e", kind = "topic"))]
async fn topic_without_keys() {}

#[rabbit_listener(bind(exchange = "e", kind = "headers", keys = "k"))]
async fn headers_with_keys() {}

#[rabbit_listener(bind(exchange = "e", where_all = [("a", 1)]))]
async fn headers_without_kind() {}

#[rabbit_listener(bind(exchange = "e", kind = "headers", where_all = [("a", 1)], where_any = [("b", 2)]))]
async fn all_and_any() {}

#[rabbit_listener(bind(queue = "q", arguments = ["x-max-length", 10]))]
async fn not_pairs() {}

fn main() {}
