//! Tells health probes and scrapes from users' requests, wherever a framework has been told to
//! serve them.
//!
//! Counting probes would dilute an error rate, and make an idle service look busy. Leaving out a
//! real route would hide its failures. So an ambiguous name, such as `metrics`, counts as a probe
//! only beside an unambiguous one.

use std::collections::HashSet;

const HEALTH: [&str; 10] = [
    "health",
    "health.json",
    "healthz",
    "healthcheck",
    "health-check",
    "health_check",
    "livez",
    "readyz",
    "liveness",
    "readiness",
];

/// What may follow `/health/` in Spring Boot and in MicroProfile Health.
const HEALTH_GROUPS: [&str; 11] = [
    "**",
    "{*path}",
    "{component}",
    "liveness",
    "readiness",
    "startup",
    "live",
    "ready",
    "started",
    "well",
    "group",
];

/// Recognises the probes among one target's routes.
pub struct Probes<'a> {
    scraped_path: &'a str,
    /// The paths that have a health endpoint directly under them.
    health_bases: HashSet<&'a str>,
    /// The paths that have a `prometheus` endpoint directly under them.
    actuator_bases: HashSet<&'a str>,
}

impl<'a> Probes<'a> {
    /// Finds where probes are served among `routes`. `scraped_path` is the path of the target's
    /// URL, or empty for a file.
    pub fn among(routes: impl Iterator<Item = &'a str>, scraped_path: &'a str) -> Self {
        let mut health_bases = HashSet::new();
        let mut actuator_bases = HashSet::new();
        for route in routes {
            health_bases.extend(health_base(route));
            if let (base, "prometheus") = split_last(route) {
                actuator_bases.insert(base);
            }
        }
        Self {
            scraped_path: scraped_path.trim_end_matches('/'),
            health_bases,
            actuator_bases,
        }
    }

    pub fn includes(&self, method: Option<&str>, route: &str) -> bool {
        // A route such as `/valves/{id}/actuator` is about a valve, and is not a probe.
        if route
            .split('/')
            .take_while(|segment| !has_variable(segment))
            .any(|segment| segment == "actuator")
        {
            return true;
        }
        if !matches!(method, None | Some("GET" | "HEAD")) {
            return false;
        }
        if health_base(route).is_some() {
            return true;
        }
        let (base, last) = split_last(route);
        if last.is_empty() || has_variable(base) {
            return false;
        }
        // A route does not include the servlet's context path, so it may be only the end of the
        // URL's path.
        if route.starts_with('/') && self.scraped_path.ends_with(route.trim_end_matches('/')) {
            return true;
        }
        match last {
            "prometheus" => true,
            "metrics" => {
                matches!(base, "" | "/q")
                    || self.health_bases.contains(base)
                    || self.actuator_bases.contains(base)
            }
            "info" => self.actuator_bases.contains(base),
            "ping" | "live" | "ready" => base.is_empty(),
            _ => false,
        }
    }
}

/// Returns the part of a health route that comes before the endpoint, such as `/manage` for
/// `/manage/health/liveness`.
fn health_base(route: &str) -> Option<&str> {
    let base = match route.split_once("/health/") {
        Some((base, rest))
            if rest
                .split('/')
                .next()
                .is_some_and(|group| HEALTH_GROUPS.contains(&group)) =>
        {
            base
        }
        _ => {
            let (base, last) = split_last(route);
            HEALTH.contains(&last).then_some(base)?
        }
    };
    // A route such as `/patients/{id}/health` is about a patient, and is not a probe.
    (!has_variable(base)).then_some(base)
}

fn split_last(route: &str) -> (&str, &str) {
    let route = route.trim_end_matches('/');
    route.rsplit_once('/').unwrap_or(("", route))
}

fn has_variable(path: &str) -> bool {
    path.contains(['{', ':', '*'])
}
