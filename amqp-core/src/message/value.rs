use std::borrow::Cow;
use std::fmt;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;

use super::Table;

/// The value of a header or an argument, with its AMQP type.
///
/// ```
/// use amqp_core::Value;
///
/// assert_eq!(Value::from(5_u8).as_i64(), Some(5));
/// assert_eq!(Value::from("pdf").as_str(), Some("pdf"));
/// assert_eq!(Value::from(vec!["a", "b"]).to_json().to_string(), r#"["a","b"]"#);
/// ```
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// True or false.
    Bool(bool),
    /// A signed 8-bit integer.
    I8(i8),
    /// An unsigned 8-bit integer.
    U8(u8),
    /// A signed 16-bit integer.
    I16(i16),
    /// An unsigned 16-bit integer.
    U16(u16),
    /// A signed 32-bit integer: Java's `int`.
    I32(i32),
    /// An unsigned 32-bit integer.
    U32(u32),
    /// A signed 64-bit integer: Java's `long`.
    I64(i64),
    /// A 32-bit float.
    F32(f32),
    /// A 64-bit float.
    F64(f64),
    /// `value` divided by ten to the power of `scale`.
    Decimal {
        /// The number of digits after the point.
        scale: u8,
        /// The digits, with their sign.
        value: i32,
    },
    /// Text.
    String(String),
    /// An AMQP long string that is not UTF-8.
    BinaryString(Vec<u8>),
    /// An AMQP byte array.
    Bytes(Vec<u8>),
    /// Seconds since the Unix epoch.
    Timestamp(u64),
    /// A list of values.
    Array(Vec<Value>),
    /// Named values.
    Table(Table),
    /// No value: Java's `null`.
    Void,
}

impl Value {
    /// The text, if this is a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// The bytes, if this is a string of either kind or a byte array.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::String(text) => Some(text.as_bytes()),
            Self::BinaryString(bytes) | Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The number, if this is an integer of any width.
    pub fn as_i64(&self) -> Option<i64> {
        match *self {
            Self::I8(number) => Some(number.into()),
            Self::U8(number) => Some(number.into()),
            Self::I16(number) => Some(number.into()),
            Self::U16(number) => Some(number.into()),
            Self::I32(number) => Some(number.into()),
            Self::U32(number) => Some(number.into()),
            Self::I64(number) => Some(number),
            _ => None,
        }
    }

    /// The flag, if this is a boolean.
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(flag) = self { Some(*flag) } else { None }
    }

    /// The items, if this is an array.
    pub fn as_array(&self) -> Option<&[Value]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    /// The entries, if this is a table.
    pub fn as_table(&self) -> Option<&Table> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    /// The nearest JSON value. Bytes become an array of numbers, a timestamp its seconds, and NaN or infinity null.
    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Bool(flag) => (*flag).into(),
            Self::I8(_) | Self::U8(_) | Self::I16(_) | Self::U16(_) | Self::I32(_) | Self::U32(_) | Self::I64(_) => {
                self.as_i64().into()
            }
            // By way of the digits, so that 0.1 does not widen to 0.10000000149.
            Self::F32(_) | Self::Decimal { .. } => self.to_string().parse::<f64>().ok().into(),
            Self::F64(number) => (*number).into(),
            Self::String(text) => text.as_str().into(),
            Self::BinaryString(bytes) | Self::Bytes(bytes) => bytes.as_slice().into(),
            Self::Timestamp(seconds) => (*seconds).into(),
            Self::Array(items) => items.iter().map(Self::to_json).collect(),
            Self::Table(table) => table.to_json(),
            Self::Void => serde_json::Value::Null,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(flag) => flag.fmt(f),
            Self::I8(number) => number.fmt(f),
            Self::U8(number) => number.fmt(f),
            Self::I16(number) => number.fmt(f),
            Self::U16(number) => number.fmt(f),
            Self::I32(number) | Self::Decimal { scale: 0, value: number } => number.fmt(f),
            Self::U32(number) => number.fmt(f),
            Self::I64(number) => number.fmt(f),
            Self::F32(number) => number.fmt(f),
            Self::F64(number) => number.fmt(f),
            Self::Decimal { scale, value } => {
                let scale = usize::from(*scale);
                let digits = format!("{:0width$}", value.unsigned_abs(), width = scale + 1);
                let (whole, fraction) = digits.split_at(digits.len() - scale);
                let sign = if value.is_negative() { "-" } else { "" };
                write!(f, "{sign}{whole}.{fraction}")
            }
            Self::String(text) => text.fmt(f),
            Self::BinaryString(bytes) | Self::Bytes(bytes) => bytes.escape_ascii().fmt(f),
            Self::Timestamp(seconds) => seconds.fmt(f),
            Self::Array(items) => {
                f.write_str("[")?;
                for (index, item) in items.iter().enumerate() {
                    write!(f, "{}{item}", if index == 0 { "" } else { ", " })?;
                }
                f.write_str("]")
            }
            Self::Table(table) => table.fmt(f),
            Self::Void => f.write_str("null"),
        }
    }
}

macro_rules! into_variant {
    ($($variant:ident: $($source:ty),+;)*) => {$($(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )+)*};
}

into_variant! {
    Bool: bool;
    I8: i8;
    U8: u8;
    I16: i16;
    U16: u16;
    I32: i32;
    U32: u32;
    I64: i64;
    F32: f32;
    F64: f64;
    String: String, &str, &String, Box<str>, Cow<'_, str>, char;
    Bytes: Vec<u8>, &[u8], Bytes;
    Array: Vec<Value>;
    Table: Table;
}

macro_rules! wide_integers {
    ($($source:ty),*) => {$(
        /// AMQP's widest integer is an `i64`. A number beyond it travels as its digits, and reads back unchanged.
        impl From<$source> for Value {
            fn from(number: $source) -> Self {
                i64::try_from(number).map_or_else(|_| Self::String(number.to_string()), Self::I64)
            }
        }
    )*};
}

wide_integers!(u64, usize, isize, u128, i128);

macro_rules! arrays {
    ($($item:ty),*) => {$(
        impl From<Vec<$item>> for Value {
            fn from(items: Vec<$item>) -> Self {
                Self::Array(items.into_iter().map(Self::from).collect())
            }
        }
    )*};
}

arrays!(String, &str, i32, i64, Table);

impl<const N: usize> From<&[u8; N]> for Value {
    fn from(bytes: &[u8; N]) -> Self {
        Self::Bytes(bytes.to_vec())
    }
}

impl From<&Value> for Value {
    fn from(value: &Value) -> Self {
        value.clone()
    }
}

/// Whole seconds. AMQP has no time before 1970, so an earlier one becomes the epoch.
impl From<SystemTime> for Value {
    fn from(time: SystemTime) -> Self {
        Self::Timestamp(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Void, Into::into)
    }
}
