//! The manual is true. Other targets follow the pages that need a compiler, a server or `remand-sql`.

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
    for page in pages()
        .iter()
        .map(String::as_str)
        .chain(["README.md", "CONTRIBUTING.md"])
        .map(|page| repository().join(page))
    {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{link} in {page:?}");
            let is_there =
                || anchors(&fs::read_to_string(&target).unwrap()).contains(&anchor.into());
            assert!(anchor.is_empty() || is_there(), "{link} in {page:?}");
        }
    }
}

/// Those of a page's headings, as GitHub makes them.
fn anchors(text: &str) -> Vec<String> {
    let headings = text.lines().filter(|line| line.starts_with('#'));
    let words = headings.map(|line| line.trim_start_matches('#').trim().to_lowercase());
    let is_dropped = |it: char| !it.is_alphanumeric() && !"-_".contains(it);
    words.map(|words| words.replace(' ', "-").replace(is_dropped, "")).collect()
}
