use super::*;
use crate::{ALWAYS, Column, DAY, HOUR, MINUTE, Part, TIERS};

const DB: Scope<'_> = Scope::Dependency("db");

fn heard() -> MetricValues {
    MetricValues::default()
        .with(Figure::CoveredMs, 5000)
        .with(Figure::ReportedMs, 5000)
}

/// Two minutes of calls to `db` and `cache`, which each have a bulkhead of 10. For 20 s, each has
/// ten times its usual 10 calls a second and a full bulkhead, but not at the same time.
fn two_spikes() -> SeriesSet {
    let mut series_set = SeriesSet::new(STEP);
    for (name, spike) in [("db", 10_000..30_000), ("cache", 30_000..50_000)] {
        let step = |start: i64| {
            let load = if spike.contains(&start) { 10 } else { 1 };
            let values = heard()
                .with(Counter::Calls, 50 * load)
                .with(Figure::Busy, 5000 * load)
                .with(Figure::Capacity, 50_000);
            (start, values)
        };
        let key = (Subject::Dependency(name.into()), Reporter::Agent);
        series_set.add(&key, (0..24).map(|index| step(index * STEP)));
    }
    series_set
}

/// Returns a peak of each step, when `steps` are summed to the width of `peaks`.
fn shown(steps: &SeriesSet, peaks: &PeakSet, scope: Scope<'_>, peak: Peak) -> Vec<Option<f64>> {
    let mut wide = SeriesSet::new(peaks.width);
    wide.absorb(steps, ALWAYS);
    wide.read(|subject| scope.includes(subject), ALWAYS)
        .iter()
        .map(|step| peaks.get(scope, step, peak))
        .collect()
}

fn by_minute(steps: &SeriesSet) -> PeakSet {
    let mut peaks = PeakSet::new(MINUTE);
    peaks.add_steps(steps);
    peaks
}

/// Stores `peaks` in a tier, and reads them back in steps of `width`.
fn through_tier(peaks: &PeakSet, tier: usize, width: i64) -> PeakSet {
    let block = TIERS[tier].block_at(Part::Peaks, 0);
    let mut read = PeakSet::new(width);
    read.add_block(block, &peaks.pack(block), ALWAYS).unwrap();
    read
}

#[test]
fn a_spike_keeps_its_height_through_every_tier() {
    let steps = two_spikes();
    let minutes = by_minute(&steps);
    assert_eq!(
        shown(&steps, &minutes, DB, Peak::Fullness),
        [Some(1.0), Some(0.1)]
    );

    let days = through_tier(&through_tier(&minutes, 1, HOUR), 2, DAY);
    let peaks = [Peak::Fullness, Peak::Concurrency, Peak::Traffic, Peak::Bad];
    assert_eq!(
        peaks.map(|peak| shown(&steps, &days, DB, peak)[0]),
        [Some(1.0), Some(10.0), Some(100.0), None]
    );
    assert_eq!(
        peaks.map(|peak| shown(&steps, &days, Scope::AllDependencies, peak)[0]),
        [None, Some(11.0), Some(110.0), None]
    );
}

#[test]
fn a_peak_is_not_known_if_part_of_its_step_was_rolled_up_without_peaks() {
    let steps = two_spikes();
    let mut second_minute = SeriesSet::new(STEP);
    second_minute.absorb(&steps, MINUTE..HOUR);
    let minutes = by_minute(&second_minute);

    assert_eq!(
        shown(&steps, &minutes, DB, Peak::Fullness),
        [None, Some(0.1)]
    );
    let hours = through_tier(&minutes, 1, HOUR);
    assert_eq!(shown(&steps, &hours, DB, Peak::Fullness), [None]);
}

#[test]
fn requests_and_slos_have_peaks_but_counts_that_came_late_have_none() {
    let mut steps = SeriesSet::new(STEP);
    let late = MetricValues::default().with(Figure::CoveredMs, 5000);
    let requests = [
        (
            0,
            heard().with(Figure::Full, 50).with(Column::bucket(3), 50),
        ),
        (STEP, heard().with(Figure::Full, 5).with(Figure::Shed, 20)),
        (2 * STEP, late.with(Figure::Failed, 9000)),
    ];
    let p99 = percentile(requests[0].1.latency(), 0.99).unwrap();
    steps.add(&(Subject::Requests, Reporter::Agent), requests);
    steps.add(
        &(Subject::Slo("up".into()), Reporter::Agent),
        [
            (0, heard().with(Figure::Good, 50)),
            (STEP, heard().with(Figure::Good, 5).with(Figure::Bad, 20)),
        ],
    );
    let peaks = by_minute(&steps);
    let peak = |scope, peak| shown(&steps, &peaks, scope, peak)[0].unwrap();

    assert_eq!(peak(Scope::Requests, Peak::Traffic), 10.0);
    assert_eq!(peak(Scope::Requests, Peak::Bad), 4.0);
    assert!((peak(Scope::Requests, Peak::P99) - p99).abs() < 0.001);
    assert_eq!(peak(Scope::Slo("up"), Peak::BadShare), 0.8);
}

#[test]
fn series_and_peaks_of_a_later_release_are_kept() {
    let mut minutes = by_minute(&two_spikes());
    let later = || StepPeaks {
        covered_ms: 60_000,
        highest: vec![Some(7); 12],
    };
    let key = (9, "/charge".to_owned(), 200);
    minutes
        .series
        .insert(key.clone(), [(MINUTE, later())].into());

    assert_eq!(through_tier(&minutes, 1, HOUR).series[&key][&0], later());
}

#[test]
fn the_stored_format_stays_readable_and_damage_to_it_never_panics() {
    let stored = include_bytes!("../../../tests/formats/history-1-peaks.bin");
    let block = TIERS[1].block_at(Part::Peaks, 0);
    let mut read = PeakSet::new(MINUTE);
    read.add_block(block, stored, ALWAYS).unwrap();
    let steps = two_spikes();
    for peak in Peak::ALL {
        assert_eq!(
            shown(&steps, &read, DB, *peak),
            shown(&steps, &by_minute(&steps), DB, *peak)
        );
    }

    for place in 0..stored.len() {
        assert!(read.add_block(block, &stored[..place], ALWAYS).is_err());
        let mut damaged = stored.to_vec();
        damaged[place] ^= 0x55;
        let _ = read.add_block(block, &damaged, ALWAYS);
    }
}

/// Every peak of ten dependencies changes at every step, by up to 30%.
#[test]
fn the_peaks_of_a_busy_dependency_take_under_30_kb_in_all() {
    let mut state = 1u64;
    let mut noisy = |mean: u64| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        Some(mean + mean * ((state >> 33) % 300) / 1000)
    };
    let mut bytes = 0;
    for tier in &TIERS[1..] {
        let mut peaks = PeakSet::new(tier.width);
        for number in 0..10 {
            let key = Scope::Dependency(&format!("d{number}")).key(Reporter::Agent);
            let series = peaks.series.entry(key).or_default();
            for start in (0..tier.span).step_by(tier.width as usize) {
                let means = [600, 20, 5, 12_000, 40_000, 300_000];
                let step = series.entry(start).or_default();
                step.merge(tier.width.unsigned_abs(), means.into_iter().map(&mut noisy));
            }
        }
        let blocks = (tier.kept / tier.span + 1) as usize;
        bytes += blocks * peaks.pack(tier.block_at(Part::Peaks, 0)).len() / 10;
    }
    assert!(bytes < 30_000, "{bytes} bytes");
}
