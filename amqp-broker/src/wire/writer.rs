//! Appends fields to a buffer.

use super::table;
use crate::Table;

pub(crate) trait Writer {
    fn raw(&mut self, bytes: &[u8]) -> &mut Self;

    /// Writes whatever `fill` appends, after its length in four bytes.
    fn sized(&mut self, fill: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self;

    fn table(&mut self, table: &Table) -> &mut Self;

    #[inline]
    fn u8(&mut self, value: u8) -> &mut Self {
        self.raw(&[value])
    }

    #[inline]
    fn u16(&mut self, value: u16) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    #[inline]
    fn u32(&mut self, value: u32) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    #[inline]
    fn u64(&mut self, value: u64) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    fn count(&mut self, count: usize) -> &mut Self {
        self.u32(count.try_into().unwrap_or(u32::MAX))
    }

    /// Callers check lengths that users choose; the cut here only keeps the framing intact.
    #[inline]
    fn short(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        let length = bytes.len().min(255);
        self.u8(length as u8).raw(&bytes[..length])
    }

    fn long(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.sized(|out| out.raw(bytes.as_ref()))
    }
}

impl Writer for Vec<u8> {
    #[inline]
    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.extend_from_slice(bytes);
        self
    }

    #[inline]
    fn sized(&mut self, fill: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let start = self.u32(0).len();
        let length = (fill(self).len() - start) as u32;
        self[start - 4..start].copy_from_slice(&length.to_be_bytes());
        self
    }

    fn table(&mut self, table: &Table) -> &mut Self {
        self.sized(|out| table::encode(table, out))
    }
}
