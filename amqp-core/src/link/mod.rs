//! The one module that names lapin. It checks what goes in, and puts a deadline on every wait.

mod bell;
mod channel;
mod confirms;
mod consumer;
mod declare;
mod dial;
mod error;
mod executor;
mod home;
mod mailbox;
mod publication;
mod quiet;
mod raw;
mod reactor;
mod reader;
mod session;
mod socket;
#[cfg(feature = "tls")]
mod tls;
mod wake_gate;
mod writer;

pub use channel::{Channel, Settlement};
pub use confirms::ConfirmChannel;
pub use consumer::{ConsumeOptions, Consumer};
pub(crate) use dial::Purpose;
pub use dial::open_transport;
pub use publication::Publication;
pub use raw::RawChannel;
pub use session::{Errand, Link};

use crate::{BrokerError, wire::name_flaw};

/// lapin panics on a longer name, and refuses a NUL only after the call has begun.
fn short(what: &str, text: &str) -> Result<lapin::types::ShortString, BrokerError> {
    check_short(what, text)?;
    Ok(lapin::types::ShortString::truncated(text))
}

fn check_short(what: &str, text: &str) -> Result<(), BrokerError> {
    name_flaw(text).map_or(Ok(()), |flaw| Err(BrokerError::Invalid(format!("the {what} {flaw}"))))
}
