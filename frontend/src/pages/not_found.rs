//! This page is shown at an address that leads nowhere.

use leptos::prelude::*;

use crate::components::Heading;

#[component]
pub fn NotFound() -> impl IntoView {
    view! {
        <Heading title="No such page" />
        <p>"Nothing is at this address. "<a href="/">"See the services"</a>"."</p>
    }
}
