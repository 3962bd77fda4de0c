//! This module compares the traffic before and after one use of a switch, to show whether it
//! helped.

use fusebox_api::SwitchUse;
use leptos::prelude::*;

pub fn relief(usage: &SwitchUse) -> AnyView {
    let figure = |[name, before, after]: [String; 3]| view! { <div><dt>{name}</dt><dd>{before}" → "<strong>{after}</strong></dd></div> };
    view! {
        <dl class="relief">{usage.figures().into_iter().map(figure).collect_view()}</dl>
        <p class="dim">{usage.caption()}</p>
    }
    .into_any()
}
