//! This module shows lists of live data. Rows are updated in place, and a table keeps its order
//! while the pointer or the focus is in it, so that a row does not move away from a click.

use std::{collections::HashMap, sync::Arc};

use fusebox_shared::text::grouped;
use leptos::prelude::*;

use super::loaded::{keep_last, selector};
use crate::{browser::watch::Data, derived::Derived, model::order::stable_order};

/// A table with at most this many rows is never folded.
const MAX_UNFOLDED_ROWS: usize = 10;
/// More live rows than this would make the page stutter at each update.
const ROWS_PER_PAGE: usize = 50;

/// Tells a long table to hide the rows that need no attention, and to show the rest one page at a
/// time.
pub struct Fold<T> {
    pub is_quiet: fn(&T) -> bool,
    /// The adjective for the hidden rows, such as "healthy".
    pub word: &'static str,
    pub open: Signal<bool>,
    pub toggle: Callback<()>,
}

impl<T> Fold<T> {
    /// Shows a long table one page at a time, and hides no row.
    pub fn pages_only() -> Self {
        Self {
            is_quiet: |_| false,
            word: "",
            open: true.into(),
            toggle: Callback::new(|()| {}),
        }
    }
}

fn keyed<T: Data>(
    items: Derived<Vec<T>>,
    key: fn(&T) -> String,
    order: Derived<Vec<String>>,
    row: impl Fn(Derived<T>) -> AnyView + Send + Sync + 'static,
) -> AnyView {
    let indexes = selector(items, move |items| indexes(items.iter().map(key).collect()));
    let child = move |id: String| {
        let find = move || items.read().get(*indexes.read().get(&id)?).cloned();
        untrack(|| find().map(|first| row(keep_last(first, find)))).into_any()
    };
    each(order, Arc::new(child))
}

fn indexes(keys: Vec<String>) -> HashMap<String, usize> {
    keys.into_iter().zip(0..).collect()
}

/// This is separate from the generic `keyed`, so that it is compiled only once.
fn each(
    order: Derived<Vec<String>>,
    child: Arc<dyn Fn(String) -> AnyView + Send + Sync>,
) -> AnyView {
    view! { <For each=move || order.get() key=String::clone children=move |id| child(id) /> }
        .into_any()
}

pub fn rows<T: Data>(
    items: Derived<Vec<T>>,
    key: fn(&T) -> String,
    row: impl Fn(Derived<T>) -> AnyView + Send + Sync + 'static,
) -> AnyView {
    keyed(items, key, keys(items, key), row)
}

/// Tracks whether the pointer or the focus is in a list.
#[derive(Clone, Copy)]
struct Attention {
    pointed: RwSignal<bool>,
    focused: RwSignal<bool>,
}

impl Attention {
    fn new() -> Self {
        Self {
            pointed: RwSignal::new(false),
            focused: RwSignal::new(false),
        }
    }

    /// Returns the order to show. It is `wanted`, except while the user is in the list.
    fn order(
        self,
        wanted: Derived<Vec<String>>,
        existing: Derived<Vec<String>>,
    ) -> Derived<Vec<String>> {
        Derived::new(move |shown: Option<&Vec<String>>| {
            let wanted = wanted.get();
            match shown.filter(|_| self.pointed.get() || self.focused.get()) {
                Some(shown) => stable_order(shown, &wanted, &existing.read()),
                None => wanted,
            }
        })
    }
}

fn keys<T: Data>(items: Derived<Vec<T>>, key: fn(&T) -> String) -> Derived<Vec<String>> {
    selector(items, move |items| items.iter().map(key).collect())
}

/// Works like [`rows`], but keeps their order while the pointer or the focus is among them.
pub fn steady_rows<T: Data>(
    items: Derived<Vec<T>>,
    key: fn(&T) -> String,
    row: impl Fn(Derived<T>) -> AnyView + Send + Sync + 'static,
) -> AnyView {
    let attention @ Attention { pointed, focused } = Attention::new();
    let wanted = keys(items, key);
    view! {
        <div
            on:pointerenter=move |_| pointed.set(true)
            on:pointerleave=move |_| pointed.set(false)
            on:focusin=move |_| focused.set(true)
            on:focusout=move |_| focused.set(false)
        >
            {keyed(items, key, attention.order(wanted, wanted), row)}
        </div>
    }
    .into_any()
}

/// Shows a table. A heading that starts with `>` is aligned right. On a phone, each cell shows its
/// `data-label` in place of the heading.
pub fn table<T: Data>(
    headings: &'static [&'static str],
    items: Derived<Vec<T>>,
    key: fn(&T) -> String,
    fold: Option<Fold<T>>,
    row: impl Fn(Derived<T>) -> AnyView + Send + Sync + 'static,
) -> AnyView {
    let attention @ Attention { pointed, focused } = Attention::new();
    let folding = fold.as_ref().map(|fold| (fold.is_quiet, fold.open));
    let unfolded = selector(items, move |items| {
        let hidden = folding.filter(|(_, open)| items.len() > MAX_UNFOLDED_ROWS && !open.get());
        let wanted = items
            .iter()
            .filter(|item| hidden.is_none_or(|(is_quiet, _)| !is_quiet(item)));
        wanted.map(key).collect()
    });
    let (wanted, pager) = if folding.is_some() {
        pages(unfolded)
    } else {
        (unfolded, ().into_any())
    };
    let order = attention.order(wanted, keys(items, key));
    let heading = |words: &'static &'static str| {
        view! { <th scope="col" class:figure=words.starts_with('>')>{words.trim_start_matches('>')}</th> }
    };
    view! {
        <table
            on:pointerenter=move |_| pointed.set(true)
            on:pointerleave=move |_| pointed.set(false)
            on:focusin=move |_| focused.set(true)
            on:focusout=move |_| focused.set(false)
        >
            <thead><tr>{headings.iter().map(heading).collect_view()}</tr></thead>
            <tbody>{keyed(items, key, order, row)}</tbody>
        </table>
        {pager}
        {fold.map(|fold| fold_button(items, fold))}
    }
    .into_any()
}

/// Returns the keys of the current page, and the buttons that change the page.
fn pages(keys: Derived<Vec<String>>) -> (Derived<Vec<String>>, AnyView) {
    let asked = RwSignal::new(0);
    let length = selector(keys, Vec::len);
    let first = move || {
        asked
            .get()
            .min(length.get().saturating_sub(1) / ROWS_PER_PAGE * ROWS_PER_PAGE)
    };
    let last = move || length.get().min(first() + ROWS_PER_PAGE);
    let buttons = move || {
        view! {
            <div class="key turner">
                <button type="button" disabled={move || first() == 0} on:click=move |_| asked.set(first().saturating_sub(ROWS_PER_PAGE))>"Previous"</button>
                <button type="button" disabled={move || last() == length.get()} on:click=move |_| asked.set(last())>"Next"</button>
                <span class="dim">{move || format!("{} to {} of {}", first() + 1, last(), grouped(length.get() as u64))}</span>
            </div>
        }
    };
    let is_long = selector(length, |length| *length > ROWS_PER_PAGE);
    (
        selector(keys, move |keys| keys[first()..last()].to_vec()),
        (move || is_long.get().then(buttons)).into_any(),
    )
}

fn fold_button<T: Data>(items: Derived<Vec<T>>, fold: Fold<T>) -> AnyView {
    let Fold {
        is_quiet,
        word,
        open,
        toggle,
    } = fold;
    let quiet = move || items.with(|items| items.iter().filter(|item| is_quiet(item)).count());
    let label = move || {
        format!(
            "{} {} {word}",
            if open.get() { "Hide" } else { "Show" },
            grouped(quiet() as u64)
        )
    };
    let foldable = move || items.with(Vec::len) > MAX_UNFOLDED_ROWS && quiet() > 0;
    view! {
        <Show when=foldable>
            <button type="button" class="fold" on:click=move |_| toggle.run(())>{label}</button>
        </Show>
    }
    .into_any()
}
