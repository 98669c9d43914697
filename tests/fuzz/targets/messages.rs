//! Nested JSON, Connect's wrapper, Debezium's events and tombstones. Whatever is accepted must be
//! written as JSON.
#![no_main]

use std::sync::{Arc, LazyLock};

use remand_formats::{
    At, Batch, Changes, Decoder, JsonEncoder, Layout, Messages, Settings, Source,
};
use serde_json::json;

static PLAIN: LazyLock<Arc<Settings>> = LazyLock::new(|| settings(None));
static EVENTS: LazyLock<Arc<Settings>> = LazyLock::new(|| settings(Some("debezium")));

fn settings(envelope: Option<&str>) -> Arc<Settings> {
    let columns = json!([
        { "name": "id", "type": "bigint" },
        { "name": "n", "type": "decimal(10,2)" },
        { "name": "d", "type": "date" },
        { "name": "t", "type": "timestamptz", "format": ["epoch_ms"] },
        { "name": "s", "type": "text(8)", "path": "/a/0/b" },
        { "name": "j", "type": "json" },
    ]);
    let keys = json!({ "columns": columns, "envelope": envelope });
    let mut settings: Settings = serde_json::from_value(keys).expect("the keys are known");
    settings.messages = Messages::Kafka;
    settings.complete().expect("the settings are sound");
    settings.changes = envelope.map(|_| Changes { key: vec![0], keeps_absent: true });
    Arc::new(settings)
}

fn decode(settings: &Arc<Settings>, message: &[u8]) -> Batch {
    let layout = Layout::of_messages(settings);
    let decoder = Decoder::new(Arc::clone(settings), layout, Source::default());
    let mut batch = Batch::new(decoder.expect("messages fit any columns"));
    let at = At { position: 0, partition: None };
    batch.push(message, at);
    batch.push_tombstone(message, at);
    batch
}

libfuzzer_sys::fuzz_target!(|message: &[u8]| {
    let _ = decode(&EVENTS, message).key(0, &[0]);
    let batch = decode(&PLAIN, message);
    if !batch.is_rejected(0) {
        let mut line = Vec::new();
        batch
            .rows(&[0])
            .iter()
            .for_each(|row| JsonEncoder::new(&PLAIN.columns).line(row, &mut line));
        serde_json::from_slice::<serde::de::IgnoredAny>(&line).expect("a row is written as JSON");
    }
});
