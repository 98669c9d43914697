//! How the command behaves at a terminal and in a pipe.

use std::process::Stdio;

use remand_tests::{Finished, Project};

use crate::support::{HEADER, loader, orders, texts};

fn loaded(records: &str) -> Project {
    let project = loader("", "");
    project.write("in.csv", records);
    project.run("load t in.csv").exits(0);
    project
}

#[test]
fn every_command_has_an_example_in_its_help() {
    let (project, mut commands, mut seen) = (Project::empty(), vec![String::new()], 0);
    while let Some(command) = commands.pop() {
        let help = project.run(&format!("{command} --help")).exits(0).says("Example:").out;
        let listed = help
            .lines()
            .skip_while(|line| *line != "Commands:")
            .skip(1)
            .take_while(|line| !line.is_empty());
        let names = listed
            .filter(|line| !line.starts_with("   "))
            .filter_map(|line| line.split_whitespace().next());
        commands
            .extend(names.filter(|name| *name != "help").map(|name| format!("{command} {name}")));
        seen += 1;
    }
    assert!(seen >= 25, "{seen}");
}

#[test]
fn a_records_control_characters_never_reach_the_terminal() {
    let project = loaded(&format!("{HEADER}1,a,1\n2,b,\x1b[2J\u{202e}\x07\n"));
    let show = format!("errors show {}", texts(&project.errors(""), "id")[0]);
    for command in ["errors list", "errors summary", &show, "policy diff t builtin:drop"] {
        let shown = project.run(command).exits(0).says(r"\u{1b}[2J").out;
        assert!(!shown.contains(['\x1b', '\u{202e}', '\x07']), "{command}");
    }
}

#[test]
fn no_color_turns_off_the_colours_of_the_help() {
    let is_coloured = |no_color| {
        let mut help = Project::empty().command("--help");
        help.current_dir("/").env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color);
        Finished::of(&mut help).out.contains('\x1b')
    };
    assert_eq!([is_coloured(""), is_coloured("1")], [true, false]);
}

#[test]
fn a_closed_pipe_is_a_quiet_exit() {
    let project = loaded(&orders(3000, |id| id > 1));
    for command in
        ["errors list", "errors export --format csv", "errors tail -n 3000", "completions bash"]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(
            Finished::of(project.command(command).stdout(Stdio::from(writer))).exits(0).err,
            ""
        );
    }
}

#[test]
fn an_id_may_be_given_by_its_start() {
    let project = loaded(&orders(3, |id| id > 1));
    let listed = project.run("errors list").out;
    let short = listed.lines().last().unwrap().split(' ').next().unwrap();
    project.run(&format!("errors show {short}")).exits(0).says("3,n3,n/a");
    project.run("errors show 0").exits(2).says("starts several ids");
    project.run("errors show f").exits(2).says("no row's id");
    project.run("errors show xyz").exits(2).says("is not a row's id");
}

#[test]
fn the_summary_groups_causes_and_shows_when_each_began() {
    let project = loaded(&orders(4, |id| id > 1));
    project.write("later.csv", format!("{HEADER}1,a,1\n2,b\n"));
    project.run("load t later.csv").exits(0);
    let summary = project.json("errors summary");
    let [early, late] = [0, 1].map(|index| &summary["causes"][index]);
    assert_eq!(
        [&early["code"], &early["column"], &early["example"]],
        ["cast.invalid", "amount", "n/a"]
    );
    assert_eq!([&early["rows"], &late["rows"], &late["timeline"][0]], [3, 1, 0]);
    assert!(early["timeline"][0] != 0);
    project.run("errors summary").exits(0).says("█···").says("···█");
}

#[test]
fn filters_and_limits_narrow_a_list() {
    let project = loaded(&format!("{HEADER}1,a,1\n2,b,x\nx,c,1\n4,d\n"));
    let lines = |flags| crate::support::numbers(&project.errors(flags), "line");
    assert_eq!(lines("--code cast.* --since 1h --table t --status open"), [3, 4]);
    assert_eq!(lines("--column id --source in.csv"), [4]);
    assert_eq!(lines("--newest --limit 1"), [5]);
    assert_eq!(lines("--until 2020-01-01"), [0; 0]);
    project.run("errors list --since soon").exits(2).says("such as 90m");
}

#[test]
fn completions_name_the_commands() {
    Project::empty().run("completions zsh").exits(0).says("summary");
}

#[test]
fn without_the_sql_program_the_command_says_how_to_install_it() {
    let project = Project::new("");
    // A link, because a copy that another thread's child holds open cannot be run.
    let alone = tempfile::tempdir_in(Project::binary().parent().unwrap()).unwrap();
    std::fs::hard_link(Project::binary(), alone.path().join("remand")).unwrap();
    Finished::of(
        project.program(alone.path().join("remand")).args(["sql", "query"]).env("PATH", ""),
    )
    .exits(2)
    .says("cargo install");
}
