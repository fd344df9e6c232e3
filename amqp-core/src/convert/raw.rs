//! The types that travel as they are: text and bytes.
//!
//! They are told apart by identity, not by what they serialize as: a `Vec<u8>` looks like any other list to serde, and a
//! UUID or a unit variant looks like a string.

use std::any::TypeId;
use std::borrow::Cow;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use bytes::{Bytes, BytesMut};
use serde::de::value::{Error, SeqDeserializer};
use serde::de::{Deserialize, DeserializeOwned};
use serde::ser::{Error as _, Impossible, Serialize, SerializeTuple, Serializer};

#[derive(Clone, Copy)]
pub(super) enum Raw {
    Text,
    /// Bytes that serde treats as a list of numbers.
    ByteList,
    /// Bytes that serde treats as one block.
    ByteBlock,
}

impl Raw {
    pub(super) fn of<T: ?Sized>() -> Option<Self> {
        Self::by_id(typeid::of::<T>())
    }

    fn by_id(id: TypeId) -> Option<Self> {
        static TYPES: LazyLock<Vec<(TypeId, Raw)>> = LazyLock::new(raw_types);
        TYPES.binary_search_by_key(&id, |(id, _)| *id).ok().map(|index| TYPES[index].1)
    }
}

/// `T` and the pointers to it that serialize as it does.
pub(super) fn with_pointers<T: ?Sized>() -> [TypeId; 10] {
    [
        typeid::of::<T>(),
        typeid::of::<&T>(),
        typeid::of::<&&T>(),
        typeid::of::<&mut T>(),
        typeid::of::<Box<T>>(),
        typeid::of::<&Box<T>>(),
        typeid::of::<Arc<T>>(),
        typeid::of::<&Arc<T>>(),
        typeid::of::<Rc<T>>(),
        typeid::of::<&Rc<T>>(),
    ]
}

fn raw_types() -> Vec<(TypeId, Raw)> {
    let mut types = Vec::new();
    macro_rules! add {
        ($raw:ident: $($type:ty),*) => { $(types.extend(with_pointers::<$type>().map(|id| (id, Raw::$raw)));)* };
    }
    macro_rules! add_arrays {
        ($($length:literal)*) => { add!(ByteList: $([u8; $length]),*) };
    }
    add!(Text: str, String, Cow<'_, str>);
    add!(ByteList: [u8], Vec<u8>, Cow<'_, [u8]>);
    add!(ByteBlock: Bytes, BytesMut);
    // serde stops at 32.
    add_arrays!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);
    types.sort_unstable_by_key(|(id, _)| *id);
    types
}

/// Copies out the content of a value for which [`Raw::of`] is `Some`.
pub(super) fn content<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>, Error> {
    let mut content = Vec::new();
    value.serialize(Copier(&mut content))?;
    Ok(content)
}

/// Reads bytes as a type for which [`Raw::of`] is [`Raw::ByteList`].
pub(super) fn byte_list<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    let mut list = None::<T>;
    // serde would fill a `Vec<u8>` one byte at a time.
    if let Ok(vec) = castaway::cast!(&mut list, &mut Option<Vec<u8>>) {
        *vec = Some(bytes.to_vec());
    }
    list.map_or_else(|| Deserialize::deserialize(SeqDeserializer::new(bytes.iter().copied())), Ok)
}

struct Copier<'a>(&'a mut Vec<u8>);

macro_rules! refuse {
    ($($method:ident $(<$generic:ident>)? ($($argument:ty),*) -> $output:ty;)*) => {$(
        fn $method $(<$generic: Serialize + ?Sized>)? (self, $(_: $argument),*) -> Result<$output, Error> {
            Err(Error::custom("neither text nor bytes"))
        }
    )*};
}

type Never = Impossible<(), Error>;

impl Serializer for Copier<'_> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Never;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeMap = Never;
    type SerializeStruct = Never;
    type SerializeStructVariant = Never;

    fn serialize_str(self, text: &str) -> Result<(), Error> {
        self.serialize_bytes(text.as_bytes())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<(), Error> {
        *self.0 = bytes.to_vec();
        Ok(())
    }

    #[inline]
    fn serialize_u8(self, byte: u8) -> Result<(), Error> {
        self.0.push(byte);
        Ok(())
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result<(), Error> {
        // Each item is a byte. Unlike pushing them one by one, this optimises to a block copy.
        let byte = |item: I::Item| match item.serialize(serde_json::value::Serializer) {
            Ok(serde_json::Value::Number(number)) => number.as_u64().unwrap_or_default() as u8,
            _ => 0,
        };
        *self.0 = items.into_iter().map(byte).collect();
        Ok(())
    }

    fn serialize_tuple(self, length: usize) -> Result<Self, Error> {
        self.0.reserve_exact(length);
        Ok(self)
    }

    refuse! {
        serialize_bool(bool) -> ();
        serialize_i8(i8) -> ();
        serialize_i16(i16) -> ();
        serialize_i32(i32) -> ();
        serialize_i64(i64) -> ();
        serialize_u16(u16) -> ();
        serialize_u32(u32) -> ();
        serialize_u64(u64) -> ();
        serialize_f32(f32) -> ();
        serialize_f64(f64) -> ();
        serialize_char(char) -> ();
        serialize_none() -> ();
        serialize_some<T>(&T) -> ();
        serialize_unit() -> ();
        serialize_unit_struct(&'static str) -> ();
        serialize_unit_variant(&'static str, u32, &'static str) -> ();
        serialize_newtype_struct<T>(&'static str, &T) -> ();
        serialize_newtype_variant<T>(&'static str, u32, &'static str, &T) -> ();
        serialize_seq(Option<usize>) -> Never;
        serialize_tuple_struct(&'static str, usize) -> Never;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> Never;
        serialize_map(Option<usize>) -> Never;
        serialize_struct(&'static str, usize) -> Never;
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> Never;
    }
}

impl SerializeTuple for Copier<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, byte: &T) -> Result<(), Error> {
        byte.serialize(Copier(self.0))
    }

    fn end(self) -> Result<(), Error> {
        Ok(())
    }
}
