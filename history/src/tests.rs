use std::collections::BTreeMap;

use fusebox_api::{Figure, Reporter};
use fusebox_shared::{
    counters::Counter,
    protocol::{BreakerState, Transition},
};
use proptest::{prelude::*, test_runner::RngSeed};

use crate::{key::StoredKey, *};

const BOOT: i64 = 20_000 * DAY;

fn db(reporter: Reporter) -> Key {
    (Subject::Dependency("db".into()), reporter)
}

fn reading(boot: &str, sequence: u64, uptime: i64, calls: u64) -> CumulativeSample {
    CumulativeSample {
        instance: Instance {
            name: "a".into(),
            boot: boot.into(),
        },
        sequence,
        at: BOOT + uptime,
        uptime,
        patience: 15_000,
        series: [(
            db(Reporter::Agent),
            MetricValues::default().with(Counter::Calls, calls),
        )]
        .into(),
        breakers: BTreeMap::new(),
        hosts: BTreeMap::new(),
    }
}

fn unpacked(block: Block, bytes: &[u8]) -> Result<SeriesSet, DecodeError> {
    let mut series_set = SeriesSet::new(block.width);
    unpack(block, bytes, &|_| true, ALWAYS, &mut series_set).map(|()| series_set)
}

/// Each step's second after the boot, its calls, and whether it was heard.
fn steps(series_set: &SeriesSet) -> Vec<(i64, u64, bool)> {
    let shown = |(start, _, values): Step| {
        (
            (start - BOOT) / 1000,
            values.or_zero(Counter::Calls),
            values.or_zero(Figure::ReportedMs) > 0,
        )
    };
    series_set
        .read(|_| true, ALWAYS)
        .into_iter()
        .map(shown)
        .collect()
}

#[test]
fn a_lost_report_is_made_up_for_and_a_repeated_one_counts_once() {
    let reports = [
        reading("b", 1, 5000, 10),
        reading("b", 3, 15_000, 50),
        reading("b", 3, 16_000, 50),
    ];
    let delta = DeltaTracker::default().advance(&reports);
    assert_eq!(
        steps(&delta.series_set),
        [(0, 10, true), (5, 20, true), (10, 20, true)]
    );
}

#[test]
fn a_long_silence_is_counted_as_a_gap_and_an_hour_of_it_is_not_counted() {
    let mut cursors = DeltaTracker::default();
    let delta = cursors.advance(&[reading("b", 1, 20_000, 8)]);
    assert_eq!(
        steps(&delta.series_set),
        [(0, 2, false), (5, 2, false), (10, 2, false), (15, 2, false)]
    );
    let late = [
        reading("b", 2, 2 * HOUR, 1000),
        reading("b", 3, 2 * HOUR + 5000, 1007),
    ];
    assert_eq!(steps(&cursors.advance(&late).series_set), [(7200, 7, true)]);
}

#[test]
fn a_total_that_dips_is_left_out_or_leaps_counts_nothing_twice() {
    let absent = CumulativeSample {
        series: BTreeMap::new(),
        ..reading("b", 3, 15_000, 0)
    };
    let leap = reading("b", 5, 25_000, 1 << 60);
    let reports = [
        reading("b", 1, 5000, 10),
        reading("b", 2, 10_000, 0),
        absent,
        reading("b", 4, 20_000, 14),
        leap,
    ];
    assert_eq!(
        steps(&DeltaTracker::default().advance(&reports).series_set),
        [(0, 10, true), (5, 0, true), (15, 4, true)]
    );
}

#[test]
fn a_reporter_that_counts_no_calls_hides_none() {
    let (mut series_set, spanned) = (
        SeriesSet::new(STEP),
        MetricValues::default().with(Figure::CoveredMs, 5000),
    );
    series_set.add(
        &db(Reporter::Resilience4j),
        [(0, spanned.clone().with(Figure::Busy, 9))],
    );
    series_set.add(&db(Reporter::Envoy), [(0, spanned.with(Counter::Calls, 7))]);
    assert_eq!(series_set.read(|_| true, ALWAYS)[0].1, Reporter::Envoy);
}

#[test]
fn a_step_comes_from_one_reporter_and_never_from_their_sum() {
    let mut series_set = SeriesSet::new(MINUTE);
    let values = |millis, calls| {
        MetricValues::default()
            .with(Figure::CoveredMs, millis)
            .with(Counter::Calls, calls)
    };
    series_set.add(
        &db(Reporter::Envoy),
        [0, 1, 2].map(|minute| (minute * MINUTE, values(60_000, 600))),
    );
    series_set.add(
        &db(Reporter::Agent),
        [(0, values(60_000, 590)), (MINUTE, values(5000, 50))],
    );
    let read = series_set
        .read(|_| true, ALWAYS)
        .into_iter()
        .map(|(_, by, values)| (by, values.or_zero(Counter::Calls)));
    assert_eq!(
        read.collect::<Vec<_>>(),
        [
            (Reporter::Agent, 590),
            (Reporter::Envoy, 600),
            (Reporter::Envoy, 600)
        ]
    );
}

#[test]
fn a_breakers_spans_touch_unless_transitions_were_missed() {
    use BreakerState::*;
    let with = |sequence, uptime, transitions: &[(u64, u64, BreakerState)]| {
        let state = transitions.last().map_or(Closed, |last| last.2);
        let each = |&(number, uptime_ms, to)| Transition {
            number,
            uptime_ms,
            to,
            why: "because".into(),
        };
        let breaker = Breaker {
            state,
            transitions: transitions.iter().map(each).collect(),
        };
        CumulativeSample {
            breakers: [("db".into(), breaker)].into(),
            ..reading("b", sequence, uptime, 0)
        }
    };
    let mut cursors = DeltaTracker::default();
    let delta = cursors.advance(&[
        with(1, 5000, &[]),
        with(2, 10_000, &[(1, 6000, Open)]),
        with(
            3,
            15_000,
            &[(1, 6000, Open), (2, 11_000, HalfOpen), (3, 12_000, Open)],
        ),
        with(4, 99_000, &[(9, 90_000, Open)]),
        with(5, 104_000, &[]),
    ]);
    let spans = delta.spans.iter().chain(cursors.open_intervals());
    assert_eq!(
        spans
            .map(|span| (
                (span.from - BOOT) / 1000,
                (span.until - BOOT) / 1000,
                span.state
            ))
            .collect::<Vec<_>>(),
        [
            (0, 6, Closed),
            (6, 11, Open),
            (11, 12, HalfOpen),
            (12, 15, Open),
            (90, 104, Open),
            (104, 104, Closed)
        ]
    );
}

#[test]
fn what_is_stored_by_position_keeps_its_place() {
    let names: Vec<_> = (0..64)
        .filter_map(|code| Some(format!("{code} {}", Column(code).name()?)))
        .collect();
    let reporters = Reporter::ALL.iter().map(|reporter| reporter.as_str());
    let states = BreakerState::ALL.iter().map(|state| state.as_str());
    let listed: Vec<_> = names
        .iter()
        .map(String::as_str)
        .chain(reporters)
        .chain(states)
        .collect();
    assert_eq!(
        listed,
        include_str!("../../tests/formats/history-1-columns.txt")
            .lines()
            .collect::<Vec<_>>()
    );
}

#[test]
fn format_1_stays_readable() {
    let block = Block {
        part: Part::Dependencies,
        width: MINUTE,
        start: BOOT,
    };
    let series_set = unpacked(
        block,
        include_bytes!("../../tests/formats/history-1-block.bin"),
    )
    .unwrap();
    assert_eq!(
        steps(&series_set),
        [(0, 580, true), (60, 600, false), (120, 50, false)]
    );
    let mut cursors =
        DeltaTracker::unpack(include_bytes!("../../tests/formats/history-1-cursors.bin")).unwrap();
    assert_eq!(
        steps(&cursors.advance(&[reading("b", 2, 10_000, 37)]).series_set),
        [(5, 7, true)]
    );
}

#[test]
fn refusals_from_before_they_were_stored_are_not_counted_as_new() {
    let refusing = |sequence: u64, refusals| {
        let mut reading = reading("b", sequence, 5000 * sequence as i64, 0);
        reading.series.insert(
            db(Reporter::Agent),
            MetricValues::default().with(Figure::SwitchRefusals, refusals),
        );
        reading
    };
    let readings = [
        reading("b", 1, 5000, 0),
        refusing(2, 1_000_000),
        refusing(3, 1_000_007),
    ];
    let steps = DeltaTracker::default()
        .advance(&readings)
        .series_set
        .read(|_| true, ALWAYS);
    assert_eq!(
        steps
            .iter()
            .map(|(.., values)| values.or_zero(Figure::SwitchRefusals))
            .sum::<u64>(),
        7
    );
}

#[test]
fn format_1_is_written_as_it_was_read() {
    let block = Block {
        part: Part::Dependencies,
        width: MINUTE,
        start: BOOT,
    };
    let stored = include_bytes!("../../tests/formats/history-1-block.bin");
    assert_eq!(BlockContents::read(block, stored).unwrap().pack(), stored);
    let stored = include_bytes!("../../tests/formats/history-1-cursors.bin");
    assert_eq!(DeltaTracker::unpack(stored).unwrap().pack(), stored);
}

#[test]
fn series_and_columns_of_a_later_release_are_carried_through_a_write_and_a_roll_up() {
    let values = MetricValues::default()
        .with(Figure::CoveredMs, 5000)
        .with(Counter::Calls, 9)
        .with(Column(63), 4);
    let series = BTreeMap::from([(BOOT, values.clone())]);
    let later_reporter = StoredKey {
        subject: 3,
        name: "db".into(),
        reporter: 200,
    };
    let later_subject = StoredKey {
        subject: 9,
        name: "/charge".into(),
        reporter: 0,
    };
    let keys = [
        StoredKey::from(&db(Reporter::Agent)),
        later_reporter,
        later_subject,
    ];
    let [fine, coarse] = [0, 1].map(|tier| TIERS[tier].block_at(Part::Dependencies, BOOT));
    let stored = pack::pack_series(fine, keys.iter().map(|key| (key.clone(), &series)));
    assert_eq!(steps(&unpacked(fine, &stored).unwrap()), [(0, 9, false)]);

    let mut written = BlockContents::read(fine, &stored).unwrap();
    written.add_series_set(
        &DeltaTracker::default()
            .advance(&[reading("b", 1, 5000, 10)])
            .series_set,
    );
    let mut rolled_up = BlockContents::empty(coarse);
    rolled_up.add_block(&BlockContents::read(fine, &written.pack()).unwrap());

    let packed = rolled_up.pack();
    assert_eq!(steps(&unpacked(coarse, &packed).unwrap()), [(0, 19, true)]);
    let tables = pack::decode_tables(&packed).unwrap();
    assert_eq!(
        Vec::from_iter(tables.iter().map(|(key, _)| key.clone())),
        keys
    );
    for (_, table) in &tables[1..] {
        assert_eq!(
            table.steps(coarse, MINUTE, &ALWAYS).unwrap(),
            [(BOOT, values.clone())]
        );
    }
}

#[test]
fn a_cursor_keeps_the_totals_of_a_later_releases_series() {
    let later = (
        StoredKey {
            subject: 9,
            name: "/charge".into(),
            reporter: 200,
        },
        MetricValues::default().with(Counter::Calls, 9),
    );
    let (name, boot, sequence, no_breakers) = ("a", "b", 1u64, Vec::<()>::new());
    let stored = pack::encode(&vec![(
        (name, boot),
        (sequence, BOOT, vec![later.clone()], no_breakers),
    )]);

    let mut cursors = DeltaTracker::unpack(&stored).unwrap();
    cursors.advance(&[reading("b", 2, 5000, 10)]);

    let written = cursors.pack();
    let later = pack::encode(&later);
    assert_ne!(written, stored);
    assert!(
        written
            .windows(later.len() - 1)
            .any(|bytes| bytes == &later[1..])
    );
}

type StoredPages = BTreeMap<i64, Vec<u8>>;

/// Saves the readings as the store does. Returns the calls that they added, and how many pages were
/// written.
fn save(
    stored: &mut StoredPages,
    readings: &[CumulativeSample],
    may_add_pages: bool,
) -> (u64, usize) {
    let mut pages = CursorPages::default();
    for (number, bytes) in stored.iter() {
        pages.add_page(*number, bytes).unwrap();
    }
    let calls = steps(&pages.cursors.advance(readings).series_set)
        .iter()
        .map(|step| step.1)
        .sum();
    let writes = pages.into_writes(may_add_pages);
    for (number, bytes) in &writes {
        match bytes {
            Some(bytes) => stored.insert(*number, bytes.clone()),
            None => stored.remove(number),
        };
    }
    (calls, writes.len())
}

fn fleet(
    boots: std::ops::Range<u32>,
    sequence: u64,
    uptime: i64,
    calls: u64,
) -> Vec<CumulativeSample> {
    boots
        .map(|boot| reading(&boot.to_string(), sequence, uptime, calls))
        .collect()
}

#[test]
fn a_save_writes_only_the_pages_of_boots_that_have_reported() {
    let mut stored = StoredPages::new();
    assert_eq!(
        save(&mut stored, &fleet(0..9000, 1, 5000, 1), true),
        (9000, 90)
    );
    // Another replica has the same readings.
    assert_eq!(save(&mut stored, &fleet(0..9000, 1, 5000, 1), true), (0, 0));

    // A few boots go on, and their cursors come together on one page.
    let survivors = |sequence: u64| {
        let mut readings = fleet(0..9000, sequence, 5000 * sequence as i64, sequence);
        readings.retain(|reading| reading.instance.boot.ends_with("00"));
        readings
    };
    save(&mut stored, &survivors(2), true);
    assert_eq!(save(&mut stored, &survivors(3), true), (89, 1));

    save(&mut stored, &fleet(9000..9001, 1, 3 * HOUR, 1), true);
    assert_eq!(Vec::from_iter(stored.into_keys()), [0]);
}

#[test]
fn beside_an_older_replica_every_cursor_stays_on_page_0() {
    let mut stored = StoredPages::new();
    assert_eq!(
        save(&mut stored, &fleet(0..250, 1, 5000, 1), false),
        (250, 1)
    );
    assert!(DeltaTracker::unpack(&stored[&0]).is_ok());
    assert_eq!(
        save(&mut stored, &fleet(0..250, 2, 10_000, 3), true),
        (500, 3)
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, failure_persistence: None, ..Default::default() })]

    /// Each report has its boot, its wait, its new calls, and how many times it arrives.
    #[test]
    fn through_losses_repeats_restarts_and_every_tier_each_call_counts_once(
        reports in prop::collection::vec((0..3usize, 1..40_000i64, 0..100_000u64, 0..3usize), 1..30),
    ) {
        let (mut totals, mut arrived, mut uptime) = ([0; 3], [0; 3], 0);
        let (mut stored, mut series_set) = (DeltaTracker::default().pack(), SeriesSet::new(STEP));
        for (sequence, (boot, wait, calls, arrivals)) in (1..).zip(reports) {
            (uptime, totals[boot]) = (uptime + wait, totals[boot] + calls);
            for _ in 0..arrivals {
                let mut cursors = DeltaTracker::unpack(&stored).unwrap();
                let delta = cursors.advance(&[reading(&boot.to_string(), sequence, uptime, totals[boot])]);
                series_set.absorb(&delta.series_set, ALWAYS);
                (stored, arrived[boot]) = (cursors.pack(), totals[boot]);
            }
        }
        for tier in TIERS {
            let blocks = tier.blocks(&std::mem::replace(&mut series_set, SeriesSet::new(tier.width)));
            for (block, part) in blocks {
                series_set.absorb(&unpacked(block, &pack(block, &part)).unwrap(), ALWAYS);
            }
            prop_assert_eq!(steps(&series_set).iter().map(|step| step.1).sum::<u64>(), arrived.iter().sum::<u64>());
        }
    }

    /// Each round has the first boot that reports, how many do, and whether pages may be added.
    #[test]
    fn however_cursors_move_between_pages_each_call_counts_once(
        rounds in prop::collection::vec((0..300u32, 0..150u32, any::<bool>()), 1..8),
    ) {
        let mut stored = StoredPages::new();
        let mut totals = BTreeMap::new();
        let mut counted = 0;
        for (sequence, (first, count, may_add_pages)) in (1u64..).zip(rounds) {
            let readings = fleet(first..first + count, sequence, 5000 * sequence as i64, 7 * sequence);
            totals.extend((first..first + count).map(|boot| (boot, 7 * sequence)));
            counted += save(&mut stored, &readings, may_add_pages).0;
            prop_assert_eq!(save(&mut stored, &readings, may_add_pages), (0, 0));
        }
        prop_assert_eq!(counted, totals.values().sum::<u64>());
    }

    #[test]
    fn counters_are_packed_exactly_and_latency_to_within_a_sixteenth(number: u64, shift in 0..64u32) {
        let (number, block) = (number >> shift, Block { part: Part::Own, width: HOUR, start: 0 });
        let values = MetricValues::default().with(Figure::CoveredMs, 1).with(Figure::Bad, number);
        let mut series_set = SeriesSet::new(HOUR);
        series_set.add(&db(Reporter::Agent), [(5 * HOUR, values.with(Column::bucket(7), number))]);
        let once = unpacked(block, &pack(block, &series_set)).unwrap();
        let read = &once.series[&db(Reporter::Agent)][&(5 * HOUR)];
        prop_assert_eq!((read.get(Figure::Bad), read.get(Figure::Good)), (Some(number), None));
        prop_assert!(read.or_zero(Column::bucket(7)).abs_diff(number) <= number / 16);
        prop_assert_eq!(unpacked(block, &pack(block, &once)).unwrap(), once);
    }

    #[test]
    fn counts_that_follow_the_traffic_are_exact_and_can_be_read_in_wider_steps(
        minutes in prop::collection::vec((1..1u64 << 50, 0..100u64, 0..40u32), 1..60),
    ) {
        let (block, mut series_set) = (Block { part: Part::Own, width: MINUTE, start: 0 }, SeriesSet::new(MINUTE));
        for (minute, (calls, noise, shift)) in (0..).zip(minutes) {
            let values = MetricValues::default().with(Figure::CoveredMs, 1).with(Counter::Calls, calls >> shift);
            let values = values.with(Counter::Retries, (calls >> shift) / 50 + noise);
            series_set.add(&db(Reporter::Agent), [(minute * MINUTE, values)]);
        }
        let (packed, mut read, mut wanted) = (pack(block, &series_set), SeriesSet::new(5 * MINUTE), SeriesSet::new(5 * MINUTE));
        unpack(block, &packed, &|_| true, 2 * MINUTE..HOUR, &mut read).unwrap();
        wanted.absorb(&series_set, 2 * MINUTE..HOUR);
        prop_assert_eq!(read, wanted);
        prop_assert_eq!(unpacked(block, &packed).unwrap(), series_set);
    }

    #[test]
    fn damaged_bytes_never_panic(place: prop::sample::Index, byte: u8, tier in 0..2usize) {
        let delta = DeltaTracker::default().advance(&[reading("b", 1, 12_000, 30)]);
        let (block, series_set) = TIERS[tier].blocks(&delta.series_set).pop_first().unwrap();
        let mut bytes = pack(block, &series_set);
        let place = place.index(bytes.len());
        prop_assert!(unpacked(block, &bytes[..place]).is_err());
        bytes[place] = byte;
        let _ = unpacked(block, &bytes);
    }
}
