//! Has a [`Dialer`] log in, in place of lapin.

use std::sync::Arc;

use super::{Control, Pipe, handshake::open_error};
use crate::{
    OpenError, OpenOptions,
    dialer::Dialer,
    driver::{Driver, keeper},
};

pub(crate) async fn dialer_handshake(
    driver: &Arc<Driver>,
    options: &OpenOptions,
    dialer: &dyn Dialer,
) -> Result<Box<dyn Control>, OpenError> {
    let logged_in = dialer.log_in(Pipe(driver.clone()), options).await;
    let logged_in = logged_in.map_err(|error| open_error(error, driver, options))?;
    driver.with(|state| state.machine.tune(logged_in.frame_max, logged_in.heartbeat));
    tokio::spawn(keeper::keep(driver.clone()));
    Ok(logged_in.control)
}
