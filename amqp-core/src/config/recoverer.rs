use std::str::FromStr;

use super::{ConfigError, values};

/// Names one of the built-in recoverers, as the key `recoverer` does.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum RecovererSetting {
    /// `park`: a confirmed copy to the declared dead-letter exchange, or else to `<queue>.dlq`.
    #[default]
    Park,
    /// `park-and-reject`: a confirmed copy to `<queue>.dlq`, then a reject for a dead-letter exchange set elsewhere.
    ParkAndReject,
    /// `reject`: a reject alone. The message is lost if its queue has no dead-letter exchange.
    Reject,
    /// `republish:EXCHANGE` or `republish:EXCHANGE/KEY`: a confirmed copy to an exchange.
    Republish {
        /// Where the copy goes.
        exchange: String,
        /// By default, `error.` and the original key.
        routing_key: Option<String>,
    },
}

impl FromStr for RecovererSetting {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let mistake =
            || values::expected("park, park-and-reject, reject, republish:EXCHANGE or republish:EXCHANGE/KEY", text);
        let Some((name, route)) = text.trim().split_once(':') else {
            return match text.trim().to_ascii_lowercase().replace('_', "-").as_str() {
                "park" => Ok(Self::Park),
                "park-and-reject" => Ok(Self::ParkAndReject),
                "reject" => Ok(Self::Reject),
                _ => Err(mistake()),
            };
        };
        let route = route.trim();
        if !name.eq_ignore_ascii_case("republish") || route.is_empty() {
            return Err(mistake());
        }
        Ok(match route.split_once('/') {
            Some((exchange, key)) => Self::Republish { exchange: exchange.into(), routing_key: Some(key.into()) },
            None => Self::Republish { exchange: route.into(), routing_key: None },
        })
    }
}
