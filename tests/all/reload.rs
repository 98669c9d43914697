//! Swapping policies while a job runs, and shadowing one first.

use std::future::ready;
use std::time::Duration;

use remand::Outcome;
use remand_tests::wait_until;

use crate::support::{
    Embedded, LiveLoad, assert_has, bad, compiled, loader, probe, rules, texts, wait_for_rows,
};

#[tokio::test(start_paused = true)]
async fn a_reload_does_not_wait_for_a_backoff_and_the_record_keeps_its_attempts() {
    let it = Embedded::new(&probe("settings.delay_ms = 60000\nretry.max_delay = '1m'"));
    let (old, start) = (it.table.status().policy_sha256, tokio::time::Instant::now());
    let reload = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        it.project.write("remand.toml", "[tables.t]");
        it.engine.reload_file().unwrap();
        start.elapsed()
    };
    let (settled, reloaded_after) =
        tokio::join!(it.table.run(|| ready(Err::<(), ()>(())), |()| bad("!retry")), reload);
    assert_eq!((settled.unwrap(), reloaded_after.as_secs()), (None, 1));
    let row = it.rows().remove(0);
    assert_eq!((row.attempts, &*row.policy), (2, "builtin:standard"));
    assert_ne!(row.policy_sha256, old);
}

#[test]
fn the_command_swaps_a_policy_during_a_long_backoff() {
    let project = loader(
        &format!("{}\nretry.max_delay = '1h'", rules("{ decide = 'retry', backoff = '1h' }")),
        "",
    );
    let mut load = LiveLoad::start(&project, "");
    load.send("1,a,n/a\n");
    wait_until("it backs off", || project.read("load.err").contains("retrying"));
    project.reconfigure("backoff = '1h'", "backoff = '2h'");
    assert_eq!(project.json("reload")["reloaded"][0], "t");
}

#[test]
fn a_reload_is_all_or_nothing() {
    let it = Embedded::new("policy = 'builtin:drop'");
    let wrong = [
        ("[tables.t]\n[tables.u]\npolicy = 'gone.wasm'", "tables.u.policy"),
        ("[tables.t]\npolicy = 'builtin:st", "remand.toml:2"),
        ("", "half written"),
        ("[tables.t]\n[store]\npath = 'elsewhere'", "only with a restart"),
    ];
    for (config, refusal) in wrong {
        it.project.write("remand.toml", config);
        assert_has(it.engine.reload_file().unwrap_err(), refusal);
        assert_eq!(it.handle(&bad("x")), Outcome::Dropped);
    }
}

#[test]
fn a_running_load_follows_the_command_and_sighup_and_refuses_half_a_module() {
    let project = loader("policy = 'live.wasm'", "");
    let [standard, repair] =
        ["standard", "repair"].map(|name| std::fs::read(compiled(name)).unwrap());
    project.write("live.wasm", &standard);
    let (mut load, mut rows) = (LiveLoad::start(&project, ""), 0);
    let mut fail_once = |load: &mut LiveLoad| {
        load.send("1,a,bad\n");
        rows += 1;
        wait_for_rows(&project, rows);
    };
    fail_once(&mut load);
    project.write("live.wasm", &repair[..repair.len() / 2]);
    project.run("reload").exits(2).says("only partly copied");
    fail_once(&mut load);
    project.write("live.wasm", &repair);
    project.run("reload").exits(0);
    fail_once(&mut load);
    project.write("live.wasm", &standard);
    load.0.signal(remand_tests::Signal::HUP);
    wait_until("it has reloaded", || project.read("load.err").contains("reloaded"));
    fail_once(&mut load);
    load.finish();

    let hash = |name| {
        project.json(&format!("policy inspect {}", compiled(name)))["sha256"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert_eq!(
        texts(&project.errors(""), "policy_sha256"),
        ["standard", "standard", "repair", "standard"].map(hash)
    );
}

#[test]
fn a_shadow_is_counted_and_changes_nothing_even_when_it_breaks() {
    let it = Embedded::new(&format!("shadow = '{}'", compiled("probe")));
    for code in ["agreed", "!drop", "!escalate", "!panic", "!loop", "agreed"] {
        let row = it.row_of(&bad(code));
        assert_eq!((&*row.policy, &*row.reason, row.fault), ("builtin:standard", "", None));
    }
    it.engine.serve().unwrap();
    it.project.run("status").exits(0).says("disagreed on 4 of 6").says("6 recorded, 0 dropped");
}

#[test]
fn a_shadow_has_the_settings_of_the_policy_unless_it_has_its_own() {
    let shadowed = rules("{ decide = 'drop' }") + "\nshadow = 'builtin:rules'\n";
    for (own, verdict) in [
        ("", "disagreed on 0 of 1"),
        ("shadow_settings.rules = [{ decide = 'record' }]", "disagreed on 1 of 1"),
    ] {
        let it = Embedded::new(&format!("{shadowed}{own}"));
        assert_eq!(it.handle(&bad("x")), Outcome::Dropped);
        it.engine.serve().unwrap();
        it.project.run("status").exits(0).says(verdict);
    }
}
