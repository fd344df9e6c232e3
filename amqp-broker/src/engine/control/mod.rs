//! What a test, an operator or a definitions file does to the engine, as opposed to a client.

mod access;
mod faults;
mod inspect;
