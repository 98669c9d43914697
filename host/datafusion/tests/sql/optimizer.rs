//! The optimizer moves expressions, and that changes neither the answer nor the rows that fail.

use datafusion::prelude::{SessionConfig, SessionContext};
use remand_datafusion::Options;

use crate::guarded::{Guarded, answer};

const REPAIR: &str = "[tables.'*']\npolicy = 'builtin:rules'\n\
                      settings.rules = [{ decide = 'retry', set_null = ['*'] }]";

/// The tables `s` and `c` are the same. Row 2 has no total, and row 3 no units.
async fn create_tables(session: &SessionContext) {
    for table in ["s", "c"] {
        let create = format!(
            "CREATE TABLE {table} (id BIGINT NOT NULL, k TEXT NOT NULL, total TEXT NOT NULL, \
             units BIGINT NOT NULL) AS VALUES (1, 'a', '10', 2), (2, 'a', 'n/a', 1), (3, 'b', '7', 0)"
        );
        session.sql(&create).await.unwrap();
    }
}

async fn tables(config: &str) -> Guarded {
    let guarded = Guarded::new(config, SessionConfig::new(), Options::new());
    create_tables(&guarded.session).await;
    guarded
}

/// Each case is a query, its lines, and its error rows as `table.operator`.
async fn check(config: &str, cases: &[(&str, &[&str], &[&str])]) {
    let (guarded, mut earlier) = (tables(config).await, 0);
    for (sql, lines, errors) in cases {
        assert_eq!(guarded.answer(sql).await.expect(sql), *lines, "{sql}");
        let rows = guarded.errors().split_off(earlier);
        earlier += rows.len();
        let places = rows.into_iter().map(|it| format!("{}.{}", it.table, it.operator.unwrap()));
        assert_eq!(places.collect::<Vec<_>>(), *errors, "{sql}");
    }
}

#[tokio::test]
async fn a_part_is_not_shared_ahead_of_the_condition_that_protects_it() {
    let calls = |over| {
        format!(
            "SELECT count(*) {over}, sum(total::int) FILTER (WHERE total <> 'n/a') {over}, \
             max(total::int) FILTER (WHERE total <> 'n/a') {over} FROM s"
        )
    };
    let between = "SELECT id FROM s WHERE total::int BETWEEN 8 AND 20 AND total <> 'n/a'";
    let in_a_branch = "SELECT id FROM s WHERE total::int > 8 \
                       AND CASE WHEN units > 1 THEN total::int ELSE 0 END > 1";
    let cases: [(&str, &[&str], &[&str]); 4] = [
        (in_a_branch, &["1"], &[]),
        (&calls(""), &["3,17,10"], &[]),
        (&calls("OVER ()"), &["3,17,10"; 3], &[]),
        (between, &["1"], &[]),
    ];
    check("", &cases).await;
}

#[tokio::test]
async fn an_inner_join_whose_other_side_is_unused_is_still_guarded() {
    let sql = "SELECT DISTINCT s.id FROM s JOIN c ON s.k = c.k AND s.total::int / c.units > 1";
    check("", &[(sql, &["1"], &["s.join"; 3])]).await;
}

#[tokio::test]
async fn a_row_that_another_condition_excludes_is_no_failure() {
    let by_another_table = "SELECT s.id FROM s JOIN c ON s.id = c.id \
                            WHERE CASE WHEN c.units <> 1 THEN s.total::int > 8 ELSE false END";
    let cases: [(&str, &[&str], &[&str]); 6] = [
        ("SELECT id FROM s WHERE total ~ '^[0-9]+$' AND total::int > 5", &["1", "3"], &[]),
        ("SELECT id FROM s WHERE length(total) < 3 AND total::int > 5", &["1", "3"], &[]),
        ("SELECT id FROM s WHERE total::int > 5 AND 4 / units = 2", &["1"], &["s.filter"]),
        ("SELECT id FROM s WHERE to_date(total) < now() AND lower(k) = 'c'", &[], &[]),
        (by_another_table, &["1"], &[]),
        (
            "SELECT CASE WHEN total = 'n/a' THEN false WHEN total::int > 8 THEN true END FROM s",
            &["NULL", "false", "true"],
            &[],
        ),
    ];
    check("", &cases).await;
}

#[tokio::test]
async fn a_condition_is_not_copied_to_a_table_that_it_does_not_name() {
    let by_key = "SELECT s.id FROM s JOIN c ON s.total = c.total WHERE s.total::int > 8";
    let by_branch = "SELECT s.id FROM s JOIN c ON s.id = c.id \
                     WHERE (c.units = 2 AND s.total::int > 8) OR (c.units = 0 AND s.k = 'b')";
    check("", &[(by_key, &["1"], &["s.filter"]), (by_branch, &["1", "3"], &[])]).await;
}

#[tokio::test]
async fn a_repair_to_null_is_seen_where_no_column_can_be_null() {
    let repaired: &[&str] = &["s.projection"];
    let cases: [(&str, &[&str], &[&str]); 5] = [
        ("SELECT coalesce(id / units, -1) FROM s", &["-1", "0", "2"], repaired),
        (
            "SELECT coalesce(q, -1) FROM (SELECT id / units AS q FROM s)",
            &["-1", "0", "2"],
            repaired,
        ),
        ("SELECT id FROM s WHERE id / units IS NULL", &["3"], &["s.filter"]),
        ("SELECT id / units * 0 FROM s", &["0", "0", "NULL"], repaired),
        ("SELECT id FROM s WHERE id / units NOT IN (SELECT id FROM c)", &["1"], &["s.join"]),
    ];
    check(REPAIR, &cases).await;
}

#[tokio::test]
async fn a_limit_stays_above_a_join_whose_key_can_fail() {
    let sql = "SELECT s.id FROM s LEFT JOIN c ON s.total::int = c.id LIMIT 2";
    check("", &[(sql, &["1", "3"], &["s.join"])]).await;
}

#[tokio::test]
async fn keys_and_arguments_are_guarded_under_their_operators_name() {
    let cases: [(&str, &[&str], &[&str]); 9] = [
        ("SELECT id FROM s ORDER BY total::int LIMIT 1", &["3"], &["s.sort"]),
        (
            "SELECT count(*) OVER (), sum(total::int) OVER (ORDER BY id) FROM s",
            &["2,10", "2,17"],
            &["s.window"],
        ),
        (
            "SELECT rank() OVER (ORDER BY 4 / units), lag(k) OVER (ORDER BY id) FROM s",
            &["1,NULL", "2,a"],
            &["s.window"],
        ),
        ("SELECT s.id, c.id FROM s JOIN c ON s.id = 2 / c.units", &["1,1", "2,2"], &["c.join"]),
        (
            "SELECT s.id, c.id FROM s FULL JOIN c ON s.id = 2 / c.units",
            &["1,1", "2,2", "3,NULL"],
            &["c.join"],
        ),
        (
            "SELECT id FROM s WHERE k = 'b' OR id IN (SELECT 2 / units FROM c)",
            &["1", "2", "3"],
            &["c.projection"],
        ),
        ("SELECT array_agg(id ORDER BY total::int) FROM s", &["[3, 1]"], &["s.aggregate"]),
        ("SELECT DISTINCT ON (k) id FROM s ORDER BY k, total::int", &["1", "3"], &["s.aggregate"]),
        (
            "SELECT 2 / units, count(*) FROM s GROUP BY CUBE (2 / units)",
            &["1,1", "2,1", "NULL,2"],
            &["s.aggregate"],
        ),
    ];
    check("", &cases).await;
}

#[tokio::test]
async fn where_no_row_fails_the_answer_and_its_columns_are_those_of_plain_datafusion() {
    let (guarded, plain) = (tables("").await, SessionContext::new());
    create_tables(&plain).await;
    let columns = async |session: &SessionContext, sql| {
        let schema = session.sql(sql).await.unwrap().execute_stream().await.unwrap().schema();
        schema
            .fields()
            .iter()
            .map(|it| format!("{} {}", it.name(), it.data_type()))
            .collect::<Vec<_>>()
    };
    for statement in [
        "CREATE TABLE made AS SELECT 6 / id AS q, CASE WHEN id > 1 THEN 6 / id END AS r FROM s",
        "CREATE VIEW seen AS SELECT id, 6 / id AS q FROM s ORDER BY 7 % id LIMIT 2",
        "PREPARE over(BIGINT) AS SELECT id, $1 / id FROM s WHERE 6 / id > $1 ORDER BY 7 % id",
        "INSERT INTO c SELECT 12 / id + 3, upper(k), total, units FROM s",
    ] {
        for session in [&guarded.session, &plain] {
            answer(session, statement).await.expect(statement);
        }
    }
    for sql in [
        "SELECT * FROM made, seen WHERE made.q = seen.q",
        "EXECUTE over(2)",
        "SELECT id::int, -id, CASE WHEN id > 1 THEN 6 / id END FROM s",
        "SELECT 6 / id FROM s UNION SELECT id FROM c ORDER BY 1",
        "SELECT 6 / id FROM s INTERSECT SELECT id FROM c",
        "SELECT 6 / id FROM s EXCEPT ALL SELECT 3 / id FROM s",
        "SELECT * FROM s JOIN c USING (id) WHERE s.id / c.id = 1",
        "SELECT * FROM s RIGHT JOIN c ON lower(s.k) = lower(c.k) AND 6 / s.id = 6 / c.id",
        "SELECT id, (SELECT sum(6 / c.id) FROM c WHERE c.k = s.k) FROM s",
        "SELECT id FROM s WHERE NOT EXISTS (SELECT 1 FROM c WHERE c.id = 6 / s.id)",
        "SELECT id FROM s WHERE 6 / id NOT IN (SELECT id FROM c WHERE c.k = s.k)",
        "SELECT id FROM s WHERE k = 'b' OR 6 / id IN (SELECT id FROM c)",
        "SELECT id FROM s WHERE 6 / id > ALL (SELECT id FROM s)",
        "SELECT id % 2, k, grouping(k), sum(6 / id) FROM s GROUP BY GROUPING SETS ((id % 2, k), (k), ())",
        "SELECT CASE WHEN id > 1 THEN 6 / id END, count(DISTINCT id % 2) FROM s GROUP BY 1",
        "SELECT array_agg(DISTINCT 6 / id ORDER BY 6 / id), sum(6 / id + 1), sum(6 / id + 2) FROM s",
        "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY 6 / id), string_agg(upper(k), '' ORDER BY id) FROM s",
        "SELECT k, rank() OVER (ORDER BY 6 / sum(id), k), sum(6 / sum(id)) OVER () FROM s GROUP BY k",
        "SELECT lag(6 / id, 1, 0) OVER w, sum(id) OVER w FROM s WINDOW w AS (ORDER BY 6 / id)",
        "SELECT sum(id) OVER (ORDER BY 6 / id RANGE 1 PRECEDING) FROM s",
        "SELECT id FROM s QUALIFY row_number() OVER (PARTITION BY upper(k) ORDER BY 6 / id) = 1",
        "SELECT DISTINCT ON (id % 2) id % 2, 6 / id FROM s ORDER BY id % 2, 6 / id",
        "SELECT unnest([6 / id, id]), named_struct('q', 6 / id)['q'] FROM s ORDER BY 1",
        "WITH RECURSIVE r AS (SELECT 64 AS n UNION ALL SELECT n / 2 FROM r WHERE n > 1) SELECT * FROM r",
    ] {
        let expected = answer(&plain, sql).await.expect(sql);
        assert_eq!(guarded.answer(sql).await.expect(sql), expected, "{sql}");
        assert_eq!(columns(&guarded.session, sql).await, columns(&plain, sql).await, "{sql}");
    }
    assert_eq!(guarded.errors(), []);
}
