//! Works out which person is behind a user or a token.
//!
//! An approval needs a second person, and an admin can make any number of tokens. So a token counts
//! as the person who made it. The audit log must also never show a person's act under a name that
//! Fusebox uses for itself.

use std::{collections::BTreeSet, time::Duration};

use fusebox_api::{ADMIN_TOKEN, Role, Source, SourceKind, Token};
use fusebox_shared::Name;

use super::Directory;
use crate::error::{Error, Result};

/// How far the clocks of two replicas may be apart.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

/// Whether a reader could take this name for a built-in one. Case and punctuation make no
/// difference.
pub fn is_built_in(name: &str) -> bool {
    let letters: String = name.chars().filter(char::is_ascii_alphanumeric).collect();
    matches!(
        letters.to_ascii_lowercase().as_str(),
        "fusebox" | "admintoken"
    )
}

pub fn refuse_if_built_in(name: &Name) -> Result<()> {
    if is_built_in(name) {
        let detail =
            format!("{name} would pass for a name that Fusebox itself uses. Choose another.");
        return Err(Error::conflict("name_taken", detail));
    }
    Ok(())
}

/// Whether `maker` can be the token that made `token`. A name is used again after a revocation, so
/// the times matter.
fn may_have_made(maker: &Token, token: &Token) -> bool {
    maker.name.as_str() == token.created_by
        && maker.role.known().is_none_or(|role| role == Role::Admin)
        && maker.created_at <= token.created_at + CLOCK_SKEW
        && maker
            .revoked_at
            .is_none_or(|revoked_at| token.created_at <= revoked_at + CLOCK_SKEW)
}

impl Directory {
    /// Whether one person can be behind both sources.
    pub fn is_same_person(&self, first: &Source, second: &Source) -> bool {
        first.is(second)
            || !self
                .names_behind(first)
                .is_disjoint(&self.names_behind(second))
    }

    /// Returns the names of everyone who can be behind `source`. For a token that is its maker, and
    /// its maker's maker if that was a token too. A token that has a user's name was made for that
    /// user, so it counts as that user as well.
    fn names_behind(&self, source: &Source) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        if source.kind != SourceKind::Token || source.id == ADMIN_TOKEN {
            names.insert(source.id.clone());
            return names;
        }
        let mut unvisited: Vec<&Token> = self
            .tokens
            .values()
            .filter(|token| token.id == source.id)
            .collect();
        let mut visited = BTreeSet::new();
        while let Some(token) = unvisited.pop() {
            if !visited.insert(&token.id) {
                continue;
            }
            let own_name = token.name.to_lowercase();
            if self.users.contains_key(&own_name) {
                names.insert(own_name.to_string());
            }
            names.insert(token.created_by.clone());
            unvisited.extend(
                self.tokens
                    .values()
                    .filter(|maker| may_have_made(maker, token)),
            );
        }
        names
    }
}
