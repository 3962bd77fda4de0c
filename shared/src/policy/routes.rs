//! Reads the routes of a dependency and of the service's inbound requests.
//!
//! Routes are tried in order, and the first that matches wins. So a route is refused if an earlier
//! one takes all of its requests.

use super::{
    DegradedResponse, Dependency, InboundRoute, RequestPattern, Route,
    dependency::{CALL_FIELDS, call_settings},
    values::{flag, integer, name, positive_duration, switch_name},
};
use crate::{
    Name,
    document::{Block, Field, Value},
    limits::{DEGRADED_BODY_BYTES, ROUTES},
};

/// The names and patterns of the routes that have been read so far, each with its line.
#[derive(Default)]
struct EarlierRoutes {
    names: Vec<(Name, u64)>,
    patterns: Vec<(RequestPattern, u64)>,
}

impl EarlierRoutes {
    fn name(&mut self, field: &Field<'_>) -> Option<Name> {
        let name = name(field)?;
        if name.contains('.') {
            return field
                .refuse("a route's name cannot hold '.', which joins it to its dependency's");
        }
        let mut earlier = self.names.iter();
        if let Some((_, line)) = earlier.find(|(other, _)| other.eq_ignore_ascii_case(&name)) {
            return field.refuse(format!(
                "the route on line {line} has this name: rename one of them"
            ));
        }
        self.names.push((name.clone(), field.line()));
        Some(name)
    }

    fn pattern(&mut self, block: &Block<'_>) -> Option<RequestPattern> {
        block.required("match", "POST /charge/*", |field| {
            let pattern: RequestPattern = field.parsed()?;
            let mut earlier = self.patterns.iter();
            if let Some((other, line)) = earlier.find(|(other, _)| other.covers(&pattern)) {
                return field.refuse(format!(
                    "can never match, because \"{other}\" on line {line} comes first and takes all \
                     of its requests: move this route above that one"
                ));
            }
            self.patterns.push((pattern.clone(), field.line()));
            Some(pattern)
        })
    }
}

/// The names that the rest of the policy declares.
#[derive(Clone, Copy)]
pub struct Declared<'a> {
    pub dependencies: &'a [&'a str],
    pub switches: &'a [&'a str],
}

pub fn dependency_routes(
    field: &Field<'_>,
    (dependency_name, dependency): (&Name, &Dependency),
    declared: Declared<'_>,
) -> Option<Vec<Route>> {
    let known = [&["name", "match"], CALL_FIELDS].concat();
    let mut earlier = EarlierRoutes::default();
    field.numbered(ROUTES, |field| {
        let block = field.block(&known)?;
        let full_name = block.required("name", "charge", |field| {
            let full_name = format!("{dependency_name}.{}", earlier.name(field)?);
            if declared.dependencies.contains(&full_name.as_str()) {
                return field.refuse(format!(
                    "{full_name} is also a dependency: rename one of them"
                ));
            }
            full_name.parse().map_or_else(|why| field.refuse(why), Some)
        });
        let pattern = earlier.pattern(&block);
        let timeout = block.optional("timeout", positive_duration);
        let mut settings = call_settings(&block, dependency, declared.switches, true);
        settings.timeout = timeout.unwrap_or(dependency.timeout);
        if pattern
            .as_ref()
            .is_some_and(|pattern| !pattern.can_match_get())
        {
            for (name, is_on) in [
                ("coalesce", settings.coalesce),
                ("cache", settings.cache.is_some()),
            ] {
                if is_on && let Some(field) = block.get(name) {
                    field.refuse_key(
                        "applies only to a GET, which this route never matches: remove it",
                    );
                }
            }
        }
        settings.declares_writes_idempotent =
            block.get("idempotent").is_some() && settings.idempotent == super::Idempotent::Yes;
        Some(Route {
            full_name: full_name?,
            pattern: pattern?,
            has_own_breaker: block.get("breaker").is_some(),
            has_own_bulkhead: block.get("bulkhead").is_some(),
            has_own_rate_limit: block.get("rate_limit").is_some(),
            settings,
        })
    })
}

pub fn inbound_routes(field: &Field<'_>, switches: &[&str]) -> Option<Vec<InboundRoute>> {
    let mut earlier = EarlierRoutes::default();
    field.numbered(ROUTES, |field| {
        let block = field.block(&[
            "name",
            "match",
            "priority",
            "deadline",
            "stream",
            "switch",
            "degraded_response",
        ])?;
        if let (Some(response), None) = (block.get("degraded_response"), block.get("switch")) {
            response.refuse_key(
                "is sent only while the route's switch degrades a request: add \"switch: NAME\"",
            );
        }
        Some(InboundRoute {
            name: block.optional("name", |field| earlier.name(field)),
            priority: block.optional("priority", |field| field.keyword(str::parse)),
            deadline: block.optional("deadline", positive_duration),
            stream: block.optional("stream", flag).unwrap_or(false),
            switch: block.optional("switch", switch_name(switches)),
            degraded_response: block.optional("degraded_response", degraded_response),
            pattern: earlier.pattern(&block)?,
        })
    })
}

fn degraded_response(field: &Field<'_>) -> Option<DegradedResponse> {
    let block = field.block(&["status", "type", "body"])?;
    let status = block.optional("status", integer(200..=599)).unwrap_or(200) as u16;
    let (body, usual_type) = match block.get("body").as_ref().map(Field::value) {
        None | Some(Value::Null) => (String::new(), "text/plain; charset=utf-8"),
        Some(Value::Text(text)) => (text.clone(), "text/plain; charset=utf-8"),
        Some(value) => (value.to_json().to_string(), "application/json"),
    };
    let content_type = block.optional("type", |field| {
        field.text(|text| {
            if text.contains('/') && text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
                return Ok(text.to_owned());
            }
            Err("is not a media type: write one such as application/json".into())
        })
    });
    if body.len() > DEGRADED_BODY_BYTES {
        return field.refuse("its body is over the limit of 64 KiB");
    }
    if matches!(status, 204 | 205 | 304) && !body.is_empty() {
        return field.refuse(format!(
            "a response with status {status} has no body: remove the body"
        ));
    }
    Some(DegradedResponse {
        status,
        content_type: content_type.unwrap_or_else(|| usual_type.into()),
        body,
    })
}
