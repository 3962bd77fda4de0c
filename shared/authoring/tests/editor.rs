//! Tests what the dashboard's editor shows of a draft, and what its form does to the text.
#![cfg(test)]

use fusebox_api::Level;
use fusebox_authoring::{
    editor,
    editor::{Editor, EditorView, Input},
};
use fusebox_shared::policy::fields::PARTS;
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{from_value, json};

const STABLE: &str = "service: a
dependencies:
  db:
    timeout: 1s # Measured.
    breaker: {}
    bulkhead: { max_concurrent: 10 }
";
const DB: &str = "dependencies/db";

/// The service has 3 instances, each of which makes 50 calls a second that take 30 to 40 ms.
fn editor() -> Editor {
    let mut editor = Editor::new("a".parse().unwrap());
    let flow = json!({ "per_instance": 50.0, "mean_ms": 35.0, "buckets": { "40000": 1000 } });
    editor.surround(
        &from_value::<Vec<_>>(
            json!([{ "service": "a", "stable": { "version": 1, "text": STABLE } }]),
        )
        .unwrap(),
    );
    editor.observe(from_value(json!({ "instances": 3, "dependencies": { "db": flow } })).unwrap());
    editor
}

fn set(text: &str, field: &str, typed: &str) -> String {
    editor::set(text, &format!("{DB}/{field}"), typed).unwrap()
}

fn add(text: &str, block: &str) -> String {
    editor::add(text, &format!("{DB}/{block}")).unwrap()
}

fn inputs(view: EditorView) -> impl Iterator<Item = Input> {
    view.blocks.into_iter().flat_map(|block| block.inputs)
}

fn input(text: &str, field: &str) -> Option<Input> {
    inputs(editor().view(text, DB)).find(|input| input.path == format!("{DB}/{field}"))
}

#[test]
fn values_are_explained_and_set_beside_the_traffic() {
    let text = add(&add(&set(STABLE, "timeout", "35ms"), "retry"), "rate_limit");
    let fields = [
        "timeout",
        "retry/max_attempts",
        "rate_limit/rate",
        "bulkhead/max_concurrent",
    ];

    assert_eq!(
        fields.map(|field| input(&text, field).unwrap().note),
        [
            "Recently, 99% took up to 40 ms, and half up to 35 ms. 50% took longer than this.",
            "3 attempts = 1 original + 2 retries",
            "Observed 50/s on each instance. With 3 instances, this allows 600/s in all.",
            "Observed 50/s on each instance. About 1.8 are in progress at once.",
        ]
    );
    assert!(text.contains("timeout: 35ms # Measured."), "{text}");
}

#[test]
fn traffic_that_could_not_be_read_is_not_called_none() {
    let note = |editor: Editor| inputs(editor.view(STABLE, "inbound")).next().unwrap().note;
    assert_eq!(note(editor()), "No traffic in the last 10 min.");
    assert_eq!(
        note(Editor::new("a".parse().unwrap())),
        "Its traffic is not known."
    );
}

#[test]
fn a_mistake_stands_at_its_own_field_alone() {
    for (field, typed, at, words) in [
        ("timeout", "400", "timeout", "write 400ms or 400s"),
        ("timeout", " ", "timeout", "timeout is required"),
        (
            "bulkhead/max_queued",
            "5",
            "bulkhead/max_wait",
            "max_wait is required",
        ),
        (
            "fallback/errors",
            "timeout 200",
            "fallback/errors",
            "\"200\" is not a kind of error",
        ),
        ("other_attempts", "mesh", "other_attempts", "whole number"),
    ] {
        let view = editor().view(&set(STABLE, field, typed), DB);
        let marked = Vec::from_iter(inputs(view).filter(|input| !input.mistake.is_empty()));
        assert!(
            matches!(&marked[..], [only] if only.path.ends_with(at) && only.mistake.contains(words)),
            "{marked:?}"
        );
    }
}

#[test]
fn a_new_error_blocks_until_it_is_waived_in_the_form() {
    let retried = add(STABLE, "retry");
    let blocking = |text: &str| {
        editor()
            .view(text, DB)
            .annotations
            .iter()
            .filter(|finding| finding.blocks)
            .count()
    };
    assert_eq!(
        (
            blocking(&retried),
            input(&retried, "waive/unsafe-retry").unwrap().value
        ),
        (1, String::new())
    );

    let waived = set(&retried, "waive/unsafe-retry", "It only reads: see #12");

    assert_eq!(blocking(&waived), 0);
    assert_eq!(
        input(&waived, "waive/unsafe-retry").unwrap().value,
        "It only reads: see #12"
    );
    assert_eq!(set(&waived, "waive/unsafe-retry", ""), retried);
}

#[test]
fn lint_reads_the_other_services_candidates() {
    let (mut editor, db) = (
        editor(),
        |version, deadline| json!({ "version": version, "text": format!("service: db\ninbound: {{ deadline: {deadline} }}") }),
    );
    let mut warnings = |db| {
        editor.surround(&from_value::<Vec<_>>(json!([db])).unwrap());
        Vec::from_iter(
            editor
                .view(STABLE, "")
                .annotations
                .into_iter()
                .filter(|finding| finding.level == Level::Warning)
                .map(|finding| finding.rule),
        )
    };
    assert_eq!(
        warnings(json!({ "service": "db", "stable": db(1, "1s") })),
        [""; 0]
    );
    assert_eq!(
        warnings(json!({ "service": "db", "stable": db(1, "1s"), "candidate": db(2, "2s") })),
        ["child-outlives-parent"]
    );
}

#[test]
fn emptying_a_field_leaves_its_block_in_force_and_no_litter() {
    let retried = add(STABLE, "retry");
    assert_eq!(
        set(
            &set(&retried, "retry/backoff/base", "1ms"),
            "retry/backoff/base",
            ""
        ),
        retried
    );
    let unbudgeted = set(
        &set(&retried, "retry/budget/burst", "5"),
        "retry/budget",
        "none",
    );
    assert_eq!(input(&unbudgeted, "retry/budget/burst"), None);
    assert_eq!(set(&unbudgeted, "retry/budget", ""), retried);
    let limited = editor::add(STABLE, "inbound/rate_limit").unwrap();
    assert_eq!(
        editor::remove(&limited, "inbound/rate_limit").unwrap(),
        STABLE
    );
}

#[test]
fn every_section_and_block_is_valid_as_it_is_added() {
    let mut text = "service: a".to_owned();
    for part in PARTS {
        let section = format!("{}{}", part.key, part.entry.map_or("", |_| "/1.10"));
        let blocks = part
            .groups
            .iter()
            .filter(|group| !group.block.is_empty())
            .map(|group| format!("{section}/{}", group.block));
        for path in part
            .entry
            .map(|_| section.clone())
            .into_iter()
            .chain(blocks)
        {
            text = editor::add(&text, &path).unwrap();
            assert_eq!(editor().view(&text, "").mistakes, [], "{text}");
        }
    }
    assert_eq!(
        editor::add(STABLE, "dependencies/DB").unwrap_err(),
        "There is already a dependency called db."
    );
}

#[test]
fn a_draft_of_another_service_or_of_several_is_a_mistake() {
    for text in [
        "service: b",
        "service: a\n---\nservice: b",
        "",
        "service: [a",
    ] {
        assert_eq!(editor().view(text, "").mistakes.len(), 1, "{text}");
    }
}

#[test]
fn a_conflict_shows_their_changes_and_a_merge_keeps_both_sides() {
    let own = set(&set(STABLE, "timeout", "2s"), "breaker/probes", "1");
    let theirs = set(
        &set(STABLE, "timeout", "3s"),
        "bulkhead/max_concurrent",
        "9",
    );

    let conflict = editor::conflict(&own, STABLE, &theirs);

    assert_eq!(
        (conflict.theirs.len(), conflict.clashes),
        (2, vec!["dependencies.db.timeout".into()])
    );
    assert_eq!(
        editor::merge(&own, STABLE, &theirs).unwrap(),
        set(&own, "bulkhead/max_concurrent", "9")
    );
}

#[test]
fn a_merge_keeps_comments_and_names_whatever_it_cannot_keep() {
    let (mistaken, remarked) = (set(STABLE, "timeout", "2"), format!("# Theirs.\n{STABLE}"));
    assert_eq!(
        editor::merge(&mistaken, STABLE, &remarked).unwrap(),
        format!("# Theirs.\n{mistaken}")
    );
    for (own, theirs, clash) in [
        (
            mistaken,
            set(STABLE, "timeout", "3s"),
            "dependencies.db.timeout",
        ),
        (
            add(STABLE, "hedge"),
            STABLE.replace("db", "cache"),
            "dependencies.db",
        ),
    ] {
        assert_eq!(editor::conflict(&own, STABLE, &theirs).clashes, [clash]);
    }
}

#[test]
fn a_merge_keeps_both_peoples_comments_at_their_fields() {
    let own = set(STABLE, "timeout", "2s")
        .replace("    breaker", "    # Mine.\n    breaker")
        .replace("Measured", "Guessed");
    let theirs =
        format!("# One.\n# Two.\n{STABLE}    # Why.\n    idempotent: true # Reads.\n# End.\n")
            .replace("Measured", "Timed");
    let merged = "# One.
# Two.
service: a
dependencies:
  db:
    # Timed.
    timeout: 2s # Guessed.
    # Mine.
    breaker: {}
    bulkhead: { max_concurrent: 10 }
    # Why.
    idempotent: true # Reads.
# End.
";
    for theirs in [
        theirs.clone(),
        format!("\u{feff}{}", theirs.replace('\n', "\r\n")),
    ] {
        assert_eq!(editor::merge(&own, STABLE, &theirs).unwrap(), merged);
        assert_eq!(editor::conflict(&own, STABLE, &theirs).clashes, [""; 0]);
    }
}

#[test]
fn a_merge_follows_edited_comments_and_ignores_text_that_looks_like_one() {
    let base = format!("# One.\n# Two.\n# Three.\n{STABLE}runbook: |\n  # Steps\n");
    let theirs = base
        .replace("Two", "Second")
        .replace(" # Measured.", "")
        .replace("Steps", "First steps");
    let mine = |text: &str| text.replace("breaker: {}", "breaker: {} # Mine.");

    let merged = editor::merge(&mine(&base), &base, &theirs).unwrap();

    assert_eq!(
        merged,
        mine(&theirs).replace("|\n  # First steps", "\"# First steps\\n\"")
    );
}

#[test]
fn only_what_a_draft_undoes_of_a_candidate_is_listed() {
    let candidate = format!(
        "# Theirs.\n{}",
        set(&set(STABLE, "timeout", "3s"), "breaker/probes", "9")
    );
    let draft = set(
        &set(STABLE, "timeout", "3s"),
        "bulkhead/max_concurrent",
        "5",
    )
    .replace(" # Measured.", "");
    let lost = |base| {
        let lost = editor::overwritten(&draft, base, &candidate);
        (
            Vec::from_iter(lost.changes.into_iter().map(|change| change.field)).join(" "),
            lost.comments.join(" "),
        )
    };

    assert_eq!(
        lost(STABLE),
        ("dependencies.db.breaker.probes".into(), "# Theirs.".into())
    );
    let (fields, comments) = lost("");
    assert!(
        fields.contains("probes") && fields.contains("max_concurrent"),
        "{fields}"
    );
    assert_eq!(comments, "# Theirs. # Measured.");
    assert!(
        editor::overwritten(&set(&candidate, "hedge/after", "1s"), STABLE, &candidate).is_empty()
    );
}

/// Returns `text` with a comment above or beside each of the chosen lines. Each comment holds
/// `author` and its number.
fn with_comments(text: &str, author: &str, places: &[(usize, bool)]) -> String {
    let mut lines = Vec::from_iter(text.lines().map(String::from));
    for (number, (line, is_beside)) in places.iter().enumerate() {
        let line = line % lines.len();
        if *is_beside && !lines[line].contains('#') {
            lines[line] += &format!(" # {author} {number}.");
        } else {
            lines.insert(line, format!("# {author} {number}."));
        }
    }
    lines.join("\n") + "\n"
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 200, failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_new_comment_is_lost_or_doubled_by_a_merge(
        edits in prop::array::uniform2(0..5usize),
        places in prop::array::uniform2(prop::collection::vec((0..20usize, any::<bool>()), 0..5)),
    ) {
        let edited = [
            STABLE.to_owned(),
            set(STABLE, "timeout", "2s"),
            set(STABLE, "bulkhead/max_concurrent", "3"),
            add(STABLE, "retry"),
            editor::remove(STABLE, DB).unwrap(),
        ];
        let own = with_comments(&edited[edits[0]], "Mine", &places[0]);
        let theirs = with_comments(&edited[edits[1]], "Theirs", &places[1]);

        let merged = editor::merge(&own, STABLE, &theirs).unwrap();

        for (author, places) in ["Mine", "Theirs"].into_iter().zip(&places) {
            for number in 0..places.len() {
                prop_assert_eq!(merged.matches(&format!("# {author} {number}.")).count(), 1, "{}", merged);
            }
        }
        let uncommented = editor::merge(&edited[edits[0]], STABLE, &edited[edits[1]]).unwrap();
        prop_assert_eq!(editor().view(&merged, "").changes, editor().view(&uncommented, "").changes);
    }

    #[test]
    fn whatever_is_typed_changes_one_field_and_can_be_cleared(place: prop::sample::Index, typed in "[ -~é]{0,12}") {
        let full = ["retry", "rate_limit", "hedge", "fallback"].iter().fold(STABLE.into(), |text: String, block| add(&text, block));
        let before = Vec::from_iter(inputs(editor().view(&full, DB)).filter(|input| !input.path.contains("waive") && input.choices.is_empty()));
        let chosen = place.get(&before);

        // Text that YAML cannot hold there, such as a repeated layer, may be refused.
        let Ok(text) = editor::set(&full, &chosen.path, &typed) else { return Ok(()) };

        let after = Vec::from_iter(inputs(editor().view(&text, DB)));
        for other in before.iter().filter(|input| input.path != chosen.path) {
            prop_assert!(after.iter().any(|now| (&now.path, &now.value) == (&other.path, &other.value)), "{text}");
        }
        let restored = editor::set(&text, &chosen.path, &chosen.value).unwrap();
        prop_assert_eq!(editor().view(&restored, DB).changes, editor().view(&full, DB).changes);
    }
}

#[test]
fn routes_are_added_changed_and_removed_and_the_rest_of_the_text_stays() {
    let one = set(&add(STABLE, "routes/1"), "routes/1/match", "POST /charge/*");
    let two = set(&add(&one, "routes/2"), "routes/2/timeout", "2s");
    let links = |text: &str| {
        let view = editor().view(text, DB);
        assert_eq!(view.mistakes, [], "{text}");
        let links = view.blocks.into_iter().flat_map(|block| block.routes);
        Vec::from_iter(links.map(|link| format!("{} {}", link.name, link.pattern)))
    };
    assert_eq!(
        links(&two),
        ["route-1 POST /charge/*", "route-2 GET /path-2/*"]
    );

    let remove_first = |text: &str| editor::remove(text, &format!("{DB}/routes/1")).unwrap();
    let second = remove_first(&two);
    assert_eq!(links(&second), ["route-2 GET /path-2/*"]);
    assert!(second.contains("timeout: 2s"), "{second}");
    assert_eq!(remove_first(&second), STABLE);
}
