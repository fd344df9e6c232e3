use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// The message of every scenario: 256 bytes as JSON.
///
/// Its fields are shared so that making the next order costs as little here as it does in Java.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    /// Identifies the message within its run.
    pub id: u64,
    customer: Arc<str>,
    sku: Arc<str>,
    quantity: u32,
    price: f64,
    express: bool,
    tags: Arc<[String]>,
    note: Arc<str>,
}
