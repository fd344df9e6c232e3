//! What the order service knows, with nothing of AMQP in it.

use std::{collections::HashMap, fmt, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// What a customer asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    /// Its number.
    pub id: u64,
    /// What is ordered.
    pub item: String,
    /// How many. An order for none is refused.
    pub quantity: u32,
    /// Whether the item is in a flash sale, where it is held for a shorter time.
    #[serde(default)]
    pub flash_sale: bool,
}

impl Order {
    /// An order for one item, on the usual terms.
    pub fn new(id: u64, item: impl Into<String>) -> Self {
        Self { id, item: item.into(), quantity: 1, flash_sale: false }
    }
}

/// Money has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Payment {
    /// The number of the order that it is for.
    pub order: u64,
}

/// What a customer is to be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    /// The number of the order.
    pub order: u64,
    /// What has become of it.
    pub status: Status,
}

/// Where an order stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It waits for its payment.
    Accepted,
    /// It was paid in time.
    Paid,
    /// It was not.
    Cancelled,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How long an order waits for its payment.
#[derive(Clone, Copy, Debug)]
pub struct PaymentTerms {
    /// For most orders. The default is 15 minutes.
    pub usual: Duration,
    /// In a flash sale. The default is 2 minutes.
    pub flash_sale: Duration,
}

impl PaymentTerms {
    /// The time for this order.
    pub fn time_to_pay(&self, order: &Order) -> Duration {
        if order.flash_sale { self.flash_sale } else { self.usual }
    }
}

impl Default for PaymentTerms {
    fn default() -> Self {
        Self { usual: Duration::from_secs(15 * 60), flash_sale: Duration::from_secs(2 * 60) }
    }
}

/// Stands in for a database. A message may be delivered twice, so each change can be repeated.
#[derive(Clone, Debug, Default)]
pub struct OrderBook(Arc<Mutex<HashMap<u64, Status>>>);

impl OrderBook {
    /// Where an order stands, if it is known.
    pub fn status(&self, id: u64) -> Option<Status> {
        self.0.lock().get(&id).copied()
    }

    /// Records a new order.
    pub fn open(&self, id: u64) {
        self.0.lock().entry(id).or_insert(Status::Accepted);
    }

    /// Ends an order's wait for its payment, unless it has ended already, and returns where the order stands.
    pub fn close(&self, id: u64, outcome: Status) -> Option<Status> {
        let mut orders = self.0.lock();
        let status = orders.get_mut(&id)?;
        if *status == Status::Accepted {
            *status = outcome;
        }
        Some(*status)
    }
}
