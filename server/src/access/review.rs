//! An admin's review of the users and tokens that the store may have brought back. See [`super::recovery`].

use fusebox_api::{Action, Done, Why};

use super::{Directory, Unreviewed, recovery::Names};
use crate::{
    audit::Deed,
    http::{Json, Result, Writer},
    replicas::version::{self, Feature},
    store,
};

/// The dashboard fetches the request for a review after every change, so it names only this many of each kind.
const MAX_NAMES: usize = 50;

impl Directory {
    /// The users and tokens that await review and still have access.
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

    /// What to ask an admin, if anything awaits review.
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
                request += &format!(" {label}: {} and {more} more.", list[..MAX_NAMES].join(", "));
            } else if !list.is_empty() {
                request += &format!(" {label}: {}.", list.join(", "));
            }
        }
        Some(request)
    }
}

/// Confirms that the users and tokens which an earlier copy of the database brought back should keep their access.
#[utoipa::path(post, path = "/api/v1/access-review", responses((status = 200, body = Done)))]
pub async fn finish_access_review(writer: Writer, Json(why): Json<Why>) -> Result<Json<Done>> {
    let mut change = writer.begin().await?;
    let reviewed = writer.app.directory().awaiting_review();
    if !reviewed.is_empty() {
        version::require(change.db(), &writer.app, Feature::AccessReview).await?;
        store::reviews::save(change.access(), &Unreviewed::default()).await?;
        change.audit(Deed::new(Action::ReviewAccess, reviewed, ()).because(why.reason.as_ref()));
    }
    change.commit(Done {}).await
}
