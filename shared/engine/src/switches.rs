//! A service checks its switches on every request, so a check must not take a lock or allocate.
//!
//! The table of switches is immutable and is replaced whole, so all the switches of a snapshot move
//! at once. The first check of a name adds it to the table, so that its checks can be counted.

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
    control::ControlState,
    limits::{NAME_CHARS, REPORTED_SWITCHES},
    protocol::SwitchCounts,
    switch::Bucketer,
    text::truncate,
};

pub type Positions = BTreeMap<Name, ControlState>;

/// The keys that overrides degrade by name, each with the state that one switch has for it.
pub type KeyStates = HashMap<Box<[u8]>, ControlState>;
pub type KeyedPositions = BTreeMap<Name, Arc<KeyStates>>;

#[derive(Default)]
pub struct SwitchTable {
    table: ArcSwap<Table>,
    /// Some name was too long to count, or came after the limit on names was reached.
    overflowed: AtomicBool,
}

#[derive(Clone, Default)]
struct Table {
    positions: Arc<Positions>,
    keyed: Arc<KeyedPositions>,
    checked: HashMap<Box<str>, CheckedSwitch>,
}

#[derive(Clone)]
struct CheckedSwitch {
    percent: u8,
    keys: Option<Arc<KeyStates>>,
    bucketer: Bucketer,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    allowed: AtomicU64,
    degraded: AtomicU64,
    has_seen_key: AtomicBool,
}

fn position(positions: &Positions, name: &str) -> ControlState {
    positions.get(name).copied().unwrap_or(ControlState::NORMAL)
}

impl CheckedSwitch {
    fn new(table: &Table, name: &str) -> Self {
        Self {
            percent: position(&table.positions, name).percent,
            keys: table.keyed.get(name).cloned(),
            bucketer: Bucketer::of(name),
            counts: Arc::default(),
        }
    }

    #[inline]
    fn check(&self, key: Option<&[u8]>, random: impl FnOnce() -> f64) -> bool {
        if key.is_some() && !self.counts.has_seen_key.load(Relaxed) {
            self.counts.has_seen_key.store(true, Relaxed);
        }
        let is_allowed = match (self.percent, key) {
            (_, Some(key))
                if self
                    .keys
                    .as_ref()
                    .is_some_and(|keys| keys.contains_key(key)) =>
            {
                false
            }
            (0, _) => true,
            (100.., _) => false,
            (percent, Some(key)) => self.bucketer.bucket(key) >= percent,
            (percent, None) => random() * 100.0 >= f64::from(percent),
        };
        let counter = if is_allowed {
            &self.counts.allowed
        } else {
            &self.counts.degraded
        };
        counter.fetch_add(1, Relaxed);
        is_allowed
    }
}

impl SwitchTable {
    /// Returns whether the feature may run, and counts the check. `random` returns a number from 0
    /// to 1, and is called only for a partial brownout that is checked without a key.
    #[inline]
    pub fn check(&self, name: &str, key: Option<&[u8]>, random: impl FnOnce() -> f64) -> bool {
        match self.table.load().checked.get(name) {
            Some(switch) => switch.check(key, random),
            None => self.first_check(name, key, random),
        }
    }

    #[cold]
    fn first_check(&self, name: &str, key: Option<&[u8]>, random: impl FnOnce() -> f64) -> bool {
        if name.len() <= NAME_CHARS && self.table.load().checked.len() < REPORTED_SWITCHES {
            self.table.rcu(|table| {
                let mut table = Table::clone(table);
                if table.checked.len() < REPORTED_SWITCHES {
                    let switch = CheckedSwitch::new(&table, name);
                    table.checked.entry(name.into()).or_insert(switch);
                }
                table
            });
        }
        let table = self.table.load();
        match table.checked.get(name) {
            Some(switch) => switch.check(key, random),
            None => {
                self.overflowed.store(true, Relaxed);
                CheckedSwitch::new(&table, name).check(key, random)
            }
        }
    }

    pub fn position(&self, name: &str) -> ControlState {
        position(&self.table.load().positions, name)
    }

    /// Returns the state that overrides give to this key by name, if they do.
    pub fn position_of_key(&self, name: &str, key: &[u8]) -> Option<ControlState> {
        self.table.load().keyed.get(name)?.get(key).copied()
    }

    /// Returns the switches that a policy, an override, the emergency file or a default names.
    pub fn known(&self) -> Arc<Positions> {
        self.table.load().positions.clone()
    }

    pub(crate) fn set(&self, positions: Positions, keyed: KeyedPositions) {
        let positions = Arc::new(positions);
        let keyed = Arc::new(keyed);
        self.table.rcu(|table| {
            let mut checked = table.checked.clone();
            for (name, switch) in &mut checked {
                switch.percent = position(&positions, name).percent;
                switch.keys = keyed.get(&**name).cloned();
            }
            Table {
                positions: positions.clone(),
                keyed: keyed.clone(),
                checked,
            }
        });
    }

    /// Returns the counts to report, and warnings about the names that the service checks.
    pub(crate) fn counts(&self) -> (BTreeMap<Name, SwitchCounts>, Vec<String>) {
        let mut counted = BTreeMap::new();
        let mut unusable = Vec::new();
        for (
            name,
            CheckedSwitch {
                percent,
                keys,
                counts,
                ..
            },
        ) in &self.table.load().checked
        {
            let degraded = counts.degraded.load(Relaxed);
            let evaluations = counts.allowed.load(Relaxed) + degraded;
            match name.parse::<Name>() {
                Ok(name) => {
                    counted.insert(
                        name,
                        SwitchCounts {
                            percent: *percent,
                            evaluations,
                            degraded,
                            keys: keys.as_ref().map_or(0, |keys| keys.len() as u32),
                            keyed: counts.has_seen_key.load(Relaxed),
                        },
                    );
                }
                Err(why) => unusable.push(why),
            }
        }
        let mut warnings = Vec::new();
        if let Some(why) = unusable.iter().min() {
            warnings.push(format!(
                "A switch cannot be engaged: {}",
                truncate(why, 200)
            ));
        }
        if self.overflowed.load(Relaxed) {
            warnings.push(format!(
                "Some checks are not counted: the limit is {REPORTED_SWITCHES} switches of {NAME_CHARS} characters"
            ));
        }
        (counted, warnings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table_with(name: &str, position: ControlState) -> SwitchTable {
        let table = SwitchTable::default();
        table.set(
            [(name.parse().unwrap(), position)].into(),
            KeyedPositions::new(),
        );
        table
    }

    #[test]
    fn without_a_key_a_brownout_degrades_its_share_of_calls() {
        fastrand::seed(1);
        let table = table_with("a", ControlState::degraded("25".parse().unwrap()));
        let degraded = (0..10_000)
            .filter(|_| !table.check("a", None, fastrand::f64))
            .count() as u64;
        assert!((2300..=2700).contains(&degraded), "{degraded}");
        assert_eq!(
            table.counts().0["a"],
            SwitchCounts {
                percent: 25,
                evaluations: 10_000,
                degraded,
                keys: 0,
                keyed: false
            }
        );
    }

    #[test]
    fn no_check_is_lost_while_names_are_added_and_positions_change() {
        let table = SwitchTable::default();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for n in 0..2000 {
                        table.check(&format!("s{}", n % 50), None, fastrand::f64);
                    }
                });
            }
            for _ in 0..200 {
                table.set(
                    [("s1".parse().unwrap(), ControlState::KILLED)].into(),
                    KeyedPositions::new(),
                );
            }
        });
        assert_eq!(
            table
                .counts()
                .0
                .values()
                .map(|counts| counts.evaluations)
                .sum::<u64>(),
            8000
        );
        assert!(!table.check("s1", None, fastrand::f64));
    }

    #[test]
    fn past_the_limit_a_switch_is_obeyed_but_not_counted() {
        let table = table_with("late", ControlState::KILLED);
        for n in 0..REPORTED_SWITCHES {
            assert!(table.check(&format!("s{n}"), None, fastrand::f64));
        }
        assert_eq!(table.counts().1, [""; 0]);
        assert!(!table.check("late", None, fastrand::f64));
        let (counted, warnings) = table.counts();
        assert_eq!(counted.len(), REPORTED_SWITCHES);
        assert!(warnings[0].starts_with("Some checks are not counted"));
    }

    #[test]
    fn a_name_that_nobody_could_engage_is_reported() {
        let table = SwitchTable::default();
        assert!(table.check("new orders", None, fastrand::f64));
        assert!(table.counts().1[0].contains("\"new orders\" is not a name"));
    }
}
