//! Handler parameters.

mod acknowledgment;
mod batch;
mod body;
mod metadata;
mod state;

use std::any::{TypeId, type_name};

pub use acknowledgment::{AckError, Acknowledgment, Settled};
pub use batch::Batch;
pub use body::Payload;
pub use metadata::{Header, NamedHeader};
pub use state::State;
pub(crate) use state::States;

use crate::{Delivery, HandlerError};

/// A type that a handler can take as a parameter. Parameters may come in any order.
///
/// ```
/// # use {amqp_core::*, amqp_listener::*, amqp_template::*};
/// struct Tenant(String);
///
/// impl FromDelivery for Tenant {
///     fn from_delivery(delivery: Delivery<'_>) -> Result<Self, HandlerError> {
///         let (tenant, _) = delivery.info().routing_key.split_once('.').ok_or(HandlerError::undecodable("no tenant"))?;
///         Ok(Self(tenant.to_owned()))
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "a listener cannot take `{Self}` as a parameter",
    label = "not an extractor",
    note = "take a message body as `Payload<{Self}>`, or shared state as `State<{Self}>`"
)]
pub trait FromDelivery: Sized + Send + 'static {
    /// Makes the parameter. An error stands for the handler's, which is not called.
    fn from_delivery(delivery: Delivery<'_>) -> Result<Self, HandlerError>;

    /// Says what has to be there, so that it is checked when the app starts.
    fn needs(_needs: &mut Needs) {}
}

/// What a handler's parameters need from the app.
#[derive(Debug, Default)]
pub struct Needs {
    pub(crate) states: Vec<(TypeId, &'static str)>,
    pub(crate) acknowledgments: usize,
    pub(crate) batch: bool,
    /// A parameter that sees one message only.
    pub(crate) single: Option<&'static str>,
    pub(crate) replies: bool,
}

impl Needs {
    /// The app does not start without a state of type `T`.
    pub fn state<T: 'static>(&mut self) {
        self.states.push((TypeId::of::<T>(), type_name::<T>()));
    }

    fn one_message<T>(&mut self) {
        self.single = Some(type_name::<T>());
    }
}

macro_rules! tuple_extractor {
    ($($part:ident),+) => {
        #[diagnostic::do_not_recommend]
        impl<$($part: FromDelivery),+> FromDelivery for ($($part,)+) {
            fn from_delivery(delivery: Delivery<'_>) -> Result<Self, HandlerError> {
                Ok(($($part::from_delivery(delivery)?,)+))
            }

            fn needs(needs: &mut Needs) {
                $($part::needs(needs);)+
            }
        }
    };
}

tuple_extractor!(A, B);
tuple_extractor!(A, B, C);
tuple_extractor!(A, B, C, D);
