use std::collections::BTreeMap;

use super::queue::QUEUE_TYPE;
use super::{Destination, Topology};

impl Topology {
    /// The topology as a Mermaid flowchart: exchanges are hexagons and queues are boxes. Dead-letter and alternate
    /// routes are dotted.
    ///
    /// ```
    /// use amqp_core::{BindingBuilder, ExchangeBuilder, Topology};
    ///
    /// let topology = Topology::new()
    ///     .with(ExchangeBuilder::topic("orders"))
    ///     .with(BindingBuilder::bind("audit").to("orders").with("order.placed"));
    /// assert_eq!(
    ///     topology.to_mermaid(),
    ///     r#"flowchart LR
    ///     n0{{"orders (topic)"}}
    ///     n1["audit"]
    ///     n0 -->|"order.placed"| n1
    /// "#
    /// );
    /// ```
    pub fn to_mermaid(&self) -> String {
        let mut chart = Chart::default();
        for exchange in self.exchanges() {
            let delayed = if exchange.delayed { ", delayed" } else { "" };
            chart.node(exchange.into(), Some(&format!("{}{delayed}", exchange.kind)));
        }
        for queue in self.queues() {
            chart.node(queue.into(), queue.text(QUEUE_TYPE));
        }
        for binding in self.bindings() {
            let arguments = if binding.arguments.is_empty() { String::new() } else { binding.arguments.to_string() };
            let label = format!("{} {arguments}", binding.routing_key);
            chart.edge(named_exchange(&binding.source), "-->", label.trim(), binding.destination.clone());
        }
        for exchange in self.exchanges() {
            if let Some(alternate) = exchange.alternate() {
                chart.edge(exchange.into(), "-.->", "unroutable", named_exchange(alternate));
            }
        }
        for queue in self.queues() {
            let (label, target) = match (queue.dead_letter_exchange(), queue.dead_letter_routing_key()) {
                (None, _) => continue,
                (Some(""), Some(name)) => ("dead letters".to_owned(), name.into()),
                (Some(exchange), Some(key)) => (format!("dead letters as {key}"), named_exchange(exchange)),
                (Some(exchange), None) => ("dead letters".to_owned(), named_exchange(exchange)),
            };
            chart.edge(queue.into(), "-.->", &label, target);
        }
        format!("flowchart LR\n{}{}", chart.nodes, chart.edges)
    }
}

fn named_exchange(name: &str) -> Destination {
    Destination::Exchange(name.to_owned())
}

/// Nodes are numbered, so that a name only ever appears escaped, inside a label.
#[derive(Default)]
struct Chart {
    numbers: BTreeMap<Destination, usize>,
    nodes: String,
    edges: String,
}

impl Chart {
    fn node(&mut self, node: Destination, detail: Option<&str>) -> usize {
        let next = self.numbers.len();
        *self.numbers.entry(node).or_insert_with_key(|node| {
            let name = if node.name().is_empty() { "(default)" } else { node.name() };
            let label = escape(&detail.map_or_else(|| name.to_owned(), |detail| format!("{name} ({detail})")));
            let (open, close) = if matches!(node, Destination::Queue(_)) { ("[", "]") } else { ("{{", "}}") };
            self.nodes += &format!("    n{next}{open}\"{label}\"{close}\n");
            next
        })
    }

    fn edge(&mut self, from: Destination, arrow: &str, label: &str, to: Destination) {
        let (from, to) = (self.node(from, None), self.node(to, None));
        let label = if label.is_empty() { String::new() } else { format!("|\"{}\"|", escape(label)) };
        self.edges += &format!("    n{from} {arrow}{label} n{to}\n");
    }
}

/// Writes as a character code whatever Mermaid, Markdown or HTML could read as syntax.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        // Followed by a space, these would start a Markdown list.
        let list_marker = ".-)".contains(character) && characters.peek() == Some(&' ');
        if !list_marker && (character.is_alphanumeric() || " .,-()".contains(character)) {
            escaped.push(character);
        } else {
            escaped += &format!("#{};", u32::from(character));
        }
    }
    escaped
}
