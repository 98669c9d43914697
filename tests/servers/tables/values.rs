//! A value that its column would change costs its record, and no other does.

use remand_tests::Postgres;

use super::{APPEND, UPSERT, assert_refused, load, project};

const TYPES: &str =
    "CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN tenths AS numeric(4,1);
                     CREATE DOMAIN series AS tenths[]";

#[test]
fn a_value_that_would_be_rounded_cut_or_shifted_is_recorded() {
    let server = Postgres::new();
    let (longest, too_long) = ("\\".repeat(63), "é".repeat(32));
    let cases: &[(&str, &str, &[&str], &[&str])] = &[
        ("decimal(10,4)", "money", &["1.25", "-3"], &["1.2345", "0.001"]),
        ("text", "money", &["$1,000.250"], &["$1,000.255"]),
        ("text", "numeric(4,1)", &["1.5", "1.500", "25e-1", "0.00", "NaN"], &["1.25", "1e-2"]),
        ("int", "numeric(4,-2)", &["1200", "0"], &["1250"]),
        ("text", "name", &[&longest], &[&too_long]),
        ("text", "\"char\"", &["a"], &["ab"]),
        ("text", "varchar(3)", &["ab ", "éèê"], &["abc "]),
        ("text", "real", &["0.1", "1e20", "Infinity"], &["0.123456789", "16777217"]),
        ("text", "float8", &["0.10000000000000001"], &["9007199254740993"]),
        (
            "text",
            "date",
            &["2024-01-02", "2024-01-02T00:00:00+02", "1/2/2024 12:00 AM"],
            &["2024-01-02 00:30"],
        ),
        (
            "text",
            "timestamp",
            &["2024-01-02 03:04:05.1234560", "2024-01-02T03:04:05Z", "2024-01-02 3:04 PM"],
            &["2024-01-02 03:04:05.1234567", "2024-01-02 03:04+02", "2024-01-02 03:04 EST"],
        ),
        ("text", "timestamptz(0)", &["2024-01-02 03:04:05+02"], &["2024-01-02 03:04:05.5+02"]),
        ("text", "time(1)", &["03:04:05.5"], &["03:04:05.55"]),
        ("text", "interval(0)", &["1 day 03:04:05"], &["03:04:05.5"]),
        ("text", "numeric(4,1)[]", &["{1.5,NULL,2}"], &["{{1.5},{1.25}}"]),
        ("text", "series", &["{1.5}"], &["{1.5,\"1.25\"}"]),
        ("text", "mood", &["sad"], &[]),
        ("text", "char(3)", &["a", "abc  "], &[]),
        ("text", "numeric", &["1.23456789012345678901"], &[]),
    ];
    for ((declared, column, kept, changed), keys) in
        cases.iter().zip([APPEND, UPSERT].iter().cycle())
    {
        let sql =
            format!("{TYPES}; CREATE TABLE orders (id int UNIQUE, name text, amount {column})");
        let project = project(&server, &sql, keys);
        project.reconfigure("decimal(10,2)", declared);
        let values = changed.iter().chain(*kept).chain(&[""]).enumerate();
        let records: String = values
            .map(|(id, value)| format!("{id},a,\"{}\"\n", value.replace('"', "\"\"")))
            .collect();
        let expected: Vec<_> =
            (2..).take(changed.len()).map(|line| format!("{line} sink.range")).collect();
        assert_eq!(
            load(&project, &records.replace(",\"\"\n", ",\n")),
            expected,
            "{declared} over {column}"
        );
        assert_eq!(server.sql("SELECT count(amount) FROM orders"), kept.len().to_string());
    }
}

#[test]
fn a_timestamp_is_not_loaded_into_a_time_of_day() {
    let server = Postgres::new();
    let project = project(&server, "CREATE TABLE orders (id int, name text, amount time)", APPEND);
    project.reconfigure("decimal(10,2)", "timestamp");
    assert_refused(&project, "silently change");
}
