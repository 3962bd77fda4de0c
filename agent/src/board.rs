//! Every switch's position and counts, readable without a lock.
//!
//! The table is replaced whole, so all the switches of a snapshot move at once. The first check of a name
//! adds it to the table; later ones allocate nothing.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use arc_swap::ArcSwap;
use foldhash::HashMap;
use fusebox_shared::{
    Name,
    lever::Position,
    limits::{NAME_CHARS, REPORTED_SWITCHES},
    protocol::SwitchCounts,
    switch::Placement,
    text::clipped,
};

pub type Positions = BTreeMap<Name, Position>;

#[derive(Default)]
pub struct Board {
    table: ArcSwap<Table>,
    overflowed: AtomicBool,
}

#[derive(Clone, Default)]
struct Table {
    positions: Arc<Positions>,
    checked: HashMap<Box<str>, Slot>,
}

#[derive(Clone)]
struct Slot {
    percent: u8,
    placement: Placement,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    allowed: AtomicU64,
    degraded: AtomicU64,
}

fn position(positions: &Positions, name: &str) -> Position {
    positions.get(name).copied().unwrap_or(Position::NORMAL)
}

impl Slot {
    fn new(positions: &Positions, name: &str) -> Self {
        Self {
            percent: position(positions, name).percent,
            placement: Placement::of(name),
            counts: Arc::default(),
        }
    }

    #[inline]
    fn check(&self, key: Option<&[u8]>) -> bool {
        let allowed = match self.percent {
            0 => true,
            100.. => false,
            percent => key.map_or_else(|| fastrand::u8(..100), |key| self.placement.place(key)) >= percent,
        };
        if allowed { &self.counts.allowed } else { &self.counts.degraded }.fetch_add(1, Relaxed);
        allowed
    }
}

impl Board {
    #[inline]
    pub fn check(&self, name: &str, key: Option<&[u8]>) -> bool {
        match self.table.load().checked.get(name) {
            Some(slot) => slot.check(key),
            None => self.first_check(name, key),
        }
    }

    #[cold]
    fn first_check(&self, name: &str, key: Option<&[u8]>) -> bool {
        if name.len() <= NAME_CHARS && self.table.load().checked.len() < REPORTED_SWITCHES {
            self.table.rcu(|table| {
                let mut table = Table::clone(table);
                if table.checked.len() < REPORTED_SWITCHES {
                    table.checked.entry(name.into()).or_insert_with(|| Slot::new(&table.positions, name));
                }
                table
            });
        }
        let table = self.table.load();
        match table.checked.get(name) {
            Some(slot) => slot.check(key),
            None => {
                self.overflowed.store(true, Relaxed);
                Slot::new(&table.positions, name).check(key)
            }
        }
    }

    pub fn position(&self, name: &str) -> Position {
        position(&self.table.load().positions, name)
    }

    /// The switches that a policy, an override, the emergency file or a default names.
    pub fn known(&self) -> Arc<Positions> {
        self.table.load().positions.clone()
    }

    pub fn set(&self, positions: Positions) {
        let positions = Arc::new(positions);
        self.table.rcu(|table| {
            let mut checked = table.checked.clone();
            checked.iter_mut().for_each(|(name, slot)| slot.percent = position(&positions, name).percent);
            Table { positions: positions.clone(), checked }
        });
    }

    /// The counts to report, and what is wrong with the names that the service checks.
    pub fn counts(&self) -> (BTreeMap<Name, SwitchCounts>, Vec<String>) {
        let (mut counted, mut unusable) = (BTreeMap::new(), Vec::new());
        for (name, Slot { percent, counts, .. }) in &self.table.load().checked {
            let degraded = counts.degraded.load(Relaxed);
            let evaluations = counts.allowed.load(Relaxed) + degraded;
            match name.parse::<Name>() {
                Ok(name) => {
                    counted.insert(name, SwitchCounts { percent: *percent, evaluations, degraded });
                }
                Err(why) => unusable.push(why),
            }
        }
        let unusable =
            unusable.iter().min().map(|why| format!("A switch cannot be engaged: {}", clipped(why, 200)));
        let overflowed = self.overflowed.load(Relaxed).then(|| {
            format!("Some checks are not counted: the limit is {REPORTED_SWITCHES} switches of {NAME_CHARS} characters")
        });
        (counted, unusable.into_iter().chain(overflowed).collect())
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    fn board_with(name: &str, position: Position) -> Board {
        let board = Board::default();
        board.set([(name.parse().unwrap(), position)].into());
        board
    }

    #[test]
    fn without_a_key_a_brownout_degrades_its_share_of_calls() {
        fastrand::seed(1);
        let board = board_with("a", Position::degraded("25".parse().unwrap()));
        let degraded = (0..10_000).filter(|_| !board.check("a", None)).count() as u64;
        assert!((2300..=2700).contains(&degraded), "{degraded}");
        assert_eq!(board.counts().0["a"], SwitchCounts { percent: 25, evaluations: 10_000, degraded });
    }

    #[test]
    fn no_check_is_lost_while_names_are_added_and_positions_change() {
        let board = Board::default();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..2000).for_each(|n| _ = board.check(&format!("s{}", n % 50), None)));
            }
            (0..200).for_each(|_| board.set([("s1".parse().unwrap(), Position::KILLED)].into()));
        });
        assert_eq!(board.counts().0.values().map(|counts| counts.evaluations).sum::<u64>(), 8000);
        assert!(!board.check("s1", None));
    }

    #[test]
    fn past_the_limit_a_switch_is_obeyed_but_not_counted() {
        let board = board_with("late", Position::KILLED);
        (0..REPORTED_SWITCHES).for_each(|n| assert!(board.check(&format!("s{n}"), None)));
        assert_eq!(board.counts().1, [""; 0]);
        assert!(!board.check("late", None));
        let (counted, warnings) = board.counts();
        assert_eq!(counted.len(), REPORTED_SWITCHES);
        assert!(warnings[0].starts_with("Some checks are not counted"));
    }

    #[test]
    fn a_name_that_nobody_could_engage_is_reported() {
        let board = Board::default();
        assert!(board.check("new orders", None));
        assert!(board.counts().1[0].contains("\"new orders\" is not a name"));
    }
}
