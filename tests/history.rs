//! Stored history that is rolled up, damaged, from a later release, or from a large fleet.

use fusebox_api::{Figure, History, Reporter};
use fusebox_shared::{Time, control::ControlMode, counters::Counter};
use fusebox_telemetry::{
    ALWAYS, Block, DAY, HOUR, MINUTE, MetricValues, Part, STEP, SeriesSet, Subject, TIERS, floor,
    pack, unpack,
};
use serde_json::json;
use sqlx::AnyConnection;

use crate::rig::{Api, CHECKOUT, Server, history, until};

const UNDECODABLE: &[u8] = b"\x02written in a later format";

struct Fleet {
    server: Server,
    agent: Api,
}

impl Fleet {
    /// Returns when the history's tables exist.
    async fn start() -> Self {
        let server = Server::with_shop().await;
        server
            .admin
            .get("/envs/production/services/checkout/history")
            .await
            .ok();
        let token = server
            .admin
            .token(json!({ "role": "agent", "environment": "production" }))
            .await;
        Self {
            agent: server.admin.bearing(&token),
            server,
        }
    }

    async fn db(&self) -> AnyConnection {
        history::connect(&self.server.database.url).await.unwrap()
    }

    /// Reports that an instance has made this many calls to `db` since it started.
    async fn report(&self, service: &str, instance: &str, sequence: u64, calls: u64) {
        let status = json!({
            "boot": "b", "sequence": sequence, "uptime_ms": 1000 * sequence, "agent_version": "1",
            "origin": "server", "dependencies": { "db": { "counts": { "calls": calls } } },
        });
        let path = format!("/envs/production/services/{service}/instances/{instance}/reports");
        self.agent.post(&path, status).await.ok();
    }

    /// The width, the start and the bytes of each block of a service's dependencies.
    async fn blocks(&self, service: &str) -> Vec<(i64, i64, Vec<u8>)> {
        sqlx::query_as(
            "SELECT width, start_at, packed FROM history_blocks WHERE service = $1 AND part = 1",
        )
        .bind(service)
        .fetch_all(&mut self.db().await)
        .await
        .unwrap()
    }

    /// The bytes of each row in which agents' cursors are stored.
    async fn cursor_rows(&self) -> Vec<Vec<u8>> {
        let mut db = self.db().await;
        let mut rows = Vec::new();
        for select in [
            "SELECT packed FROM history_cursors",
            "SELECT packed FROM history_cursor_pages",
        ] {
            rows.extend(
                sqlx::query_scalar::<_, Vec<u8>>(select)
                    .fetch_all(&mut db)
                    .await
                    .unwrap(),
            );
        }
        rows
    }

    async fn stored_calls(&self, service: &str) -> u64 {
        let mut series_set = SeriesSet::new(HOUR);
        for (width, start, packed) in self.blocks(service).await {
            if packed != UNDECODABLE {
                let block = Block {
                    part: Part::Dependencies,
                    width,
                    start,
                };
                unpack(block, &packed, &|_| true, ALWAYS, &mut series_set).unwrap();
            }
        }
        series_set
            .read(|_| true, ALWAYS)
            .iter()
            .map(|(.., values)| values.or_zero(Counter::Calls))
            .sum()
    }

    /// Waits until the store has at least this many calls, and checks that it has no more.
    async fn await_calls(&self, service: &str, calls: u64) {
        assert_eq!(
            until(
                async || self.stored_calls(service).await,
                |stored| *stored >= calls
            )
            .await,
            calls
        );
    }

    async fn first_cursor_page(&self) -> Vec<u8> {
        sqlx::query_scalar("SELECT packed FROM history_cursors WHERE service = 'checkout'")
            .fetch_one(&mut self.db().await)
            .await
            .unwrap()
    }

    async fn replace_first_cursor_page(&self, bytes: &[u8]) {
        sqlx::query("UPDATE history_cursors SET packed = $1 WHERE service = 'checkout'")
            .bind(bytes)
            .execute(&mut self.db().await)
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn cursors_that_cannot_be_decoded_are_kept_and_nothing_is_counted_again() {
    let fleet = Fleet::start().await;
    fleet.report("checkout", "one", 1, 10).await;
    fleet.await_calls("checkout", 10).await;
    let cursors = fleet.first_cursor_page().await;
    fleet.replace_first_cursor_page(UNDECODABLE).await;

    fleet.report("checkout", "one", 2, 15).await;
    fleet.report("pricing", "one", 1, 7).await;

    fleet.await_calls("pricing", 7).await;
    assert_eq!(fleet.first_cursor_page().await, UNDECODABLE);
    assert_eq!(fleet.stored_calls("checkout").await, 10);
    fleet.replace_first_cursor_page(&cursors).await;
    fleet.await_calls("checkout", 15).await;
}

/// A block with 3 calls to `db`, and a series of `later` from a reporter that this release does not
/// know.
fn with_unknown_series(block: Block) -> Vec<u8> {
    let values = MetricValues::default()
        .with(Figure::CoveredMs, 5000)
        .with(Counter::Calls, 3);
    let mut series_set = SeriesSet::new(STEP);
    for name in ["db", "later"] {
        series_set.add(
            &(Subject::Dependency(name.into()), Reporter::Agent),
            [(block.start, &values)],
        );
    }
    let mut packed = pack(block, &series_set);
    let name_at = packed
        .windows(5)
        .position(|bytes| bytes == b"later")
        .unwrap();
    packed[name_at + 5] = 99;
    packed
}

#[tokio::test]
async fn blocks_that_cannot_be_decoded_and_unknown_series_outlast_writes_and_roll_ups() {
    let mut fleet = Fleet::start().await;
    fleet.server.stop().await;
    let now = floor(jiff::Timestamp::now().as_millisecond(), MINUTE);
    let block = |minutes: i64| TIERS[0].block_at(Part::Dependencies, now + minutes * MINUTE);
    // The first is due to be rolled up, and the next report belongs in one of the others.
    let mut rows =
        Vec::from([-30, -1, 0, 1, 2].map(|minutes| (block(minutes), UNDECODABLE.to_vec())));
    rows.push((block(-31), with_unknown_series(block(-31))));
    history::store(&fleet.server.database.url, &["checkout".into()], &rows)
        .await
        .unwrap();

    fleet.server.start_again().await;
    fleet.report("checkout", "one", 1, 10).await;

    let is_rolled_up = |blocks: &Vec<(i64, i64, _)>| {
        blocks
            .iter()
            .all(|row| (row.0, row.1) != (STEP, block(-31).start))
    };
    let blocks = until(async || fleet.blocks("checkout").await, is_rolled_up).await;
    assert!(
        blocks
            .iter()
            .any(|(.., packed)| packed.windows(6).any(|bytes| bytes == b"later\x63"))
    );
    fleet.await_calls("checkout", 13).await;
    let blocks = fleet.blocks("checkout").await;
    assert_eq!(
        blocks
            .iter()
            .filter(|(.., packed)| packed == UNDECODABLE)
            .count(),
        5
    );
}

#[tokio::test]
async fn one_agents_report_does_not_rewrite_the_cursors_of_a_whole_fleet() {
    let mut fleet = Fleet::start().await;
    for number in 0..450 {
        fleet.report("checkout", &format!("i{number}"), 1, 1).await;
    }
    fleet.await_calls("checkout", 450).await;
    let before = fleet.cursor_rows().await;
    fleet.server.stop().await;
    fleet.server.start_again().await;

    fleet.report("checkout", "i0", 2, 6).await;

    fleet.await_calls("checkout", 455).await;
    let after = fleet.cursor_rows().await;
    // The first row is written with any other.
    let rewritten = after.iter().filter(|row| !before.contains(row)).count();
    assert!(
        before.len() >= 5 && rewritten <= 2,
        "{rewritten} of {} rows were rewritten",
        before.len()
    );
}

async fn charts(server: &Server, query: &str) -> History {
    let path = format!("{CHECKOUT}/history?dependency=db&{query}");
    server.admin.get(&path).await.read()
}

#[tokio::test]
async fn a_bulkhead_that_was_full_for_20_seconds_is_full_at_every_range_and_after_roll_ups() {
    let mut server = Fleet::start().await.server;
    server.stop().await;
    let now = floor(jiff::Timestamp::now().as_millisecond(), MINUTE);
    let keys = [(Subject::Dependency("db".into()), Reporter::Agent)];
    // The first three end up in the three tiers. Of the last, only steps of a minute were stored,
    // as an earlier release leaves them.
    let ends = [now, now - 6 * HOUR, now - 5 * DAY];
    let without_peaks = now - 2 * DAY;
    for end in ends.into_iter().chain([without_peaks]) {
        let spike = end - 2 * MINUTE..end - 2 * MINUTE + 20_000;
        let stopped = if end == without_peaks {
            end + HOUR
        } else {
            end
        };
        let rows = history::rows(&keys, end - 4 * MINUTE..stopped, |_, start, width| {
            let in_flight = if spike.contains(&start) { 10 } else { 1 };
            MetricValues::default()
                .with(Figure::Busy, in_flight * width.unsigned_abs())
                .with(Figure::Capacity, 10 * width.unsigned_abs())
        });
        history::store(&server.database.url, &["checkout".into()], &rows)
            .await
            .unwrap();
    }
    server.start_again().await;
    let fine_rows = "SELECT start_at FROM history_blocks WHERE width = 5000 AND start_at < $1";
    until(
        async || server.database.history_numbers(fine_rows, now - HOUR).await,
        Vec::is_empty,
    )
    .await;

    let fullness_before = async |end: i64, range: &str| {
        let history = charts(&server, &format!("last={range}&until={}", Time(end))).await;
        let step = (end - 2 * MINUTE - history.from.0) / history.step_ms.cast_signed();
        let peaks = history.calls.unwrap().peaks;
        peaks.get("fullness").and_then(|peaks| peaks[step as usize])
    };
    for range in ["2h", "1d", "30d"] {
        for end in ends {
            assert_eq!(fullness_before(end, range).await, Some(1.0), "{range}");
        }
        assert_eq!(fullness_before(without_peaks, range).await, None, "{range}");
    }
    assert_eq!(fullness_before(now, "5m").await, Some(1.0));
}

#[tokio::test]
async fn history_says_when_a_breaker_was_forced_and_which_way() {
    let server = Server::with_policy("dependencies: { db: { timeout: 1s } }").await;
    for command in [
        "open checkout db --for 1h",
        "extend checkout db --for 2h",
        "close checkout db --for 5m",
        "release checkout db",
        "open checkout db --for 1h",
    ] {
        let ran = server
            .cli(&format!("breaker {command} --reason slow"))
            .await;
        assert_eq!(ran.status, 0, "{ran:?}");
    }

    let spans = charts(&server, "").await.forced_breakers;
    assert_eq!(
        Vec::from_iter(spans.iter().map(|span| (span.state, span.until.is_some()))),
        [
            (ControlMode::ForcedOpen, true),
            (ControlMode::ForcedClosed, true),
            (ControlMode::ForcedOpen, false)
        ]
    );
    assert_eq!(spans[0].until, Some(spans[1].from));
    assert_eq!(
        (&*spans[0].owner, &*spans[0].reason),
        ("admin-token", "slow")
    );
}
