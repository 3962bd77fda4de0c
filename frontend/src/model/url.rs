//! This module reads the dashboard's own addresses, and reads and writes query strings.

use std::collections::BTreeMap;

use fusebox_shared::Name;

/// Returns the environment that a page's path names, as in `/envs/staging/map` or
/// `/admin/targets/staging`.
pub fn environment_in(path: &str) -> Option<Name> {
    let rest = match path.strip_prefix("/admin/") {
        Some(page) => page.split_once('/')?.1,
        None => path.strip_prefix("/envs/")?,
    };
    rest.split('/').next()?.parse().ok()
}

/// Returns the page to open when the reader of `path` chooses another environment. It is the same
/// page if every environment has one, and otherwise the overview.
pub fn in_environment(path: &str, environment: &str) -> String {
    let segments = Vec::from_iter(path.split('/').skip(1));
    match segments.as_slice() {
        ["admin", page @ ("targets" | "alerts" | "notices"), ..] => {
            format!("/admin/{page}/{environment}")
        }
        [
            "envs",
            _,
            page @ ("switches" | "map" | "handoff" | "timeline"),
        ] => {
            format!("/envs/{environment}/{page}")
        }
        _ => format!("/envs/{environment}"),
    }
}

/// Returns true if a user's text is safe to use as a link. Any other scheme could run a script.
pub fn is_web_address(text: &str) -> bool {
    (text.starts_with("https://") || text.starts_with("http://"))
        && !text.contains(char::is_whitespace)
}

/// A query string. A key with an empty value counts as absent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Query(BTreeMap<String, String>);

impl Query {
    pub fn parse(search: &str) -> Self {
        let pairs = form_urlencoded::parse(search.trim_start_matches('?').as_bytes());
        pairs.fold(Self::default(), |query, (key, value)| {
            query.with(&key, &value)
        })
    }

    pub fn get(&self, key: &str) -> &str {
        self.0.get(key).map_or("", String::as_str)
    }

    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.0.insert(key.into(), value.into());
        self
    }

    fn given(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter().filter(|(_, value)| !value.is_empty())
    }

    /// Returns the pairs whose key begins with `prefix`, with the prefix removed.
    pub fn under(&self, prefix: &str) -> BTreeMap<String, String> {
        self.given()
            .filter_map(|(key, value)| Some((key.strip_prefix(prefix)?.into(), value.clone())))
            .collect()
    }

    pub fn at(&self, path: &str) -> String {
        match form_urlencoded::Serializer::new(String::new())
            .extend_pairs(self.given())
            .finish()
        {
            query if query.is_empty() => path.into(),
            query => format!("{path}?{query}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_survives_a_query_string() {
        let text = "a&b=100% +#é";
        let link = Query::default()
            .with("reason", text)
            .with("service", "")
            .at("/audit");

        assert_eq!(link, "/audit?reason=a%26b%3D100%25+%2B%23%C3%A9");
        assert_eq!(Query::parse(&link["/audit".len()..]).get("reason"), text);
    }

    #[test]
    fn only_a_page_under_an_environment_names_one() {
        assert_eq!(
            environment_in("/envs/staging/services/checkout").as_deref(),
            Some("staging")
        );
        assert_eq!(
            environment_in("/admin/targets/staging").as_deref(),
            Some("staging")
        );
        assert_eq!(
            ["/audit", "/envs/", "/envs/..", "/admin/targets"].map(environment_in),
            [None, None, None, None]
        );
    }

    #[test]
    fn choosing_an_environment_keeps_a_page_that_every_environment_has() {
        for (path, expected) in [
            ("/admin/targets/production", "/admin/targets/staging"),
            ("/admin/alerts", "/admin/alerts/staging"),
            ("/envs/production/map", "/envs/staging/map"),
            ("/envs/production/services/map", "/envs/staging"),
            ("/envs/production/handoffs/3", "/envs/staging"),
            ("/audit", "/envs/staging"),
        ] {
            assert_eq!(in_environment(path, "staging"), expected);
        }
    }

    #[test]
    fn only_web_addresses_become_links() {
        assert!(is_web_address("https://wiki.example/checkout"));
        assert!(!is_web_address("javascript:alert(1)"));
        assert!(!is_web_address("https://wiki.example, then ask payments"));
    }
}
