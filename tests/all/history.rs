//! Who did what to which rows, and when.

use remand_tests::{Project, wait_until};
use serde_json::json;

use crate::support::{SECRET, files_below, loader, numbers, orders, texts};

fn loaded() -> Project {
    let mut project = loader("", "");
    project.set_env("REMAND_USER", "on call");
    project.write("in.csv", orders(4, |id| id > 1));
    project.json("load t in.csv");
    project
}

#[test]
fn each_action_is_kept_with_its_rows_and_one_that_changes_nothing_is_not() {
    let project = loaded();
    let ids = texts(&project.errors(""), "id");
    project.json(&format!("errors dismiss {} {} --reason known", ids[0], ids[2]));
    project.json("errors retry --all");
    project.json("replay t --dry-run --set amount=1");
    project.json("replay t --set amount=2");
    project.json("errors reopen --code cast.*");

    let all = project.lines("errors history");
    let kinds: Vec<_> = all.iter().map(|it| it["action"]["kind"].as_str().unwrap()).collect();
    assert_eq!(
        (kinds, numbers(&all, "rows")),
        (vec!["reopen", "replay", "dismiss"], vec![2, 1, 2])
    );
    assert_eq!(
        (&all[0]["selection"], &all[0]["by"]),
        (&json!({ "code": "cast.*" }), &json!("on call"))
    );
    assert_eq!(project.lines(&format!("errors history {}", ids[1])), all[1..2]);
    project
        .run(&format!("errors show {}", ids[0]))
        .says("on call: dismiss: known")
        .says("on call: reopen");
}

#[test]
fn a_purge_is_kept_without_what_it_searched_for_and_a_damaged_entry_hides_no_other() {
    let project = loaded();
    project.write("more.csv", format!("id,name,amount\n8,a,1\n9,{SECRET},x\n"));
    project.json("load t more.csv");
    project.json(&format!("errors purge --search {SECRET}"));
    let kept = files_below(&project.path("errors/actions"));
    assert!(kept.len() == 1 && !String::from_utf8_lossy(&kept[0].1).contains(SECRET));
    project.write("errors/actions/torn.json", "{");
    assert_eq!(numbers(&project.lines("errors history"), "rows"), [1]);
}

#[test]
fn a_replay_that_is_killed_has_listed_its_rows() {
    let project = loaded();
    let replay = project.start("replay", "replay t --set amount=1 --rate 0.01");
    wait_until("its first row is sent", || project.written().len() == 2);
    drop(replay);
    let deeds = project.lines(&format!("errors history {}", texts(&project.errors(""), "id")[0]));
    assert_eq!((numbers(&deeds, "rows"), &deeds[0]["outcome"]), (vec![1], &json!(null)));
}
