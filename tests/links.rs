//! Checks that every relative link in the manual leads to a file, and every anchor to a heading.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// Returns the Markdown files at the top of the repository, and all those under `docs/`.
fn pages(root: &Path) -> Vec<PathBuf> {
    let mut pages = Vec::new();
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            if path.is_dir() && path.starts_with(root.join("docs")) {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "md") {
                pages.push(path);
            }
        }
    }
    pages
}

/// Returns the destination of each link and image.
fn links(markdown: &str) -> Vec<String> {
    let mut links = Vec::new();
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
        if let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event {
            links.push(dest_url.into_string());
        }
    }
    links
}

/// Returns the anchor that GitHub gives to each heading. It numbers the repeats of a heading.
fn anchors(markdown: &str) -> BTreeSet<String> {
    let mut anchors = BTreeSet::new();
    let mut heading = String::new();
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading.push_str(&text),
            Event::End(TagEnd::Heading(_)) => {
                let mut base = heading.to_lowercase().replace(' ', "-");
                base.retain(|character| character.is_alphanumeric() || "-_".contains(character));
                let mut anchor = base.clone();
                let mut repeats = 0;
                while !anchors.insert(anchor) {
                    repeats += 1;
                    anchor = format!("{base}-{repeats}");
                }
            }
            _ => {}
        }
    }
    anchors
}

/// Returns the relative links of one page that lead nowhere.
fn broken_links(page: &Path) -> Vec<String> {
    let mut broken = Vec::new();
    for link in links(&fs::read_to_string(page).unwrap()) {
        if link.contains("://") {
            continue;
        }
        let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
        let target = if file.is_empty() {
            page.to_owned()
        } else {
            page.parent().unwrap().join(file)
        };
        let resolves = if anchor.is_empty() {
            target.exists()
        } else {
            fs::read_to_string(&target).is_ok_and(|markdown| anchors(&markdown).contains(anchor))
        };
        if !resolves {
            broken.push(link);
        }
    }
    broken
}

#[test]
fn every_relative_link_and_anchor_in_the_manual_resolves() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let pages = pages(root);
    assert!(pages.contains(&root.join("README.md")));
    assert!(pages.contains(&root.join("docs/runbooks/incident.md")));

    let mut report = Vec::new();
    for page in pages {
        for link in broken_links(&page) {
            report.push(format!(
                "{}: {link}",
                page.strip_prefix(root).unwrap().display()
            ));
        }
    }
    assert!(
        report.is_empty(),
        "these links lead nowhere:\n{}",
        report.join("\n")
    );
}

#[test]
fn a_missing_file_or_heading_is_reported() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("page.md");
    let markdown = "\
        # The `cluster's` version\n\
        # Twice\n\
        # Twice\n\
        [a](#the-clusters-version) [b](page.md#twice-1) [c](https://example.com/#none)\n\
        [d](#twice-2) [e](other.md#twice) ![f](picture.png)\n";
    fs::write(&page, markdown).unwrap();

    assert_eq!(
        broken_links(&page),
        ["#twice-2", "other.md#twice", "picture.png"]
    );
}
