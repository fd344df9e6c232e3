//! Extractors of what comes with the body.

use amqp_core::{DeliveryInfo, FromValue, Message, MessageProperties, Value};

use super::{FromDelivery, Needs, body::message_extractors};
use crate::{Delivery, HandlerError};

message_extractors! {
    Message: |delivery| delivery.message().clone();
    MessageProperties: |delivery| delivery.message().properties.clone();
    DeliveryInfo: |delivery| delivery.info().clone();
}

/// Names a header for [`Header`].
pub trait NamedHeader: 'static {
    /// The header's name.
    const NAME: &'static str;
    /// Its type. With an `Option`, it may be missing.
    type Value: FromValue + Send;
}

/// One header, typed. A message where it is missing or of another type is parked, and not retried.
///
/// Under `#[rabbit_listener]`, a parameter written `#[header("tenant")] tenant: String` does the same.
///
/// ```
/// # use {amqp_core::*, amqp_listener::*, amqp_template::*};
/// struct Tenant;
///
/// impl NamedHeader for Tenant {
///     const NAME: &'static str = "tenant";
///     type Value = String;
/// }
///
/// async fn on_order(Header(tenant): Header<Tenant>) {
///     println!("an order for {tenant}");
/// }
/// # Listener::new(on_order);
/// ```
pub struct Header<H: NamedHeader>(pub H::Value);

impl<H: NamedHeader> FromDelivery for Header<H> {
    fn from_delivery(delivery: Delivery<'_>) -> Result<Self, HandlerError> {
        match delivery.message().header(H::NAME).map_err(HandlerError::undecodable)? {
            Some(value) => Ok(Self(value)),
            None => H::Value::from_value(&Value::Void)
                .map(Self)
                .map_err(|_| HandlerError::undecodable(format!("the header '{}' is missing", H::NAME))),
        }
    }

    fn needs(needs: &mut Needs) {
        needs.one_message::<Self>();
    }
}
