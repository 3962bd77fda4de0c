//! A service's page is divided into tabs. The address names the tab, so a link or a reload shows the
//! same one.

use leptos::prelude::*;

use crate::{derived::Derived, model::url::Query};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tab {
    Status,
    Dependencies,
    Charts,
    Slos,
    Instances,
}

/// Each tab, with its word in the address and its title.
const TABS: [(Tab, &str, &str); 5] = [
    (Tab::Status, "status", "Status"),
    (Tab::Dependencies, "dependencies", "Dependencies"),
    (Tab::Charts, "charts", "Charts"),
    (Tab::Slos, "slos", "SLOs"),
    (Tab::Instances, "instances", "Instances"),
];

impl Tab {
    /// Returns the tab that a query names. One that only chooses what the charts show leads to them.
    pub fn of(query: &Query) -> Self {
        let named = TABS.iter().find(|(_, word, _)| *word == query.get("tab"));
        let chart_keys = ["range", "until", "dependency"];
        match named {
            Some((tab, ..)) => *tab,
            None if chart_keys.iter().any(|key| !query.get(key).is_empty()) => Self::Charts,
            None => Self::Status,
        }
    }
}

/// Shows a link to each tab. The links keep the rest of the query, such as the charts' range.
pub fn tabs(path: String, query: Derived<Query>) -> AnyView {
    let link = |(tab, word, title): (Tab, &'static str, &'static str)| {
        let path = path.clone();
        let current = move || (Tab::of(&query.read()) == tab).then_some("page");
        view! { <a href=move || query.get().with("tab", word).at(&path) aria-current=current>{title}</a> }
    };
    view! { <nav class="tabs" aria-label="Service">{TABS.map(link)}</nav> }.into_any()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_leads_to_its_tab() {
        let queries = [
            "",
            "?receipt=3",
            "?range=1h",
            "?range=1h&tab=status",
            "?tab=slos",
            "?tab=x",
        ];
        assert_eq!(
            queries.map(|query| Tab::of(&Query::parse(query))),
            [
                Tab::Status,
                Tab::Status,
                Tab::Charts,
                Tab::Status,
                Tab::Slos,
                Tab::Status
            ]
        );
    }
}
