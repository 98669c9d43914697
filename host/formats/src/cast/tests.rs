use super::*;

/// Casts under a column written as in the config.
fn cast_as(column: &str, value: &str) -> Result<String, Refusal> {
    let column: Column =
        serde_json::from_str(&format!(r#"{{"name":"c","type":{column}}}"#)).unwrap();
    cast(Raw::Text(value), &column, &Surroundings::default(), &mut String::new()).map(str::to_owned)
}

#[track_caller]
fn accepts(column: &str, cases: &[(&str, &str)]) {
    for (value, right) in cases {
        assert_eq!(cast_as(column, value).as_deref(), Ok(*right), "{value} as {column}");
    }
}

#[track_caller]
fn refuses(column: &str, cases: &[(&str, &str)]) {
    for (value, hint) in cases {
        let refusal = cast_as(column, value).expect_err(value);
        assert!(format!("{refusal:?}").contains(hint), "{value} as {column}: {refusal:?}");
    }
}

#[test]
fn integers_keep_their_value_or_are_refused() {
    let int = r#""int""#;
    accepts(
        int,
        &[
            ("0", "0"),
            ("-01", "-1"),
            ("+7", "7"),
            ("3.0", "3"),
            ("-0", "0"),
            ("-2147483648", "-2147483648"),
        ],
    );
    refuses(
        int,
        &[
            ("3.2", "fraction"),
            ("2147483648", "Range"),
            ("1.000", "thousands"),
            ("1,000", "thousands"),
        ],
    );
    refuses(
        int,
        &[
            ("1.2E+3", "spreadsheet"),
            ("-", "Invalid"),
            ("", "Invalid"),
            ("0x10", "Invalid"),
            ("-+1", "Invalid"),
        ],
    );
    accepts(r#""bigint""#, &[("9007199254740993", "9007199254740993")]);
    refuses(r#""bigint""#, &[("9223372036854775808", "Range")]);
}

#[test]
fn decimals_are_never_rounded() {
    let decimal = r#""decimal(4,1)""#;
    accepts(
        decimal,
        &[
            ("1.20", "1.2"),
            (".5", "0.5"),
            ("5.", "5"),
            ("1e2", "100"),
            ("15e-1", "1.5"),
            ("1.25E1", "12.5"),
        ],
    );
    refuses(
        decimal,
        &[
            ("1.26", "decimal places"),
            ("1000", "Range"),
            ("1e-2", "Range"),
            ("1e99999999999", "Range"),
        ],
    );
    refuses(decimal, &[("1,5", "decimal_separator"), ("1e", "Invalid"), (".", "Invalid")]);
}

#[test]
fn separators_must_stand_where_they_belong() {
    let german = r#""decimal(10,2)","decimal_separator":",","thousands_separator":".""#;
    accepts(german, &[("1.234,50", "1234.50"), ("-1.234.567", "-1234567"), ("0,5", "0.5")]);
    refuses(german, &[("1.5", "separator"), ("0.125", "separator"), ("1,234.50", "Invalid")]);
    refuses(r#""double","decimal_separator":",""#, &[("1.5", "separator")]);
    accepts(r#""int","thousands_separator":" ""#, &[("1\u{202f}000", "1000")]);
}

#[test]
fn a_big_integer_never_passes_through_a_float() {
    accepts(
        r#""double""#,
        &[("1.10", "1.10"), ("+.1E5", "0.1E5"), ("9007199254740992", "9007199254740992")],
    );
    refuses(
        r#""double""#,
        &[
            ("9007199254740993", "exactly"),
            ("1e999", "Range"),
            ("1e-999", "Range"),
            ("NaN", "Invalid"),
        ],
    );
}

#[test]
fn dates_are_read_only_where_they_mean_one_thing() {
    let day = "2024-01-05";
    accepts(
        r#""date""#,
        &[
            (day, day),
            ("2024/1/5", day),
            ("5 Jan 2024", day),
            ("January 5, 2024", day),
            ("2024-01-05 00:00:00", day),
        ],
    );
    refuses(
        r#""date""#,
        &[("05/01/2024", "may come first"), ("05/01/24", "two digits"), ("24-01-05", "two digits")],
    );
    refuses(
        r#""date""#,
        &[
            ("2023-02-29", "no such day"),
            ("2024-01-05 10:00", "time of day"),
            ("0000-01-01", "Range"),
        ],
    );
}

#[test]
fn formats_may_be_several_and_may_leave_out_the_day() {
    accepts(r#""date","format":"%Y-%m""#, &[("1958-03", "1958-03-01")]);
    accepts(
        r#""date","format":"%d/%m/%y","first_year":1930"#,
        &[("01/02/35", "1935-02-01"), ("01/02/29", "2029-02-01")],
    );
    refuses(r#""date","format":"%d/%m/%Y""#, &[("01/02/24", "two digits")]);
    let both = r#""date","format":["%d/%m/%Y","%m/%d/%Y"]"#;
    accepts(both, &[("25/12/2024", "2024-12-25"), ("12/25/2024", "2024-12-25")]);
    refuses(both, &[("01/02/2024", "two ways")]);
    for format in ["%Y-%m", "%Y", "%s", "%d.%m.%y %H:%M", "%FT%T%z"] {
        assert_eq!(check_format(format), Ok(()));
    }
    for format in
        ["DD/MM/YYYY", "%d/%M/%Y", "%d/%m", "%", "%F %I:%M", "%d/%m/%Y %H:%m", "%F %H:%M:%s"]
    {
        assert!(check_format(format).is_err(), "{format}");
    }
}

#[test]
fn an_offset_is_never_thrown_away_or_made_up() {
    accepts(
        r#""timestamp""#,
        &[
            ("2024-01-05 10:00", "2024-01-05T10:00:00"),
            ("2024/01/05 1:02 PM", "2024-01-05T13:02:00"),
        ],
    );
    refuses(
        r#""timestamp""#,
        &[("2024-01-05T10:00:00Z", "offset"), ("2016-12-31T23:59:60", "leap")],
    );
    refuses(r#""timestamp""#, &[("2024-01-01T12:30:60", "leap"), ("2016-12-31T235960", "leap")]);
    accepts(r#""timestamp""#, &[("1960-01-01 00:00:59.6", "1960-01-01T00:00:59.6")]);
    accepts(
        r#""timestamptz","format":"%s%.f""#,
        &[("1.5", "1970-01-01T00:00:01.5Z"), ("-0.5", "1969-12-31T23:59:59.5Z")],
    );
    let tz = r#""timestamptz""#;
    accepts(
        tz,
        &[
            ("2024-01-05 10:00:00.5 -0530", "2024-01-05T10:00:00.5-05:30"),
            ("2024-01-05 10:00:00 UTC", "2024-01-05T10:00:00Z"),
        ],
    );
    refuses(tz, &[("2024-01-05 10:00", "timezone")]);
    accepts(r#""timestamptz","timezone":"UTC""#, &[("2024-01-05 10:00", "2024-01-05T10:00:00Z")]);
}

#[test]
fn the_other_types() {
    accepts(r#""bool""#, &[("Y", "true"), ("FALSE", "false"), ("0", "false")]);
    accepts(r#""text(2)""#, &[("éé", "éé")]);
    refuses(r#""text(2)""#, &[("abc", "too long")]);
    accepts(r#""json""#, &[("{\"a\":\n 1.10}", "{\"a\": 1.10}")]);
    refuses(r#""json""#, &[("{", "Invalid"), (&("[".repeat(200) + &"]".repeat(200)), "Range")]);
    accepts(
        r#""uuid""#,
        &[("67E5504410B1426F9247BB680E5FE0C8", "67e55044-10b1-426f-9247-bb680e5fe0c8")],
    );
}

#[test]
fn a_count_since_1970_is_read_in_the_declared_unit_alone() {
    accepts(
        r#""timestamptz","format":"epoch_ms""#,
        &[("1700000099060", "2023-11-14T22:14:59.06Z"), ("-1", "1969-12-31T23:59:59.999Z")],
    );
    accepts(r#""timestamp","format":"epoch_us""#, &[("1", "1970-01-01T00:00:00.000001")]);
    accepts(r#""date","format":"epoch_days""#, &[("19000", "2022-01-08")]);
    refuses(
        r#""timestamptz","format":"epoch_s""#,
        &[("1700000000000", "is its unit right"), ("1.5", "Invalid")],
    );
    refuses(r#""date","format":"epoch_s""#, &[("1", "time of day would be lost")]);
    refuses(r#""timestamp""#, &[("1700000000", "epoch_s")]);
}
