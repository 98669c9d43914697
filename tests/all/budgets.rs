//! Error budgets: by count, by ratio, and over a window.

use std::future::ready;
use std::time::Duration;

use remand::{EscalationKind, Outcome};

use crate::support::{Embedded, assert_has, bad};

fn is_over(it: &Embedded) -> bool {
    it.table.count_records(1);
    matches!(it.handle(&bad("x")), Outcome::Escalated(cause) if cause.kind() == EscalationKind::OverBudget)
}

#[test]
fn drops_count_and_the_record_that_breaks_the_budget_is_kept() {
    let it = Embedded::new("policy = 'builtin:drop'\nbudget.max_errors = 2");
    assert_eq!([(); 3].map(|()| is_over(&it)), [false, false, true]);
    assert_eq!(it.rows().len(), 1);
    assert_eq!(it.table.status().budget_used, Some(1.5));
}

#[test]
fn a_ratio_bites_only_after_the_warm_up() {
    let it = Embedded::new("budget = { max_ratio = 0.1, warm_up = 10 }");
    assert_eq!((1..=20).find(|_| is_over(&it)), Some(10));
}

#[test]
fn a_ratio_is_that_of_all_records() {
    let it = Embedded::new("budget.max_ratio = 0.1");
    it.table.count_records(900);
    assert_eq!((1..=200).find(|_| is_over(&it)), Some(101));
}

#[tokio::test(start_paused = true)]
async fn a_window_forgets_old_errors_and_no_others() {
    let it = Embedded::new("budget = { max_errors = 3, window = '1m' }");
    for _ in 0..20 {
        assert!(!is_over(&it));
        tokio::time::advance(Duration::from_secs(25)).await;
    }
    assert_eq!([(); 2].map(|()| is_over(&it)), [false, true]);
}

#[tokio::test]
async fn a_record_counts_once_however_many_steps_it_takes() {
    let it = Embedded::new("");
    it.table.count_records(1);
    it.table.run(|| ready(Ok(())), bad).await.unwrap();
    let _ = it.table.run_batch(&[()], |_| ready(Ok(())), |code, _| bad(code)).await.unwrap();
    assert_eq!(it.table.status().counts.records, 1);
}

#[test]
fn an_executor_that_counts_nothing_is_told_what_the_ratio_needs() {
    let it = Embedded::new("budget = { max_ratio = 0.5, warm_up = 1 }");
    assert_has(it.row_of(&bad("x")).reason, "Table::count_records");
}

#[test]
fn a_resumed_budget_is_that_of_one_long_run_and_the_counts_are_this_runs() {
    for budget in ["max_errors = 10", "max_ratio = 0.1"] {
        let it = Embedded::new(&format!("budget.{budget}"));
        it.table.resume_budget(8, 100);
        assert_eq!(it.table.status().budget_used, Some(0.8));
        assert_eq!((1..=20).find(|_| is_over(&it)), Some(3));
        let counts = it.table.status().counts;
        assert_eq!([counts.records, counts.recorded, counts.escalated], [3, 2, 1]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_window_forgets_a_resumed_budget_too() {
    let it = Embedded::new("budget = { max_errors = 3, window = '1m' }");
    it.table.resume_budget(3, 3);
    assert!(is_over(&it));
    tokio::time::advance(Duration::from_secs(70)).await;
    assert!(!is_over(&it));
}
