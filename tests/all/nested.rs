//! Columns from within nested JSON.

use remand_tests::{Project, Ui};
use serde_json::json;

use crate::support::{assert_has, counts, loader, rules, texts};

fn project(table: &str) -> Project {
    let project = loader(table, "");
    project.reconfigure("name = 'name',", "name = 'name', path = ['/customer/names/0', '/a~1b'],");
    project.reconfigure("name = 'amount',", "name = 'amount', path = '/price/net/amount',");
    project
}

#[test]
fn a_path_reads_objects_and_arrays_and_what_lies_beside_it_is_said() {
    let project = project("");
    let records = [
        r#"{"id":1,"customer":{"names":["a","b"],"phone":"5"},"price":{"net":{"amount":1.10}}}"#,
        r#"{"id":2,"a/b":"b","price":null}"#,
        r#"{"id":3,"price":12}"#,
    ];
    project.write("in.jsonl", records.join("\n"));
    let report = project.json("load t in.jsonl");
    assert_eq!(
        project.read("out.jsonl"),
        "{\"id\":1,\"name\":\"a\",\"amount\":1.10}\n{\"id\":2,\"name\":\"b\",\"amount\":null}\n"
    );
    assert_eq!(
        report["unknown_columns"][0]["add"],
        r#"{ name = "customer_phone", path = "/customer/phone", type = "text" }"#
    );
    assert_has(&texts(&project.errors(""), "message")[0], "`/price`, which is not an object");
}

#[test]
fn rules_fixes_and_the_page_reach_nested_fields() {
    let project = project(&rules("{ value = 'n/a', decide = 'retry', set.amount = '0' }"));
    let records = [
        r#"{"id":1,"price":{"net":{"amount":"n/a"}}}"#,
        r#"{"id":2,"price":{"net":{"amount":"$2", "x": 1.10}}}"#,
        r#"{"id":"three","price":null}"#,
        r#"{"id":"four","price":{ }}"#,
    ];
    project.write("in.jsonl", records.join("\n"));
    assert_eq!(counts(&project.json("load t in.jsonl")), [4, 1, 3, 0]);
    let id = &texts(&project.errors("--status open"), "id")[0];
    let shown = Ui::start(&project, "").get(&format!("rows/{id}"));
    assert_has(shown["fields"][2].to_string(), r#""value":"$2""#);

    project.json("replay t --set id=9 --set amount=2");
    let right = [
        r#"{"id":"9","price":{"net":{"amount":2, "x": 1.10}}}"#,
        r#"{"id":"9","price":{"net":{"amount":2}}}"#,
        r#"{"id":"9","price":{ "net":{"amount":2}}}"#,
    ];
    assert_eq!(texts(&project.errors("--status resolved"), "edited_payload"), right);
    assert_eq!(crate::support::numbers(&project.written(), "amount"), [0, 2, 2, 2]);
}

#[test]
fn a_dotted_name_for_a_nested_key_gets_a_message_that_names_path() {
    let project = loader("", "");
    project.reconfigure("name = 'name',", "name = 'name', from = 'actor.login',");
    let nested = "{\"id\":1,\"actor\":{\"login\":\"a\"}}\n";
    project.write("in.jsonl", nested);
    project.run("load t in.jsonl").exits(2).says("path = \"/actor/login\"");
    project.write("in.jsonl", format!("{{\"id\":0,\"actor.login\":\"flat\"}}\n{nested}"));
    assert_eq!(counts(&project.json("load t in.jsonl")), [2, 1, 1, 0]);
    assert_has(&texts(&project.errors(""), "message")[0], "path =");
}

#[test]
fn init_proposes_paths_and_keeps_maps_and_mixed_values_whole() {
    let project = Project::empty();
    let records = [
        json!({ "actor": { "id": 1, "at": { "x/y": "2026-02-03" } }, "tags": ["a"], "by_id": { "17": 1 }, "mixed": { "a": 1 } }),
        json!({ "actor": null, "tags": [], "by_id": {}, "mixed": "b" }),
    ];
    project.write("in.jsonl", records.map(|it| it.to_string()).join("\n"));
    project.run("init --table out --from in.jsonl").exits(0);
    assert_has(
        project.read("remand.toml"),
        r#"{ name = "actor_at_x_y", path = "/actor/at/x~1y", type = "date" }"#,
    );
    assert_eq!(project.json("load out in.jsonl")["unknown_columns"], json!([]));
    let first = json!({ "actor_id": 1, "actor_at_x_y": "2026-02-03", "tags": ["a"], "by_id": { "17": 1 }, "mixed": { "a": 1 } });
    assert_eq!((&project.written()[0], &project.written()[1]["mixed"]), (&first, &json!("b")));
}
