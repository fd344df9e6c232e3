use lapin::ErrorKind;

use crate::BrokerError;

pub(super) fn broker_error(error: lapin::Error) -> BrokerError {
    match error.kind() {
        ErrorKind::ProtocolError(refusal) => {
            BrokerError::Refused { code: refusal.get_id(), text: refusal.get_message().to_string() }
        }
        ErrorKind::SerialisationError(_) => BrokerError::Invalid(error.to_string()),
        ErrorKind::ChannelsLimitReached => BrokerError::NoFreeChannel,
        ErrorKind::IOError(cause) => BrokerError::Disconnected(cause.to_string()),
        ErrorKind::InvalidChannelState(..) => BrokerError::Disconnected("the channel is closed".into()),
        ErrorKind::InvalidConnectionState(_) => BrokerError::Disconnected("the connection is closed".into()),
        _ => BrokerError::Disconnected(error.to_string()),
    }
}
