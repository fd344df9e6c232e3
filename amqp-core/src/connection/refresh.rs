//! Replaces a login on its live connection before it expires.

use std::time::{Duration, SystemTime};

use amqp_transport::Connection;

use super::{ConnectionRole, login::current_credentials};
use crate::{ConnectionSettings, Credentials, time::deadline};

/// With this little time left, the connection is given up. Sends then wait for the next one, and are not refused.
const LAST_MOMENT: Duration = Duration::from_millis(100);
/// The pauses between tries halve as the end nears, down to this.
const LEAST_PAUSE: Duration = Duration::from_millis(50);

/// Why a connection's login cannot go on.
pub(super) enum LoginEnd {
    /// The new login is another user's. The old one still holds for a while.
    OtherUser,
    Failed(String),
}

pub(super) struct Refresher<'a> {
    pub(super) settings: &'a ConnectionSettings,
    pub(super) connection: &'a Connection,
    pub(super) role: ConnectionRole,
}

impl Refresher<'_> {
    /// `Ok` once the login has no expiry.
    pub(super) async fn keep_fresh(&self, mut current: Credentials) -> Result<(), LoginEnd> {
        // A login that the broker took after its expiry shows that our clocks differ, so that time tells nothing. The
        // transport ends the connection once the broker says that the login has expired.
        while let Some(expiry) = current.expiry().filter(|expiry| *expiry > SystemTime::now()) {
            let fresh = self.credentials_after(expiry).await?;
            if fresh.username != current.username {
                return Err(LoginEnd::OtherUser);
            }
            if fresh.password != current.password {
                let sent = self.connection.update_secret(&fresh.password);
                sent.map_err(|error| LoginEnd::Failed(format!("the login could not be refreshed: {error}")))?;
                tracing::debug!(role = %self.role, "refreshed the login");
            }
            current = fresh;
        }
        Ok(())
    }

    /// Asks for credentials whenever half of the remaining time has passed, until some outlast `expiry`.
    async fn credentials_after(&self, expiry: SystemTime) -> Result<Credentials, LoginEnd> {
        let mut has_warned = false;
        loop {
            tokio::time::sleep_until(deadline(LEAST_PAUSE.max(time_until(expiry) / 2))).await;
            // A broker that blocks publishers does not read, so a token could expire on its way.
            self.connection.until_unblocked().await;
            let obstacle = match current_credentials(self.settings).await {
                Ok(fresh) if fresh.expiry().is_none_or(|later| later > expiry) => return Ok(fresh),
                // A provider may keep its token until shortly before the end.
                Ok(_) => "no newer one was given".to_owned(),
                Err(error) => {
                    if !std::mem::replace(&mut has_warned, true) {
                        let left = time_until(expiry);
                        tracing::warn!(role = %self.role, %error, ?left, "cannot refresh the login; trying again");
                    }
                    error.to_string()
                }
            };
            if time_until(expiry) <= LAST_MOMENT {
                return Err(LoginEnd::Failed(format!("the login has expired: {obstacle}")));
            }
        }
    }
}

fn time_until(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::now()).unwrap_or_default()
}
