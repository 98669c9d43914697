//! An Avro datum: whatever is read must become JSON.
#![no_main]

use std::sync::LazyLock;

use remand_formats::AvroSchema;

static SCHEMA: LazyLock<AvroSchema> = LazyLock::new(|| {
    let schema = r#"{"type": "record", "name": "Order", "fields": [{"name": "v", "type": [
        "null", "boolean", "double", "string", "Order",
        {"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": 2},
        {"type": "int", "logicalType": "date"},
        {"type": "long", "logicalType": "timestamp-micros"},
        {"type": "enum", "name": "Kind", "symbols": ["A", "B"]},
        {"type": "array", "items": "Order"},
        {"type": "map", "values": "Order"}
    ]}]}"#;
    AvroSchema::parse(schema, &[]).expect("the schema is sound")
});

libfuzzer_sys::fuzz_target!(|datum: &[u8]| {
    if let Ok(json) = SCHEMA.to_json(datum) {
        serde_json::from_slice::<serde::de::IgnoredAny>(&json).expect("it is JSON");
    }
});
