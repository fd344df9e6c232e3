use crate::wire::{self, Failure, properties::check_short, table::MAX_DEPTH};

/// A field of a [`Table`], in the type that its sender chose.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// A boolean.
    Bool(bool),
    /// A signed 8-bit integer.
    I8(i8),
    /// An unsigned 8-bit integer.
    U8(u8),
    /// A signed 16-bit integer.
    I16(i16),
    /// An unsigned 16-bit integer.
    U16(u16),
    /// A signed 32-bit integer.
    I32(i32),
    /// An unsigned 32-bit integer.
    U32(u32),
    /// A signed 64-bit integer.
    I64(i64),
    /// A single-precision number.
    F32(f32),
    /// A double-precision number.
    F64(f64),
    /// The number `digits` ÷ 10^`scale`.
    Decimal {
        /// How many digits follow the point.
        scale: u8,
        /// The digits, without the point.
        digits: u32,
    },
    /// Seconds since the Unix epoch.
    Timestamp(u64),
    /// A long string that is UTF-8.
    Text(String),
    /// A byte array, or a long string that is not UTF-8.
    Bytes(Vec<u8>),
    /// A list of values.
    Array(Vec<Value>),
    /// A nested table.
    Table(Table),
    /// No value.
    Void,
}

impl Value {
    /// The value of an integer of any width.
    pub fn as_i64(&self) -> Option<i64> {
        match *self {
            Self::I8(value) => Some(value.into()),
            Self::U8(value) => Some(value.into()),
            Self::I16(value) => Some(value.into()),
            Self::U16(value) => Some(value.into()),
            Self::I32(value) => Some(value.into()),
            Self::U32(value) => Some(value.into()),
            Self::I64(value) => Some(value),
            _ => None,
        }
    }

    /// The value of a floating-point number of either width.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::F32(value) => Some(value.into()),
            Self::F64(value) => Some(value),
            _ => None,
        }
    }

    /// The text, if this is [`Value::Text`].
    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub(crate) fn as_bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { self.as_str().map(str::as_bytes) }
    }

    /// Equal but for the width of a number, or the choice between string and byte array.
    pub(crate) fn is_equivalent(&self, other: &Self) -> bool {
        self.as_bytes().is_some_and(|bytes| other.as_bytes() == Some(bytes))
            || self.as_i64().is_some_and(|number| other.as_i64() == Some(number))
            || self.as_f64().is_some_and(|number| other.as_f64() == Some(number))
            || self == other
    }

    /// What RabbitMQ's error texts call this type.
    pub(crate) fn type_name(&self) -> &'static str {
        match self {
            Self::Bool(_) => "bool",
            Self::I8(_) => "byte",
            Self::U8(_) => "unsignedbyte",
            Self::I16(_) => "short",
            Self::U16(_) => "unsignedshort",
            Self::I32(_) => "signedint",
            Self::U32(_) => "unsignedint",
            Self::I64(_) => "long",
            Self::F32(_) => "float",
            Self::F64(_) => "double",
            Self::Decimal { .. } => "decimal",
            Self::Timestamp(_) => "timestamp",
            Self::Text(_) => "longstr",
            Self::Bytes(_) => "binary",
            Self::Array(_) => "array",
            Self::Table(_) => "table",
            Self::Void => "void",
        }
    }

    fn check(&self, depth: usize) -> wire::Result {
        match self {
            Self::Array(_) | Self::Table(_) if depth >= MAX_DEPTH => {
                Err(Failure::precondition(format!("a table is nested more than {MAX_DEPTH} levels deep")))
            }
            Self::Array(items) => items.iter().try_for_each(|item| item.check(depth + 1)),
            Self::Table(table) => table.check_at(depth + 1),
            _ => Ok(()),
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(bool => Bool, i32 => I32, i64 => I64, f64 => F64, &str => Text, String => Text, Vec<Value> => Array, Table => Table);

/// Arguments or headers, in the order they were written. A key that is not UTF-8 is shown with replacement characters.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table(Vec<(String, Value)>);

impl Table {
    /// An empty table.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets `key`, replacing any value it had.
    #[must_use]
    pub fn with(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        let key = key.into();
        self.0.retain(|(name, _)| *name != key);
        self.0.push((key, value.into()));
        self
    }

    /// The first value under `key`.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    /// Every key with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    pub(crate) fn integer(&self, key: &str) -> Option<i64> {
        self.get(key)?.as_i64()
    }

    pub(crate) fn is_true(&self, key: &str) -> bool {
        self.get(key) == Some(&Value::Bool(true))
    }

    pub(crate) fn sorted(mut self) -> Self {
        self.0.sort_by(|(left, _), (right, _)| left.cmp(right));
        self
    }

    /// Refuses a table, built by a user, that no client could have sent.
    pub(crate) fn check(&self) -> wire::Result {
        self.check_at(1)
    }

    fn check_at(&self, depth: usize) -> wire::Result {
        self.iter().try_for_each(|(key, value)| check_short("a table key", key).and_then(|()| value.check(depth)))
    }
}

impl<K: Into<String>, V: Into<Value>> FromIterator<(K, V)> for Table {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}
