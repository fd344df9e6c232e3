//! Field tables: checked and searched in place, decoded only on demand.

use super::{ConnectionError, Failure, Reader, Result, Writer};
use crate::{Table, Value};

/// Bounds the recursion of everything that walks a table.
pub(crate) const MAX_DEPTH: usize = 256;

/// One encoded value, starting with its type letter.
#[derive(Clone, Copy)]
pub(crate) struct RawValue<'a>(&'a [u8]);

/// The code is the one that RabbitMQ gives.
#[cold]
fn unknown_type(letter: u8) -> Failure {
    ConnectionError::Internal.because(format!("cannot decode a table field of unknown type {letter}"))
}

impl<'a> RawValue<'a> {
    #[inline]
    fn read(input: &mut Reader<'a>) -> Result<Self> {
        let mut ahead = *input;
        let size = match ahead.u8()? {
            b'V' => 0,
            b't' | b'b' | b'B' => 1,
            b's' | b'u' => 2,
            b'I' | b'i' | b'f' => 4,
            b'D' => 5,
            b'l' | b'L' | b'd' | b'T' => 8,
            b'S' | b'x' | b'A' | b'F' => 4 + ahead.long_bytes()?.len(),
            other => return Err(unknown_type(other)),
        };
        input.take(1 + size).map(Self)
    }

    /// The contents of a string, array or table with the given type letter.
    fn contents(self, letter: u8) -> Option<&'a [u8]> {
        self.0.get(5..).filter(|_| self.0[0] == letter)
    }

    /// The contents of a string or byte array.
    pub(crate) fn bytes(self) -> Option<&'a [u8]> {
        self.contents(b'S').or_else(|| self.contents(b'x'))
    }

    /// The strings of an array, or `None` for any other type.
    pub(crate) fn strings(self) -> Option<impl Iterator<Item = &'a [u8]>> {
        Some(items(self.contents(b'A')?).filter_map(|item| item.contents(b'S')))
    }

    fn check(self, depth: usize) -> Result {
        if let Some(table) = self.contents(b'F') {
            check_nested(table, true, depth + 1)
        } else if let Some(array) = self.contents(b'A') {
            check_nested(array, false, depth + 1)
        } else {
            Ok(())
        }
    }

    /// Decodes a value of a table that passed [`check`].
    pub(crate) fn decode(self) -> Value {
        self.try_decode().unwrap_or(Value::Void)
    }

    fn try_decode(self) -> Result<Value> {
        let mut input = Reader(self.0);
        Ok(match input.u8()? {
            b't' => Value::Bool(input.u8()? != 0),
            b'b' => Value::I8(i8::from_be_bytes(input.array()?)),
            b'B' => Value::U8(input.u8()?),
            b's' => Value::I16(i16::from_be_bytes(input.array()?)),
            b'u' => Value::U16(input.u16()?),
            b'I' => Value::I32(i32::from_be_bytes(input.array()?)),
            b'i' => Value::U32(input.u32()?),
            b'l' | b'L' => Value::I64(i64::from_be_bytes(input.array()?)),
            b'f' => Value::F32(f32::from_be_bytes(input.array()?)),
            b'd' => Value::F64(f64::from_be_bytes(input.array()?)),
            b'D' => Value::Decimal { scale: input.u8()?, digits: input.u32()? },
            b'T' => Value::Timestamp(input.u64()?),
            b'S' => match String::from_utf8(input.long_bytes()?.to_vec()) {
                Ok(text) => Value::Text(text),
                Err(binary) => Value::Bytes(binary.into_bytes()),
            },
            b'x' => Value::Bytes(input.long_bytes()?.to_vec()),
            b'A' => Value::Array(items(input.long_bytes()?).map(Self::decode).collect()),
            b'F' => Value::Table(decode_checked(input.long_bytes()?)),
            _ => Value::Void,
        })
    }
}

fn items(array: &[u8]) -> impl Iterator<Item = RawValue<'_>> {
    let mut input = Reader(array);
    std::iter::from_fn(move || if input.0.is_empty() { None } else { RawValue::read(&mut input).ok() })
}

/// The entries of a table that passed [`check`].
pub(crate) fn entries(table: &[u8]) -> impl Iterator<Item = (&[u8], RawValue<'_>)> {
    let mut input = Reader(table);
    std::iter::from_fn(move || {
        if input.0.is_empty() { None } else { input.short_bytes().ok().zip(RawValue::read(&mut input).ok()) }
    })
}

pub(crate) fn find<'a>(table: &'a [u8], key: &str) -> Option<RawValue<'a>> {
    entries(table).find(|(name, _)| *name == key.as_bytes()).map(|(_, value)| value)
}

/// Checks the structure of a table, without allocating.
pub(crate) fn check(table: &[u8]) -> Result {
    check_nested(table, true, 1)
}

fn check_nested(contents: &[u8], keyed: bool, depth: usize) -> Result {
    if depth > MAX_DEPTH {
        return Err(ConnectionError::BadFrame.because(format!("a table is nested more than {MAX_DEPTH} levels deep")));
    }
    let mut input = Reader(contents);
    while !input.0.is_empty() {
        if keyed {
            input.short_bytes()?;
        }
        RawValue::read(&mut input)?.check(depth)?;
    }
    Ok(())
}

pub(crate) fn decode(table: &[u8]) -> Result<Table> {
    check(table)?;
    Ok(decode_checked(table))
}

pub(crate) fn decode_checked(table: &[u8]) -> Table {
    entries(table).map(|(key, value)| (String::from_utf8_lossy(key), value.decode())).collect()
}

/// Copies a table without the keys in `remove`, and with the entries of `set` in place of any of the same name.
pub(crate) fn rewrite(table: &[u8], remove: &[&str], set: &Table) -> Vec<u8> {
    let mut out = Vec::with_capacity(table.len());
    let replaced = || remove.iter().copied().chain(set.iter().map(|(key, _)| key));
    for (key, value) in entries(table).filter(|(key, _)| replaced().all(|name| name.as_bytes() != *key)) {
        out.short(key).raw(value.0);
    }
    encode(set, &mut out);
    out
}

pub(crate) fn encode<'o>(table: &Table, out: &'o mut Vec<u8>) -> &'o mut Vec<u8> {
    table.iter().fold(out, |out, (key, value)| encode_value(value, out.short(key)))
}

/// Encodes an array with one table for each item, whose entries `fill` writes.
pub(crate) fn encode_tables<T>(
    items: &[T],
    out: &mut Vec<u8>,
    fill: impl for<'o> Fn(&T, &'o mut Vec<u8>) -> &'o mut Vec<u8>,
) {
    out.u8(b'A').sized(|out| items.iter().fold(out, |out, item| out.u8(b'F').sized(|out| fill(item, out))));
}

pub(crate) fn encode_value<'o>(value: &Value, out: &'o mut Vec<u8>) -> &'o mut Vec<u8> {
    match value {
        Value::Bool(value) => out.u8(b't').u8((*value).into()),
        Value::I8(value) => out.u8(b'b').raw(&value.to_be_bytes()),
        Value::U8(value) => out.u8(b'B').u8(*value),
        Value::I16(value) => out.u8(b's').raw(&value.to_be_bytes()),
        Value::U16(value) => out.u8(b'u').u16(*value),
        Value::I32(value) => out.u8(b'I').raw(&value.to_be_bytes()),
        Value::U32(value) => out.u8(b'i').u32(*value),
        Value::I64(value) => out.u8(b'l').raw(&value.to_be_bytes()),
        Value::F32(value) => out.u8(b'f').raw(&value.to_be_bytes()),
        Value::F64(value) => out.u8(b'd').raw(&value.to_be_bytes()),
        Value::Decimal { scale, digits } => out.u8(b'D').u8(*scale).u32(*digits),
        Value::Timestamp(seconds) => out.u8(b'T').u64(*seconds),
        Value::Text(text) => out.u8(b'S').long(text),
        Value::Bytes(bytes) => out.u8(b'x').long(bytes),
        Value::Array(items) => out.u8(b'A').sized(|out| items.iter().fold(out, |out, item| encode_value(item, out))),
        Value::Table(table) => out.u8(b'F').table(table),
        Value::Void => out.u8(b'V'),
    }
}
