//! Delayed sends.

mod clock;
mod delivery;
mod format;
