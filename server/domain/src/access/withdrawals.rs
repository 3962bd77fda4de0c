//! Works out which access must be withdrawn again, or reviewed, after the store has gone backwards.

use fusebox_api::User;
use serde::Serialize;

use super::{Account, Directory};

/// The dashboard fetches the request for a review after every change, so it names only this many of
/// each kind.
const MAX_NAMES: usize = 50;

/// The names of some users and tokens.
#[derive(Default, Serialize)]
pub struct Names {
    pub users: Vec<String>,
    pub tokens: Vec<String>,
}

impl Names {
    pub fn is_empty(&self) -> bool {
        self.users.is_empty() && self.tokens.is_empty()
    }
}

impl Directory {
    /// Returns this directory's record of the same user. Another store can have a different user of
    /// the same name.
    pub fn same_account(&self, user: &User) -> Option<&Account> {
        self.users
            .get(&user.name)
            .filter(|account| account.user.created_at == user.created_at)
    }

    /// Counts the users and tokens of `older` that this directory has too.
    pub fn count_shared_with(&self, older: &Self) -> usize {
        let users = older
            .users
            .values()
            .filter(|account| self.same_account(&account.user).is_some());
        let tokens = older
            .tokens
            .keys()
            .filter(|hash| self.tokens.contains_key(*hash));
        users.count() + tokens.count()
    }

    /// Returns the users and tokens that await review and still have access.
    pub fn awaiting_review(&self) -> Names {
        let mut names = Names::default();
        for (name, account) in &self.users {
            if !account.user.disabled && self.unreviewed.users.contains(name.as_str()) {
                names.users.push(name.to_string());
            }
        }
        for token in self.tokens.values() {
            if token.revoked_at.is_none() && self.unreviewed.tokens.contains(&token.id) {
                names.tokens.push(token.name.to_string());
            }
        }
        names.tokens.sort();
        names
    }

    /// Returns the request to show to admins, if anything awaits review.
    pub fn review_request(&self) -> Option<String> {
        let names = self.awaiting_review();
        if names.is_empty() {
            return None;
        }
        let mut request = String::from(
            "The database was replaced by a copy, so these may have access that was taken away since. Revoke \
             or disable them again, and check roles and passwords.",
        );
        for (label, list) in [("Users", names.users), ("Tokens", names.tokens)] {
            if list.len() > MAX_NAMES {
                let more = list.len() - MAX_NAMES;
                request += &format!(
                    " {label}: {} and {more} more.",
                    list[..MAX_NAMES].join(", ")
                );
            } else if !list.is_empty() {
                request += &format!(" {label}: {}.", list.join(", "));
            }
        }
        Some(request)
    }
}
