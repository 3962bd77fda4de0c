//! Agents in other languages must decide exactly as the engine does. This test generates the
//! vectors that they are held to, and fails if the files in `tests/conformance` differ from them.
//!
//! After a deliberate change of behaviour, run it with `UPDATE_VECTORS=1` and review the
//! difference. `docs/conformance.md` describes the format.
#![cfg(test)]

mod case;
mod cases;
mod encoding;
mod recorder;

use std::{env, fs, path::Path};

use case::Case;
use fusebox_shared::counters::Counter;
use serde_json::Value;

/// Writes an event's fields in the order in which a person reads them.
fn render_event(mut event: Value) -> String {
    let fields = event.as_object_mut().unwrap();
    let [at, action, expect] = ["at", "do", "expect"].map(|key| fields.remove(key).unwrap());
    let inputs: Vec<String> = fields
        .iter()
        .map(|(key, value)| format!("\"{key}\":{value},"))
        .collect();
    format!(
        "  {{\"at\":{at},\"do\":{action},{}\"expect\":{expect}}}",
        inputs.concat()
    )
}

/// Puts each event on a line of its own, so that a difference is easy to read.
fn render(cases: Vec<Case>) -> String {
    let mut rendered = Vec::new();
    for case in cases {
        let name = serde_json::to_string(&case.name).unwrap();
        let events: Vec<String> = case.record().into_iter().map(render_event).collect();
        rendered.push(format!(
            "{{\"name\":{name},\"events\":[\n{}\n]}}",
            events.join(",\n")
        ));
    }
    format!(
        "{{\"format\":1,\"cases\":[\n{}\n]}}\n",
        rendered.join(",\n")
    )
}

#[test]
fn the_committed_vectors_are_current_and_reach_every_counter() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/conformance");
    let mut all_text = String::new();
    for (name, cases) in [
        ("mechanisms", cases::mechanisms()),
        ("pairs", cases::pairs()),
        ("settings", cases::settings()),
        ("overrides", cases::overrides()),
        ("routes", cases::routes()),
        ("inbound", cases::inbound()),
        ("adaptive", cases::adaptive()),
        ("quotas", cases::quotas()),
        ("switches", cases::switches()),
        ("audiences", cases::audiences()),
    ] {
        let path = folder.join(format!("{name}.json"));
        let text = render(cases);
        if env::var_os("UPDATE_VECTORS").is_some() {
            fs::write(&path, &text).unwrap();
        }
        let committed = fs::read_to_string(&path).unwrap_or_default();
        assert!(
            committed == text,
            "{name}.json is out of date. Run this test with UPDATE_VECTORS=1."
        );
        all_text += &text;
    }
    // The engine does not decide these two, which belong to HTTP's cache.
    let of_http = [Counter::CacheHits, Counter::Coalesced];
    let is_missing = |counter: &&Counter| {
        !of_http.contains(counter) && !all_text.contains(&format!("\"{counter}\":"))
    };
    let missing: Vec<_> = Counter::ALL.iter().filter(is_missing).collect();
    assert!(missing.is_empty(), "no vector reaches {missing:?}");
}
