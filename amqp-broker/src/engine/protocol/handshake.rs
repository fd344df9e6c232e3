//! Logging in, tuning, and opening a connection or a channel, with the limits on both.

use crate::config::GUEST;
use crate::engine::clients::{Connection, Phase};
use crate::engine::journey::Place;
use crate::engine::{ConnectionId, Engine, Login, VhostId, limits};
use crate::wire::method::{self, Method};
use crate::wire::{ConnectionError, Failure, MIN_FRAME_MAX, PROTOCOL_HEADER, Reader, Result, Writer, table};
use crate::{Stage, Table, UserLimit, VhostLimit};

const CAPABILITIES: [&str; 9] = [
    "publisher_confirms",
    "exchange_exchange_bindings",
    "basic.nack",
    "consumer_cancel_notify",
    "connection.blocked",
    "consumer_priorities",
    "authentication_failure_close",
    "per_consumer_qos",
    "direct_reply_to",
];

/// The user and password in a login; `None` if it is malformed.
fn credentials(mechanism: &str, response: &[u8]) -> Result<Option<(String, Vec<u8>)>> {
    Ok(match mechanism {
        "PLAIN" => match response.split(|&byte| byte == 0).collect::<Vec<_>>()[..] {
            [_, user, password] => Some((String::from_utf8_lossy(user).into(), password.into())),
            _ => None,
        },
        "AMQPLAIN" => table::decode(response)
            .ok()
            .and_then(|login| Some((login.text("LOGIN")?.into(), login.get("PASSWORD")?.as_bytes()?.into()))),
        "ANONYMOUS" => Some((GUEST.into(), GUEST.into())),
        _ => {
            return Err(
                ConnectionError::CommandInvalid.because(format!("unknown authentication mechanism '{mechanism}'"))
            );
        }
    })
}

/// Zero stands for no limit, on either side.
fn check_negotiated(name: &str, asked: u32, least: u32, most: u32) -> Result {
    let (detail, relation, bound, limit) = match asked {
        0 if most != 0 => (" (no limit)", "higher", "maximum", most),
        1.. if asked < least => ("", "lower", "minimum", least),
        _ if most != 0 && asked > most => ("", "higher", "maximum", most),
        _ => return Ok(()),
    };
    Err(ConnectionError::NotAllowed
        .because(format!("negotiated {name} = {asked}{detail} is {relation} than the {bound} allowed value ({limit})")))
}

impl Engine {
    pub(super) fn on_protocol_header(&mut self, id: ConnectionId, header: &[u8]) {
        if header != PROTOCOL_HEADER && header != b"AMQP\x01\x01\x00\x09" {
            self.cx.clients.connections[id].outbox.raw(PROTOCOL_HEADER);
            return self.end_connection(id, Phase::Closed);
        }
        self.cx.clients.connections[id].phase = Phase::Starting;
        // Clients choose features by product and version, so those are RabbitMQ's.
        let mut properties = Table::new()
            .with("capabilities", CAPABILITIES.into_iter().map(|name| (name, true)).collect::<Table>())
            .with("cluster_name", self.cluster_name.as_str())
            .with("information", "amqp-broker, an in-memory stand-in for RabbitMQ")
            .with("platform", concat!("amqp-broker ", env!("CARGO_PKG_VERSION")))
            .with("product", "RabbitMQ")
            .with("version", self.cx.config.version());
        // Our client then leaves the whole of a delay to this clock, so that `advance` is exact.
        if !self.cx.config.shares_clock_with_clients {
            properties = properties.with("movable_clock", true);
        }
        self.cx.clients.send_to(id, method::CONNECTION_START, |out| {
            out.u8(0).u8(9).table(&properties).long("PLAIN AMQPLAIN ANONYMOUS").long("en_US")
        });
    }

    pub(super) fn on_connection_method(&mut self, id: ConnectionId, method: Method, fields: Reader<'_>) -> Result {
        match (self.cx.clients.connections[id].phase, method) {
            (Phase::Starting, method::CONNECTION_START_OK) => return self.on_start_ok(id, fields),
            (Phase::Tuning, method::CONNECTION_TUNE_OK) => return self.on_tune_ok(id, fields),
            (Phase::Opening, method::CONNECTION_OPEN) => return self.on_open(id, fields),
            (Phase::Running, method::CONNECTION_UPDATE_SECRET) => return self.on_update_secret(id, fields),
            (_, method::CONNECTION_CLOSE) => {
                self.cx.clients.mute_if_at(id, Stage::Close);
                self.cx.send_confirms();
                self.end_connection(id, Phase::Closed);
                self.cx.clients.send_to(id, method::CONNECTION_CLOSE_OK, |out| out);
                self.cx.clients.connections[id].is_leaving = true;
                self.set_connection_timer(id, super::LEAVE_TIMEOUT);
            }
            (Phase::Closing, method::CONNECTION_CLOSE_OK) => self.end_connection(id, Phase::Closed),
            (Phase::Closing, _) => {}
            (phase, _) => {
                let state = match phase {
                    Phase::Starting => "starting",
                    Phase::Tuning => "tuning",
                    Phase::Opening => "opening",
                    _ => "running",
                };
                return Err(
                    ConnectionError::BadChannel.because(format!("unexpected method in connection state {state}"))
                );
            }
        }
        Ok(())
    }

    fn on_start_ok(&mut self, id: ConnectionId, mut fields: Reader<'_>) -> Result {
        self.cx.clients.mute_if_at(id, Stage::Login);
        self.cx.clients.connections[id].client_properties = fields.table()?;
        let mechanism = fields.text()?;
        let (name, secret) = credentials(mechanism, fields.long_bytes()?)?.unwrap_or_default();
        let Some(login) = self.log_in(&name, &secret, self.cx.clients.connections[id].peer.ip()) else {
            self.refuse_login(id, &name, mechanism);
            return Ok(());
        };
        let connection = &mut self.cx.clients.connections[id];
        connection.login = Some(login);
        connection.user = self.accounts.get(login.user).map(|user| user.name.clone()).unwrap_or_default();
        connection.phase = Phase::Tuning;
        let config = &self.cx.config;
        self.cx.clients.send_to(id, method::CONNECTION_TUNE, |out| {
            out.u16(config.channel_max).u32(config.frame_max).u16(config.heartbeat_seconds)
        });
        Ok(())
    }

    /// The client is not told why, but the record is.
    fn refuse_login(&mut self, id: ConnectionId, name: &str, mechanism: &str) {
        let why = match self.accounts.named(name) {
            Some(_) => "the login failed: a wrong password, an expired token, or guest from another machine",
            None => "the login failed: there is no such user, and the password is no valid token",
        };
        self.cx.record_denial(Place::default(), name, why);
        if !self.cx.clients.connections[id].supports("authentication_failure_close") {
            return self.end_connection(id, Phase::Closed);
        }
        let failure = ConnectionError::LoginRefused.because(format!(
            "Login was refused using authentication mechanism {mechanism}. For details see the broker logfile."
        ));
        self.close_connection(id, failure.to_close(), method::NONE);
    }

    fn on_update_secret(&mut self, id: ConnectionId, mut fields: Reader<'_>) -> Result {
        let secret = fields.long_bytes()?;
        let refreshed = self.cx.clients.connections[id].login.map(|login| self.accounts.refresh(login, secret));
        let login = refreshed.transpose().map_err(|reason| self.not_allowed(id, None, reason.into()))?;
        self.cx.clients.connections[id].login = login;
        self.cx.clients.send_to(id, method::CONNECTION_UPDATE_SECRET_OK, |out| out);
        Ok(())
    }

    fn on_tune_ok(&mut self, id: ConnectionId, mut fields: Reader<'_>) -> Result {
        let (channel_max, frame_max, heartbeat) = (fields.u16()?, fields.u32()?, fields.u16()?);
        check_negotiated("frame_max", frame_max, MIN_FRAME_MAX, self.cx.config.frame_max)?;
        check_negotiated("channel_max", channel_max.into(), 1, self.cx.config.channel_max.into())?;
        let connection = &mut self.cx.clients.connections[id];
        connection.phase = Phase::Opening;
        connection.channel_max = channel_max;
        connection.frame_max = frame_max;
        connection.heartbeat_seconds = heartbeat;
        Ok(())
    }

    fn on_open(&mut self, id: ConnectionId, mut fields: Reader<'_>) -> Result {
        self.cx.clients.mute_if_at(id, Stage::Open);
        let name = fields.text()?;
        let vhost = self.vhost(name).map_err(|missing| self.not_allowed(id, None, missing.reason().into()))?;
        let connection = &self.cx.clients.connections[id];
        if let Some(reason) = self.why_not_open(connection.login, &connection.user, vhost) {
            return Err(self.not_allowed(id, Some(vhost), reason));
        }
        let connection = &mut self.cx.clients.connections[id];
        connection.vhost = vhost;
        connection.phase = Phase::Running;
        self.start_heartbeat_tick(id);
        self.cx.clients.send_to(id, method::CONNECTION_OPEN_OK, |out| out.short(""));
        Ok(())
    }

    /// Why the user `name` may not open one more connection to a virtual host.
    pub(crate) fn why_not_open(&self, login: Option<Login>, name: &str, vhost: VhostId) -> Option<String> {
        let host = &self.topology.vhosts[vhost];
        let refused = format!("access to vhost '{}' refused for user '{name}'", host.name);
        let Some(user) = login.and_then(|login| self.accounts.get(login.user)) else { return Some(refused) };
        let open = || self.cx.clients.open_connections();
        let in_vhost = || open().filter(|other| other.vhost == vhost).count();
        if let Some(limit) = limits::reached(&host.limits, VhostLimit::Connections, in_vhost) {
            return Some(format!("{refused}: connection limit ({limit}) is reached"));
        }
        let of_user = || open().filter(|other| other.user == user.name).count();
        if let Some(limit) = limits::reached(&user.limits, UserLimit::Connections, of_user) {
            return Some(format!(
                "connection refused for user '{}': user connection limit ({limit}) is reached",
                user.name
            ));
        }
        (!user.may_enter(vhost)).then_some(refused)
    }

    /// The limits are on how many channels are open, not on their numbers.
    pub(super) fn check_channel_limits(&mut self, id: ConnectionId) -> Result {
        let Connection { channels, channel_max, user, vhost, .. } = &self.cx.clients.connections[id];
        if *channel_max != 0 && channels.len() >= usize::from(*channel_max) {
            return Err(ConnectionError::NotAllowed.because(format!(
                "number of channels opened ({}) has reached the negotiated channel_max ({channel_max})",
                channels.len()
            )));
        }
        let own = self.cx.clients.open_connections().filter(|other| other.user == *user);
        let count = || own.map(|connection| connection.channels.len()).sum();
        let Some(limit) =
            self.accounts.named(user).and_then(|it| limits::reached(&it.limits, UserLimit::Channels, count))
        else {
            return Ok(());
        };
        let reason = format!(
            "number of channels opened for user '{user}' has reached the maximum allowed user limit of ({limit})"
        );
        Err(self.not_allowed(id, Some(*vhost), reason))
    }

    pub(super) fn open_channel(&mut self, connection: ConnectionId, number: u16, method: Method) -> Result {
        if method != method::CHANNEL_OPEN {
            return Err(ConnectionError::BadChannel.because("expected 'channel.open'"));
        }
        let clients = &mut self.cx.clients;
        let id = clients.add_channel(connection, number);
        clients.mute_if_at(connection, Stage::ChannelOpen);
        clients.send(id, method::CHANNEL_OPEN_OK, |out| out.long(""));
        Ok(())
    }

    /// Records the refusal, and gives its error.
    fn not_allowed(&mut self, id: ConnectionId, vhost: Option<VhostId>, reason: String) -> Failure {
        let user = self.cx.clients.connections[id].user.clone();
        self.cx.record_denial(Place { vhost, ..Place::default() }, &user, &reason);
        ConnectionError::NotAllowed.because(reason)
    }
}
