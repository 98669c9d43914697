//! The part of a config file that is an executor's.

use std::collections::BTreeMap;

use remand::Config;
use remand_tests::Project;
use remand_tests::support::assert_has;

fn load(text: &str) -> Result<Config, remand::Error> {
    Config::load(Project::new(text).path("remand.toml"))
}

#[test]
fn load_is_left_to_the_executor_whose_errors_name_the_line_and_key() {
    let config = load("[load]\ngood = 1\nbad = 'x'").unwrap();
    let error = config.executor_settings::<BTreeMap<String, BTreeMap<String, u8>>>().unwrap_err();
    assert_has(error, "remand.toml:3: load.bad: invalid type");
}

#[test]
fn any_other_unknown_section_is_refused() {
    let error = load("[store]\n[lode]\ngood = 1").unwrap_err();
    assert_has(&error, "remand.toml:2: lode: unknown field `lode`");
    assert_has(&error, "expected one of `store`, `defaults`, `tables`, `load`");
}
