use amqp_core::{BindingBuilder, ExchangeBuilder, QueueBuilder, Topology};
use serde_json::json;

use crate::{for_seeds, random_text};

#[test]
fn the_chart_shows_every_route() {
    let topology = Topology::new()
        .with(ExchangeBuilder::topic("orders").delayed().alternate("lost"))
        .with(QueueBuilder::durable("orders").quorum().with_dead_letter_queue())
        .with(BindingBuilder::bind("orders").to("orders").with("订单.*"));
    let expected = r#"flowchart LR
    n0{{"orders (topic, delayed)"}}
    n1{{"orders.dlx (direct)"}}
    n2["orders (quorum)"]
    n3["orders.dlq (quorum)"]
    n4{{"lost"}}
    n0 -->|"订单.#42;"| n2
    n1 -->|"orders"| n3
    n0 -.->|"unroutable"| n4
    n2 -.->|"dead letters as orders"| n1
"#;
    assert_eq!(topology.to_mermaid(), expected);
}

#[test]
fn any_name_stays_text_in_the_chart() {
    for_seeds(|rng| {
        let name = format!("q{}", random_text(rng));
        let chart = Topology::from(QueueBuilder::durable(&name)).to_mermaid();
        let label = chart.strip_prefix("flowchart LR\n    n0[\"").unwrap().strip_suffix("\"]\n").unwrap();
        assert!(!label.contains(['"', '<', '>', '&', '`', '*', '_', '%', '$', ':', '\\', '\n', '\r']), "{label}");

        let mut pieces = label.split('#');
        let mut shown = pieces.next().unwrap().to_owned();
        for (code, rest) in pieces.map(|piece| piece.split_once(';').unwrap()) {
            shown.push(char::from_u32(code.parse().unwrap()).unwrap());
            shown.push_str(rest);
        }
        assert_eq!(shown, name);
    });
}

#[test]
fn definitions_name_the_plugin_and_leave_out_exclusive_queues() {
    let private = QueueBuilder::anonymous().build();
    let definitions = Topology::new()
        .with(ExchangeBuilder::fanout("later").delayed())
        .with(BindingBuilder::bind(&private).to("later"))
        .with(private)
        .to_definitions("shop");
    assert_eq!((&definitions["queues"], &definitions["bindings"]), (&json!([]), &json!([])));
    assert_eq!(definitions["exchanges"][0]["type"], "x-delayed-message");
    assert_eq!(definitions["exchanges"][0]["arguments"], json!({ "x-delayed-type": "fanout" }));
}
