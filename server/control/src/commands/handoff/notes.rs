//! Adds and removes the notes that the outgoing person leaves for the next shift.

use fusebox_api::{Action, Asset, Done, NewNote, Note};
use fusebox_domain::{Error, Result, access::permissions::Permission, audit::AuditEvent, secret};
use fusebox_shared::text::{plain, prose};
use fusebox_store as store;

use crate::{queries::handoff::Coverage, writer::WriteRequest};

const MAX_NOTE_CHARS: usize = 10_000;
const MAX_NOTES: usize = 100;

pub async fn add_note(request: &WriteRequest, environment: &str, wanted: &NewNote) -> Result<Note> {
    let text =
        prose(&wanted.text, "note", MAX_NOTE_CHARS).map_err(|why| Error::invalid("text", why))?;
    if text.is_empty() {
        return Err(Error::invalid("text", "the note is empty"));
    }
    let mut change = request.begin().await?;
    let coverage = Coverage::find(&request.writer.registry, environment, wanted.team.as_ref())?;
    request
        .caller
        .require(Permission::Operate, coverage.asset())?;
    let Coverage { environment, team } = coverage;
    if store::handoffs::notes(change.db(), &environment, team.as_deref())
        .await?
        .len()
        >= MAX_NOTES
    {
        return Err(Error::conflict(
            "too_many_notes",
            "A handoff has at most 100 notes. Remove one, or accept it.",
        ));
    }
    let note = Note {
        id: secret::id(),
        at: change.now,
        source: change.source.clone(),
        text,
    };
    store::handoffs::add_note(change.db(), &environment, team.as_deref(), &note).await?;
    change.audit(AuditEvent::new(Action::AddNote, (), &note).in_environment(&environment));
    change.commit(note).await
}

/// Removes a note. Unless the caller is an admin for its handoff, it must be the caller's own.
pub async fn remove_note(request: &WriteRequest, environment: &str, id: &str) -> Result<Done> {
    let mut change = request.begin().await?;
    let environment = request.writer.registry.environment(environment)?;
    let team = store::handoffs::team_of_note(change.db(), &plain(id)).await?;
    let asset = Asset::of_team(&environment, team.as_ref());
    request.caller.require(Permission::Operate, asset)?;
    let notes = store::handoffs::notes(change.db(), &environment, team.as_deref()).await?;
    let Some(note) = notes.iter().find(|note| note.id == id) else {
        return Err(Error::not_found(
            "unknown_note",
            "The handoff under way has no such note.",
        ));
    };
    if note.source != change.source && !request.caller.may(Permission::ManageIntegrations, asset) {
        return Err(Error::forbidden(format!(
            "Only {} or an admin can remove this note.",
            note.source.name
        )));
    }
    store::handoffs::remove_note(change.db(), &note.id).await?;
    change.audit(AuditEvent::new(Action::RemoveNote, note, ()).in_environment(&environment));
    change.commit(Done {}).await
}
