//! These dialogs ask for the name of a new service, or of a new entry in a policy. They send
//! nothing to the server.

use fusebox_api::links;
use fusebox_shared::Name;
use leptos::{ev::SubmitEvent, prelude::*};
use leptos_router::hooks::use_navigate;

use super::EditorState;
use crate::{
    browser::environment::EnvironmentContext,
    components::{Dialogs, Field, Modal},
};

fn ask(noun: &str, take: Callback<Name, Result<(), String>>) -> AnyView {
    let dialogs = Dialogs::from_context();
    let title = format!("Add {noun}");
    let name = RwSignal::new(String::new());
    let error = RwSignal::new(None);
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        match name.get().trim().parse().and_then(|name| take.run(name)) {
            Ok(()) => dialogs.close(),
            Err(why) => error.set(Some(why)),
        }
    };
    view! {
        <Modal title=title.clone()>
            <form class="settling" on:submit=submit>
                <Field label="Name" value=name first=true hint="Spell it as the service's code does." />
                <div class="actions">
                    <button type="button" on:click=move |_| dialogs.close()>"Cancel"</button>
                    <button type="submit" class="primary">{title}</button>
                    {move || error.get().map(|words| view! { <p class="notice tone-failing" role="alert">{words}</p> })}
                </div>
            </form>
        </Modal>
    }
    .into_any()
}

/// Asks for a name, and opens the editor for it. The service exists once its first policy is saved.
pub fn add_service() -> AnyView {
    let context = EnvironmentContext::from_context();
    let navigate = use_navigate();
    let take = move |name: Name| {
        if let Some(existing) = context
            .service_names()
            .into_iter()
            .find(|known| known.eq_ignore_ascii_case(&name))
        {
            return Err(format!("There is already a service called {existing}."));
        }
        navigate(
            &links::editor(&context.environment.get(), &name),
            Default::default(),
        );
        Ok(())
    };
    ask("service", Callback::new(take))
}

pub fn add_entry(editor: EditorState, part: String, noun: &str) -> AnyView {
    let take = move |name: Name| {
        let path = format!("{part}/{name}");
        editor.write(editor.try_change(&|checker, text| checker.add(text, &path))?);
        editor.show(&path);
        Ok(())
    };
    ask(noun, Callback::new(take))
}
