//! Keeps access from coming back when the store goes backwards.
//!
//! An older copy of the store still has the tokens that were revoked since, the users who were
//! disabled or demoted, grants that were removed, old passwords, and sessions that have ended. If a newer [`Directory`] is at
//! hand, those changes are made again. It comes from the store that a restore replaces, from a
//! running server's memory, or from the file that [`super::side_file`] keeps. Whatever no newer
//! directory vouches for keeps its access, and awaits an admin's review.

use fusebox_api::{Action, Token, User};
use fusebox_domain::{
    access::{Account, Directory, grants, withdrawals::Names},
    audit::{AuditEvent, system_source},
};
use fusebox_shared::Time;
use fusebox_store as store;
use fusebox_store::{Connection, Result};

use super::change::Change;

const REASON: &str = "The database went back to a time before this was done";

/// Withdraws in the store what `newer` shows to have been withdrawn, and gives the names of those
/// affected. It never widens access. With an empty `newer`, every session ends, and every user and
/// token awaits review.
pub async fn withdraw_again(db: &mut Connection, newer: &Directory, now: Time) -> Result<Names> {
    let older = store::access::directory(db).await?;
    let mut unreviewed = older.unreviewed.clone();
    let mut withdrawn = Names::default();

    for (hash, token) in &older.tokens {
        if token.revoked_at.is_some() {
            continue;
        }
        let known = newer.tokens.get(hash);
        if let Some(revoked_at) = known.and_then(|known| known.revoked_at) {
            store::access::revoke_token(db, &token.id, revoked_at).await?;
            let revoked = Token {
                revoked_at: Some(revoked_at),
                ..token.clone()
            };
            audit(
                db,
                AuditEvent::new(Action::RevokeToken, token, revoked).on(&token.name),
                now,
            )
            .await?;
            withdrawn.tokens.push(token.name.to_string());
        } else if known.is_none_or(|known| newer.unreviewed.tokens.contains(&known.id)) {
            unreviewed.tokens.insert(token.id.clone());
        }
    }

    for (name, account) in &older.users {
        let known = newer.same_account(&account.user);
        if known.is_none() || newer.unreviewed.users.contains(name.as_str()) {
            unreviewed.users.insert(name.to_string());
        }
        let Some(known) = known else { continue };
        let mut narrowed = narrower(account, known);
        if newer.unreviewed.users.contains(name.as_str()) {
            // That store had gone backwards too, so its password may be the older one.
            narrowed.password_hash.clone_from(&account.password_hash);
        }
        if narrowed == *account
            || store::reviews::has_user_change_after(db, name, newer.as_of).await?
        {
            continue;
        }
        store::access::save_account(db, &narrowed).await?;
        let mut event = AuditEvent::new(Action::ChangeUser, &account.user, &narrowed.user).on(name);
        if narrowed.password_hash != account.password_hash {
            event.after["password"] = "changed".into();
        }
        audit(db, event, now).await?;
        withdrawn.users.push(name.to_string());
    }

    withdraw_grants(db, &older, newer, now).await?;

    for hash in older.sessions.keys() {
        if !newer.sessions.contains_key(hash) {
            store::access::end_session(db, hash).await?;
        }
    }

    store::reviews::save(db, &unreviewed).await?;
    store::reviews::record_check(db, now).await?;
    withdrawn.tokens.sort();
    Ok(withdrawn)
}

/// Removes the grants that `newer` has seen and no longer has, and takes users out of the groups that
/// they have left.
async fn withdraw_grants(
    db: &mut Connection,
    older: &Directory,
    newer: &Directory,
    now: Time,
) -> Result<()> {
    for grant in &older.grants {
        if grant.created_at <= newer.as_of && newer.grants.iter().all(|kept| kept.id != grant.id) {
            store::teams::remove_grant(db, &grant.id).await?;
            audit(db, grants::removal_event(grant), now).await?;
        }
    }
    for (user, groups) in &older.groups {
        let kept = newer
            .groups
            .get(user)
            .map(|known| groups & known)
            .unwrap_or_default();
        if kept != *groups {
            store::teams::set_groups(db, user, &kept).await?;
        }
    }
    Ok(())
}

/// Returns the account with the lower of its two roles and its newer password. It is disabled if
/// either version is.
fn narrower(older: &Account, newer: &Account) -> Account {
    // A role that this release does not know has no rights, and sorts lowest.
    let is_demoted = newer.user.role.known() < older.user.role.known();
    let role = if is_demoted {
        &newer.user.role
    } else {
        &older.user.role
    };
    let disabled = older.user.disabled || newer.user.disabled;
    Account {
        user: User {
            role: role.clone(),
            disabled,
            ..older.user.clone()
        },
        password_hash: newer.password_hash.clone(),
        identity: older.identity.clone(),
    }
}

async fn audit(db: &mut Connection, event: AuditEvent, now: Time) -> Result<()> {
    store::audit::add(
        db,
        now,
        &system_source(),
        &AuditEvent {
            reason: Some(REASON.into()),
            ..event
        },
    )
    .await
}

/// An agent has shown that the store has lost a revision, which was issued at `lost_issued_at`. If
/// access has not been checked since, nothing else has noticed, so all that the server found in the
/// store awaits review.
pub async fn after_conflict(change: &mut Change, lost_issued_at: Time) -> Result<()> {
    let now = change.now;
    let last_check = store::reviews::last_check(change.db()).await?;
    if last_check.is_some_and(|checked_at| checked_at >= lost_issued_at) {
        return Ok(());
    }
    let db = change.access();
    let opened_at = store::reviews::store_opened_at(db).await?;
    ask_for_review(db, opened_at, now).await
}

/// Nobody knows what was withdrawn, so every user and token that was made up to `made_by` awaits
/// review.
pub async fn ask_for_review(db: &mut Connection, made_by: Time, now: Time) -> Result<()> {
    let Directory {
        users,
        tokens,
        mut unreviewed,
        ..
    } = store::access::directory(db).await?;
    for account in users
        .into_values()
        .filter(|account| account.user.created_at <= made_by)
    {
        unreviewed.users.insert(account.user.name.to_string());
    }
    for token in tokens
        .into_values()
        .filter(|token| token.created_at <= made_by)
    {
        unreviewed.tokens.insert(token.id);
    }
    store::reviews::save(db, &unreviewed).await?;
    store::reviews::record_check(db, now).await
}
