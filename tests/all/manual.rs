//! The manual is true. Other targets follow the pages that need a compiler or `remand-sql`.

use std::fs;

use remand_tests::manual::{Needs, follow_pages_that_need, pages};
use remand_tests::repository;

use crate::support::assert_has;

#[test]
fn every_page_does_what_it_says() {
    follow_pages_that_need(Needs::Nothing);
}

#[test]
fn the_readme_lists_every_page_and_every_link_leads_somewhere() {
    let readme = fs::read_to_string(repository().join("README.md")).unwrap();
    pages().iter().for_each(|page| assert_has(&readme, &format!("]({page})")));
    for page in
        pages().iter().map(String::as_str).chain(["README.md"]).map(|page| repository().join(page))
    {
        let text = fs::read_to_string(&page).unwrap();
        for link in text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next()) {
            assert!(
                link.contains("://") || page.with_file_name(link).exists(),
                "{link} in {page:?}"
            );
        }
    }
}
