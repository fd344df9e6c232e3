use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;

use super::{Preview, Table, Value};
use crate::convert::ConversionError;

/// A type that a header can be read as.
///
/// Clients disagree on header types, so every reading with one meaning is accepted: an integer of any width that fits,
/// a number or a boolean written as text, and text sent as bytes.
///
/// ```
/// use amqp_core::{FromValue, Value};
///
/// assert_eq!(u16::from_value(&Value::from("42"))?, 42);
/// assert!(u8::from_value(&Value::I64(300)).is_err());
/// # Ok::<(), amqp_core::ConversionError>(())
/// ```
pub trait FromValue: Sized {
    /// Reads the value, or says why it is not a `Self`.
    fn from_value(value: &Value) -> Result<Self, ConversionError>;
}

fn mismatch(expected: &str, found: &Value) -> ConversionError {
    ConversionError::new(format!("expected {expected}, found {:?}", Preview(found.to_string().as_bytes())))
}

fn text(value: &Value) -> Option<&str> {
    str::from_utf8(value.as_bytes()?).ok()
}

/// The value as it would be written, if it is text, a number or a boolean.
fn written(value: &Value) -> Option<String> {
    match value {
        Value::String(_) | Value::BinaryString(_) | Value::Bytes(_) => text(value).map(str::to_owned),
        Value::Array(_) | Value::Table(_) | Value::Void => None,
        scalar => Some(scalar.to_string()),
    }
}

fn integer<T: TryFrom<i64> + FromStr>(value: &Value) -> Option<T> {
    /// Beyond these, a float no longer tells neighbouring integers apart.
    const EXACT_F32: f32 = (1_u32 << f32::MANTISSA_DIGITS) as f32;
    const EXACT_F64: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

    match (value.as_i64(), value) {
        (Some(number), _) => number.try_into().ok(),
        (_, Value::F32(number)) if number.abs() >= EXACT_F32 => None,
        (_, Value::F64(number)) if number.abs() >= EXACT_F64 => None,
        _ => {
            let digits = written(value)?;
            let (whole, fraction) = digits.trim().split_once('.').unwrap_or((digits.trim(), ""));
            // "1.000" is a thousand in half the world, so text may have one zero after the point at most.
            let ambiguous = value.as_bytes().is_some() && fraction.len() > 1;
            whole.parse().ok().filter(|_| !ambiguous && fraction.bytes().all(|digit| digit == b'0'))
        }
    }
}

macro_rules! integers {
    ($($target:ty),*) => {$(
        impl FromValue for $target {
            fn from_value(value: &Value) -> Result<Self, ConversionError> {
                integer(value).ok_or_else(|| mismatch(concat!("an integer that fits ", stringify!($target)), value))
            }
        }
    )*};
}

integers!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);

macro_rules! floats {
    ($($target:ty),*) => {$(
        impl FromValue for $target {
            fn from_value(value: &Value) -> Result<Self, ConversionError> {
                written(value).and_then(|digits| digits.trim().parse().ok()).ok_or_else(|| mismatch("a number", value))
            }
        }
    )*};
}

floats!(f32, f64);

impl FromValue for bool {
    fn from_value(value: &Value) -> Result<Self, ConversionError> {
        match written(value).map(|word| word.trim().to_ascii_lowercase()).as_deref() {
            Some("true" | "1") => Ok(true),
            Some("false" | "0") => Ok(false),
            _ => Err(mismatch("true or false", value)),
        }
    }
}

impl FromValue for String {
    fn from_value(value: &Value) -> Result<Self, ConversionError> {
        written(value).ok_or_else(|| mismatch("UTF-8 text", value))
    }
}

impl FromValue for Bytes {
    fn from_value(value: &Value) -> Result<Self, ConversionError> {
        Vec::<u8>::from_value(value).map(Self::from)
    }
}

impl FromValue for SystemTime {
    fn from_value(value: &Value) -> Result<Self, ConversionError> {
        // A plain number could be seconds or milliseconds, so only a timestamp will do.
        let seconds = if let Value::Timestamp(seconds) = value { Some(*seconds) } else { None };
        seconds
            .and_then(|seconds| UNIX_EPOCH.checked_add(Duration::from_secs(seconds)))
            .ok_or_else(|| mismatch("an AMQP timestamp", value))
    }
}

impl FromValue for Table {
    fn from_value(value: &Value) -> Result<Self, ConversionError> {
        value.as_table().cloned().ok_or_else(|| mismatch("a table", value))
    }
}

impl FromValue for Value {
    fn from_value(value: &Value) -> Result<Self, ConversionError> {
        Ok(value.clone())
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value) -> Result<Self, ConversionError> {
        if matches!(value, Value::Void) { Ok(None) } else { T::from_value(value).map(Some) }
    }
}

/// Reads an array. A `Vec<u8>` also reads bytes and text.
impl<T: FromValue> FromValue for Vec<T> {
    fn from_value(value: &Value) -> Result<Self, ConversionError> {
        match (value.as_array(), value.as_bytes()) {
            (Some(items), _) => items.iter().map(T::from_value).collect(),
            (_, Some(bytes)) if typeid::of::<T>() == typeid::of::<u8>() => {
                bytes.iter().map(|byte| T::from_value(&Value::U8(*byte))).collect()
            }
            _ => Err(mismatch("an array", value)),
        }
    }
}
