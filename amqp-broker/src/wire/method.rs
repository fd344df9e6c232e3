//! Method ids: the class in the high half and the method in the low, as they lie on the wire.

pub(crate) type Method = u32;

const fn id(class: u32, method: u32) -> Method {
    class << 16 | method
}

/// Stands in a close that no method caused.
pub(crate) const NONE: Method = 0;

pub(crate) const CONNECTION_START: Method = id(10, 10);
pub(crate) const CONNECTION_START_OK: Method = id(10, 11);
pub(crate) const CONNECTION_TUNE: Method = id(10, 30);
pub(crate) const CONNECTION_TUNE_OK: Method = id(10, 31);
pub(crate) const CONNECTION_OPEN: Method = id(10, 40);
pub(crate) const CONNECTION_OPEN_OK: Method = id(10, 41);
pub(crate) const CONNECTION_CLOSE: Method = id(10, 50);
pub(crate) const CONNECTION_CLOSE_OK: Method = id(10, 51);
pub(crate) const CONNECTION_BLOCKED: Method = id(10, 60);
pub(crate) const CONNECTION_UNBLOCKED: Method = id(10, 61);
pub(crate) const CONNECTION_UPDATE_SECRET: Method = id(10, 70);
pub(crate) const CONNECTION_UPDATE_SECRET_OK: Method = id(10, 71);

pub(crate) const CHANNEL_OPEN: Method = id(20, 10);
pub(crate) const CHANNEL_OPEN_OK: Method = id(20, 11);
pub(crate) const CHANNEL_FLOW: Method = id(20, 20);
pub(crate) const CHANNEL_FLOW_OK: Method = id(20, 21);
pub(crate) const CHANNEL_CLOSE: Method = id(20, 40);
pub(crate) const CHANNEL_CLOSE_OK: Method = id(20, 41);

pub(crate) const ACCESS_REQUEST: Method = id(30, 10);
pub(crate) const ACCESS_REQUEST_OK: Method = id(30, 11);

pub(crate) const EXCHANGE_DECLARE: Method = id(40, 10);
pub(crate) const EXCHANGE_DECLARE_OK: Method = id(40, 11);
pub(crate) const EXCHANGE_DELETE: Method = id(40, 20);
pub(crate) const EXCHANGE_DELETE_OK: Method = id(40, 21);
pub(crate) const EXCHANGE_BIND: Method = id(40, 30);
pub(crate) const EXCHANGE_BIND_OK: Method = id(40, 31);
pub(crate) const EXCHANGE_UNBIND: Method = id(40, 40);
pub(crate) const EXCHANGE_UNBIND_OK: Method = id(40, 51);

pub(crate) const QUEUE_DECLARE: Method = id(50, 10);
pub(crate) const QUEUE_DECLARE_OK: Method = id(50, 11);
pub(crate) const QUEUE_BIND: Method = id(50, 20);
pub(crate) const QUEUE_BIND_OK: Method = id(50, 21);
pub(crate) const QUEUE_PURGE: Method = id(50, 30);
pub(crate) const QUEUE_PURGE_OK: Method = id(50, 31);
pub(crate) const QUEUE_DELETE: Method = id(50, 40);
pub(crate) const QUEUE_DELETE_OK: Method = id(50, 41);
pub(crate) const QUEUE_UNBIND: Method = id(50, 50);
pub(crate) const QUEUE_UNBIND_OK: Method = id(50, 51);

pub(crate) const BASIC_QOS: Method = id(60, 10);
pub(crate) const BASIC_QOS_OK: Method = id(60, 11);
pub(crate) const BASIC_CONSUME: Method = id(60, 20);
pub(crate) const BASIC_CONSUME_OK: Method = id(60, 21);
pub(crate) const BASIC_CANCEL: Method = id(60, 30);
pub(crate) const BASIC_CANCEL_OK: Method = id(60, 31);
pub(crate) const BASIC_PUBLISH: Method = id(60, 40);
pub(crate) const BASIC_RETURN: Method = id(60, 50);
pub(crate) const BASIC_DELIVER: Method = id(60, 60);
pub(crate) const BASIC_GET: Method = id(60, 70);
pub(crate) const BASIC_GET_OK: Method = id(60, 71);
pub(crate) const BASIC_GET_EMPTY: Method = id(60, 72);
pub(crate) const BASIC_ACK: Method = id(60, 80);
pub(crate) const BASIC_REJECT: Method = id(60, 90);
pub(crate) const BASIC_RECOVER_ASYNC: Method = id(60, 100);
pub(crate) const BASIC_RECOVER: Method = id(60, 110);
pub(crate) const BASIC_RECOVER_OK: Method = id(60, 111);
pub(crate) const BASIC_NACK: Method = id(60, 120);

pub(crate) const CONFIRM_SELECT: Method = id(85, 10);
pub(crate) const CONFIRM_SELECT_OK: Method = id(85, 11);

pub(crate) const TX_SELECT: Method = id(90, 10);
pub(crate) const TX_SELECT_OK: Method = id(90, 11);
pub(crate) const TX_COMMIT: Method = id(90, 20);
pub(crate) const TX_COMMIT_OK: Method = id(90, 21);
pub(crate) const TX_ROLLBACK: Method = id(90, 30);
pub(crate) const TX_ROLLBACK_OK: Method = id(90, 31);
