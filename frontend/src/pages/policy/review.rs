//! This panel shows an approver what lint finds in a version, as its author saw it in the editor.

use fusebox_api::{Finding, Level, Review};
use fusebox_authoring::editor::Annotation;
use leptos::prelude::*;

use crate::{
    browser::watch::Watched,
    components::{badge, empty, loaded, section},
    model::tone::StatusLabel,
};

/// Shows one item of a list of findings.
pub fn finding(look: StatusLabel, place: AnyView, rule: String, words: String) -> AnyView {
    view! { <li><p>{badge(look)}" "{place}" "<code class="dim">{rule}</code></p><p>{words}</p></li> }
        .into_any()
}

fn findings(all: &[Finding]) -> AnyView {
    let item = |found: &Finding| {
        let shown = Annotation::from(found);
        let look = StatusLabel::from(&shown);
        finding(look, shown.place.into_any(), shown.rule, shown.words)
    };
    let checked = all.iter().filter(|found| found.level != Level::NotChecked);
    let items: Vec<AnyView> = checked.map(item).collect();
    if items.is_empty() {
        return empty("Lint finds no errors or warnings.");
    }
    view! { <ul class="findings" tabindex="0">{items}</ul> }.into_any()
}

pub fn lint(review: Watched<Review>) -> AnyView {
    let body = loaded(review, |review| {
        (move || review.read().findings.as_deref().map(findings)).into_any()
    });
    section("Lint", body)
}
