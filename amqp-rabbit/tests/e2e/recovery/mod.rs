//! Opening connections, and getting them back.

mod logins;
mod outages;
mod silence;
mod starting;
