//! Extractors of the body.

use std::ops::{Deref, DerefMut};

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::{FromDelivery, Needs};
use crate::{Delivery, HandlerError};

/// The body, converted by its content type. A body that does not convert is parked, and not retried.
///
/// As a return value, it is a reply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Payload<T>(pub T);

impl<T> Deref for Payload<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Payload<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T: DeserializeOwned + Send + 'static> FromDelivery for Payload<T> {
    fn from_delivery(delivery: Delivery<'_>) -> Result<Self, HandlerError> {
        delivery.template().converters().decode(delivery.message()).map(Self).map_err(HandlerError::undecodable)
    }

    fn needs(needs: &mut Needs) {
        needs.one_message::<Self>();
    }
}

/// Extractors that copy or convert a part of one message.
macro_rules! message_extractors {
    ($($extractor:ty: |$delivery:ident| $value:expr;)+) => {$(
        impl FromDelivery for $extractor {
            fn from_delivery($delivery: Delivery<'_>) -> Result<Self, HandlerError> {
                Ok($value)
            }

            fn needs(needs: &mut Needs) {
                needs.one_message::<Self>();
            }
        }
    )+};
}
pub(super) use message_extractors;

message_extractors! {
    String: |delivery| delivery.template().converters().decode_text(delivery.message()).map_err(HandlerError::undecodable)?;
    Bytes: |delivery| delivery.message().body.clone();
    Vec<u8>: |delivery| delivery.message().body.to_vec();
}
