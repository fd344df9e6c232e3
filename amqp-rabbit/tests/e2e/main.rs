//! End-to-end tests. Those that take only `Rabbit` run on `AMQP_TEST_URL` when it is set.

mod callbacks;
mod cli;
mod delays;
mod foreign;
mod kit;
mod receiving;
mod recovery;
mod replay;
mod rig;
mod rpc;
mod sending;
#[cfg(feature = "tls")]
mod tls;
mod topology;
mod transactions;
