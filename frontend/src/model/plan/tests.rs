use fusebox_api::{Source, SourceKind};
use fusebox_shared::{Name, control::OverrideKind};

use super::*;
use crate::model::audience::tests::instances;

const MINUTE: i64 = 60_000;
const SERVICE: &str = "/envs/production/services/checkout";

fn engaged(percent: u64, until_minute: i64, version: u64) -> Override {
    Override {
        id: "o1".into(),
        version,
        environment: Name::production(),
        service: "checkout".parse().unwrap(),
        kind: OverrideKind::Brownout,
        target: "recommendations".parse().unwrap(),
        percent: percent.try_into().unwrap(),
        audience: Audience::default(),
        source: Source {
            kind: SourceKind::User,
            id: "u".into(),
            name: "ada".into(),
        },
        reason: "slow model".into(),
        engaged_at: Time(0),
        until: Time(until_minute * MINUTE),
        at_expiry: AtExpiry::Release,
        overdue: false,
        release_at: None,
        revision: 2,
    }
}

fn flip(
    engaged: Option<Override>,
    replaced: Option<Override>,
    released: Vec<Override>,
) -> OverrideResult {
    let position = engaged
        .as_ref()
        .map_or(ControlState::NORMAL, Override::position);
    OverrideResult {
        position,
        audience: Audience::default(),
        engaged,
        replaced,
        released,
        receipt: None,
        warnings: Vec::new(),
    }
}

#[test]
fn the_sentence_says_what_where_how_many_and_until_when() {
    let brownout = ControlTarget::of(&engaged(100, 60, 1));
    let kill = ControlTarget {
        kind: OverrideKind::Kill,
        ..brownout.clone()
    };
    let terms = OverrideTerms {
        percent: Percent::ALL,
        lasts: "1h".parse().unwrap(),
        at_expiry: AtExpiry::Release,
    };

    assert_eq!(
        brownout.engage_sentence(terms, &instances(12, &[]), "04:10"),
        "Degrade recommendations for 100% of checkout in production, 12 instances, until 04:10 (1 h)."
    );
    assert_eq!(
        kill.engage_sentence(
            OverrideTerms {
                at_expiry: AtExpiry::Hold,
                ..terms
            },
            &instances(1, &[]),
            "04:10"
        ),
        "Kill recommendations for all of checkout in production, 1 instance, until someone releases it; \
         overdue from 04:10 (1 h)."
    );
}

#[test]
fn an_extension_that_would_shorten_says_so() {
    let hour = Amendment {
        percent: Percent::ALL,
        lasts: "1h".parse().ok(),
        at_expiry: AtExpiry::Release,
    };

    assert!(
        hour.sentence(&engaged(100, 240, 1), Time(0), "01:00")
            .ends_with("sooner than its present end.")
    );
    assert_eq!(
        hour.sentence(&engaged(100, 30, 1), Time(0), "01:00"),
        "Keep recommendations degraded for 100% of checkout in production, until 01:00 (1 h)."
    );
}

#[test]
fn undoing_a_new_override_releases_only_that_one() {
    let write = undo(&flip(Some(engaged(100, 60, 1)), None, vec![]), Time(0)).unwrap();

    assert_eq!(write.path, format!("{SERVICE}/overrides/o1/release"));
    assert_eq!(write.body["version"], 1);
}

#[test]
fn undoing_a_change_restores_the_share_and_the_end() {
    let write = undo(
        &flip(Some(engaged(100, 240, 2)), Some(engaged(25, 30, 1)), vec![]),
        Time(10 * MINUTE),
    )
    .unwrap();

    assert_eq!(
        write.body,
        json!({ "percent": 25, "for": "1200000ms", "at_expiry": "release", "version": 2, "reason": "Undo" })
    );
}

#[test]
fn undoing_a_release_engages_it_again_if_it_was_the_only_override() {
    assert!(
        undo(
            &flip(None, None, vec![engaged(25, 90, 1), engaged(50, 30, 1)]),
            Time(0)
        )
        .is_err()
    );
    let released = flip(None, None, vec![engaged(50, 30, 1)]);
    let write = undo(&released, Time(10 * MINUTE)).unwrap();

    assert_eq!(
        write.path,
        format!("{SERVICE}/switches/recommendations/engage")
    );
    assert_eq!(
        write.body,
        json!({ "percent": 50, "for": "1200000ms", "at_expiry": "release", "reason": "slow model" })
    );
    assert!(
        undo(
            &OverrideResult {
                position: engaged(10, 5, 1).position(),
                ..released
            },
            Time(0)
        )
        .is_err()
    );
}

#[test]
fn a_stepped_release_names_the_steps_that_it_will_take() {
    let sentence = |percent: u64| {
        let active = engaged(percent, 60, 1);
        ControlTarget::of(&active).steps_sentence(active.percent, 3, "2m")
    };

    assert!(
        sentence(100)
            .starts_with("Lower recommendations to 75%, 50% and 25%, and then release it fully")
    );
    assert!(sentence(30).starts_with("Lower recommendations to 25%, and then release it fully"));
    assert!(sentence(25).starts_with("Release recommendations fully"));
    assert!(sentence(25).contains("degrades 25% again if the trouble returns"));
}

#[test]
fn a_refused_field_is_named_by_its_label_and_has_one_full_stop() {
    let label = Some("Current password".to_owned());
    assert_eq!(
        refused_field("current", label, "That is not your current password."),
        "Check “Current password”: That is not your current password."
    );
    assert_eq!(
        refused_field("rollout.min_calls", None, "it is too low"),
        "Check the rollout min calls: it is too low."
    );
}

#[test]
fn undoing_the_release_of_an_override_for_one_region_engages_it_only_there() {
    let audience: Audience =
        serde_json::from_value(json!({ "where": { "region": "eu" }, "keys": ["acme"] })).unwrap();
    let released = Override {
        audience,
        ..engaged(100, 30, 1)
    };
    let write = undo(&flip(None, None, vec![released]), Time(0)).unwrap();

    assert_eq!(write.body["where"], json!({ "region": "eu" }));
    assert_eq!(write.body["keys"], json!(["acme"]));
}
