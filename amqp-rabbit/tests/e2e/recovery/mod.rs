//! Opening connections, and getting them back.

mod outages;
mod silence;
mod starting;
