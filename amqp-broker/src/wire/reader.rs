//! Reads fields from a frame's payload.

use super::{ConnectionError, Failure, Result, table};
use crate::Table;

#[derive(Clone, Copy)]
pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

#[cold]
fn truncated() -> Failure {
    ConnectionError::BadFrame.because("cannot decode a frame that ends inside a field")
}

/// Unpacks consecutive bit fields from their byte.
#[inline]
pub(crate) fn bits<const N: usize>(byte: u8) -> [bool; N] {
    std::array::from_fn(|bit| byte >> bit & 1 == 1)
}

impl<'a> Reader<'a> {
    #[inline]
    pub(crate) fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(truncated)
    }

    #[inline]
    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or_else(truncated)?;
        self.0 = rest;
        Ok(*bytes)
    }

    #[inline]
    pub(crate) fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline]
    pub(crate) fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    #[inline]
    pub(crate) fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    #[inline]
    pub(crate) fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_be_bytes)
    }

    #[inline]
    pub(crate) fn short_bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.u8()?;
        self.take(length.into())
    }

    #[inline]
    pub(crate) fn long_bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.u32()?;
        self.take(length as usize)
    }

    /// A short string of a method. RabbitMQ requires UTF-8 in all of them but those of `basic.publish`.
    pub(crate) fn text(&mut self) -> Result<&'a str> {
        str::from_utf8(self.short_bytes()?)
            .map_err(|_| ConnectionError::BadFrame.because("Malformed UTF-8 in shortstr"))
    }

    /// The queue or exchange name that opens a method, after the unused ticket.
    pub(crate) fn subject(&mut self) -> Result<&'a str> {
        self.u16()?;
        self.text()
    }

    pub(crate) fn table(&mut self) -> Result<Table> {
        table::decode(self.long_bytes()?)
    }
}
