//! The ABI: its codec, and that its page is true.

use std::time::Duration;

use proptest::prelude::*;
use remand::{Backoff, Class, Decision, Outcome, Severity};
use remand_abi::{Input, Pair, decode_decision, encode_decision, failure_buffer};
use remand_tests::{Project, repository};

use crate::support::{Embedded, bad, blocks, outage, seeded};

fn decisions() -> impl Strategy<Value = Decision> {
    type Parts = (
        u8,
        String,
        u32,
        Option<u32>,
        Option<Vec<u8>>,
        Option<String>,
        Vec<(String, Option<String>)>,
    );
    any::<Parts>().prop_map(|(kind, reason, millis, keep, payload, message, edits)| {
        let backoff = Backoff::exponential(Duration::from_millis(millis.into()));
        let kinds = [
            Decision::drop(""),
            Decision::retry(backoff),
            Decision::record(),
            Decision::escalate("").with_severity(Severity::Warn),
        ];
        let decision = kinds[usize::from(kind % 4)].clone().because(reason);
        let decision = keep.into_iter().fold(decision, |it, keep| it.truncate(keep as usize));
        let decision = payload.into_iter().fold(decision, Decision::redact_payload);
        let decision = message.into_iter().fold(decision, Decision::redact_message);
        edits.into_iter().fold(decision, |it, (field, value)| match value {
            Some(value) => it.set(field, value),
            None => it.set_null(field),
        })
    })
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn a_decision_survives_the_wire_and_fields_of_the_future(decision in decisions(), tag in 128..=255u8) {
        let mut bytes = Vec::new();
        encode_decision(&decision, &mut bytes);
        bytes.extend([tag, 2, 0, 0, 0, 7, 7]);
        prop_assert_eq!(decode_decision(&bytes), Ok(decision));
        prop_assert!(decode_decision(&bytes[..bytes.len() - 1]).is_err());
    }

    #[test]
    fn a_failure_survives_the_wire(
        (code, message, payload, attempt, position) in any::<(String, String, Option<Vec<u8>>, u32, Option<u64>)>(),
        columns in prop::collection::vec(any::<(String, String, bool)>(), 0..4),
    ) {
        let pairs: Vec<_> = columns.iter().map(|(name, value, cut)| Pair { name: name.into(), value: value.into(), cut: *cut }).collect();
        let input = Input { code: &code, message: &message, payload: payload.as_deref(), attempt, position, columns: &pairs, ..sample() };
        let mut failure = remand_abi::Failure::default();
        *failure_buffer(&mut failure) = encoded(&input);
        prop_assert_eq!((failure.code(), failure.message(), failure.payload()), (&*code, &*message, payload.as_deref()));
        prop_assert_eq!((failure.attempt(), failure.position()), (attempt, position));
        let read = failure.columns().map(|it| (it.name().to_owned(), it.value().to_owned(), it.is_truncated()));
        prop_assert_eq!(read.collect::<Vec<_>>(), columns);
    }
}

/// Each number is different, and each text is its field's name.
fn sample() -> Input<'static> {
    Input {
        class: Class::Transient,
        replay: true,
        accepts_edits: false,
        attempt: 11,
        elapsed_ms: 12,
        payload_len: 13,
        position: Some(14),
        recent_failures: 15,
        recent_records: 16,
        table: "table",
        job: "job",
        operator: "operator",
        stage: "stage",
        code: "code",
        message: "message",
        source: "source",
        payload: Some(b"payload"),
        columns: &[],
        attributes: &[],
    }
}

fn encoded(input: &Input<'_>) -> Vec<u8> {
    let mut bytes = vec![0xAA; input.encoded_len()];
    input.encode(&mut bytes);
    bytes
}

/// The rows of the page's table that follows `heading`.
fn table(heading: &str) -> Vec<Vec<String>> {
    let page = std::fs::read_to_string(repository().join("docs/abi.md")).unwrap();
    let lines = page.split_once(heading).unwrap().1.lines();
    let rows =
        lines.skip_while(|line| !line.starts_with('|')).take_while(|line| line.starts_with('|'));
    rows.skip(2)
        .map(|row| row.split('|').skip(1).map(|cell| cell.trim().replace('`', "")).collect())
        .collect()
}

#[test]
fn the_page_has_every_field_of_the_header_where_the_host_puts_it() {
    let pair = |name: &'static str| [Pair { name: name.into(), value: "v".into(), cut: true }];
    let (columns, attributes) = (pair("c"), pair("a"));
    let bytes = encoded(&Input { columns: &columns, attributes: &attributes, ..sample() });
    let number = |at: usize, len: usize| {
        bytes[at..at + len].iter().rev().fold(0, |sum, byte| sum << 8 | usize::from(*byte))
    };
    let rows = table("## The failure");
    for row in &rows {
        let (at, kind, name) = (row[0].parse().unwrap(), row[1].as_str(), row[2].as_str());
        if kind == "span" {
            let right: &[u8] = match name {
                "columns" => b"\x01\x01\0\0\0c\x01\0\0\0v",
                "attributes" => b"\x01\x01\0\0\0a\x01\0\0\0v",
                name => name.as_bytes(),
            };
            assert_eq!(&bytes[number(at, 4)..][..number(at + 4, 4)], right);
        } else {
            let right = [
                ("header_len", 136),
                ("class", 2),
                ("flags", 1 | 2 | 8),
                ("attempt", 11),
                ("elapsed_ms", 12),
                ("payload_len", 13),
                ("position", 14),
                ("recent_failures", 15),
                ("recent_records", 16),
            ];
            let len = kind[1..].parse::<usize>().unwrap() / 8;
            assert!(right.contains(&(name, number(at, len))), "{name}");
        }
    }
    assert_eq!(rows.len(), 19);
}

#[test]
fn the_page_has_the_tag_of_every_field_of_a_decision() {
    let record = Decision::record;
    let with_only = [
        ("reason", record().because("r")),
        ("backoff", Decision::retry(Backoff::NONE)),
        ("keep_bytes", record().truncate(1)),
        ("severity", record().with_severity(Severity::Warn)),
        ("payload", record().redact_payload("p")),
        ("message", record().redact_message("m")),
        ("set", record().set("f", "v")),
        ("set_null", record().set_null("f")),
    ];
    let tags = with_only.map(|(name, decision)| {
        let mut bytes = Vec::new();
        encode_decision(&decision, &mut bytes);
        [bytes[1].to_string(), name.to_owned()]
    });
    assert!(table("## The decision").iter().map(|row| &row[..2]).eq(tags.iter().map(|it| &it[..])));
}

#[test]
fn the_pages_policy_in_webassembly_text_makes_all_four_decisions() {
    let project = Project::new("[tables.t]\npolicy = 'page.wasm'");
    project.write("page.wasm", wat::parse_str(&blocks("docs/abi.md", "wat")[0]).unwrap());
    let it = Embedded::open(project);
    let large = "x".repeat(100_000);
    assert_eq!(it.row_of(&bad("cast.invalid").payload(&large)).payload.unwrap().len(), 256);
    assert_eq!(it.handle(&bad("parse.columns").payload("")), Outcome::Dropped);
    assert!(
        matches!(it.handle(&outage("down")), Outcome::Retry(retry) if retry.after().as_millis() >= 50)
    );
    let fatal = remand::Failure::new(Class::Fatal, "x", "");
    assert!(matches!(it.handle(&fatal), Outcome::Escalated(cause) if cause.reason() == "call us"));
}
