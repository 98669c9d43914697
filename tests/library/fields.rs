//! The list of a row's fields, beside the JSON that it makes.

use remand::{Attempts, Class, Config, Engine, ErrorTable, Failure, Field, FieldKind, Filter, Row};
use remand_tests::{Project, release};
use serde_json::Value;

fn rows(project: &Project) -> Vec<Row> {
    let errors = ErrorTable::open(project.path("errors")).unwrap();
    errors.rows(&Filter::new()).map(Result::unwrap).collect()
}

#[test]
fn a_row_s_json_starts_with_the_very_bytes_that_the_release_printed() {
    for name in ["replayed", "stream"] {
        let project = release::unpacked(name);
        let (rows, printed) = (rows(&project), project.read("rows.jsonl"));
        assert_eq!(rows.len(), printed.lines().count());
        for (row, then) in rows.iter().zip(printed.lines()) {
            let now = serde_json::to_string(row).unwrap();
            assert!(now.starts_with(then.strip_suffix('}').unwrap()), "{now}\n{then}");
        }
    }
}

#[test]
fn each_field_reads_by_its_name_and_kind_what_the_json_has() {
    for row in rows(&release::unpacked("replayed")) {
        let Value::Object(json) = serde_json::to_value(&row).unwrap() else { panic!() };
        assert_eq!(json.len(), Field::all().len());
        for (name, value) in json {
            let field = Field::named(&name).unwrap();
            let text = field.text(&row).map_or(Value::Null, |text| match field.kind() {
                FieldKind::Uuid | FieldKind::Time | FieldKind::Text => text.into(),
                _ => text.parse().unwrap(),
            });
            assert_eq!(text, value, "{name}");
            assert_eq!((field.number(&row), field.flag(&row)), (value.as_u64(), value.as_bool()));
            let is_time = field.kind() == FieldKind::Time && !value.is_null();
            assert_eq!(field.time(&row).is_some(), is_time, "{name}");
        }
    }
    assert!(Field::named("table_name").is_none());
}

#[test]
fn base64_has_the_bytes_that_text_cannot_give_back() {
    let project = Project::new("");
    let engine = Engine::open(Config::load(project.path("remand.toml")).unwrap()).unwrap();
    for payload in [&b"a"[..], b"a\0", b"a\xff"] {
        let failure = Failure::new(Class::Data, "bad", "it is bad").payload(payload);
        let _recorded = engine.table("t").unwrap().handle(&failure, &mut Attempts::new()).unwrap();
    }
    drop(engine);

    let [text, base64] = ["payload", "payload_base64"].map(|name| Field::named(name).unwrap());
    let cells = |row: &Row| {
        let cells = [text.text(row), base64.text(row), text.sql_text(row), base64.sql_text(row)];
        cells.map(|cell| cell.unwrap_or("-".into())).join(" ")
    };
    let cells: Vec<String> = rows(&project).iter().map(cells).collect();
    assert_eq!(cells, ["a - a -", "a\0 - a␀ YQA=", "- Yf8= - Yf8="]);
}

#[test]
fn a_row_comes_back_from_its_json_and_goes_into_another_store_under_its_id() {
    for name in ["replayed", "stream"] {
        let (project, other) = (release::unpacked(name), Project::new(""));
        let engine = Engine::open(Config::load(other.path("remand.toml")).unwrap()).unwrap();
        // The release's JSON has no fingerprint.
        let read = |line| serde_json::from_str::<Row>(line).unwrap();
        let back: Vec<_> = project.read("rows.jsonl").lines().map(read).collect();
        back.iter().for_each(|row| engine.import(row).unwrap());
        assert!(matches!(engine.import(&back[0]), Err(remand::Error::Mismatch { .. })));
        drop(engine);
        let json = |rows: &[Row]| serde_json::to_value(rows).unwrap();
        assert_eq!([json(&back), json(&rows(&other))], [(); 2].map(|()| json(&rows(&project))));
    }
}
