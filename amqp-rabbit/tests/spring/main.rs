//! Each wire convention, in both directions, against the Spring Boot service in `peers/spring`.
//!
//! `.ci/spring` builds that service and runs this. With `AMQP_TEST_URL` set, it runs on that broker.

mod bodies;
mod configuration;
mod declarations;
mod delays;
mod failures;
mod headers;
mod packing;
mod peer;
mod replies;
mod support;
mod traces;
