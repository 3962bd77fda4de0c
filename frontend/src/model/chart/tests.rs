use fusebox_api::History;
use fusebox_shared::Time;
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

#[test]
fn areas_are_stacked_and_a_gap_is_left_as_a_gap() {
    let counts = json!({ "calls": [50, null, 100, 50], "retries": [0, null, 100, 0], "hedges": [0, null, 0, 0] });
    let plot = call_plots(
        &history("agent", counts, json!({ "calls": 200, "retries": 100 })),
        true,
    )
    .remove(0);
    let Drawing { scale, paths, gaps } = plot.draw(AXIS);

    assert_eq!(
        (plot.answer.as_str(), scale.ticks),
        ("Amplified 1.50×", vec![0.0, 10.0, 20.0, 30.0, 40.0])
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
    let plots = call_plots(
        &history(
            "resilience4j",
            json!({ "calls": [50, null, 100, 50] }),
            totals,
        ),
        true,
    );

    assert_eq!(plots[0].answer, "Amplified 1.10× to 1.40×");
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
fn of_two_close_markers_only_the_later_has_a_number() {
    let markers = AXIS.markers([5000, 5100, 99_000].map(Time).into_iter());
    let shown: Vec<_> = markers
        .iter()
        .map(|marker| (marker.position, marker.label))
        .collect();
    assert_eq!(shown, [(100.0, Some(3)), (25.5, Some(2)), (25.0, None)]);
}
