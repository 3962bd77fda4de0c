//! This module lets the user choose between local time and UTC. The choice applies to every page.

use leptos::prelude::*;

use super::Select;
use crate::browser::local_time;

#[component]
pub fn ZoneSelect() -> impl IntoView {
    let options = [("local", "Local time"), ("utc", "UTC")]
        .map(|(value, words)| (value.to_owned(), words.to_owned()));
    let value = Signal::derive(|| if local_time::is_utc() { "utc" } else { "local" }.to_owned());
    view! { <Select label="Times" options=options.to_vec() value choose=|zone: String| local_time::set_utc(zone == "utc") /> }
}
