//! The traffic before and after one use of a switch.

use fusebox_api::SwitchUse;
use leptos::prelude::*;

pub fn relief(it: &SwitchUse) -> AnyView {
    let figure = |[name, before, after]: [String; 3]| view! { <div><dt>{name}</dt><dd>{before}" → "<strong>{after}</strong></dd></div> };
    view! {
        <dl class="relief">{it.figures().into_iter().map(figure).collect_view()}</dl>
        <p class="dim">{it.caption()}</p>
    }
    .into_any()
}
