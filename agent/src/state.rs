//! What one agent knows: its snapshot, its emergency file and its warnings, and what they govern.

use std::{collections::BTreeMap, time::Duration};

use fusebox_engine::Tick;
use fusebox_shared::{
    Name, Time,
    limits::SWITCHES,
    protocol::{Ack, Origin, Rejection, Snapshot, Status},
    text::clipped,
    time::spoken,
};
use parking_lot::{Mutex, MutexGuard};

use crate::{
    board::{Board, Positions},
    clock::Clock,
    inbound::Entrance,
    lanes::{Lanes, Rules},
    running::Running,
};

/// A first snapshot that is only this late is part of an ordinary start, and is not reported.
const ORDINARY_DELAY: Duration = Duration::from_secs(1);

pub struct State {
    pub board: Board,
    pub lanes: Lanes,
    pub entrance: Entrance,
    pub boot: Name,
    clock: Clock,
    defaults: Positions,
    /// Never taken by a check or a call.
    known: Mutex<Known>,
}

struct Known {
    running: Running,
    origin: Origin,
    ack: Option<Ack>,
    emergency: Positions,
    warnings: BTreeMap<Topic, String>,
    sequence: u64,
    /// The server's clock at its last heartbeat, and ours.
    beat: Option<(Time, Tick)>,
    /// When the service got its agent, and could begin to serve.
    serving_since: Option<Tick>,
    first_snapshot_at: Option<Tick>,
}

impl Known {
    /// How long the service has run with no snapshot.
    fn time_without_snapshot(&self, now: Tick) -> Duration {
        let Some(serving_since) = self.serving_since else { return Duration::ZERO };
        let time = self.first_snapshot_at.unwrap_or(now).since(serving_since);
        if time < ORDINARY_DELAY { Duration::ZERO } else { time }
    }
}

/// Each has one warning at most, which stands until the cause has gone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Snapshot,
    Emergency,
    DiskCopy,
    Saving,
    Bootstrap,
}

impl State {
    pub fn new(running: Running, boot: Name, defaults: Positions) -> Self {
        let board = Board::default();
        board.set(defaults.clone());
        let (emergency, warnings) = Default::default();
        let known = Known {
            running,
            origin: Origin::Defaults,
            ack: None,
            emergency,
            warnings,
            sequence: 0,
            beat: None,
            serving_since: None,
            first_snapshot_at: None,
        };
        let clock = Clock::start();
        let (lanes, entrance) = (Lanes::new(clock), Entrance::new(clock));
        Self { board, lanes, entrance, boot, clock, defaults, known: Mutex::new(known) }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock()
    }

    fn set_board(&self, known: &Known) {
        let mut positions = known.running.positions().unwrap_or_else(|| self.defaults.clone());
        positions.extend(known.emergency.clone());
        self.board.set(positions);
    }

    fn enforce(&self, known: &Known) {
        self.set_board(known);
        let ours = |time: Time| known.beat.map_or(Tick::START, |(theirs, ours)| ours + time.since(theirs));
        let rules = Rules::new(known.running.rules.clone(), &known.running.overrides, ours);
        self.entrance.adopt(&rules);
        self.lanes.adopt(rules);
    }

    pub fn hear_beat(&self, server_time: Time) {
        self.known().beat = Some((server_time, self.clock.now()));
    }

    pub fn origin(&self) -> Origin {
        self.known().origin
    }

    pub fn start_serving(&self) {
        self.known().serving_since = Some(self.clock.now());
    }

    /// Takes a file's snapshot if it is newer than the one in force, and tells whether it was.
    pub fn restore(&self, snapshot: &Snapshot, origin: Origin) -> Result<bool, String> {
        let mut known = self.known();
        if !known.running.is_older_than(snapshot)? {
            return Ok(false);
        }
        let ack = known.running.take(snapshot)?;
        for why in
            ack.policy_rejected.iter().chain(ack.overrides_rejected.iter().map(|rejection| &rejection.reason))
        {
            tracing::warn!(%origin, why, "part of the snapshot is passed over");
        }
        known.origin = origin;
        known.first_snapshot_at.get_or_insert(self.clock.now());
        known.running.drop_permissive();
        self.enforce(&known);
        Ok(true)
    }

    /// Applies the server's snapshot. Gives the answer to it, and what the disk copy should now hold.
    pub fn apply(&self, snapshot: &Snapshot, in_conflict: bool) -> (Ack, Option<Snapshot>) {
        let mut known = self.known();
        match if in_conflict { known.running.take_beside(snapshot) } else { known.running.take(snapshot) } {
            Ok(ack) => {
                if !in_conflict {
                    known.origin = Origin::Server;
                    known.first_snapshot_at.get_or_insert(self.clock.now());
                }
                self.enforce(&known);
                (ack, known.running.snapshot())
            }
            Err(reason) => {
                let overrides_rejected = vec![Rejection { id: None, reason: reason.clone() }];
                (
                    Ack {
                        revision: snapshot.revision.clone(),
                        policy_rejected: Some(reason),
                        overrides_rejected,
                        conflict: None,
                    },
                    None,
                )
            }
        }
    }

    pub fn holdings(&self) -> [(&'static str, Option<String>); 2] {
        self.known().running.holdings()
    }

    pub fn keep_fresh(&self) {
        self.known().running.keep_fresh();
    }

    pub fn snapshot(&self) -> Option<Snapshot> {
        self.known().running.snapshot()
    }

    /// From now on, every status carries this answer.
    pub fn answer(&self, ack: Ack) {
        self.known().ack = Some(ack);
    }

    /// Whether this changed anything.
    pub fn set_emergency(&self, positions: Positions) -> bool {
        let mut known = self.known();
        let changed = known.emergency != positions;
        if changed {
            tracing::warn!(?positions, "the emergency file changed");
            known.emergency = positions;
            self.set_board(&known);
        }
        changed
    }

    pub fn warn(&self, topic: Topic, warning: Option<String>) {
        let mut known = self.known();
        let Some(warning) = warning.map(|warning| clipped(&warning, 500)) else {
            known.warnings.remove(&topic);
            return;
        };
        if known.warnings.insert(topic, warning.clone()).as_ref() != Some(&warning) {
            tracing::warn!("{warning}");
        }
    }

    pub fn status(&self) -> Status {
        self.describe(false)
    }

    pub fn brief_status(&self) -> Status {
        self.describe(true)
    }

    fn describe(&self, brief: bool) -> Status {
        let mut known = self.known();
        known.sequence += 1;
        let (switches, about_names) = self.board.counts();
        let (switches, dependencies, inbound) =
            if brief { Default::default() } else { (switches, self.lanes.status(), self.entrance.status()) };
        let no_snapshot = known.time_without_snapshot(self.clock.now());
        let about_start = (!no_snapshot.is_zero()).then(|| {
            format!("It ran for {} with no snapshot, so with no policy or override", spoken(no_snapshot))
        });
        // With the values that an unfinished file keeps, there may be more than the server takes in a report.
        let emergency = known.emergency.clone().into_iter().take(SWITCHES).collect();
        Status {
            boot: self.boot.clone(),
            sequence: known.sequence,
            uptime_ms: self.clock.now().since(Tick::START).as_millis().try_into().unwrap_or(u64::MAX),
            agent_version: env!("CARGO_PKG_VERSION").into(),
            origin: Some(known.origin),
            no_snapshot_ms: no_snapshot.as_millis().try_into().unwrap_or(u64::MAX),
            policy_version: known.running.policy_version(),
            ack: known.ack.clone(),
            brief,
            switches,
            dependencies,
            inbound,
            emergency,
            warnings: known
                .warnings
                .values()
                .cloned()
                .chain(known.running.warning())
                .chain(about_start)
                .chain(about_names)
                .chain(self.lanes.warning())
                .collect(),
        }
    }
}
