use std::time::Duration;

use fusebox_api::{BlindSpot, Bounds, Calls, History, Reporter, SloStatus, slo};
use fusebox_shared::{Time, policy::Policy};
use serde_json::{Value, json};

use super::*;

const AXIS: Axis = Axis {
    from: Time(0),
    until: Time(20_000),
    step_ms: 5000,
    steps: 4,
};

fn history(reported_by: &str, counts: Value, totals: Value) -> History {
    let chart = json!({
        "reported_by": [reported_by], "seconds": [5, null, 5, 2.5], "counts": counts, "totals": totals, "latency": {},
    });
    serde_json::from_value(json!({
        "from": AXIS.from, "until": AXIS.until, "step_ms": 5000, "steps": 4, "instances": [], "calls": chart,
        "slos": [], "breakers": [], "breakers_left_out": 0, "spans_left_out": false, "changes": [],
    }))
    .unwrap()
}

/// Gives the calls a summary in which there were 200 original calls, and then what `edit` adds.
fn summarised(mut history: History, edit: impl FnOnce(&mut Calls)) -> History {
    let mut calls = Calls {
        streams: 0,
        reported_by: Reporter::Agent,
        seconds: 12.5,
        originals: Some(200),
        retries: None,
        hedges: None,
        answered: None,
        failed: None,
        rejected: None,
        fallbacks: None,
        blind_spot: None,
    };
    edit(&mut calls);
    history.calls.as_mut().unwrap().summary = Some(calls);
    history
}

fn retries(min: u64, max: u64) -> Option<Bounds> {
    Some(Bounds {
        min,
        max: Some(max),
    })
}

fn names(plot: &Plot) -> Vec<&str> {
    plot.series.iter().map(|series| &*series.name).collect()
}

#[test]
fn areas_are_stacked_and_a_gap_is_left_as_a_gap() {
    let counts = json!({ "calls": [50, null, 100, 50], "retries": [0, null, 100, 0], "hedges": [0, null, 0, 0] });
    let totals = json!({ "calls": 200, "retries": 100, "retries_skipped_for_budget": 130 });
    let history = summarised(history("agent", counts, totals), |calls| {
        calls.retries = retries(100, 100);
    });
    let plot = call_plots(&history, true).remove(0);
    let Drawing { scale, paths, gaps } = plot.draw(AXIS);

    assert_eq!(
        (plot.answer.as_str(), scale.ticks),
        (
            "The load was 1.50× the original calls, and 130 retries were skipped",
            vec![0.0, 10.0, 20.0, 30.0, 40.0]
        )
    );
    assert_eq!(
        Vec::from_iter(
            paths
                .iter()
                .map(|path| path.replace("00e-2", "").replace("e-2", ""))
        ),
        [
            "M0 100V75H25V100H0M50 100V50H75V50H100V100H75V100H50",
            "M0 75V75H25V75H0M50 50V0H75V50H100V50H75V50H50"
        ]
    );
    assert_eq!(gaps, [(25.0, 50.0)]);
}

#[test]
fn what_a_source_does_not_report_is_said_and_not_drawn_as_zero() {
    let totals = json!({ "calls": 200, "retries": 20, "possible_retries": 60 });
    let counts = json!({ "calls": [50, null, 100, 50] });
    let history = summarised(history("resilience4j", counts, totals), |calls| {
        calls.retries = retries(20, 80);
    });
    let plots = call_plots(&history, true);

    assert_eq!(
        plots[0].answer,
        "The load was 1.10–1.40× the original calls"
    );
    assert_eq!(
        (&*plots[3].answer, plots[3].series.len()),
        ("Not known: fallbacks are not reported by Resilience4j.", 0)
    );
}

#[test]
fn a_scale_has_round_ticks_around_its_values() {
    let ticks = |unit, values: &[f64]| Scale::holding(unit, values.iter().copied()).ticks;
    assert_eq!(ticks(Unit::Times, &[0.0, 14.4]), [0.0, 5.0, 10.0, 15.0]);
    assert_eq!(
        ticks(Unit::Percent, &[-250.0, 100.0]),
        [-300.0, -200.0, -100.0, 0.0, 100.0]
    );
    assert_eq!(ticks(Unit::PerSecond, &[0.0]), [0.0, 0.5, 1.0]);
    assert_eq!(
        ticks(Unit::Millis, &[4.0, 600.0]),
        [1.0, 10.0, 100.0, 1000.0]
    );
    assert_eq!(ticks(Unit::Millis, &[]), [1.0, 10.0]);
}

#[test]
fn time_ticks_are_round_on_the_readers_clock() {
    let axis = Axis {
        until: Time(4 * 3_600_000),
        ..AXIS
    };
    let minutes = |east| Vec::from_iter(axis.ticks(east).0.iter().map(|time| time.0 / 60_000));
    assert_eq!(
        (minutes(0), minutes(330)),
        (vec![60, 120, 180], vec![30, 90, 150, 210])
    );
}

#[test]
fn close_markers_share_one_label() {
    let markers = AXIS.markers([1000, 5000, 5100, 6000, 99_000].map(Time).into_iter());
    let labels = Vec::from_iter(markers.iter().map(|marker| marker.label.as_deref()));
    assert_eq!(labels, [Some("1"), Some("2–4"), None, None, Some("5")]);
    assert_eq!((markers[2].position, markers[4].position), (25.5, 100.0));
}

#[test]
fn a_zoom_covers_whole_steps_in_either_direction_and_at_least_a_minute() {
    let axis = Axis {
        until: Time(300_000),
        steps: 60,
        ..AXIS
    };
    let seconds = |anchor: i64, step| {
        let zoom = axis.zoom(Time(anchor * 1000), step);
        (zoom.from.0 / 1000, zoom.until.0 / 1000)
    };
    assert_eq!([seconds(52, 30), seconds(152, 10)], [(50, 155); 2]);
    assert_eq!(
        [seconds(100, 21), seconds(0, 1), seconds(290, 59)],
        [(75, 135), (0, 60), (240, 300)]
    );
}

#[test]
fn in_a_blind_spot_the_failed_share_is_a_minimum_as_in_the_table() {
    let counts = json!({ "connect_errors": [80, null, 0, 0] });
    let history = summarised(history("envoy", counts, json!({})), |calls| {
        calls.answered = Some(0);
        calls.failed = Some(80);
        calls.blind_spot = Some(BlindSpot::Tcp);
    });
    assert_eq!(
        call_plots(&history, true)[1].answer,
        "Of 200 attempts: ≥40% failed"
    );
}

#[test]
fn a_bulkheads_peak_is_drawn_over_its_average_and_an_average_is_not_called_a_peak() {
    let counts = json!({ "busy_ms": [5000, null, 16_500, 2500], "capacity_ms": [50_000, null, 50_000, 25_000] });
    let mut history = history("agent", counts, json!({}));
    history.step_ms = 60_000;
    let bulkhead = |history: &History| call_plots(history, true).remove(4);
    assert_eq!(
        bulkhead(&history).answer,
        "It reached at least 33% of its limit"
    );
    assert!(resolution(&history).ends_with("the peak was not kept."));

    let peaks = json!({ "fullness": [0.1, null, 1, 0.1], "concurrency": [1, null, 10, 1] });
    history.calls.as_mut().unwrap().peaks = serde_json::from_value(peaks).unwrap();
    let plot = bulkhead(&history);
    assert_eq!(plot.answer, "It reached 100% of its limit");
    assert_eq!(names(&plot), ["in flight", "peak of all", "limit"]);
    assert!(resolution(&history).ends_with("its peak over 5 s."));
}

/// Returns the charts of requests for an SLO of 99.9% that has had `bad` in 1,000 for three minutes.
fn young_slo_plots(bad: u64) -> Vec<Plot> {
    let document = json!({ "service": "a", "slos": { "up": { "target": "99.9%" } } });
    let (policy, _) = Policy::from_document(&document).unwrap();
    let (name, objective) = policy.slos.first_key_value().unwrap();
    let status: SloStatus = slo::assess(name, objective, |_| slo::Seen {
        good: 1000 - bad,
        bad,
        covered: Duration::from_secs(180),
    });
    let mut history = history("agent", json!({}), json!({}));
    history.requests = history.calls.take();
    let burn = json!([bad, null, bad, bad]);
    let chart = json!([{
        "name": "up", "total": 1000, "bad": bad, "burn": burn, "peak_burn": burn,
        "budget_left": [null, null, null, null],
    }]);
    history.slos = serde_json::from_value(chart).unwrap();
    request_plots(&history, &[status])
}

#[test]
fn the_threshold_that_fires_is_drawn() {
    assert_eq!(
        names(&young_slo_plots(10)[0]),
        [
            "up",
            "pages above 14.4× over 1 h",
            "pages above 6× over 6 h, firing now"
        ]
    );
    assert_eq!(
        names(&young_slo_plots(4)[0]).last(),
        Some(&"raises a ticket above 3× over 1 d, firing now")
    );
}

#[test]
fn a_young_budget_is_not_drawn() {
    let budget = young_slo_plots(10).remove(3);
    assert!(budget.answer.starts_with("It is too early to judge"));
    assert_eq!(budget.series, []);
}

#[test]
fn a_forced_breaker_is_drawn_and_explained_as_forced_on_agents_but_not_on_targets() {
    let mut history = history("agent", json!({}), json!({}));
    let spans = json!([
        { "from": Time(0), "until": Time(8000), "state": "closed" },
        { "from": Time(8000), "until": Time(20_000), "state": "open", "why": "a probe failed" },
    ]);
    let lanes = ["pod", "target"]
        .map(|name| json!({ "dependency": "db", "instance": name, "spans": spans }));
    history.breakers = serde_json::from_value(json!(lanes)).unwrap();
    let forced = ["db", "mail"].map(|name| {
        json!({
            "dependency": name, "from": Time(5000), "until": Time(15_000), "state": "forced_open",
            "owner": "ana", "reason": "It is slow",
        })
    });
    history.forced_breakers = serde_json::from_value(json!(forced)).unwrap();

    let chart = BreakerChart::of(&history, false, &["target".into()], &[]);
    let bars = |lane: &Lane| {
        let bars = lane.bars.iter();
        let bars = bars.map(|bar| format!("{} to {}", bar.state, bar.until.0 / 1000));
        format!("{}: {}", lane.name, Vec::from_iter(bars).join(", "))
    };
    assert_eq!(
        Vec::from_iter(chart.lanes.iter().map(bars)),
        [
            "pod → db: closed to 5, forced_open to 15, open to 20",
            "target → db: closed to 8, open to 20",
            "all agents → mail: forced_open to 15"
        ]
    );
    let of_db = chart.transitions.iter();
    let of_db = of_db.filter(|transition| transition.lane.ends_with("db"));
    assert_eq!(
        Vec::from_iter(of_db.map(|transition| (&*transition.lane, &*transition.sentence))),
        [
            ("all agents → db", "ana's override (forced open) ended."),
            ("target → db", "Opened: a probe failed."),
            ("all agents → db", "Forced open by ana: It is slow.")
        ]
    );
}

#[test]
fn an_override_on_a_dependency_is_drawn_on_the_lanes_of_its_slices() {
    let states = |slice: &str, is_one: bool| {
        let mut history = history("agent", json!({}), json!({}));
        let spans = json!([{ "from": Time(0), "until": Time(20_000), "state": "closed" }]);
        let lanes = json!([{ "dependency": slice, "instance": "pod", "spans": spans }]);
        history.breakers = serde_json::from_value(lanes).unwrap();
        let forced = json!([{
            "dependency": "db", "from": Time(5000), "until": null, "state": "forced_open",
            "owner": "ana", "reason": "It is slow",
        }]);
        history.forced_breakers = serde_json::from_value(forced).unwrap();
        let chart = BreakerChart::of(&history, is_one, &[], &["db.charge".into()]);
        Vec::from_iter(chart.lanes[0].bars.iter().map(|bar| bar.state))
    };

    for slice in ["db[eu]", "db.charge", "db.charge[eu]"] {
        for is_one in [true, false] {
            assert_eq!(states(slice, is_one), ["closed", "forced_open"], "{slice}");
        }
    }
    for other in ["other[eu]", "db.replica"] {
        assert_eq!(states(other, false), ["closed"], "{other}");
    }
}
