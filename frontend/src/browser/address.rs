//! Pages keep their filters and choices in the URL's query string, so that a link or a reload shows
//! the same view. This module reads and changes that string.

use leptos::prelude::*;
use leptos_router::{
    NavigateOptions,
    hooks::{use_location, use_navigate},
};

use crate::{derived::Derived, model::url::Query};

#[derive(Clone, Copy)]
pub struct Address {
    pub query: Derived<Query>,
    replace: Callback<Query>,
}

impl Address {
    pub fn from_context() -> Self {
        let location = use_location();
        let navigate = use_navigate();
        let options = NavigateOptions {
            replace: true,
            scroll: false,
            ..NavigateOptions::default()
        };
        Self {
            query: Derived::new(move |_| Query::parse(&location.search.get())),
            replace: Callback::new(move |query: Query| {
                navigate(
                    &query.at(&location.pathname.get_untracked()),
                    options.clone(),
                );
            }),
        }
    }

    pub fn get(self, key: &str) -> String {
        self.query.with(|query| query.get(key).into())
    }

    pub fn set(self, key: &str, value: &str) {
        self.change(|query| query.with(key, value));
    }

    pub fn change(self, change: impl FnOnce(Query) -> Query) {
        self.replace.run(change(self.query.get_untracked()));
    }
}
