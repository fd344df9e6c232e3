//! The kinds of value that listener options take.

use std::time::SystemTime;

use amqp_core::{Queue, Value};

/// One name or several: a string, a [`Queue`], or an array, slice or `Vec` of them.
#[diagnostic::on_unimplemented(message = "expected a name or a list of names, found `{Self}`", label = "not a name")]
pub trait Names {
    /// The names.
    fn into_names(self) -> Vec<String>;
}

macro_rules! names {
    (one: $($one:ty),+; many: $([$($generics:tt)*] $many:ty),+) => {
        $(#[diagnostic::do_not_recommend]
        impl Names for $one {
            fn into_names(self) -> Vec<String> {
                vec![AsRef::<str>::as_ref(&self).to_owned()]
            }
        })+
        $(#[diagnostic::do_not_recommend]
        impl<T: AsRef<str>, $($generics)*> Names for $many {
            fn into_names(self) -> Vec<String> {
                self.iter().map(|name| name.as_ref().to_owned()).collect()
            }
        })+
    };
}

names!(one: &str, String, &String, &Queue; many: [const N: usize] [T; N], [const N: usize] &[T; N], [] &[T], [] Vec<T>, [] &Vec<T>);

/// Where in a stream a listener starts. After a reconnect it goes on from the first message that it has not finished.
#[derive(Clone, Debug, PartialEq)]
pub struct StreamOffset(pub(crate) Value);

/// `first`, `last`, `next`, or an age such as `7D` or `12h`.
impl From<&str> for StreamOffset {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}

/// The offset of a message.
impl From<i64> for StreamOffset {
    fn from(offset: i64) -> Self {
        Self(offset.into())
    }
}

/// The first message that was written about then.
impl From<SystemTime> for StreamOffset {
    fn from(time: SystemTime) -> Self {
        Self(time.into())
    }
}
