//! Columns that come, go and change their names or their spelling.

use remand_tests::{Project, wait_until};
use serde_json::json;

use crate::support::{HEADER, LiveLoad, assert_has, counts, loader, texts, wait_for_rows};

const AMOUNT: &str = "{ name = 'amount', type = 'decimal(10,2)' },";

fn with_columns(columns: &str, load: &str) -> Project {
    let project = loader("", load);
    project.reconfigure(AMOUNT, columns);
    project
}

#[test]
fn an_unknown_column_is_said_once_with_a_line_that_loads_old_and_new_files() {
    let project = loader("", "ignore_columns = ['Note']");
    project.write("old.csv", format!("{HEADER}1,a,1\n2,b,n/a\n"));
    for name in ["new1.csv", "new2.csv", "new3.csv"] {
        project.write(name, format!("id,name,amount,Discount %,note\n3,{name},1,0.5,x\n"));
    }
    let said = project.run("load t old.csv new1.csv new2.csv").exits(0);
    let line = r#"{ name = "discount_pct", from = "Discount %", type = "decimal(18,1)", optional = true }"#;
    assert_has(&said.out, &format!("  {line},  # in 2 records\n"));
    assert_eq!((said.out + &said.err).matches("Discount").count(), 1);

    project.reconfigure(AMOUNT, &format!("{AMOUNT} {line},"));
    assert_eq!(project.json("load t new3.csv")["unknown_columns"], json!([]));
    assert_eq!(project.json("replay t --set amount=2")["resolved"], 1);
    let discounts: Vec<_> =
        project.written()[3..].iter().map(|it| it["discount_pct"].clone()).collect();
    assert_eq!(discounts, [json!(0.5), json!(null)]);
}

#[test]
fn a_key_that_comes_or_is_renamed_in_mid_file_is_counted() {
    let project = loader("", "batch_size = 7");
    let line =
        |id| format!("{{\"id\":{id},\"{}\":1}}\n", if id > 150 { "amount_eur" } else { "amount" });
    project.write("in.jsonl", (1..=200).map(line).collect::<String>());
    let unknown = &project.json("load t in.jsonl")["unknown_columns"][0];
    assert_eq!((&unknown["name"], &unknown["records"]), (&json!("amount_eur"), &json!(50)));
    assert_has(unknown["renamed"].as_str().unwrap(), r#"from = ["amount", "amount_eur"]"#);
}

#[test]
fn the_first_of_several_names_counts_and_no_hint_names_a_column_in_use() {
    let project = with_columns("{ name = 'amount', from = ['total', 'sum'], type = 'int' },", "");
    project.write("a.csv", "id,name,sum\n1,a,1\n");
    project.write("b.csv", "id,name,sum,Total\n2,b,0,2\n");
    project.write("c.jsonl", "{\"id\":3,\"sum\":0,\"TOTAL\":3}\n{\"id\":4,\"sum\":4}\n");
    project.json("load t a.csv b.csv c.jsonl");
    assert_eq!(crate::support::numbers(&project.written(), "amount"), [1, 2, 3, 4]);

    let project = with_columns(&format!("{AMOUNT} {{ name = 'discount', type = 'int' }},"), "");
    project.write("in.csv", format!("{HEADER}1,a,1\n"));
    assert!(!project.run("load t in.csv").exits(2).says("optional = true").err.contains("amount"));
}

#[test]
fn a_column_has_its_own_null_words_and_quotes_can_mean_text() {
    let project = with_columns(
        "{ name = 'amount', type = 'int', null = ['', 'NA'] },",
        "quoted_null = false",
    );
    project.write("in.csv", format!("{HEADER}1,NA,NA\n2,\"\",\n3,,\"NA\"\n"));
    assert_eq!(counts(&project.json("load t in.csv")), [3, 2, 1, 0]);
    project.json("replay t --set-null amount");
    let row = |id, name| json!({ "id": id, "name": name, "amount": null });
    assert_eq!(project.written(), [row(1, json!("NA")), row(2, json!("")), row(3, json!(null))]);
}

#[test]
fn the_hint_names_escape_and_then_a_mysql_export_and_its_old_rows_load() {
    let project = loader("", "null = ['\\N']");
    project.write("old.csv", format!("{HEADER}0,a,1\n1,\"say \\\"hi\\\"\",1\n"));
    project.json("load t old.csv");
    assert_has(&texts(&project.errors(""), "message")[0], r"escape = '\'");
    project.reconfigure("null =", "escape = '\\'\nnull =");
    project.json("replay t");
    project.write(
        "new.csv",
        format!("{HEADER}2,\"C:\\\\\",1\n3,a\\,b\\\nc\\n,\\N\n4,\\\\N,1\n5,\\N,1\n6,a\\\\b,x\n"),
    );
    project.json("load t new.csv");
    assert_eq!(project.errors("--status open")[0]["line"], 7);
    project.json("replay t --set amount=1");
    assert_eq!(
        texts(&project.written(), "name"),
        ["a", "say \"hi\"", "C:\\", "a,b\nc\n", "\\N", "null", "a\\b"]
    );
}

#[test]
fn a_row_says_where_it_came_from_also_after_a_replay() {
    let filled = "{ name = 'file', type = 'text', fill = 'source' }, { name = 'line', type = 'bigint', fill = 'line' },
        { name = 'at', type = 'timestamptz', fill = 'load_time' },";
    let project = with_columns(&format!("{filled} {AMOUNT}"), "header = false");
    project.write("in.csv", "1,a,n/a\n\n2,b,1\n");
    project.json("load t in.csv");
    project.json("replay t --set amount=1");
    let [loaded, replayed] = &project.written()[..] else { panic!() };
    assert_eq!(
        json!([loaded["file"], loaded["line"], replayed["file"], replayed["line"]]),
        json!(["in.csv", 3, "in.csv", 1])
    );
    assert_eq!(loaded["at"], replayed["at"]);
    let at: jiff::Timestamp = loaded["at"].as_str().unwrap().parse().unwrap();
    assert!(jiff::Timestamp::now().duration_since(at).as_mins() < 5);
}

#[test]
fn a_reload_gives_a_running_job_a_new_null_word_or_is_refused_whole() {
    let project = loader("", "");
    let mut load = LiveLoad::start(&project, "");
    load.send("1,a,n/a\n");
    wait_for_rows(&project, 1);
    project.reconfigure("'decimal(10,2)'", "'decimal(10,2)', nul = ['n/a']");
    project.run("reload").exits(2).says("nul");
    project.reconfigure("nul = ['n/a'] },", "null = ['n/a'] }, { name = 'later', type = 'int' },");
    project.run("reload").exits(0);
    wait_until("it says what must wait", || {
        project.read("load.err").contains("wait for the next start")
    });
    load.send("2,b,n/a\n");
    load.finish();
    assert_eq!(project.written()[1], json!({ "id": 2, "name": "b", "amount": null }));
}

#[test]
fn wrong_keys_are_refused_with_the_way_out() {
    for (column, load, advice) in [
        ("path = 'a.b'", "", "JSON Pointer"),
        ("path = '/a'", "format = 'csv'", "path is for JSON"),
        ("fill = 'source'", "", "the type text"),
        ("optional = true, required = true", "", "leave one out"),
        ("optional = true", "escape = '\"'", "is also the quote"),
        ("optional = true", "final_line_break = false", "all_or_nothing"),
    ] {
        let project = with_columns(&format!("{{ name = 'x', type = 'int', {column} }},"), load);
        project.run("check").exits(2).says(advice);
    }
}

#[test]
fn the_line_to_add_fits_the_tables_own_spellings_and_a_name_that_comes_twice() {
    let project = loader("", "null = ['', '-']\ndecimal_separator = ','");
    let file = "id;name;amount;tax;version;x;x\n1;a;1,50;0,25;1.5;a;1\n2;b;2;-;2.5;b;2\n";
    project.write("in.csv", file);
    let unknown = project.json("load t in.csv --dry-run")["unknown_columns"].clone();
    let unknown = unknown.as_array().unwrap();
    assert!(unknown.iter().all(|it| it["records"] == 2), "{unknown:?}");

    project.reconfigure(AMOUNT, &format!("{AMOUNT} {},", texts(unknown, "add").join(",")));
    assert_eq!(counts(&project.json("load t in.csv")), [2, 2, 0, 0]);
    assert_eq!(
        project.written()[1],
        json!({ "id": 2, "name": "b", "amount": 2, "tax": null, "version": "2.5", "x": "b", "x_2": 2 })
    );
}
