//! Tests editing a policy field by field, and the table of fields that the form and the JSON Schema
//! are generated from.
#![cfg(test)]

use std::{collections::BTreeSet, sync::LazyLock};

use fusebox_authoring::yaml::{Content, Draft};
use fusebox_shared::{
    policy,
    policy::{
        ParsedPolicy, PolicyFile,
        fields::{Absent, Field, Kind, PARTS},
    },
};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

const SHOP: &str = include_str!("../../../examples/shop.yaml");
const COMMENTED: &str = "# Top.
service: a # The name.
dependencies:
  # Before.
  db:
    timeout: 1s   # Why 1s.
    retry: { max_attempts: 2 } # Inline.

  cache: { timeout: 5ms }
# End.
";

fn parse(text: &str) -> Vec<ParsedPolicy> {
    policy::parse_files(&[PolicyFile {
        name: "p.yaml".into(),
        text: text.into(),
    }])
    .unwrap_or_else(|mistakes| panic!("{text}\n{mistakes:#?}"))
}

/// Returns each field with its path. Where a part has named entries, the entry is called `x`.
fn catalogue() -> Vec<(Vec<&'static str>, &'static Field)> {
    let mut all = Vec::new();
    for part in PARTS {
        let above = [part.key, part.entry.map_or("", |_| "x")]
            .into_iter()
            .filter(|key| !key.is_empty());
        for group in part.groups {
            all.extend(
                group
                    .fields
                    .iter()
                    .map(|field| (above.clone().chain(group.keys(field)).collect(), field)),
            );
        }
    }
    all
}

fn content(kind: Kind, words: &str) -> Content {
    match kind {
        Kind::Errors | Kind::Names => Content::list(words.split(", ").map(Content::word)),
        Kind::Layers => Content::block([(words, Content::word("2"))].into_iter()),
        _ => Content::word(words),
    }
}

/// Builds a policy that has every block, and each field that `value` returns a value for.
fn built(value: impl Fn(&[&str], &Field) -> Option<&'static str>) -> ParsedPolicy {
    let mut draft = Draft::new("service: a").unwrap();
    for (path, field) in catalogue() {
        let block = &path[..path.len() - field.path.split('.').count()];
        if !draft.has(block) {
            assert!(draft.set(block, Some(Content::block([].into_iter()))));
        }
        let required =
            if let Absent::Required(words) | Absent::RequiredUnless(words, _) = field.absent {
                Some(words)
            } else {
                None
            };
        if let Some(words) = value(&path, field).or(required) {
            assert!(
                draft.set(&path, Some(content(field.kind, words))),
                "{path:?}"
            );
        }
    }
    parse(&draft.into_text()).remove(0)
}

static WITH_EVERY_FIELD: LazyLock<ParsedPolicy> = LazyLock::new(|| {
    built(|_, field| match (field.absent, field.kind) {
        _ if field.path == "budget" => None,
        // These are listed among a policy's settings only if they differ from their defaults.
        _ if field.path == "idle_timeout" => Some("1s"),
        _ if field.path == "scope" => Some("fleet"),
        _ if ["per_partition", "coalesce", "stream", "adaptive"].contains(&field.path) => {
            Some("true")
        }
        (Absent::Default(words), _) => Some(words),
        (Absent::Required(_), _) => None,
        (_, Kind::Duration) => Some("1s"),
        (_, Kind::Integer(..)) => Some("7"),
        _ => Some("x"),
    })
});

#[test]
fn the_catalogues_defaults_are_the_readers() {
    let spelt_out = built(|_, field| match field.absent {
        Absent::Default(words) if field.path != "slow_rate" => Some(words),
        _ => None,
    });
    assert_eq!(spelt_out.policy, built(|_, _| None).policy);
}

#[test]
fn the_catalogue_has_every_setting_and_a_diff_shows_every_field() {
    let settings = WITH_EVERY_FIELD.policy.settings();
    let settings = BTreeSet::from_iter(
        settings
            .iter()
            .map(|setting| setting.field.replace("other_attempts.x", "other_attempts")),
    );
    let fields = catalogue()
        .into_iter()
        .filter(|(_, field)| field.path != "budget");
    let fields = BTreeSet::from_iter(
        fields
            .map(|(path, _)| path.join("."))
            .chain(["service".into()]),
    );
    assert_eq!(
        Vec::from_iter(settings.symmetric_difference(&fields)),
        [""; 0]
    );
}

#[test]
fn a_diff_is_of_what_is_in_force_however_it_is_written() {
    let diff = |before: &str, after: &str| {
        json!(policy::diff(
            Some(&parse(before)[0].policy),
            &parse(after)[0].policy
        ))
    };
    let same = COMMENTED
        .replace("1s ", "1000 MS")
        .replace("max_attempts: 2", "max_attempts: 2, budget: { ratio: 10% }");
    assert_eq!(diff(COMMENTED, &same), json!([]));
    assert_eq!(
        diff(
            COMMENTED,
            &COMMENTED.replace("timeout: 5ms", "timeout: 8ms, total_timeout: 1s")
        ),
        json!([
            { "field": "dependencies.cache.timeout", "before": "5ms", "after": "8ms" },
            { "field": "dependencies.cache.total_timeout", "before": null, "after": "1s" },
        ])
    );
}

#[test]
fn the_published_schema_takes_good_policies_and_refuses_bad_ones() {
    let published: Value =
        serde_json::from_str(include_str!("../../../docs/policy.schema.json")).unwrap();
    assert!(
        published == policy::schema(),
        "run: fusebox policy schema > docs/policy.schema.json"
    );
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:policy", published).unwrap();
    let schema = compiler.compile("urn:policy", &mut schemas).unwrap();
    let calling = |fields: Value| json!({ "service": "a", "dependencies": { "db": fields } });

    for (bulkhead, is_good) in [
        (json!({ "adaptive": true }), true),
        (json!({ "adaptive": true, "max_concurrent": 50 }), true),
        (json!({ "adaptive": false }), false),
        (json!({}), false),
    ] {
        let document = calling(json!({ "timeout": "1s", "bulkhead": bulkhead }));
        assert_eq!(
            schemas.validate(&document, schema).is_ok(),
            is_good,
            "{document}"
        );
        assert_eq!(
            policy::Policy::from_document(&document).is_ok(),
            is_good,
            "{document}"
        );
    }

    let mut good = Vec::from_iter(
        parse(SHOP)
            .into_iter()
            .chain([WITH_EVERY_FIELD.clone()])
            .map(|parsed| parsed.document),
    );
    good.push(calling(
        json!({ "timeout": "1.5 s", "retry": { "budget": "none" }, "waive": { "retry-owner": "Why" } }),
    ));
    for document in good {
        assert_eq!(
            schemas
                .validate(&document, schema)
                .map_err(|error| format!("{error:#}")),
            Ok(())
        );
    }
    for fields in [
        json!({}),
        json!({ "timeout": 400 }),
        json!({ "timeout": "400" }),
        json!({ "timeout": "1s", "retries": {} }),
        json!({ "timeout": "1s", "retry": { "budget": { "ration": "5%" } } }),
        json!({ "timeout": "1s", "breaker": { "failure_rate": 0.5 } }),
        json!({ "timeout": "1s", "waive": { "no-such-rule": "Why" } }),
    ] {
        assert!(
            schemas.validate(&calling(fields.clone()), schema).is_err(),
            "{fields}"
        );
    }
}

#[test]
fn setting_a_field_keeps_every_other_line_and_comment() {
    let edited = |path: &str, word: Option<&str>| {
        let mut draft = Draft::new(COMMENTED).unwrap();
        assert!(draft.set(&Vec::from_iter(path.split('.')), word.map(Content::word)));
        draft.into_text()
    };
    assert_eq!(
        edited("dependencies.db.timeout", Some("2s")),
        COMMENTED.replace("1s   #", "2s   #")
    );
    assert_eq!(
        edited("dependencies.db.retry.max_attempts", Some("3")),
        COMMENTED.replace("2 }", "3 }")
    );
    assert_eq!(
        edited("dependencies.db.hedge.after", Some("p95")),
        COMMENTED.replace("Inline.\n", "Inline.\n    hedge:\n      after: p95\n")
    );
    assert_eq!(
        edited("dependencies.cache", None),
        COMMENTED.replace("  cache: { timeout: 5ms }\n", "")
    );
}

#[test]
fn a_value_that_an_alias_shares_is_refused_and_not_damaged() {
    let text = "service: a\ndependencies:\n  b: &usual\n    timeout: 1s\n  c: *usual\n";
    let mut draft = Draft::new(text).unwrap();
    assert!(!draft.set(&["dependencies", "b", "timeout"], Some(Content::word("2s"))));
    assert_eq!(draft.into_text(), text);
}

#[test]
fn a_merge_takes_their_changes_where_ours_leave_the_field_alone() {
    let draft = |text: &str| Draft::new(text).unwrap();
    let mut ours = draft(&COMMENTED.replace("1s ", "2s "));
    let theirs = COMMENTED
        .replace("1s ", "3s ")
        .replace("5ms", "9ms")
        .replace("    retry: { max_attempts: 2 } # Inline.\n", "");
    assert_eq!(
        ours.merge(&draft(COMMENTED), &draft(&theirs), false),
        ["dependencies.db.timeout"]
    );
    assert_eq!(ours.into_text(), theirs.replace("3s ", "2s "));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 150, ..Default::default() })]

    #[test]
    fn any_text_in_any_field_of_any_layout_reads_back_as_typed(
        layout in 0..5usize,
        edits in prop::collection::vec((any::<prop::sample::Index>(), prop::option::of("[-:#&*!|>{}\\[\\],'\"%. \t\n0-9a-fé~@`\\\\]{1,8}")), 1..8),
    ) {
        let yaml = COMMENTED.replace("db:", "x:");
        let full = WITH_EVERY_FIELD.clone();
        let layouts = [yaml.clone(), format!("\u{feff}{}", yaml.replace('\n', "\r\n")), yaml.replace("  ", "    "), full.document.to_string(), full.text];
        let (mut draft, fields) = (Draft::new(&layouts[layout]).unwrap(), catalogue());
        for (field, text) in edits {
            let path = &field.get(&fields).0;
            prop_assert!(draft.set(path, text.as_deref().map(Content::text)), "{:?} in {}", path, draft.into_text());
            prop_assert_eq!(draft.shown(path), text.unwrap_or_default());
        }
        let text = draft.into_text();
        prop_assert!(layout > 2 || ["# Top.", "# The name.", "# Before.", "# End."].iter().all(|comment| text.contains(comment)), "{}", text);
    }
}
