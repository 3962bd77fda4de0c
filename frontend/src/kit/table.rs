//! Lists whose rows are updated in place, and hold still under the pointer or the focus.

use std::collections::{BTreeMap, BTreeSet};

use fusebox_shared::text::grouped;
use leptos::prelude::*;

use super::loaded::lasting;
use crate::{browser::watch::Data, model::order::steady};

/// A list this short is shown whole.
const FOLD_ABOVE: usize = 10;

/// Folds away the rows of a long table that need no attention.
pub struct Fold<T> {
    pub is_quiet: fn(&T) -> bool,
    /// What the quiet rows are: "normal".
    pub word: &'static str,
    pub open: Signal<bool>,
    pub toggle: Callback<()>,
}

fn keyed<T: Data>(
    items: Memo<Vec<T>>,
    key: fn(&T) -> String,
    order: Memo<Vec<String>>,
    row: impl Fn(Memo<T>) -> AnyView + Clone + Send + 'static,
) -> AnyView {
    let index: Memo<BTreeMap<String, T>> =
        Memo::new(move |_| items.get().into_iter().map(|item| (key(&item), item)).collect());
    let child = move |id: String| {
        let find = move || index.with(|index| index.get(&id).cloned());
        untrack(|| find().map(|first| row(lasting(first, find))))
    };
    view! { <For each=move || order.get() key=String::clone children=child /> }.into_any()
}

pub fn rows<T: Data>(
    items: Memo<Vec<T>>,
    key: fn(&T) -> String,
    row: impl Fn(Memo<T>) -> AnyView + Clone + Send + 'static,
) -> AnyView {
    keyed(items, key, Memo::new(move |_| items.with(|items| items.iter().map(key).collect())), row)
}

/// A heading that starts with `>` is aligned right. On a phone, each cell shows its `data-label`.
pub fn table<T: Data>(
    headings: &'static [&'static str],
    items: Memo<Vec<T>>,
    key: fn(&T) -> String,
    fold: Option<Fold<T>>,
    row: impl Fn(Memo<T>) -> AnyView + Clone + Send + 'static,
) -> AnyView {
    let (pointed, focused) = (RwSignal::new(false), RwSignal::new(false));
    let folding = fold.as_ref().map(|fold| (fold.is_quiet, fold.open));
    let order = Memo::new(move |shown: Option<&Vec<String>>| {
        let items = items.read();
        let hidden = folding.filter(|(_, open)| items.len() > FOLD_ABOVE && !open.get());
        let wanted = items.iter().filter(|item| hidden.is_none_or(|(is_quiet, _)| !is_quiet(item)));
        let wanted: Vec<_> = wanted.map(key).collect();
        match shown.filter(|_| pointed.get() || focused.get()) {
            Some(shown) => {
                let existing: BTreeSet<_> = items.iter().map(key).collect();
                steady(shown, &wanted, |id| existing.contains(id))
            }
            None => wanted,
        }
    });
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
        {fold.map(|fold| fold_button(items, fold))}
    }
    .into_any()
}

fn fold_button<T: Data>(items: Memo<Vec<T>>, fold: Fold<T>) -> AnyView {
    let Fold { is_quiet, word, open, toggle } = fold;
    let quiet = move || items.with(|items| items.iter().filter(|item| is_quiet(item)).count());
    let label =
        move || format!("{} {} {word}", if open.get() { "Hide" } else { "Show" }, grouped(quiet() as u64));
    let foldable = move || items.with(Vec::len) > FOLD_ABOVE && quiet() > 0;
    view! {
        <Show when=foldable>
            <button type="button" class="fold" on:click=move |_| toggle.run(())>{label}</button>
        </Show>
    }
    .into_any()
}
