//! The headers by which Spring's JSON converter picks a Java class.

use std::any::TypeId;
use std::collections::{BTreeMap, HashMap};

use super::raw::with_pointers;
use crate::message::Table;

/// The header in which Spring names the type of a body.
pub const TYPE_ID_HEADER: &str = "__TypeId__";
const CONTENT_TYPE_ID_HEADER: &str = "__ContentTypeId__";
const KEY_TYPE_ID_HEADER: &str = "__KeyTypeId__";

#[derive(Clone, Default)]
pub(super) struct TypeIds(BTreeMap<TypeId, Table>);

impl TypeIds {
    pub(super) fn register<T>(&mut self, id: &str) {
        let list = Table::from([(TYPE_ID_HEADER, "java.util.ArrayList"), (CONTENT_TYPE_ID_HEADER, id)]);
        let map = Table::from([
            (TYPE_ID_HEADER, "java.util.HashMap"),
            (KEY_TYPE_ID_HEADER, "java.lang.String"),
            (CONTENT_TYPE_ID_HEADER, id),
        ]);
        self.set(with_pointers::<T>(), &Table::from([(TYPE_ID_HEADER, id)]));
        self.set(with_pointers::<[T]>(), &list);
        self.set(with_pointers::<Vec<T>>(), &list);
        self.set(with_pointers::<HashMap<String, T>>(), &map);
        self.set(with_pointers::<BTreeMap<String, T>>(), &map);
    }

    fn set(&mut self, types: impl IntoIterator<Item = TypeId>, headers: &Table) {
        let is_collection = |headers: &Table| headers.contains_key(CONTENT_TYPE_ID_HEADER);
        for id in types {
            // An id given to the collection itself outranks one that follows from its items.
            if !is_collection(headers) || self.0.get(&id).is_none_or(is_collection) {
                self.0.insert(id, headers.clone());
            }
        }
    }

    pub(super) fn headers<T: ?Sized>(&self) -> Option<&Table> {
        self.0.get(&typeid::of::<T>())
    }
}
