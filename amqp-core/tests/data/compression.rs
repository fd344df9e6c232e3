use amqp_core::{BoxError, Compress, Decompress, Message, MessagePostProcessor};

use crate::{assert_fails_with, for_seeds, random_bytes};

// "hello", as zlib itself compresses it.
const GZIP_HELLO: &[u8] =
    b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\xcb\x48\xcd\xc9\xc9\x07\x00\x86\xa6\x10\x36\x05\x00\x00\x00";
const ZLIB_HELLO: &[u8] = b"\x78\x9c\xcb\x48\xcd\xc9\xc9\x07\x00\x06\x2c\x02\x15";

fn processed(processor: impl MessagePostProcessor, mut message: Message) -> Result<Message, BoxError> {
    processor.process(&mut message).map(|()| message)
}

#[test]
fn a_compressed_message_is_marked_as_spring_expects() {
    let gzip = processed(Compress::gzip(), Message::text("hello")).unwrap();
    assert_eq!(gzip.properties.content_encoding.as_deref(), Some("gzip, UTF-8"));
    assert_eq!(gzip.header("springAutoDecompress"), Ok(Some(true)));
    assert!(gzip.body.starts_with(&[0x1f, 0x8b]));
    assert_eq!(processed(Compress::deflate(), gzip.clone()).unwrap(), gzip, "compressed twice");

    let deflate = processed(Compress::deflate(), Message::new("hello")).unwrap();
    assert_eq!((deflate.properties.content_encoding.as_deref(), deflate.body[0]), (Some("deflate"), 0x78));
}

#[test]
fn every_spelling_of_the_encoding_is_unpacked() {
    let cases = [
        (GZIP_HELLO, "gzip", None),
        (GZIP_HELLO, "gzip, UTF-8", Some("UTF-8")),
        (GZIP_HELLO, "GZIP:GBK", Some("GBK")),
        (GZIP_HELLO, "utf-8,x-gzip", Some("utf-8")),
        (ZLIB_HELLO, "Deflate, UTF-8", Some("UTF-8")),
    ];
    for (body, encoding, left) in cases {
        let message = processed(Decompress::new(), Message::new(body).with_content_encoding(encoding)).unwrap();
        assert_eq!((&*message.body, message.properties.content_encoding.as_deref()), (&b"hello"[..], left));
    }
}

#[test]
fn other_messages_are_left_alone() {
    for message in [Message::new(GZIP_HELLO), Message::text("a"), Message::new("a").with_content_encoding("zip, GBK")] {
        assert_eq!(processed(Decompress::new(), message.clone()).unwrap(), message);
    }
}

#[test]
fn a_body_cut_anywhere_is_refused_and_kept() {
    for (body, encoding) in [(GZIP_HELLO, "gzip"), (ZLIB_HELLO, "deflate")] {
        for length in 0..body.len() {
            let original = Message::new(&body[..length]).with_content_encoding(encoding);
            let mut message = original.clone();
            assert_fails_with(Decompress::new().process(&mut message), &format!("cannot decompress a {encoding}"));
            assert_eq!(message, original);
        }
    }
}

#[test]
fn the_limit_is_exact() {
    let packed = processed(Compress::gzip(), Message::new(vec![0; 100_000])).unwrap();
    assert_eq!(processed(Decompress::new().limit(100_000), packed.clone()).unwrap().body.len(), 100_000);
    assert_fails_with(processed(Decompress::new().limit(99_999), packed), "limit of 99999 bytes");
}

#[test]
fn decompressing_undoes_compressing() {
    for_seeds(|rng| {
        let original = Message::new(random_bytes(rng, 100).repeat(rng.usize(..9))).with_header("kept", 1);
        let compress = if rng.bool() { Compress::gzip() } else { Compress::deflate() }.level(rng.u32(..12));
        assert_eq!(processed(Decompress::new(), processed(compress, original.clone()).unwrap()).unwrap(), original);
    });
}
