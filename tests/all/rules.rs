//! From a fix to a rule, what a policy's edits leave behind, and work that a policy does once.

use remand_tests::{Finished, Project};
use serde_json::{Value, json};

use crate::support::{
    Embedded, HEADER, SECRET, assert_has, bad, compiled, load_and_search, loader, probe, rules,
    texts,
};

const DOLLARS: &str =
    "{ decide = 'retry', rewrite = [{ trim = true }, { replace = '[$,]', with = '' }] }";

fn load(project: &Project, file: &str, records: &str) -> Value {
    project.write(file, format!("{HEADER}0,{file},1\n{records}"));
    project.json(&format!("load t {file}"))
}

#[test]
fn a_fix_becomes_a_rule_that_mends_its_cause_tomorrow_and_no_other() {
    let project = loader("", "");
    load(&project, "today.csv", "1,a,\"$1,234.50\"\n2,b,\"$2,000.00\"\n3,c,\"1.234,50\"\n");
    let cause = texts(&project.lines("errors causes"), "fingerprint").remove(0);
    let rule = |fix: &[&str]| {
        Finished::of(project.command(&format!("policy rule {cause} --json")).args(fix))
    };
    rule(&[]).exits(2).says("needs a fix");
    rule(&["--trim", "name"]).exits(2).says("can only set `name`");
    rule(&["--set", "nme=1"]).exits(2).says("no column `nme`");
    let rule = rule(&["--replace", "amount", "[$,'\"]", "", "--set-null", "name"]).exits(0).json();
    assert_eq!((&rule["compared"], &rule["changed"]), (&json!(3), &json!(2)));
    assert_eq!(rule["examples"][0]["edits"][0]["after"], "2000.00");

    project.reconfigure("[tables.t]", &format!("[tables.t]\n{}", rule["toml"].as_str().unwrap()));
    let report = load(&project, "tomorrow.csv", "4,d,\"$7,000.25\"\n5,e,\"2.500,00\"\n");
    assert_eq!((&report["repaired"], &report["recorded"]), (&json!(1), &json!(1)));
    assert_eq!(project.written()[2], json!({ "id": 4, "name": null, "amount": 7000.25 }));
}

#[test]
fn a_rewrite_that_changes_nothing_is_passed_over_and_a_wrong_one_is_refused() {
    let project = loader(
        &rules("{ decide = 'retry', rewrite = [{ case = 'lower' }] }, { decide = 'drop' }"),
        "null = ['n/a']",
    );
    let report = load(&project, "in.csv", "1,a,N/A\n2,b,x\n");
    assert_eq!([&report["repaired"], &report["dropped"], &report["retried"]], [1, 1, 1]);
    for (step, why) in [
        ("replace = '(', with = ''", "not a regular expression"),
        ("replace = 'a'", "go together"),
        ("replace = '(a)', with = '$1000'", "a group that the pattern lacks"),
        ("", "exactly one"),
    ] {
        loader(&rules(&format!("{{ decide = 'retry', rewrite = [{{ {step} }}] }}")), "")
            .run("check")
            .exits(2)
            .says(why);
    }
}

#[test]
fn each_bad_column_is_rewritten_once() {
    let commas = r"{ column = 'amount', decide = 'retry', rewrite = [{ replace = '\.', with = '' }, { replace = ',', with = '.' }] }";
    let ids = "{ column = 'id', decide = 'retry', rewrite = [{ replace = '#', with = '' }] }";
    let project = loader(&rules(&format!("{ids}, {commas}")), "");
    assert_eq!(load(&project, "in.csv", "#1,a,\"1.234,50\"\n2,b,\"1.234,567\"\n")["recorded"], 1);
    assert_eq!(project.written()[1..], [json!({ "id": 1, "name": "a", "amount": 1234.5 })]);
}

#[test]
fn a_repair_says_what_it_changed_in_a_diff_a_test_a_replay_and_a_load() {
    let project = loader("", "");
    load(&project, "before.csv", "1,a,\"$1,234.50\"\n");
    let change = "amount: `$1,234.50` → `1234.50`";
    project.write(
        "cases.jsonl",
        project.run("errors export --as-cases").out.replace("\"record\"", "\"retry\""),
    );
    for command in ["policy diff t builtin:rules", "policy test builtin:rules cases.jsonl"] {
        Finished::of(
            project.command(command).args(["--settings", &format!("rules = [{DOLLARS}]")]),
        )
        .exits(0)
        .says(change);
    }
    project.reconfigure("[tables.t]", &format!("[tables.t]\n{}", rules(DOLLARS)));
    project.json("replay t");
    load(&project, "after.csv", "2,b,\"$1,234.50\"\n");
    let rows = project.errors("");
    assert_eq!(texts(&rows, "status"), ["resolved", "repaired"]);
    for id in texts(&rows, "id") {
        project.run(&format!("errors show {id}")).says(&format!("{change}, by builtin:rules"));
    }
}

#[test]
fn a_repair_outlasts_parking_and_a_private_table_keeps_none_of_its_values() {
    let waits = "{ decide = 'retry', backoff = '1ms', set.amount = '7' }";
    let project = loader(&format!("{}\nretry.park = true", rules(waits)), "");
    project.write("in.csv", format!("{HEADER}1,a,x\n"));
    project.json("load t in.csv --wait");
    assert_eq!(
        project.errors("--status resolved")[0]["repair"]["edits"],
        json!([{ "field": "amount", "before": "x", "after": "7" }])
    );

    let strips = "{ decide = 'retry', rewrite = [{ replace = '[^0-9]', with = '' }] }";
    let project = loader(&format!("{}\nstore_values = false", rules(strips)), "");
    let (rows, shows) =
        load_and_search(&project, &json!({ "id": 2, "amount": SECRET }).to_string());
    assert_eq!(
        (&rows[0]["repair"]["edits"], shows),
        (&json!([{ "field": "amount", "before": null, "after": null }]), false)
    );
}

#[test]
fn work_that_is_done_once_has_its_own_fuel_and_a_fault_says_what_was_needed() {
    let fault = |it: &Embedded, code| it.row_of(&bad(code)).fault.unwrap_or_default();
    let lazy = fault(&Embedded::new(&probe("")), "!lazy");
    assert_has(&lazy, "to `Policy::prepare`");
    let needed = lazy.split_once("needed ").unwrap().1.split(',').next().unwrap();
    assert_eq!(
        fault(
            &Embedded::new(&probe(&format!(
                "limits.fuel = {}",
                needed.parse::<u64>().unwrap() + 1
            ))),
            "!lazy"
        ),
        ""
    );
    assert_eq!(fault(&Embedded::new(&probe("settings.prepares = true")), "!lazy"), "");
    assert_has(
        fault(&Embedded::new(&probe("limits.setup_fuel = 20_000_000")), "!loop"),
        "more than 20000000",
    );

    let project = loader(&probe("settings = { prepares = true }\nlimits.setup_fuel = 1"), "");
    project.run("check").exits(2).says("ran past limits.setup_fuel");
    let project = loader(&probe("settings.otherwise = 'lazy'"), "");
    project
        .run(&format!("policy inspect {} --table t", compiled("probe")))
        .exits(0)
        .says("loads, but it faults");
}

#[test]
fn a_rule_for_a_value_that_took_two_fixes_matches_the_original() {
    let project = loader("", "");
    load(&project, "today.csv", "1,a,\"$1,310.00\"\n");
    let run = |command: &str, pattern| {
        Finished::of(project.command(command).args(["--replace", "amount", pattern, ""])).exits(0)
    };
    run("replay t", "$").says("changed no value");
    run("replay t", "[$]").says("may have a new cause");
    let cause = texts(&project.lines("errors causes"), "fingerprint").remove(0);
    run(&format!("replay t --cause {cause}"), ",").says("1 resolved");
    run(&format!("replay t --cause {cause}"), ",").says("no open row matches");

    let rule = run(&format!("policy rule {cause} --json"), "[$,]").json();
    assert_has(&rule["advice"], "turned `$1,310.00` into `1,310.00`");
    assert_eq!(rule["examples"][0]["edits"][0]["before"], "$1,310.00");
    project.reconfigure("[tables.t]", &format!("[tables.t]\n{}", rule["toml"].as_str().unwrap()));
    assert_eq!(load(&project, "tomorrow.csv", "2,b,\"$7,000.25\"\n")["repaired"], 1);
}

#[test]
fn a_misspelt_table_or_column_gets_a_warning() {
    let sound = "{ column = 'am*', decide = 'retry', set.name = 'x', set_null = ['*', 'id'] }";
    let project = loader(&rules(sound), "");
    project.write("in.csv", format!("{HEADER}1,a,1\n"));
    assert_eq!(project.run("check").exits(0).err, "");
    project.reconfigure("'*', 'id'", "'*', 'di'");
    project.run("check").exits(0).says("`t` has no column `di`");
    project.reconfigure("[tables.t]", "[tables.T]");
    for command in ["check", "load t in.csv"] {
        project.run(command).exits(0).says("tables.T: does not apply to `t`");
    }
}
