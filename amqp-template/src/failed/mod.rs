//! Messages that failed: their copies for parking, retry and replay, and reading them back.

mod copy;
mod dead_letters;
mod folding;
mod parking;
mod put_back;
mod renewal;
mod rollback;
mod rounds;
mod scan;
mod undelivered;
mod unsettled;

pub(crate) use copy::{restore, set_aside_deaths};
pub use dead_letters::{DeadLetter, DeadLetters, DryRun, Replayed};
pub use parking::{ANONYMOUS_PARKING, FailedMessage, parking_queue, prepare_parking};
pub(crate) use put_back::{Taken, nears_delivery_limit, park_near_limit};
pub(crate) use renewal::restore_renewed;
pub use renewal::{History, LOWEST_LIMIT, is_renewal_refused, renew};
pub(crate) use rollback::AtRisk;
pub(crate) use undelivered::undelivered_copy;
pub(crate) use unsettled::Unsettled;
