//! This module shows one short message at the bottom of the page, and removes it after a few
//! seconds.

use std::time::Duration;

use leptos::prelude::*;

#[derive(Clone, Copy)]
pub struct Toast(RwSignal<(u32, Option<String>)>);

impl Toast {
    pub fn provide() -> Self {
        let toast = Self(RwSignal::new((0, None)));
        provide_context(toast);
        toast
    }

    pub fn from_context() -> Self {
        expect_context()
    }

    pub fn show(self, words: impl Into<String>) {
        let turn = self.0.get_untracked().0 + 1;
        self.0.set((turn, Some(words.into())));
        let clear = move || {
            self.0
                .try_update(|(shown, words)| words.take_if(|_| *shown == turn));
        };
        set_timeout(clear, Duration::from_secs(6));
    }

    pub fn view(self) -> impl IntoView {
        view! { <div class="toast" role="status">{move || self.0.get().1.map(|words| view! { <p>{words}</p> })}</div> }
    }
}
