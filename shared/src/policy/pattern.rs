//! Decides which requests a route's `match` covers.
//!
//! Servers read one path in many spellings, such as `//orders`, `/x/../orders` and `/%6Frders`. A
//! kill switch must stop all of them, so a path is normalised before it is compared.

use std::{borrow::Cow, fmt, str::FromStr};

use percent_encoding::percent_decode_str;

use crate::{name::one_of, text::quoted};

const METHODS: &[&str] = &[
    "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY",
];
const MAX_PATTERN_BYTES: usize = 1024;

/// An optional method and a path, such as `POST /charge/*`.
#[derive(Clone, Debug, PartialEq)]
pub struct RequestPattern {
    method: Option<&'static str>,
    /// The path as it was written.
    path: String,
    /// `None` stands for a `*`, which matches any one segment.
    segments: Vec<Option<String>>,
    /// If the pattern ends with `*`, this is how the rest of the path must begin. It may be empty.
    rest: Option<String>,
}

/// The segments of a path, as a server would route it.
#[derive(Debug, PartialEq)]
pub struct RequestPath(Vec<String>);

fn decoded(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8_lossy()
}

fn starts_with_any_case(text: &str, prefix: &str) -> bool {
    text.get(..prefix.len())
        .is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}

impl RequestPath {
    /// Reads a path as most servers do: escapes are decoded, and then `.` and `..` are resolved.
    pub fn normalized(path: &str) -> Self {
        let mut segments = Vec::new();
        for segment in decoded(path).split(['/', '\\']) {
            // Java's servers ignore what follows a semicolon.
            match segment.split(';').next().unwrap_or_default() {
                "" | "." => {}
                ".." => _ = segments.pop(),
                name => segments.push(name.to_owned()),
            }
        }
        Self(segments)
    }

    /// Reads a path as the other servers do, which take `..` or `a%2Fb` for an ordinary segment.
    fn literal(path: &str) -> Self {
        let segments = path.split('/').filter(|segment| !segment.is_empty());
        Self(segments.map(|segment| decoded(segment).into()).collect())
    }

    /// Reads a path as a URL parser does. It resolves `..`, but takes `a%2Fb`, and the nothing
    /// between two slashes, for ordinary segments.
    fn resolved(path: &str) -> Self {
        let mut segments = Vec::new();
        for segment in path.split(['/', '\\']) {
            match &*decoded(segment) {
                "." => {}
                ".." => _ = segments.pop(),
                name => segments.push(name.to_owned()),
            }
        }
        segments.retain(|segment| !segment.is_empty());
        Self(segments)
    }
}

/// The routes that one request can take. Servers disagree about a path such as `/orders/../health`,
/// so each way of reading it can lead to another route, or to none.
#[derive(Clone, Copy, Debug, Default)]
pub struct RouteMatch([Option<usize>; 3]);

impl RouteMatch {
    /// Finds the position of the first pattern that matches each reading of the path.
    pub fn find<'a>(
        patterns: impl Iterator<Item = &'a RequestPattern> + Clone,
        method: &str,
        path: &str,
    ) -> Self {
        if patterns.clone().next().is_none() {
            return Self::default();
        }
        let first_match = |path: RequestPath| {
            patterns
                .clone()
                .position(|pattern| pattern.matches(method, &path))
        };
        let usual = first_match(RequestPath::normalized(path));
        if !path.contains(['%', '\\', ';']) && !path.contains("/.") {
            return Self([usual; 3]);
        }
        Self([
            usual,
            first_match(RequestPath::resolved(path)),
            first_match(RequestPath::literal(path)),
        ])
    }

    /// Returns the position of the route whose settings apply.
    pub fn chosen(self) -> Option<usize> {
        self.all().next()
    }

    /// Returns the position of each route that the request can take, once. The switches of all of
    /// them apply.
    pub fn all(self) -> impl Iterator<Item = usize> {
        let is_new = move |index: &usize| !self.0[..*index].contains(&self.0[*index]);
        (0..self.0.len())
            .filter(is_new)
            .filter_map(move |index| self.0[index])
    }

    pub fn is_ambiguous(self) -> bool {
        self.0.iter().any(|position| *position != self.0[0])
    }
}

impl fmt::Display for RequestPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "/{}", self.0.join("/"))
    }
}

impl RequestPattern {
    /// Whether a request that it matches can be a GET.
    pub fn can_match_get(&self) -> bool {
        self.covers_method("GET")
    }

    /// Servers answer a HEAD by running the handler of the GET, so a route for GET covers both.
    fn covers_method(&self, method: &str) -> bool {
        self.method.is_none_or(|own| {
            own.eq_ignore_ascii_case(method) || (own == "GET" && method == "HEAD")
        })
    }

    /// Letter case is ignored, because some servers ignore it.
    pub fn matches(&self, method: &str, RequestPath(path): &RequestPath) -> bool {
        let Some((start, rest)) = path.split_at_checked(self.segments.len()) else {
            return false;
        };
        let is_same = |(own, segment): (&Option<String>, &String)| {
            own.as_ref()
                .is_none_or(|own| own.eq_ignore_ascii_case(segment))
        };
        let rest_matches = match &self.rest {
            Some(prefix) => starts_with_any_case(rest.first().map_or("", String::as_str), prefix),
            None => rest.is_empty(),
        };
        self.covers_method(method) && rest_matches && self.segments.iter().zip(start).all(is_same)
    }

    /// Whether this pattern matches every request that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        // No pattern holds a `*` as text, so only a wildcard matches one in these examples.
        let wildcard = || "*".to_owned();
        let segments = other.segments.iter().cloned();
        let mut example: Vec<_> = segments.map(|own| own.unwrap_or_else(wildcard)).collect();
        let matches = |path: &[String]| {
            self.matches(other.method.unwrap_or("*"), &RequestPath(path.to_vec()))
        };
        match &other.rest {
            None => matches(&example),
            Some(prefix) if prefix.is_empty() => self.rest.is_some() && matches(&example),
            Some(prefix) => {
                example.push(format!("{prefix}*"));
                self.rest.is_some() && matches(&example)
            }
        }
    }
}

fn parse_segment(segment: &str) -> Result<Option<String>, String> {
    let name = decoded(segment);
    if segment == "*" {
        Ok(None)
    } else if name.contains('*') {
        Err("a * is either a whole segment or the last character, as in /users/*/orders/*".into())
    } else if name.starts_with(':') || name.contains(['{', '}']) {
        Err(format!("write * in place of {}", quoted(segment)))
    } else if matches!(&*name, "" | "." | "..") || name.contains(['/', '\\', ';']) {
        Err(
            "paths are normalised before they are matched, so none has //, /./, /../, \\ or ;"
                .into(),
        )
    } else {
        Ok(Some(name.into()))
    }
}

fn parse(text: &str) -> Result<RequestPattern, String> {
    if text.len() > MAX_PATTERN_BYTES {
        return Err(format!("the limit is {MAX_PATTERN_BYTES} bytes"));
    }
    let (method, path) = match Vec::from_iter(text.split_whitespace())[..] {
        [path] if path.starts_with('/') => (None, path),
        [method, path] if path.starts_with('/') => (Some(METHODS[one_of(method, METHODS)?]), path),
        _ => {
            return Err(
                "write a path with an optional method, such as \"POST /charge/*\" or \
                        \"/shop.Pricing/Quote\""
                    .into(),
            );
        }
    };
    if path.contains(['?', '#']) {
        return Err("only the path is matched, so leave out the query".into());
    }
    let (whole_segments, rest) = match path
        .strip_suffix('*')
        .and_then(|start| start.rsplit_once('/'))
    {
        Some((start, "")) => (start, Some(String::new())),
        Some((_, "*")) => {
            return Err("one * at the end already matches the rest of the path".into());
        }
        Some((start, prefix)) => (start, parse_segment(prefix)?),
        None => (path.strip_suffix('/').unwrap_or(path), None),
    };
    let segments = whole_segments.split('/').skip(1).map(parse_segment);
    Ok(RequestPattern {
        method,
        path: path.into(),
        segments: segments.collect::<Result<_, _>>()?,
        rest,
    })
}

impl FromStr for RequestPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse(text).map_err(|why| format!("{} is not a pattern: {why}", quoted(text)))
    }
}

impl fmt::Display for RequestPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.method {
            Some(method) => write!(f, "{method} {}", self.path),
            None => f.write_str(&self.path),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn matches(pattern: &str, request: &str) -> bool {
        let (method, path) = request.split_once(' ').unwrap();
        let pattern: RequestPattern = pattern.parse().unwrap();
        pattern.matches(method, &RequestPath::normalized(path))
    }

    #[test]
    fn every_spelling_of_a_path_matches() {
        for path in [
            "/orders",
            "/orders/",
            "//orders",
            "/x/../orders",
            "/./orders",
            "/../orders",
            "/%6Frders",
            "/x/%2e%2e/orders",
            "/x%2F..%2Forders",
            "/x\\..\\orders",
            "/x/..;/orders",
            "/orders;jsessionid=1",
            "/ORDERS",
        ] {
            assert!(
                matches(" post  /orders ", &format!("POST {path}")),
                "{path}"
            );
        }
    }

    #[test]
    fn every_reading_of_a_path_is_tried() {
        let patterns = ["/orders", "/projects/*/issues", "/charge/*", "/search"];
        let patterns = patterns.map(|text| text.parse::<RequestPattern>().unwrap());
        for (path, routes, is_ambiguous) in [
            ("/orders", &[0][..], false),
            ("/%6Frders", &[0], false),
            ("/other", &[], false),
            ("/a%2Fb/../orders", &[0], true),
            ("/orders//..", &[0], true),
            ("/projects/group%2Fapp/issues", &[1], true),
            ("/charge/..%2Fsearch", &[3, 2], true),
        ] {
            let found = RouteMatch::find(patterns.iter(), "POST", path);
            assert_eq!(Vec::from_iter(found.all()), routes, "{path}");
            assert_eq!(found.is_ambiguous(), is_ambiguous, "{path}");
        }
    }

    #[test]
    fn a_pattern_matches_only_its_own_requests() {
        for (pattern, request, expected) in [
            ("POST /orders", "GET /orders", false),
            ("POST /orders", "POST /orders/1", false),
            ("POST /orders", "POST /orders-history", false),
            ("GET /orders", "HEAD /orders", true),
            ("HEAD /orders", "GET /orders", false),
            ("/", "GET /", true),
            ("/", "GET /a", false),
            ("/*", "PUT /", true),
            ("/charge/*", "POST /charge", true),
            ("/charge/*", "POST /charge/a/b", true),
            ("/charge/*", "POST /charges", false),
            ("/users/*/orders", "GET /users/7/orders", true),
            ("/users/*/orders", "GET /users/7/8/orders", false),
            ("/shop.Stock/Get*", "POST /shop.Stock/GetLevel", true),
            ("/shop.Stock/Get*", "POST /shop.Stock/Reserve", false),
            ("/shop.Stock/Get*", "POST /shop.Stock", false),
        ] {
            assert_eq!(matches(pattern, request), expected, "{pattern}: {request}");
        }
    }

    #[test]
    fn a_pattern_that_no_request_could_match_is_refused_with_the_cause() {
        for (pattern, cause) in [
            ("orders", "write a path"),
            ("POST", "write a path"),
            ("GET POST /a", "write a path"),
            ("PSOT /a", "did you mean \"POST\""),
            ("/a?b=1", "leave out the query"),
            ("/a/{id}", "write * in place of"),
            ("/a/:id", "write * in place of"),
            ("/a/**", "one * at the end"),
            ("/*.png", "a whole segment"),
            ("/a//b", "normalised"),
            ("/a/../b", "normalised"),
        ] {
            let message = pattern.parse::<RequestPattern>().unwrap_err();
            assert!(message.contains(cause), "{pattern}: {message}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_pattern_covers_another_exactly_if_it_matches_all_its_requests(
            first in r"(GET |HEAD |POST )?(/(a|ab|\*)){0,2}/(a|ab|\*|a\*|ab\*)",
            second in r"(GET |HEAD |POST )?(/(a|ab|\*)){0,2}/(a|ab|\*|a\*|ab\*)",
        ) {
            let mut paths = vec![String::new()];
            for index in 0..341 {
                for segment in ["a", "ab", "abc", "ac", "z"] {
                    paths.push(format!("{}/{segment}", paths[index]));
                }
            }
            let [first, second] = [first, second].map(|text| text.parse::<RequestPattern>().unwrap());
            let matches_all = paths.iter().map(|path| RequestPath::normalized(path)).all(|path| {
                ["GET", "HEAD", "POST", "PUT"]
                    .iter()
                    .all(|method| first.matches(method, &path) || !second.matches(method, &path))
            });
            prop_assert_eq!(first.covers(&second), matches_all);
        }
    }
}
