//! This dialog turns pasted Resilience4j settings into the draft's dependencies.

use fusebox_shared::text::count;
use leptos::{ev::SubmitEvent, prelude::*};

use super::EditorState;
use crate::{
    components::{Dialogs, Field, Modal},
    derived::Derived,
};

/// If the settings were pasted as the draft itself, they are imported into the version that the
/// draft was started from.
pub fn dialog(editor: EditorState) -> AnyView {
    let dialogs = Dialogs::from_context();
    let draft = editor.draft.get();
    let (into, pasted) = if editor.view.read().is_resilience4j {
        (draft.base, draft.text)
    } else {
        (draft.text, String::new())
    };
    let [settings, profiles, release] = [pasted, String::new(), String::new()].map(RwSignal::new);
    let imported = Derived::new(move |_| {
        let settings = Some(settings.get()).filter(|text| !text.trim().is_empty())?;
        Some(editor.checker.try_get_value()?.import(
            &into,
            &settings,
            &profiles.get(),
            &release.get(),
        ))
    });
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        if let Some(Ok(imported)) = imported.get() {
            dialogs.close();
            editor.write(imported.policy);
            editor.address.set("view", "yaml");
        }
    };
    let preview = move || {
        imported.get().map(|imported| match imported {
            Err(why) => view! { <p class="notice tone-failing lines" role="alert">{why}</p> }.into_any(),
            Ok(imported) => view! {
                <p role="status">{format!("This replaces the draft's dependencies, with {} as comments.", count(imported.notes.len() as u64, "note"))}</p>
                <ul class="panel findings">{imported.notes.into_iter().map(|note| view! { <li>{note}</li> }).collect_view()}</ul>
            }
            .into_any(),
        })
    };
    view! {
        <Modal title="Import from Resilience4j">
            <form class="settling importing" on:submit=submit>
                <div class="fields">
                    <label class="field">
                        <span>"application.yml or .properties"</span>
                        <textarea rows="7" wrap="off" autocapitalize="none" spellcheck="false" data-first bind:value=settings></textarea>
                        <small>"It is read in this browser. Only what is imported goes into the draft."</small>
                    </label>
                    <div class="inputs">
                        <Field label="Profiles" value=profiles hint="If blank, those in spring.profiles.active." />
                        <Field label="Resilience4j version" value=release hint="If blank, the newest." />
                    </div>
                    {preview}
                </div>
                <div class="actions">
                    <button type="button" on:click=move |_| dialogs.close()>"Cancel"</button>
                    <button type="submit" class="primary" disabled=move || !matches!(*imported.read(), Some(Ok(_)))>"Put in the draft"</button>
                </div>
            </form>
        </Modal>
    }
    .into_any()
}
