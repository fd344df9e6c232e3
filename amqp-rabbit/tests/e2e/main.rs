//! End-to-end tests. Those that take only `Rabbit` run on `AMQP_TEST_URL` when it is set.

mod batches;
mod breaker;
mod callbacks;
mod cli;
mod control;
mod delays;
mod dispatch;
mod extractors;
mod failures;
mod foreign;
mod kit;
mod listening;
mod long_jobs;
mod manual_ack;
mod observability;
mod ordering;
mod parking;
mod quorum;
mod receiving;
mod recovery;
mod replay;
mod replies;
mod resubscribe;
mod rig;
mod rpc;
mod sending;
mod shutdown;
mod streams;
mod stuck;
#[cfg(feature = "tls")]
mod tls;
mod topology;
mod transactions;
mod transport;
