//! The outgoing person's notes.

use fusebox_api::{Action, Done, NewNote, Note, Role};
use fusebox_domain::{Error, Result, audit::Deed, secret};
use fusebox_shared::text::prose;
use fusebox_store as store;

use crate::http::{Json, Segments, Writer};

const MOST_CHARS: usize = 10_000;
const MOST_NOTES: usize = 100;

/// Adds a note to the handoff of the shift under way.
#[utoipa::path(post, path = "/api/v1/envs/{env}/handoff/notes", responses((status = 200, body = Note)))]
pub async fn add_note(writer: Writer, path: Segments, Json(new): Json<NewNote>) -> Result<Json<Note>> {
    let text = prose(&new.text, "note", MOST_CHARS).map_err(|why| Error::invalid("text", why))?;
    if text.is_empty() {
        return Err(Error::invalid("text", "the note is empty"));
    }
    let mut change = writer.begin().await?;
    let environment = writer.app.registry.environment(path.get("env"))?;
    if store::handoffs::notes(change.db(), &environment).await?.len() >= MOST_NOTES {
        return Err(Error::conflict(
            "too_many_notes",
            "A handoff has at most 100 notes. Remove one, or accept it.",
        ));
    }
    let note = Note { id: secret::id(), at: change.now, source: change.source.clone(), text };
    store::handoffs::add_note(change.db(), &environment, &note).await?;
    change.audit(Deed::new(Action::AddNote, (), &note).in_environment(&environment));
    change.commit(note).await.map(Json)
}

/// Removes one of your own notes, or as an admin anyone's. The audit log keeps it.
#[utoipa::path(delete, path = "/api/v1/envs/{env}/handoff/notes/{note}", responses((status = 200, body = Done)))]
pub async fn remove_note(writer: Writer, path: Segments) -> Result<Json<Done>> {
    let mut change = writer.begin().await?;
    let environment = writer.app.registry.environment(path.get("env"))?;
    let note = store::handoffs::notes(change.db(), &environment)
        .await?
        .into_iter()
        .find(|it| it.id == path.get("note"));
    let note =
        note.ok_or_else(|| Error::not_found("unknown_note", "The handoff under way has no such note."))?;
    if note.source != change.source && writer.caller.role != Role::Admin {
        return Err(Error::forbidden(format!("Only {} or an admin can remove this note.", note.source.name)));
    }
    store::handoffs::remove_note(change.db(), &note.id).await?;
    change.audit(Deed::new(Action::RemoveNote, &note, ()).in_environment(&environment));
    change.commit(Done {}).await.map(Json)
}
