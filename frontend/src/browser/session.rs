//! Who is signed in.

use fusebox_api::{Role, Session, Source};
use leptos::{prelude::*, task::spawn_local};

use super::{
    api::{self, Failure},
    preferences,
};

#[derive(Clone, PartialEq)]
pub enum Standing {
    Unknown,
    Unreachable(Failure),
    SignedOut,
    SignedIn(Session),
}

#[derive(Clone, Copy)]
pub struct Visitor(pub RwSignal<Standing>);

impl Visitor {
    pub fn provide() -> Self {
        let visitor = Self(RwSignal::new(Standing::Unknown));
        provide_context(visitor);
        visitor.ask();
        // Tabs share one session. When one of them signs out or in, the others must stop showing the last person's work.
        Effect::new(move || {
            if visitor.0.with(|standing| matches!(standing, Standing::SignedIn(_) | Standing::SignedOut)) {
                preferences::set_visitor(&visitor.identity());
            }
        });
        let listener = window_event_listener_untyped("storage", move |_| {
            if preferences::visitor() != untrack(|| visitor.identity()) {
                visitor.ask();
            }
        });
        on_cleanup(move || listener.remove());
        visitor
    }

    pub fn here() -> Self {
        expect_context()
    }

    /// Asks the server. A server that cannot answer signs nobody out.
    pub fn ask(self) {
        spawn_local(async move {
            match api::get("/session".into()).await {
                Ok(session) => self.0.set(Standing::SignedIn(session)),
                Err(failure) if failure.is_final() => self.0.set(Standing::SignedOut),
                Err(_) if untrack(|| self.session()).is_some() => {}
                Err(failure) => self.0.set(Standing::Unreachable(failure)),
            }
        });
    }

    /// Shows the sign-in form if `failure` says that the session has ended.
    pub fn heed(self, failure: &Failure) {
        if failure.code() == "unauthenticated" {
            self.0.set(Standing::SignedOut);
        }
    }

    pub fn session(self) -> Option<Session> {
        match self.0.get() {
            Standing::SignedIn(session) => Some(session),
            _ => None,
        }
    }

    /// Tells one visitor from another. Empty while nobody is signed in.
    pub fn identity(self) -> String {
        self.session()
            .map(|session| format!("{}/{}", session.source.kind, session.source.id))
            .unwrap_or_default()
    }

    pub fn is(self, source: &Source) -> bool {
        self.session().is_some_and(|session| session.source == *source)
    }

    /// Why the visitor may not do what takes `needed`.
    pub fn lacks(self, needed: Role) -> Option<String> {
        let role = self.session()?.role;
        (!role.includes(needed)).then(|| format!("This takes the {needed} role. Yours is {role}."))
    }
}
