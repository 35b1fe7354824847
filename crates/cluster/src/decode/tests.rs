//! Seeded fuzzing of the decoders.

#[path = "../../tests/it/wire.rs"]
mod wire;

use bellows_core::Kind;
use bellows_core::pod::Detail;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::*;

const FORMATS: [Format; 2] = [Format::Json, Format::Protobuf];

fn pods() -> [Value; 3] {
    ["a", "b", "c"].map(|name| {
        json!({
            "metadata": {"name": name, "annotations": {"odd": "\\\"]},{[: é\\"}},
            "spec": {"nodeName": "n", "priority": -5, "tolerations": [{"operator": "Exists"}],
                "containers": [{"resources": {"requests": {"cpu": "1.5", "memory": "1e3"}}}]},
        })
    })
}

fn items(format: Format) -> Vec<Vec<u8>> {
    let encode = |pod: &Value| match format {
        Format::Json => pod.to_string().into_bytes(),
        Format::Protobuf => wire::pod(pod),
    };
    pods().iter().map(encode).collect()
}

fn list(format: Format) -> Vec<u8> {
    let json =
        json!({"count": -1.5, "items": pods(), "metadata": {"resourceVersion": "7"}, "z": null});
    match format {
        Format::Json => json.to_string().into_bytes(),
        Format::Protobuf => wire::list("7", &items(format)),
    }
}

fn watch(format: Format) -> Vec<u8> {
    let frame = |pod: &Value| match format {
        Format::Json => format!("{}\n", json!({"type": "ADDED", "object": pod})).into_bytes(),
        Format::Protobuf => wire::frame("ADDED", &wire::pod(pod)),
    };
    pods().iter().flat_map(frame).collect()
}

/// The objects that were found, and how the reading ended.
type Read = (Vec<Vec<u8>>, Result<String, ApiError>);

fn read_list(format: Format, bytes: &[u8], piece: usize) -> Read {
    let (mut list, mut buffer, mut items) = (List::new(format), BytesMut::new(), Vec::new());
    let fed = bytes.chunks(piece).try_for_each(|piece| {
        buffer.extend_from_slice(piece);
        while let Some(item) = list.next_item(&mut buffer)? {
            items.push(item.to_vec());
        }
        Ok(())
    });
    (items, fed.and_then(|()| list.finish()))
}

fn read_watch(format: Format, bytes: &[u8], piece: usize) -> Read {
    let (mut buffer, mut objects, mut events) = (BytesMut::new(), Vec::new(), String::new());
    let fed = bytes.chunks(piece).try_for_each(|piece| {
        buffer.extend_from_slice(piece);
        while let Some(frame) = format.next_frame(&mut buffer)? {
            objects.push(frame.object.to_vec());
            events += &frame.event;
        }
        Ok(())
    });
    (objects, fed.map(|()| events))
}

fn mutate(mut bytes: Vec<u8>, random: &mut StdRng) -> Vec<u8> {
    const TELLING: &[u8] = b"\"\\{}[],:\n\x00\x7f\x80\xff";
    for _ in 0..random.random_range(1..4) {
        let at = random.random_range(0..bytes.len());
        let end = bytes.len().min(at + random.random_range(1..12));
        match random.random_range(0..6) {
            0 => bytes[at] ^= 1 << random.random_range(0..8),
            1 => bytes[at] = TELLING[random.random_range(0..TELLING.len())],
            2 => bytes.insert(at, random.random()),
            3 => bytes[at..end].fill(0xff),
            4 => drop(bytes.drain(at..end)),
            _ => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
        }
    }
    bytes
}

#[test]
fn replies_read_the_same_however_the_network_cuts_them() {
    for format in FORMATS {
        let (list, watch, items) = (list(format), watch(format), items(format));
        for piece in 1..=list.len() {
            assert_eq!(read_list(format, &list, piece), (items.clone(), Ok("7".to_owned())));
            assert_eq!(read_watch(format, &watch, piece), (items.clone(), Ok("ADDED".repeat(3))));
        }
    }
}

#[test]
fn a_list_that_is_cut_short_never_passes_for_a_shorter_one() {
    for format in FORMATS {
        let list = list(format);
        for length in 0..list.len() {
            let (items, ended) = read_list(format, &list[..length], 16);
            assert!(ended.is_err() || items.len() == 3, "{format:?} cut at {length}");
        }
    }
}

#[test]
fn a_reply_that_is_no_list_is_not_an_empty_one() {
    for text in ["", "{}", "[]", "null", "<html>", r#"{"metadata": {"resourceVersion": "1"}}"#] {
        for format in FORMATS {
            assert!(read_list(format, text.as_bytes(), 4).1.is_err(), "{format:?} {text}");
        }
    }
    let empty = b" {\n \"metadata\" : {\"resourceVersion\": \"1\"} , \"items\" : null\n}\n";
    assert_eq!(read_list(Format::Json, empty, 4), (vec![], Ok("1".to_owned())));
}

#[test]
fn damaged_replies_never_panic_and_read_the_same_in_any_pieces() {
    let mut random = StdRng::seed_from_u64(1);
    let (mut refused, mut read) = (0, 0);
    for round in 0..6000 {
        let format = FORMATS[round % 2];
        let (bytes, reader): (_, fn(_, &[u8], _) -> Read) =
            if round % 4 < 2 { (list(format), read_list) } else { (watch(format), read_watch) };
        let bytes = mutate(bytes, &mut random);
        let whole = reader(format, &bytes, bytes.len());
        assert_eq!(reader(format, &bytes, random.random_range(1..64)), whole, "round {round}");
        refused += usize::from(whole.1.is_err());
        for object in whole.0.iter().filter(|object| !items(format).contains(object)) {
            for kind in [&Kind::POD, &Kind::NODE, &Kind::BUDGET, &Kind::DAEMON_SET] {
                read += usize::from(format.object(kind, object, Detail::Full).is_some());
            }
            format.failure(object);
        }
        failure_message(&bytes);
    }
    assert!(refused > 500 && read > 500, "the damage is too even: {refused}, {read}");
}
