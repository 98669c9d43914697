//! The pages of the manual that run `remand-sql`.

use remand_tests::manual::{Needs, follow_pages_that_need};

#[test]
fn every_page_with_sql_does_what_it_says() {
    follow_pages_that_need(Needs::SqlProgram);
}
