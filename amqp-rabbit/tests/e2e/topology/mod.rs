//! Declaring topology, and `RabbitAdmin`.

mod admin;
mod modes;
