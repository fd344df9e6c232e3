//! The methods of the connection class: login, tuning, opening and closing.

use super::Phase;
use crate::config::GUEST;
use crate::engine::{ConnectionId, Engine};
use crate::wire::method::{self, Method};
use crate::wire::{Code, MIN_FRAME_MAX, PROTOCOL_HEADER, Reader, Result, Writer, table};
use crate::{Stage, Table};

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
        _ => return Err(Code::COMMAND_INVALID.because(format!("unknown authentication mechanism '{mechanism}'"))),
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
    Err(Code::NOT_ALLOWED
        .because(format!("negotiated {name} = {asked}{detail} is {relation} than the {bound} allowed value ({limit})")))
}

impl Engine {
    pub(super) fn on_protocol_header(&mut self, id: ConnectionId, header: &[u8]) {
        if header != PROTOCOL_HEADER && header != b"AMQP\x01\x01\x00\x09" {
            self.connections[id].outbox.raw(PROTOCOL_HEADER);
            return self.end_connection(id, Phase::Closed);
        }
        self.connections[id].phase = Phase::Starting;
        // Clients choose features by product and version, so those are RabbitMQ's.
        let properties = Table::new()
            .with("capabilities", CAPABILITIES.into_iter().map(|name| (name, true)).collect::<Table>())
            .with("cluster_name", "amqp-broker")
            .with("information", "amqp-broker, an in-memory stand-in for RabbitMQ")
            .with("platform", concat!("amqp-broker ", env!("CARGO_PKG_VERSION")))
            .with("product", "RabbitMQ")
            .with("version", self.config.version());
        self.send_on(id, 0, method::CONNECTION_START, |out| {
            out.u8(0).u8(9).table(&properties).long("PLAIN AMQPLAIN ANONYMOUS").long("en_US")
        });
    }

    pub(super) fn on_connection_method(&mut self, id: ConnectionId, method: Method, fields: Reader<'_>) -> Result {
        match (self.connections[id].phase, method) {
            (Phase::Starting, method::CONNECTION_START_OK) => return self.on_start_ok(id, fields),
            (Phase::Tuning, method::CONNECTION_TUNE_OK) => return self.on_tune_ok(id, fields),
            (Phase::Opening, method::CONNECTION_OPEN) => return self.on_open(id, fields),
            (Phase::Running, method::CONNECTION_UPDATE_SECRET) => {
                self.send_on(id, 0, method::CONNECTION_UPDATE_SECRET_OK, |out| out);
            }
            (_, method::CONNECTION_CLOSE) => {
                self.mute_if_at(id, Stage::Close);
                self.send_confirms();
                self.end_connection(id, Phase::Closed);
                self.send_on(id, 0, method::CONNECTION_CLOSE_OK, |out| out);
                self.connections[id].leaving = true;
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
                return Err(Code::CHANNEL_ERROR.because(format!("unexpected method in connection state {state}")));
            }
        }
        Ok(())
    }

    fn on_start_ok(&mut self, id: ConnectionId, mut fields: Reader<'_>) -> Result {
        self.mute_if_at(id, Stage::Login);
        self.connections[id].client_properties = fields.table()?;
        let (mechanism, response, from) = (fields.text()?, fields.long_bytes()?, self.connections[id].peer.ip());
        let login = credentials(mechanism, response)?.filter(|(user, secret)| self.accepts_login(user, secret, from));
        let connection = &mut self.connections[id];
        if let Some((user, _)) = login {
            (connection.user, connection.phase) = (user, Phase::Tuning);
            let (channels, frame, heartbeat) =
                (self.config.channel_max, self.config.frame_max, self.config.heartbeat_seconds);
            self.send_on(id, 0, method::CONNECTION_TUNE, |out| out.u16(channels).u32(frame).u16(heartbeat));
        } else if connection.supports("authentication_failure_close") {
            let failure = Code::ACCESS_REFUSED.because(format!(
                "Login was refused using authentication mechanism {mechanism}. For details see the broker logfile."
            ));
            self.close_connection(id, &failure, method::NONE);
        } else {
            self.end_connection(id, Phase::Closed);
        }
        Ok(())
    }

    fn on_tune_ok(&mut self, id: ConnectionId, mut fields: Reader<'_>) -> Result {
        let (channel_max, frame_max, heartbeat) = (fields.u16()?, fields.u32()?, fields.u16()?);
        check_negotiated("frame_max", frame_max, MIN_FRAME_MAX, self.config.frame_max)?;
        check_negotiated("channel_max", channel_max.into(), 1, self.config.channel_max.into())?;
        let connection = &mut self.connections[id];
        connection.phase = Phase::Opening;
        connection.channel_max = channel_max;
        connection.frame_max = frame_max;
        connection.heartbeat_seconds = heartbeat;
        Ok(())
    }

    fn on_open(&mut self, id: ConnectionId, mut fields: Reader<'_>) -> Result {
        self.mute_if_at(id, Stage::Open);
        let name = fields.text()?;
        let vhost = self.vhost(name).map_err(|_| Code::NOT_ALLOWED.because(format!("vhost {name} not found")))?;
        let connection = &mut self.connections[id];
        (connection.vhost, connection.phase) = (vhost, Phase::Running);
        self.start_heartbeat_tick(id);
        self.send_on(id, 0, method::CONNECTION_OPEN_OK, |out| out.short(""));
        Ok(())
    }
}
