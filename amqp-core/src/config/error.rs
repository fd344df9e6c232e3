use std::fmt;
use std::path::{Path, PathBuf};

/// A setting that cannot be used: where it was written, and what was expected. It never quotes a password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    file: Option<PathBuf>,
    key: Option<String>,
    problem: String,
}

impl ConfigError {
    pub(super) fn new(problem: impl Into<String>) -> Self {
        Self { file: None, key: None, problem: problem.into() }
    }

    /// Names the key, and the file if it came from one, unless a more precise place is already named.
    pub(super) fn at(mut self, key: &str, file: Option<&Path>) -> Self {
        if self.key.is_none() {
            self.key = Some(key.to_owned());
            self.file = file.map(Path::to_owned);
        }
        self
    }

    pub(super) fn in_file(mut self, file: &Path) -> Self {
        self.file = Some(file.to_owned());
        self
    }

    pub(super) fn with_hint(mut self, hint: &str) -> Self {
        self.problem = format!("{}; {hint}", self.problem);
        self
    }

    pub(super) fn without_place(self) -> Self {
        Self::new(self.problem)
    }

    /// The file that holds the mistake, if it is in a file.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// The key or environment variable at fault, as it was written.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(f, "{}: ", file.display())?;
        }
        if let Some(key) = &self.key {
            write!(f, "`{key}`: ")?;
        }
        f.write_str(&self.problem)
    }
}

impl std::error::Error for ConfigError {}
