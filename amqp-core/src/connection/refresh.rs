//! Replaces a login on its live connection before it expires.

use std::time::{Duration, SystemTime};

use amqp_transport::Connection;

use super::{ConnectionRole, login::current_credentials};
use crate::{BrokerError, ConnectionSettings, Credentials, time::deadline};

/// With this little time left, the connection is replaced. Sends then wait for the next one, and are not refused.
const LAST_MOMENT: Duration = Duration::from_millis(100);
/// The pauses between tries halve as the end nears, down to this.
const LEAST_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Refresher<'a> {
    pub(super) settings: &'a ConnectionSettings,
    pub(super) connection: &'a Connection,
    pub(super) role: ConnectionRole,
}

impl Refresher<'_> {
    /// Returns once the login has no expiry, or the connection has been cut for want of a new one.
    pub(super) async fn keep_fresh(&self, mut current: Credentials) {
        // A login that the broker took after its expiry shows that our clocks differ, so that time tells nothing. The
        // transport ends the connection once the broker says that the login has expired.
        while let Some(expiry) = current.expiry().filter(|expiry| *expiry > SystemTime::now()) {
            // The connection that replaces this one may start within the last moment, and then uses all of it.
            let left = time_until(expiry);
            let give_up = deadline(left.checked_sub(LAST_MOMENT).unwrap_or(left));
            let renewed = tokio::time::timeout_at(give_up, self.renew(&current, expiry)).await;
            match renewed.unwrap_or_else(|_| Err("the login has expired, and no newer one could be had".into())) {
                Ok(fresh) => current = fresh,
                Err(reason) => return self.connection.cut(BrokerError::Disconnected(reason)),
            }
        }
    }

    /// Asks for new credentials whenever half of the remaining time has passed, until some are newer.
    async fn renew(&self, current: &Credentials, expiry: SystemTime) -> Result<Credentials, String> {
        let mut has_warned = false;
        loop {
            tokio::time::sleep_until(deadline(LEAST_PAUSE.max(time_until(expiry) / 2))).await;
            match current_credentials(self.settings).await {
                Ok(fresh) if fresh.expiry().is_none_or(|later| later > expiry) => {
                    return self.replace(current, &fresh).await.map(|()| fresh);
                }
                // A provider may keep its token until shortly before the end.
                Ok(_) => {}
                Err(_) if has_warned => {}
                Err(error) => {
                    has_warned = true;
                    let left = time_until(expiry);
                    tracing::warn!(role = %self.role, %error, ?left, "cannot refresh the login; trying until it expires");
                }
            }
        }
    }

    async fn replace(&self, current: &Credentials, fresh: &Credentials) -> Result<(), String> {
        if fresh.username != current.username {
            return Err("the login has changed to another user, which takes a new connection".into());
        }
        // A broker that blocks publishers does not read, and would let the call time out.
        self.connection.until_unblocked().await;
        if fresh.password == current.password {
            return Ok(());
        }
        loop {
            match self.connection.update_secret(&fresh.password).await {
                Ok(()) => break,
                // The old login still holds, so a slow answer is no reason to end the connection.
                Err(BrokerError::TimedOut(_)) => {}
                Err(error) => return Err(format!("the login could not be refreshed: {error}")),
            }
        }
        tracing::debug!(role = %self.role, "refreshed the login");
        Ok(())
    }
}

fn time_until(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::now()).unwrap_or_default()
}
