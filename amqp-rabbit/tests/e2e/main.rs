//! End-to-end tests. Those that take only `Rabbit` run on `AMQP_TEST_URL` when it is set.

mod cli;
mod kit;
