//! What a config means, and how a wrong one is refused.

use remand::{Config, Outcome};
use remand_tests::Project;

use crate::support::{Embedded, assert_has, bad, loader, open};

const LAYERS: &str = r#"
[defaults]
settings = { keep_bytes = 3 }
retry.max_attempts = 5
[tables."staging_*"]
policy = "builtin:drop"
[tables."staging_eu_*"]
policy = "builtin:escalate"
retry.max_attempts = 2
[tables.staging_eu_orders]
policy = "builtin:standard"
"#;

#[test]
fn an_exact_name_beats_the_longest_pattern_which_beats_the_defaults() {
    let it = Embedded::open(Project::new(LAYERS));
    let outcome =
        |name| it.engine.table(name).unwrap().handle(&bad("x"), &mut Default::default()).unwrap();
    assert_eq!(outcome("staging_us"), Outcome::Dropped);
    assert!(matches!(outcome("staging_eu_1"), Outcome::Escalated(_)));
    assert!(matches!(outcome("staging_eu_orders"), Outcome::Recorded(_)));
    assert!(matches!(outcome("other"), Outcome::Recorded(_)));
    // Settings stay with the policy that they were written for.
    assert_eq!(it.rows().iter().map(|row| row.truncated).collect::<Vec<_>>(), [false, false, true]);
}

#[test]
fn check_says_where_each_setting_came_from() {
    let report = Project::new(LAYERS).json("check staging_eu_orders");
    let settings = report["tables"][0]["settings"].as_array().unwrap();
    let from = |key: &str| &settings.iter().find(|it| it["key"] == key).unwrap()["from"];
    assert_eq!(from("policy"), "tables.staging_eu_orders");
    assert_eq!(from("retry.max_attempts"), r#"tables."staging_eu_*""#);
    assert_eq!(from("limits.fuel"), "built-in default");
}

#[test]
fn the_most_specific_section_says_whether_a_setting_comes_from_the_environment() {
    let config = "[defaults]\nsettings.a = 1\nsettings_env.b = 'B'\n\
                  [tables.t]\nsettings_env.a = 'A'\nsettings.b = 2\n\
                  [tables.own]\npolicy = 'builtin:drop'";
    let config: Config = toml::from_str(config).unwrap();
    let settings = |table| {
        let all = config.explain(table).unwrap().into_iter();
        let settings = all.filter(|it| it.key.starts_with("settings"));
        settings.map(|it| format!("{} {}", it.key, it.value)).collect::<Vec<_>>()
    };
    assert_eq!(settings("other"), ["settings.a 1", "settings_env.b B"]);
    assert_eq!(settings("t"), ["settings.b 2", "settings_env.a A"]);
    assert!(settings("own").is_empty());
}

#[test]
fn a_mistake_names_the_file_the_table_and_the_key_and_creates_nothing() {
    let mistakes = [
        ("polcy = 'x'", "remand.toml:2: tables.t.polcy: unknown field `polcy`"),
        ("budget.max_error = 1", "tables.t.budget.max_error"),
        ("budget.max_ratio = 5.0", "tables.t.budget.max_ratio: 5 is out of range"),
        ("retry.max_delay = 30", "with its unit"),
        ("limits.memory = 'lots'", "tables.t.limits.memory"),
        ("policy = 'gone.wasm'", "tables.t.policy: gone.wasm cannot be read"),
        ("policy = 'builtin:nope'", "standard, drop, escalate, rules"),
        ("shadow = 'gone.wasm'", "tables.t.shadow: gone.wasm"),
        (
            "settings.keep_byte = 1",
            "tables.t.settings: builtin:standard refuses these settings: keep_byte",
        ),
        ("settings.keep_bytes = -1", "keep_bytes: expected a whole number"),
        ("settings_env.key = 'REMAND_UNSET'", "settings_env.key: the variable REMAND_UNSET is not"),
        ("settings_env.key = 'K'\nsettings.key = 'a'", "settings_env.key: is in `settings` too"),
        (
            "shadow = 'builtin:drop'\nshadow_settings_env.key = 'a b'",
            "tables.t.shadow_settings_env.key: expected the name of an environment variable",
        ),
        ("policy = “builtin:drop”", "curly quotes"),
    ];
    for (keys, message) in mistakes {
        let project = Project::new(&format!("[tables.t]\n{keys}"));
        let error = open(&project).unwrap_err();
        assert_has(&error, "remand.toml");
        assert_has(&error, message);
        assert!(!project.path("errors").exists());
    }
}

#[test]
fn a_mistake_in_a_load_section_exits_2() {
    loader("", "heder = true").run("check").exits(2).says("load.t.heder");
    loader("", "delimiter = '::'").run("load t x.csv").exits(2).says("load.t.delimiter");
    loader("", "").run("load orders x.csv").exits(2).says("the tables that can be loaded are: t");
    let project = loader("", "");
    project.reconfigure("'int'", "'integer'");
    project.run("check").exits(2).says("unknown type `integer`");
    Project::empty().run("check").exits(2).says("remand init");
}

#[test]
fn a_config_is_read_as_editors_save_it() {
    let text = "[store]\r\nmax_size = '1.5 GB'\r\nmax_age = '7 days'\r\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), format!("\u{feff}{text}").as_bytes(), &utf16] {
        let project = Project::empty();
        project.write("remand.toml", bytes);
        let store = Config::load(project.path("remand.toml")).unwrap().store;
        assert_eq!(
            (store.max_size.bytes(), store.max_age.unwrap().as_secs()),
            (1_500_000_000, 604_800)
        );
    }
}

#[test]
fn sizes_have_their_usual_spellings() {
    let spellings = [
        ("1024", 1024),
        ("'64KiB'", 65_536),
        ("'64 kib'", 65_536),
        ("'2MB'", 2_000_000),
        ("'10 bytes'", 10),
    ];
    for (size, bytes) in spellings {
        let config: Config = toml::from_str(&format!("store.max_size = {size}")).unwrap();
        assert_eq!(config.store.max_size.bytes(), bytes, "{size}");
    }
}

#[test]
fn an_embedder_can_nest_the_config_in_its_own() {
    #[derive(serde::Deserialize)]
    struct Own {
        remand: Config,
    }
    let own: Own =
        serde_json::from_str(r#"{"remand": {"defaults": {"policy": "builtin:drop"}}}"#).unwrap();
    assert_eq!(own.remand.explain("t").unwrap()[0].value, "builtin:drop");
}

#[cfg(not(feature = "kafka"))]
#[test]
fn a_command_without_kafka_says_how_to_get_it() {
    let project =
        crate::support::loader("", "source = { type = 'kafka', url_env = 'K', topic = 't' }");
    project.run("consume t").exits(2).says("load.t.source").says("--features kafka");
}
