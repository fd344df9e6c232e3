//! Request and reply: what a listener returns goes back to the caller, and so can its error.

use amqp_rabbit::prelude::*;
use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

const PRICES: &str = "example.prices";

fn main() -> Result<()> {
    examples::launch(run, &[PRICES])
}

#[derive(Serialize, Deserialize)]
struct Price {
    cents: u32,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
enum PriceError {
    #[error("we do not sell {0}")]
    Unknown(String),
}

#[rabbit_listener(bind(queue = PRICES), concurrency = 4)]
async fn quote(item: String) -> Result<Price, HandlerError> {
    match item.as_str() {
        "café" => Ok(Price { cents: 250 }),
        _ => Err(HandlerError::reply(PriceError::Unknown(item))),
    }
}

pub(crate) async fn run(config: RabbitConfig) -> Result<()> {
    let server = RabbitApp::new(config.clone()).listener(quote::listener()).start().await?;
    let client = RabbitTemplate::connect(config).await?;

    let price: Price = client.convert_send_and_receive("", PRICES, "café").await?;
    println!("A café costs {} cents.", price.cents);
    ensure!(price.cents == 250);

    let Err(RequestError::Remote(error)) = client.convert_send_and_receive::<Price>("", PRICES, "thé").await else {
        bail!("expected the listener's error");
    };
    println!("Asked for thé, the server says: {}.", error.text());
    ensure!(error.detail::<PriceError>()? == PriceError::Unknown("thé".into()));

    client.close().await;
    Ok(server.shutdown().await?)
}
