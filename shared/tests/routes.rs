//! Tests how a policy's routes are read, and that each mistake in one is reported with its line.
#![cfg(test)]

use std::time::Duration;

use fusebox_shared::policy::{self, Policy, PolicyFile};

const START: &str = "service: a
switches: { cards: { kind: kill } }
dependencies:
  pay:
    timeout: 1s
    idempotent: true
    retry: { max_attempts: 4, min_time_left: 5ms }
    breaker: { min_calls: 7 }
    routes:
";

/// Reads a policy whose first route is on line 10.
fn parse(routes: &[&str]) -> Result<Policy, String> {
    let lines: Vec<_> = routes
        .iter()
        .map(|route| format!("      - {{ {route} }}\n"))
        .collect();
    read(START.to_owned() + &lines.concat())
}

fn read(text: String) -> Result<Policy, String> {
    match policy::parse_files(&[PolicyFile {
        name: "p.yaml".into(),
        text,
    }]) {
        Ok(mut parsed) => Ok(parsed.remove(0).policy),
        Err(mistakes) => Err(mistakes[0].to_string()),
    }
}

#[test]
fn a_route_changes_only_the_fields_that_it_names() {
    let policy = parse(&[
        "name: charge, match: POST /charge/*, timeout: 2s, retry: { max_attempts: 2 }, breaker: { probes: 1 }",
        "name: quote, match: POST /quote, idempotent: true, retry: none, switch: cards",
    ])
    .unwrap();

    let charge = policy.route("pay.charge").unwrap();
    let retry = charge.settings.retry.as_ref().unwrap();
    let breaker = charge.settings.breaker.as_ref().unwrap();
    assert_eq!(charge.settings.timeout, Duration::from_secs(2));
    assert_eq!(
        (retry.max_attempts, retry.min_time_left),
        (2, Duration::from_millis(5))
    );
    assert_eq!((breaker.min_calls, breaker.probes), (7, 1));
    assert!(charge.has_own_breaker && !charge.settings.declares_writes_idempotent);

    let quote = policy.route("pay.quote").unwrap();
    assert_eq!(
        (quote.settings.timeout, &quote.settings.retry),
        (Duration::from_secs(1), &None)
    );
    assert!(!quote.has_own_breaker && quote.settings.declares_writes_idempotent);
    assert_eq!(policy.switches["cards"].relieves[0].as_str(), "pay");
}

#[test]
fn a_routes_own_switch_does_not_replace_its_dependencys() {
    let text = "service: a
switches: { all: { kind: kill }, own: { kind: kill } }
dependencies: { pay: { timeout: 1s, switch: all, routes: [{ name: r, match: /r, switch: own }] } }";
    let policy = read(text.into()).unwrap();

    let switches = policy.call_settings("pay.r").unwrap().switches();
    assert_eq!(
        Vec::from_iter(switches.map(|name| name.as_str())),
        ["all", "own"]
    );
}

#[test]
fn a_mistake_in_a_route_is_refused_with_its_line() {
    for (second, words) in [
        (
            "name: b, match: POST /charge/1",
            "can never match, because \"/charge/*\" on line 10",
        ),
        ("name: A, match: /b", "the route on line 10 has this name"),
        ("name: b, match: orders", "is not a pattern"),
        ("name: b, match: PSOT /b", "POST"),
        ("name: b, match: \"/users/{id}\"", "write * in place of"),
        ("name: b, match: \"/b?x=1\"", "leave out the query"),
        ("name: b, match: /b, switch: card", "cards"),
        (
            "name: b, match: /b, retry: { budget: none }",
            "routes share their dependency's retry budget",
        ),
        ("name: b.c, match: /b", "cannot hold '.'"),
        ("name: b", "match"),
    ] {
        let mistake = parse(&["name: a, match: /charge/*", second]).unwrap_err();
        assert!(
            mistake.starts_with("p.yaml:11:") && mistake.contains(words),
            "{second}: {mistake}"
        );
    }
}

#[test]
fn the_fifty_first_route_is_refused() {
    let routes: Vec<_> = (0..51)
        .map(|number| format!("name: r{number}, match: /{number}"))
        .collect();
    let routes: Vec<_> = routes.iter().map(String::as_str).collect();

    assert!(parse(&routes[..50]).is_ok());
    assert!(parse(&routes).unwrap_err().contains("50"));
}

#[test]
fn a_degraded_response_needs_a_switch_and_is_json_unless_it_is_text() {
    let inbound = |fields: &str| {
        read(format!(
            "service: a\nswitches: {{ tips: {{ kind: brownout }} }}\ninbound:\n  routes: [{{ match: /tips, {fields} }}]"
        ))
    };
    let answer = |body: &str| {
        let mut policy = inbound(&format!(
            "switch: tips, degraded_response: {{ body: {body} }}"
        ))
        .unwrap();
        let answer = policy.inbound.routes.remove(0).degraded_response.unwrap();
        format!("{} {} {}", answer.status, answer.content_type, answer.body)
    };

    assert_eq!(
        answer("{ items: [] }"),
        r#"200 application/json {"items":[]}"#
    );
    assert_eq!(answer("Later."), "200 text/plain; charset=utf-8 Later.");
    assert!(
        inbound("degraded_response: {}")
            .unwrap_err()
            .contains("add \"switch: NAME\"")
    );
}

#[test]
fn spacing_and_letter_case_do_not_change_a_route() {
    let clean = parse(&["name: a, match: POST /charge/*, retry: none"]);
    let typed = format!(
        "\u{feff}{START}\n      - {{name: a, match: \" post   /charge/* \", retry: None}}\n"
    );

    assert_eq!(read(typed.replace('\n', "\r\n")).unwrap(), clean.unwrap());
}

#[test]
fn a_route_that_matches_no_get_cannot_share_its_answers() {
    for field in ["coalesce: true", "cache: { fresh_for: 1s }"] {
        let why = parse(&[&format!("name: a, match: POST /a, {field}")]).unwrap_err();
        assert!(why.contains("applies only to a GET"), "{why}");
        assert!(parse(&[&format!("name: a, match: /a, {field}")]).is_ok());
    }
}
