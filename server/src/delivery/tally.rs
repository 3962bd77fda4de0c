//! Who has answered one revision. Its audience is fixed when it is saved, so nobody drops out of the count.

use std::collections::BTreeMap;

use fusebox_shared::{
    Time,
    api::{Action, Source, Subject},
    protocol::Revision,
};
use serde::{Deserialize, Serialize, Serializer};

use super::{AgentId, Member};

#[derive(Clone)]
pub struct Tally {
    pub revision: Revision,
    pub saved_at: Time,
    pub source: Source,
    pub action: Action,
    pub subject: Subject,
    pub applied: u32,
    /// The rest of the audience.
    pub seats: Seats,
}

/// Stored as a list of pairs, since a JSON key cannot be an object.
#[derive(Clone, Default, Deserialize)]
#[serde(from = "Vec<(AgentId, Seat)>")]
pub struct Seats(pub BTreeMap<AgentId, Seat>);

#[derive(Clone, Serialize, Deserialize)]
pub struct Seat {
    pub stale_before: bool,
    pub answer: Answer,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Awaited,
    Rejected(String),
    NeverCame,
}

impl From<Vec<(AgentId, Seat)>> for Seats {
    fn from(pairs: Vec<(AgentId, Seat)>) -> Self {
        Self(pairs.into_iter().collect())
    }
}

impl Serialize for Seats {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&self.0)
    }
}

/// Each of the methods that change a tally tells whether it did.
impl Tally {
    pub fn is_awaited(&self) -> bool {
        self.seats.0.values().any(|seat| seat.answer == Answer::Awaited)
    }

    /// Counts an agent's last answer, if it is to this revision or a later one. "Never confirmed" is final.
    pub fn hear(&mut self, id: &AgentId, member: &Member) -> bool {
        let Some(seat) = self.seats.0.get_mut(id).filter(|seat| seat.answer != Answer::NeverCame) else {
            return false;
        };
        // A later revision cannot show that it took one that it had rejected.
        let is_later = member.answered > Some(self.revision.number) && seat.answer == Answer::Awaited;
        if member.answered != Some(self.revision.number) && !is_later {
            return false;
        }
        let runs = member.status.as_ref().and_then(|status| status.policy_version);
        let runs_another =
            matches!(self.subject, Subject::Policy { version } if !is_later && runs != Some(version));
        match member
            .objection(&self.subject)
            .or_else(|| runs_another.then(|| "it runs another version".into()))
        {
            Some(why) => std::mem::replace(&mut seat.answer, Answer::Rejected(why)) != seat.answer,
            None => {
                self.seats.0.remove(id);
                self.applied += 1;
                true
            }
        }
    }

    /// Stops waiting for the agents that are `gone`.
    pub fn give_up(&mut self, gone: impl Fn(&AgentId) -> bool) -> bool {
        let awaited = self.seats.0.iter_mut().filter(|(id, seat)| seat.answer == Answer::Awaited && gone(id));
        awaited.map(|(_, seat)| seat.answer = Answer::NeverCame).count() > 0
    }

    /// Lets a restarted instance answer for its last boot.
    pub fn pass_on(&mut self, old: &AgentId, new: &AgentId) -> bool {
        if self.seats.0.contains_key(new)
            || self.seats.0.get(old).is_none_or(|seat| seat.answer != Answer::Awaited)
        {
            return false;
        }
        let seat = self.seats.0.remove(old);
        self.seats.0.extend(seat.map(|seat| (new.clone(), seat)));
        true
    }
}
