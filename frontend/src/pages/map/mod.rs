//! This page shows the calls between the environment's services, as a map and as a table, below the
//! incidents that run along them.

mod failing;

use fusebox_api::ServiceSummary;
use fusebox_api::{Edge, ServiceState, links};
use fusebox_shared::text::count;
use fusebox_shared::{Name, text::grouped};
use leptos::prelude::*;

use super::{
    incidents::{incident_cards, incidents_of},
    service::{SHARES, call_figure_key, call_figures},
};
use crate::model::order::names;
use crate::{
    browser::{
        address::Address,
        environment::EnvironmentContext,
        watch::{Refresh, watch_all},
    },
    components::{Badge, Heading, Select, badge, loaded, options, paths, percent, selector, table},
    derived::Derived,
    model::{
        map::{self, Layout},
        order::sorted,
        tone::StatusLabel,
        url::Query,
    },
};

const HEADINGS: &[&str] = &[
    "Call",
    "Breakers",
    ">Calls/s",
    ">Failed",
    ">Rejected",
    ">Retries",
    ">Fallback",
];
const ROW_REM: f64 = 5.5;
/// A node's width, as a fraction of a column's width.
const NODE: f64 = 0.42;
/// Where a call's label is on its curve. It is past the middle, because two curves that cross meet
/// there.
const LABEL: (f64, f64) = (0.59, 0.68);

#[component]
pub fn Map() -> impl IntoView {
    let context = EnvironmentContext::from_context();
    let address = Address::from_context();
    let edges = watch_all::<Edge>(Refresh::EveryEvent, move || {
        format!("{}/calls", links::environment(&context.environment.get()))
    });
    let choices = Signal::derive(move || {
        [(String::new(), "all services".to_owned())]
            .into_iter()
            .chain(options(context.service_names()))
            .collect::<Vec<_>>()
    });
    let focus = Derived::new(move |_| address.get("service"));
    let team = Derived::new(move |_| address.get("team"));
    let teams = Derived::new(move |_| {
        let services = context.services.value.read();
        let teams = names(
            services
                .iter()
                .flatten()
                .filter_map(|service| service.team.as_deref()),
        );
        [(String::new(), "all teams".to_owned())]
            .into_iter()
            .chain(options(teams))
            .collect::<Vec<_>>()
    });
    let has_teams = selector(teams, |teams| teams.len() > 1);
    let choose_team =
        move |name: String| address.change(|query| query.with("team", &name).with("service", ""));
    view! {
        <Heading title="Dependency map">
            <div class="key">
                {move || has_teams.get().then(|| view! { <Select label="Team" options=teams value=team choose=choose_team /> })}
                <Select label="Calls of" options=choices value=focus choose=move |name: String| address.change(|query| query.with("service", &name).with("team", "")) />
            </div>
        </Heading>
        {loaded(edges, move |edges| page(edges, focus, team))}
    }
}

/// What the map needs to know of a service.
#[derive(Clone, PartialEq)]
struct Place {
    name: Name,
    team: Option<Name>,
    state: ServiceState,
}

fn teams_of(places: &[Place]) -> map::Teams<'_> {
    places
        .iter()
        .filter_map(|place| Some((place.name.as_str(), place.team.as_deref()?)))
        .collect()
}

/// Links to the map with `key`, which is `team` or `service`, in focus.
fn focus_link(environment: &Name, key: &str, name: &str) -> String {
    Query::default()
        .with(key, name)
        .at(&format!("{}/map", links::environment(environment)))
}

fn link(environment: &Name, edge: &Edge) -> String {
    if let Some(team) = map::team_of_node(&edge.service) {
        return focus_link(environment, "team", team);
    }
    Query::default()
        .with("dependency", &edge.dependency)
        .at(&links::service(environment, &edge.service))
}

fn page(all: Derived<Vec<Edge>>, focus: Derived<String>, team: Derived<String>) -> AnyView {
    let context = EnvironmentContext::from_context();
    let places = Derived::new(move |_| {
        let services = context.services.value.read();
        let place = |service: &ServiceSummary| Place {
            name: service.name.clone(),
            team: service.team.clone(),
            state: service.state,
        };
        Vec::from_iter(services.iter().flatten().map(place))
    });
    let of_team =
        Derived::new(move |_| map::of_team(&all.read(), &teams_of(&places.read()), &team.read()));
    let choose =
        move |edges: &[Edge]| Vec::from_iter(map::chosen(edges, &focus.get()).into_iter().cloned());
    let drawn = Derived::new(move |_| choose(&of_team.read()));
    let lines = Derived::new(move |_| {
        if focus.read().is_empty() {
            choose(&map::by_team(
                of_team.get(),
                &teams_of(&places.read()),
                &team.read(),
            ))
        } else {
            drawn.get()
        }
    });
    let is_grouped = selector(lines, |lines| {
        lines.iter().any(|line| {
            map::team_of_node(&line.service)
                .or(map::team_of_node(&line.callee))
                .is_some()
        })
    });
    let caption = move || {
        match (drawn.with(Vec::len), all.with(Vec::len)) {
        (0, _) => {
            "No calls are declared or reported. Name a service's dependencies in its policy, or scrape it."
                .into()
        }
        (shown, all) if is_grouped.get() => { format!("There are {} calls, so a team is drawn as one box, and a line shows the worst call between two. Choose a team or a service to see more. The table lists {shown}.", grouped(all as u64)) }
(shown, all) if shown < all => {
            format!("{shown} of {} calls are drawn. Choose a service to see its own.", grouped(all as u64))
        }
        _ => format!("Each line is labelled with its breakers, and with how many attempts are made for each call, such as 1.04×. {SHARES}"),
    }
    };
    let row = move |edge: Derived<Edge>| {
        let first = edge.get();
        view! {
            <tr>
                <th scope="row"><a href=link(&context.environment.get(), &first)>{format!("{} → {}", first.service, first.dependency)}</a></th>
                <td class="whole"><Badge look=selector(edge, |edge| edge.into()) /></td>
                {call_figures(selector(edge, |edge| edge.calls))}
            </tr>
        }
        .into_any()
    };
    view! {
        <div class="stack">
            {failing::callees(all, focus)}
            {incident_cards(incidents_of(None))}
            <p class="dim">{caption}</p>
            <Show when=move || drawn.with(|edges| !edges.is_empty())>
                <div class="panel map">{move || picture(&context.environment.get(), &lines.read(), &places.read())}</div>
                <div class="panel edges">{table(HEADINGS, selector(drawn, |edges| sorted(edges.clone(), |edge| !map::is_troubled(edge))), |edge| format!("{} {}", edge.service, edge.dependency), None, row)}</div>
                {call_figure_key()}
            </Show>
        </div>
    }
    .into_any()
}

fn picture(environment: &Name, edges: &[Edge], places: &[Place]) -> AnyView {
    let layout = map::lay_out(&Vec::from_iter(edges));
    let Layout {
        ref nodes,
        columns,
        rows,
    } = layout;
    let width = 100.0 / (columns as f64 - 1.0 + NODE).max(2.0);
    let corner = |name: &str| {
        layout.place(name).map_or((0.0, 0.0), |(x, y)| {
            (x as f64 * width, (y + 0.5) * 100.0 / rows as f64)
        })
    };
    let ends = |edge: &Edge| {
        (
            (
                corner(&edge.service).0 + NODE * width,
                corner(&edge.service).1,
            ),
            corner(&edge.callee),
        )
    };
    let line = |edge: &Edge| {
        let ((x, y), (to_x, to_y)) = ends(edge);
        let bend = x.midpoint(to_x);
        (
            StatusLabel::from(edge).tone.class().to_owned(),
            format!("M{x} {y}C{bend} {y} {bend} {to_y} {to_x} {to_y}"),
        )
    };
    // Two operations on one callee share a line, which shows the one that is in trouble.
    let mut lines = sorted(edges, |edge| {
        (&edge.service, &edge.callee, !map::is_troubled(edge))
    });
    lines.dedup_by_key(|edge| (&edge.service, &edge.callee));
    let worst_first = sorted(lines, |edge| !map::is_troubled(edge));
    let label = |edge: &&Edge| {
        let ((x, y), (to_x, to_y)) = ends(edge);
        let amplified = edge.calls.and_then(|calls| calls.amplification());
        view! {
            <a class="label" href=link(environment, edge) style:left=percent(x + (to_x - x) * LABEL.0) style:top=percent(y + (to_y - y) * LABEL.1)>
                {badge(*edge)}{amplified.map(|times| view! { <span class="dim">{format!(" · {times}")}</span> })}
            </a>
        }
    };
    let node = |(name, ..): &(String, usize, f64)| {
        let (x, y) = corner(name);
        let (title, page, status) = if let Some(team) = map::team_of_node(name) {
            let own = places
                .iter()
                .filter(|place| place.team.as_deref() == Some(team));
            let worst = own.clone().map(|place| place.state).min().map(badge);
            (
                format!("Team {team}, {}", count(own.count() as u64, "service")),
                Some(focus_link(environment, "team", team)),
                worst.into_any(),
            )
        } else if let Some(place) = places.iter().find(|place| place.name.as_str() == name) {
            (
                name.clone(),
                Some(links::service(environment, &place.name)),
                badge(place.state),
            )
        } else {
            (
                name.clone(),
                Some(focus_link(environment, "service", name)),
                view! { <span class="dim outside">"outside Fusebox"</span> }.into_any(),
            )
        };
        view! {
            <a class="node" href=page title=title.clone() style:left=percent(x) style:top=percent(y) style:width=percent(NODE * width)>
                <strong>{title.clone()}</strong>{status}
            </a>
        }
    };
    view! {
        <div style:height=format!("{}rem", rows as f64 * ROW_REM)>
            {paths(worst_first.iter().rev().map(|edge| line(edge)))}
            {worst_first.iter().rev().map(label).collect_view()}
            {nodes.iter().map(node).collect_view()}
        </div>
    }
    .into_any()
}
