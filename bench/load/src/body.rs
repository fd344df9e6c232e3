//! The message that all scenarios carry, and the proof that each one arrived.

use anyhow::{Context, Result, ensure};
use std::ops::Range;

/// The id of a run's first message. Ten digits for every id keep all bodies the same size.
pub const FIRST_ID: u64 = 1_000_000_000;

/// The size in bytes of the usual body.
pub const ORDER_SIZE: usize = 256;

pub(crate) const ID_DIGITS: Range<usize> = 6..16;

/// The first order of a run as JSON, padded to `size` bytes.
pub fn order_json(size: usize) -> Result<Vec<u8>> {
    let fields = r#""customer":"customer-004217","sku":"SKU-88231-BLUE-XL","quantity":3,"price":149.95,"express":true,"tags":["web","gift","returning"]"#;
    let mut json = format!(r#"{{"id":{FIRST_ID},{fields},"note":""#).into_bytes();
    let end = br#""}"#;
    let smallest = json.len() + end.len();
    ensure!(size >= smallest, "a body needs at least {smallest} bytes");
    json.resize(size - end.len(), b'n');
    json.extend(end);
    Ok(json)
}

pub(crate) fn write_id(digits: &mut [u8], mut id: u64) {
    for digit in digits.iter_mut().rev() {
        *digit = b'0' + (id % 10) as u8;
        id /= 10;
    }
}

pub(crate) fn read_id(body: &[u8]) -> Result<u64> {
    let digits = body.get(ID_DIGITS).context("a body is too short to hold an id")?;
    Ok(digits.iter().fold(0, |id, digit| id * 10 + u64::from(digit & 0x0f)))
}

/// A summary of the ids seen, in any order, that shows a loss even where a duplicate makes up the count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// How many messages were seen.
    pub count: u64,
    /// The wrapping sum of their ids' squares; signed so that Java computes the same.
    pub checksum: i64,
}

impl Tally {
    /// Counts one message.
    pub fn add(&mut self, id: u64) {
        self.count += 1;
        self.checksum = self.checksum.wrapping_add(id.wrapping_mul(id).cast_signed());
    }

    /// Fails unless these were the first `count` messages, each once.
    pub fn verify(self, count: u64) -> Result<()> {
        let mut expected = Self::default();
        (FIRST_ID..FIRST_ID + count).for_each(|id| expected.add(id));
        ensure!(self.count == count, "{} of {count} messages arrived", self.count);
        ensure!(self == expected, "{count} messages arrived, but some were duplicates or strangers");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tally(offsets: &[u64]) -> Tally {
        let mut tally = Tally::default();
        offsets.iter().for_each(|offset| tally.add(FIRST_ID + offset));
        tally
    }

    #[test]
    fn a_tally_accepts_any_order_but_no_loss_or_duplicate() {
        assert!(tally(&[2, 0, 1]).verify(3).is_ok());
        assert!(tally(&[0, 1]).verify(3).is_err());
        assert!(tally(&[1, 1, 1]).verify(3).is_err());
    }

    #[test]
    fn an_id_is_stamped_in_place() {
        let mut body = order_json(ORDER_SIZE).unwrap();
        write_id(&mut body[ID_DIGITS], FIRST_ID + 907);
        assert!(body.starts_with(br#"{"id":1000000907,"#));
        assert_eq!((body.len(), read_id(&body).unwrap()), (ORDER_SIZE, FIRST_ID + 907));
    }
}
