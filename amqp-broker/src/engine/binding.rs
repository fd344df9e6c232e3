//! Bindings, known to both of their ends.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use foldhash::HashSet;

use super::{ExchangeId, QueueId};
use crate::Table;
use crate::wire::table;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Target {
    Queue(QueueId),
    Exchange(ExchangeId),
}

pub(crate) struct Binding {
    pub(crate) source: ExchangeId,
    pub(crate) target: Target,
    pub(crate) key: String,
    pub(crate) arguments: Table,
    /// The arguments in a form that can be hashed.
    encoded: Vec<u8>,
}

pub(crate) type Bindings = HashSet<Rc<Binding>>;

impl Binding {
    pub(crate) fn new(source: ExchangeId, target: Target, key: String, arguments: Table) -> Rc<Self> {
        let arguments = arguments.sorted();
        let mut encoded = Vec::new();
        table::encode(&arguments, &mut encoded);
        Rc::new(Self { source, target, key, arguments, encoded })
    }

    fn identity(&self) -> impl Eq + Hash {
        (self.source, self.target, &self.key, &self.encoded)
    }
}

impl PartialEq for Binding {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Binding {}

impl Hash for Binding {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
