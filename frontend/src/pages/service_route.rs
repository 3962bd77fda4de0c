//! Several pages are about one service. This module reads which one from the address.

use fusebox_shared::Name;
use leptos::prelude::*;
use leptos_router::hooks::use_params_map;

use super::not_found::NotFound;
use crate::{components::Ownership, derived::Derived};

/// Shows the page of the service that the address names. `page` is given the environment and the
/// service.
pub fn service_route(page: impl Fn(Name, Name) -> AnyView + Send + 'static) -> AnyView {
    let parameters = use_params_map();
    let names = Derived::new(move |_| {
        let name = |key| parameters.read().get(key)?.parse::<Name>().ok();
        name("environment").zip(name("service"))
    });
    let shown = move || match names.get() {
        Some((environment, name)) => untrack(|| {
            provide_context(Ownership::Service(name.clone()));
            page(environment, name)
        }),
        None => view! { <NotFound /> }.into_any(),
    };
    shown.into_any()
}
