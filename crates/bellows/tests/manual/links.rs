//! Every link within the repository leads somewhere, and every page can be found.

use std::collections::{BTreeMap, BTreeSet};

use crate::page::Page;

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let kept = heading.chars().filter(|it| it.is_alphanumeric() || " -_".contains(*it));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let pages: BTreeMap<_, _> = Page::all().into_iter().map(|page| (page.path(), page)).collect();
    let mut broken = Vec::new();
    for (path, page) in &pages {
        for link in page.links.iter().filter(|link| !link.starts_with("https://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = |it: &Page| it.headings.iter().any(|it| anchor(it) == wanted);
            let is_found = target
                .canonicalize()
                .is_ok_and(|it| wanted.is_empty() || pages.get(&it).is_some_and(has_heading));
            if !is_found {
                broken.push(format!("{}: {link}", page.name));
            }
        }
    }
    assert!(broken.is_empty(), "broken links: {broken:#?}");
}

#[test]
fn the_readme_links_to_every_page() {
    let linked: BTreeSet<_> = Page::read("README.md").links.into_iter().collect();
    for page in Page::all().iter().filter(|page| page.name != "README.md") {
        assert!(linked.contains(&page.name), "the README does not lead to {}", page.name);
    }
}
