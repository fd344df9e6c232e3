//! Tests of the types that do no I/O: messages, converters and topology.

mod batch;
mod builders;
mod compression;
mod converters;
mod export;
mod message;
mod rabbitmq;
mod topology;

use std::fmt::{Debug, Display};

use fastrand::Rng;

/// Runs a property once for each of a fixed set of seeds. The output of a failed test ends with the seed that failed.
fn for_seeds(property: impl Fn(&mut Rng)) {
    for seed in 0..200 {
        println!("seed {seed}");
        property(&mut Rng::with_seed(seed));
    }
}

fn random_bytes(rng: &mut Rng, longest: usize) -> Vec<u8> {
    (0..rng.usize(..=longest)).map(|_| rng.u8(..)).collect()
}

/// Text with much punctuation, some control characters and some characters beyond ASCII.
fn random_text(rng: &mut Rng) -> String {
    (0..rng.usize(..24)).map(|_| if rng.bool() { rng.char('\0'..='~') } else { rng.char(' '..='\u{9fff}') }).collect()
}

#[track_caller]
fn assert_fails_with<T: Debug, E: Display>(result: Result<T, E>, expected: &str) {
    let error = result.map_err(|error| error.to_string()).expect_err(expected);
    assert!(error.contains(expected), "{error:?} does not say {expected:?}");
}
