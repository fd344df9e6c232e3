use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::sync::watch;

use crate::PATIENCE;

/// Prints what handlers and callbacks have to say, and lets the example wait for it and check it.
#[derive(Clone, Debug, Default)]
pub struct Journal(Arc<watch::Sender<Vec<String>>>);

impl Journal {
    /// Prints a line, and keeps it for the next check.
    pub fn note(&self, line: impl Into<String>) {
        let line = line.into();
        self.0.send_modify(|lines| {
            println!("  {line}");
            lines.push(line);
        });
    }

    /// Waits for the next lines, and fails unless they are these, in this order.
    pub async fn expect(&self, expected: &[&str]) -> Result<()> {
        let noted = self.take(expected).await?;
        ensure!(noted == expected, "expected {expected:#?}, but got {noted:#?}");
        Ok(())
    }

    /// Waits for the next lines, and fails unless they are these.
    pub async fn expect_in_any_order(&self, expected: &[&str]) -> Result<()> {
        let (mut noted, mut expected) = (self.take(expected).await?, expected.to_vec());
        noted.sort_unstable();
        expected.sort_unstable();
        ensure!(noted == expected, "expected {expected:#?} in any order, but got {noted:#?}");
        Ok(())
    }

    async fn take(&self, expected: &[&str]) -> Result<Vec<String>> {
        let mut lines = self.0.subscribe();
        let enough = async { lines.wait_for(|lines| lines.len() >= expected.len()).await.map(drop) };
        let waited = tokio::time::timeout(PATIENCE, enough).await;
        waited.with_context(|| format!("expected {expected:#?}, but got only {:#?}", *self.0.borrow()))??;
        let mut taken = Vec::new();
        self.0.send_modify(|lines| taken.extend(lines.drain(..expected.len())));
        Ok(taken)
    }
}
