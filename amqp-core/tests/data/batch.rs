use amqp_core::{Message, Value, batch};

use crate::{assert_fails_with, for_seeds, random_bytes};

fn framed(body: impl AsRef<[u8]>) -> Message {
    Message::new(body.as_ref().to_vec()).with_header("springBatchFormat", "lengthHeader4")
}

#[test]
fn a_batch_has_springs_framing_and_headers() {
    let packed = batch::pack(vec![Message::new("ab"), Message::new("")]).unwrap();
    assert_eq!(packed, framed(b"\0\0\0\x02ab\0\0\0\0").with_header("amqp_batchSize", Value::I32(2)));
}

#[test]
fn a_batch_of_one_is_not_framed() {
    let only = Message::text("only");
    assert_eq!(batch::pack(vec![only.clone()]), Ok(only.clone()));
    assert_eq!(batch::unpack(&only), Ok(vec![only]));
}

#[test]
fn parts_share_the_buffer_of_the_batch() {
    let packed = framed(b"\0\0\0\x02ab");
    assert_eq!(batch::unpack(&packed).unwrap()[0].body.as_ptr(), packed.body[4..].as_ptr());
}

#[test]
fn packing_loses_nothing_but_the_later_ids() {
    let part = || Message::text("a");
    assert_fails_with(batch::pack(vec![]), "no messages");
    assert_fails_with(batch::pack(vec![part(), part().with_header("tenant", 2)]), "message 1 differ");
    assert_fails_with(batch::pack(vec![part().with_content_encoding("gzip"); 2]), "compressed");
    let packed = batch::pack(vec![part().with_message_id("1"), part().with_message_id("2")]).unwrap();
    assert_eq!(packed.properties.message_id.as_deref(), Some("1"));
}

#[test]
fn a_malformed_batch_is_refused() {
    assert_fails_with(batch::unpack(&framed(b"")), "part 0 runs past");
    assert_fails_with(batch::unpack(&framed(b"\xff\xff\xff\xffa")), "part 0 runs past");
    assert_fails_with(batch::unpack(&framed(b"\0\0\0\x01a\0\0")), "part 1 runs past");
    assert_fails_with(batch::unpack(&framed(b"\0\0\0\0").with_content_encoding("gzip")), "still compressed");
}

#[test]
fn counts_cannot_exhaust_the_memory() {
    assert_eq!(batch::unpack(&framed([0; 8]).with_header("amqp_batchSize", i32::MAX)).unwrap().len(), 2);
    assert_fails_with(batch::unpack(&framed(vec![0; 16 << 20])), "the limit");
    assert_eq!(batch::unpack(&framed([0; 40_000])).unwrap().len(), 10_000);
    assert_fails_with(batch::unpack(&framed([0; 40_000]).with_header("large", "x".repeat(100_000))), "the limit");
}

#[test]
fn unpacking_undoes_packing() {
    for_seeds(|rng| {
        let parts: Vec<_> =
            (0..rng.usize(1..20)).map(|_| Message::new(random_bytes(rng, 300)).with_header("kept", 1)).collect();
        assert_eq!(batch::unpack(&batch::pack(parts.clone()).unwrap()), Ok(parts));
    });
}

#[test]
fn each_part_has_an_id_of_its_own_that_can_be_sent() {
    let ids = |id: &str| -> Vec<String> {
        let parts = batch::unpack(&framed([0; 8]).with_message_id(id)).unwrap();
        parts.into_iter().map(|part| part.properties.message_id.unwrap()).collect()
    };
    assert_eq!(ids("b"), ["b#0", "b#1"]);

    let long = "é".repeat(127);
    let all = std::collections::BTreeSet::from_iter([ids(&format!("{long}a")), ids(&format!("{long}b"))].concat());
    assert_eq!(all.len(), 4);
    assert!(all.iter().all(|id| id.len() <= 255));
}
