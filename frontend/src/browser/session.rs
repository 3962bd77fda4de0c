//! Who is signed in.

use fusebox_shared::api::{Role, Session, Source};
use leptos::{prelude::*, task::spawn_local};

use super::api::{self, Failure};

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

    pub fn is(self, source: &Source) -> bool {
        self.session().is_some_and(|session| session.source == *source)
    }

    /// Why the visitor may not do what takes `needed`.
    pub fn lacks(self, needed: Role) -> Option<String> {
        let role = self.session()?.role;
        (!role.includes(needed)).then(|| format!("This takes the {needed} role. Yours is {role}."))
    }
}
