//! The publish that a channel is in the middle of: a method, a content header, and then the body.

use bytes::Bytes;

use crate::engine::message::Head;
use crate::wire::{BASIC_CLASS, ConnectionError, Failure, Reader, Result, bits};

#[derive(Default)]
pub(crate) struct Incoming {
    expecting: Expecting,
    /// The exchange and routing key as they came. The buffer serves one publish after another.
    address: Vec<u8>,
    pub(crate) mandatory: bool,
}

#[derive(Default)]
enum Expecting {
    #[default]
    Method,
    Header,
    Body {
        head: Head,
        body: Vec<u8>,
        size: usize,
    },
}

impl Incoming {
    #[inline]
    pub(crate) fn take_method(&mut self, mut fields: Reader<'_>) -> Result {
        fields.u16()?;
        let mut address = fields;
        let length = 2 + fields.short_bytes()?.len() + fields.short_bytes()?.len();
        let [mandatory, immediate] = bits(fields.u8()?);
        if immediate {
            return Err(ConnectionError::NotImplemented.because("immediate=true"));
        }
        self.address.clear();
        self.address.extend_from_slice(address.take(length)?);
        self.mandatory = mandatory;
        self.expecting = Expecting::Header;
        Ok(())
    }

    /// Gives the head and the size of the body. If there is one, [`Self::expect_body`] has to follow.
    #[inline]
    pub(crate) fn take_header(&mut self, mut payload: Reader<'_>) -> Result<(Head, u64)> {
        if !matches!(self.expecting, Expecting::Header) {
            return Err(self.unexpected());
        }
        let class = payload.u16()?;
        let _weight = payload.u16()?;
        let size = payload.u64()?;
        if class != BASIC_CLASS {
            let reason = format!("expected content header for class 60, got one for class {class} instead");
            return Err(ConnectionError::UnexpectedFrame.because(reason));
        }
        self.expecting = Expecting::Method;
        Ok((Head::new(&self.address, payload.0), size))
    }

    #[inline]
    pub(crate) fn expect_body(&mut self, head: Head, size: usize, buffer: Vec<u8>) {
        self.expecting = Expecting::Body { head, body: buffer, size };
    }

    /// Gives the message once its last part is there.
    #[inline]
    pub(crate) fn take_body(&mut self, part: &[u8]) -> Result<Option<(Head, Bytes)>> {
        let Expecting::Body { body, size, .. } = &mut self.expecting else { return Err(self.unexpected()) };
        if part.len() > *size - body.len() {
            return Err(ConnectionError::BadFrame.because("a content body is longer than its header said"));
        }
        body.extend_from_slice(part);
        if body.len() == *size
            && let Expecting::Body { head, body, .. } = std::mem::take(&mut self.expecting)
        {
            return Ok(Some((head, body.into())));
        }
        Ok(None)
    }

    #[inline]
    pub(crate) fn is_complete(&self) -> bool {
        matches!(self.expecting, Expecting::Method)
    }

    #[inline]
    pub(crate) fn check_complete(&self) -> Result {
        if self.is_complete() { Ok(()) } else { Err(self.unexpected()) }
    }

    /// The size of the body that is on its way.
    pub(crate) fn reserved(&self) -> usize {
        if let Expecting::Body { size, .. } = self.expecting { size } else { 0 }
    }

    fn unexpected(&self) -> Failure {
        ConnectionError::UnexpectedFrame.because(match self.expecting {
            Expecting::Method => "expected method frame, got non method frame instead",
            Expecting::Header => "expected content header for class 60, got non content header frame instead",
            Expecting::Body { .. } => "expected content body, got non content body frame instead",
        })
    }
}
