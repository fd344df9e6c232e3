use std::path::{Path, PathBuf};
use std::time::Duration;

use amqp_core::{ConfigError, RabbitConfig};

pub(crate) type Vars<'a> = &'a [(&'a str, &'a str)];

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/config/samples").join(name)
}

/// Writes the files to a fresh folder and loads the first.
pub(crate) fn load_all(files: &[(&str, &[u8])], vars: Vars) -> Result<RabbitConfig, ConfigError> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("config-{:x}", fastrand::u128(..)));
    std::fs::create_dir_all(&folder).unwrap();
    for (name, content) in files {
        std::fs::write(folder.join(name), content).unwrap();
    }
    let loaded = RabbitConfig::from_file_and_vars(folder.join(files[0].0), vars.iter().copied());
    std::fs::remove_dir_all(folder).unwrap();
    loaded
}

pub(crate) fn load(name: &str, content: impl AsRef<[u8]>, vars: Vars) -> Result<RabbitConfig, ConfigError> {
    load_all(&[(name, content.as_ref())], vars)
}

/// Loads `key=value` lines below `spring.rabbitmq`.
pub(crate) fn spring(lines: &[&str], vars: Vars) -> Result<RabbitConfig, ConfigError> {
    let text: String = lines.iter().map(|line| format!("spring.rabbitmq.{line}\n")).collect();
    load("application.properties", text, vars)
}

pub(crate) fn addresses(config: &RabbitConfig) -> String {
    config.connection.addresses.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}

/// Everything that a configuration holds, to compare two of them.
pub(crate) fn described(config: &RabbitConfig) -> String {
    format!("{config:#?} {:?}", config.connection.credentials.password)
}

#[track_caller]
pub(crate) fn assert_refused<T: std::fmt::Debug>(result: Result<T, ConfigError>, parts: &[&str]) {
    let error = result.unwrap_err();
    for part in parts {
        assert!(error.to_string().contains(part), "{part:?} is missing from: {error}");
    }
    assert!(!format!("{error} {error:?}").contains("s3cret"), "the password is in: {error}");
}
