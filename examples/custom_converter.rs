//! MessagePack beside JSON. A message's content type picks its converter, so one listener reads both.

use amqp_rabbit::{DecodeTarget, Encodable, MessageConverter, prelude::*};
use anyhow::Result;
use examples::Journal;
use serde::{Deserialize, Serialize};

const READINGS: &str = "example.readings";
const MESSAGE_PACK: &str = "application/msgpack";

fn main() -> Result<()> {
    examples::launch(run, &[READINGS])
}

struct MessagePack;

impl MessageConverter for MessagePack {
    fn content_type(&self) -> &str {
        MESSAGE_PACK
    }

    fn encode(&self, value: Encodable<'_>) -> Result<Vec<u8>, BoxError> {
        Ok(rmp_serde::to_vec_named(&value)?)
    }

    fn decode(&self, message: &Message, target: DecodeTarget<'_>) -> Result<(), BoxError> {
        target.read_from(&mut rmp_serde::Deserializer::from_read_ref(&message.body))
    }
}

#[derive(Serialize, Deserialize)]
struct Reading {
    place: String,
    celsius: i8,
}

#[rabbit_listener(bind(queue = READINGS))]
async fn on_reading(Payload(reading): Payload<Reading>, message: Message, journal: State<Journal>) {
    let (format, size) = (message.properties.content_type.unwrap_or_default(), message.body.len());
    journal.note(format!("{} °C in {}, from {size} bytes of {format}", reading.celsius, reading.place));
}

pub(crate) async fn run(config: RabbitConfig) -> Result<()> {
    let (journal, converters) = (Journal::default(), Converters::default().with(MessagePack));
    let packing = converters.clone().sending_as(MESSAGE_PACK);
    let app = RabbitApp::new(config)
        .configure_template(|template| template.with_converters(converters))
        .state(journal.clone())
        .listener(on_reading::listener())
        .start()
        .await?;

    println!("One sender has moved to MessagePack, and another has not.");
    let reading = Reading { place: "Tromsø".into(), celsius: -7 };
    app.template().with_converters(packing).convert_and_send("", READINGS, &reading).await?;
    journal.expect(&["-7 °C in Tromsø, from 24 bytes of application/msgpack"]).await?;
    app.template().convert_and_send("", READINGS, &reading).await?;
    journal.expect(&["-7 °C in Tromsø, from 32 bytes of application/json"]).await?;

    Ok(app.shutdown().await?)
}
