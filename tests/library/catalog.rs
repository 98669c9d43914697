//! Policies that come from an embedder's catalog.

use remand::{Attempts, Engine, Outcome, Profile, Table};
use remand_tests::Project;
use remand_tests::support::{assert_has, compiled};
use serde_json::{Value, json};

use crate::support::{bad, config, open, record};

fn prepare(engine: &Engine, keys: Value) -> Result<Profile, remand::Error> {
    let module = std::fs::read(compiled("drop")).unwrap();
    engine.prepare(
        &serde_json::from_value(keys).unwrap(),
        &[("v2", &module), ("torn", &module[..100])],
    )
}

fn drops(table: &Table) -> bool {
    table.handle(&bad(), &mut Attempts::new()).unwrap() == Outcome::Dropped
}

#[test]
fn a_swap_changes_one_table_by_its_exact_name() {
    let project = Project::new("[tables.b]\npolicy = 'b.wasm'\nshadow = 'builtin:drop'");
    std::fs::copy(compiled("standard"), project.path("b.wasm")).unwrap();
    let engine = open(&project);
    let b = engine.table("b").unwrap();
    assert!(!drops(&b));
    std::fs::remove_file(project.path("b.wasm")).unwrap();

    let starred =
        engine.attach("mv*", &prepare(&engine, json!({ "policy": "v2" })).unwrap()).unwrap();
    assert!(drops(&starred) && !drops(&engine.table("mv1").unwrap()));
    assert_eq!(b.status().counts.shadow_disagreed, 1);
}

#[test]
fn a_reload_leaves_an_attached_table_alone_and_a_removed_one_starts_anew() {
    let project = Project::new("defaults.budget.max_errors = 4");
    let engine = open(&project);
    let table = engine.table("t").unwrap();
    assert!(!drops(&table));
    engine.attach("t", &prepare(&engine, json!({ "policy": "v2" })).unwrap()).unwrap();
    engine.reload_file().unwrap();
    assert!(drops(&table));
    assert_eq!(table.status().budget_used, Some(0.5));

    assert_eq!([engine.remove("t"), engine.remove("t")], [true, false]);
    let anew = engine.table("t").unwrap().status();
    assert_eq!((anew.policy.as_str(), anew.budget_used), ("builtin:standard", Some(0.0)));
}

#[test]
fn an_operator_keeps_its_policy_until_it_is_switched() {
    let project = Project::new("");
    let engine = open(&project);
    let table = engine.table("t").unwrap();
    let [mut early, mut late] = ["early", "late"].map(|name| table.operator(name).unwrap());
    engine.attach("t", &prepare(&engine, json!({ "policy": "v2" })).unwrap()).unwrap();
    early.switch(&table.profile());
    assert_eq!(early.handle(&bad(), &mut Attempts::new()).unwrap(), Outcome::Dropped);
    record(&mut late, &bad());
}

#[test]
fn a_profile_is_checked_as_a_config_is_and_reads_no_file() {
    let project = Project::new("");
    let engine = open(&project);
    for (keys, problem) in [
        (json!({ "policy": compiled("drop") }), "is not among the modules"),
        (json!({ "shadow": "torn" }), "profile.shadow: torn is not valid WebAssembly"),
        (
            json!({ "policy": "v2", "limits": { "module_size": 10 } }),
            "larger than limits.module_size",
        ),
        (
            json!({ "policy": "builtin:rules", "settings": { "rules": 1 } }),
            "refuses these settings",
        ),
        (json!({ "budget": { "max_ratio": 2.0 } }), "profile.budget.max_ratio: 2 is out of range"),
    ] {
        assert_has(prepare(&engine, keys).unwrap_err(), problem);
    }
}

#[test]
fn a_tables_policy_runs_elsewhere_and_its_rows_and_totals_come_home() {
    let project = Project::new("[tables.'t*']\npolicy = 'far.wasm'\nbudget.max_ratio = 0.1");
    let module = std::fs::read(compiled("standard")).unwrap();
    let profile = config(&project).profile("t1", &[("far.wasm", &module)]).unwrap();
    let table = Engine::without_store(Default::default()).unwrap().attach("t1", &profile).unwrap();
    let (mut task, mut rows) = (table.operator("task").unwrap(), Vec::new());
    let keep = |row| {
        rows.push(row);
        Ok(())
    };
    let _recorded = task.handle_into(&bad(), &mut Attempts::new(), keep).unwrap();

    table.resume_budget(9, 100);
    assert_eq!(table.over_budget(), None);
    table.resume_budget(1, 0);
    assert_has(table.over_budget().unwrap(), "11 of 100 records failed");

    let home = Project::new("");
    let engine = open(&home);
    let ids = [(); 2].map(|()| engine.append(&rows[0]).unwrap());
    let stored = engine.errors().get(ids[1]).unwrap().unwrap();
    assert!(ids[0] < ids[1]);
    assert_eq!((&*stored.policy, &stored.payload), ("far.wasm", &rows[0].payload));
}
