//! Configuration from code, URLs, variables and files. No test reads or changes a setting in the real environment.

mod code;
mod environment;
mod formats;
mod mistakes;
mod placeholders;
mod profiles;
mod rate_limit;
mod retry;
mod spring;
mod support;
mod urls;
