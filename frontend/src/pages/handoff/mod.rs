//! This page shows the handoff of the current shift, which can be annotated and accepted, or an
//! accepted handoff as it was at the time.

mod accept;
mod choices;
mod earlier;
mod item;
mod notes;

use fusebox_api::{HandedOverride, Handoff, links};
use fusebox_shared::Name;
use leptos::prelude::*;
use leptos_router::hooks::use_params_map;

use self::{accept::Review, choices::KeptChoices, earlier::earlier, item::item};
use crate::{
    browser::{
        address::Address,
        api::PREFIX,
        environment::EnvironmentContext,
        local_time,
        session::SessionContext,
        watch::{Refresh, Watched, watch},
    },
    components::{Heading, Ownership, Select, empty, loaded, options, rows, section, selector},
    derived::Derived,
    model::{clock, order::names, url::Query},
};

const SHIFTS: [&str; 4] = ["8h", "12h", "24h", "7d"];
/// This value in the address chooses the handoff of the whole environment.
const ALL_TEAMS: &str = "*";

/// Names a handoff in the browser's storage, so that each team's choices and notes are kept apart.
fn storage_key(environment: &Name, team: Option<&Name>) -> String {
    team.map_or(environment.to_string(), |team| {
        format!("{environment}/{team}")
    })
}

/// Lets the user choose whose handoff to read, if the environment has teams.
fn team_select(team: Option<&Name>, address: Address) -> AnyView {
    let services = EnvironmentContext::from_context().services.value;
    let choices = Derived::new(move |_| {
        let services = services.read();
        let teams = names(
            services
                .iter()
                .flatten()
                .filter_map(|service| service.team.as_deref()),
        );
        Vec::from_iter(
            [(ALL_TEAMS.to_owned(), "all teams".to_owned())]
                .into_iter()
                .chain(options(teams)),
        )
    });
    let value = team.map_or(ALL_TEAMS.into(), Name::to_string);
    let has_teams = selector(choices, |choices| choices.len() > 1);
    let select = move || {
        has_teams.get().then(|| view! {
            <span class="screen"><Select label="Team" options=choices value=value.clone() choose=move |team: String| address.set("team", &team) /></span>
        })
    };
    select.into_any()
}

#[component]
pub fn HandoffPage() -> impl IntoView {
    let context = EnvironmentContext::from_context();
    let address = Address::from_context();
    let parameters = use_params_map();
    let number = Derived::new(move |_| {
        parameters
            .read()
            .get("number")
            .map(|text| text.parse::<u64>().unwrap_or(0))
    });
    let auth = SessionContext::from_context();
    // A member of a team reads that team's handoff, unless they choose another.
    let team = Derived::new(move |_| match address.get("team") {
        chosen if chosen.is_empty() => auth
            .session()?
            .teams(&context.environment.read())
            .into_iter()
            .next(),
        chosen => chosen.parse::<Name>().ok(),
    });
    move || {
        let environment = context.environment.get();
        let number = number.get();
        let path = StoredValue::new(links::handoff(&environment, number));
        let team = team.get().filter(|_| number.is_none());
        let choices = KeptChoices::new(&storage_key(&environment, team.as_ref()), address);
        let team = StoredValue::new(team.map(|team| team.to_string()).unwrap_or_default());
        let with_shift = move |ending: &str| {
            let query = match number {
                Some(_) => Query::default(),
                None => Query::default()
                    .with("shift", &choices.shift.read())
                    .with("team", &team.read_value()),
            };
            query.at(&(path.get_value() + ending))
        };
        let every = match number {
            Some(_) => Refresh::AfterChange,
            None => Refresh::AfterHistorySave,
        };
        let report = without_blank(watch(every, move || with_shift("")));
        loaded(report, move |handoff| {
            let export = Derived::new(move |_| format!("{PREFIX}{}", with_shift("/markdown")));
            page(handoff, choices, export)
        })
    }
}

/// Keeps the last report on the page while one for another length of shift is fetched. The page
/// would otherwise be built again, and lose the focus and its record of what has been read.
fn without_blank(fetched: Watched<Handoff>) -> Watched<Handoff> {
    let value = RwSignal::new(None);
    Effect::new(move || {
        let report = fetched.value.get();
        let failure = fetched.failure.get();
        if report.is_some() || failure.is_some_and(|failure| failure.is_final()) {
            value.set(report);
        }
    });
    Watched { value, ..fetched }
}

fn page(handoff: Derived<Handoff>, choices: KeptChoices, export: Derived<String>) -> AnyView {
    let address = Address::from_context();
    let Handoff {
        environment,
        team,
        accepted,
        ..
    } = handoff.get();
    provide_context(Ownership::Team(team.clone()));
    let subject = team.as_ref().map_or(environment.to_string(), |team| {
        format!("team {team} in {environment}")
    });
    let review = accepted.is_none().then(|| Review::new(handoff, choices));
    let title = accepted
        .as_ref()
        .map_or(format!("Handoff of {subject}"), |accepted| {
            format!("Handoff {} of {subject}", accepted.number)
        });
    let period = move || {
        let handoff = handoff.read();
        let day = |time| local_time::date_time(time).dated();
        let by = handoff
            .accepted
            .as_ref()
            .map(|accepted| format!(" Accepted by {}.", accepted.source.label()))
            .unwrap_or_default();
        let zone = clock::zone(local_time::minutes_east(handoff.until));
        let [from, until] = [handoff.from, handoff.until].map(day);
        format!("{from} to {until}. Times are {zone}.{by}")
    };
    let choose = move |shift: String| {
        address.set("shift", &shift);
        choices.change(handoff.read().follows, |choices| {
            choices.shift = Some(shift)
        });
    };
    let overrides = review.map_or_else(
        || selector(handoff, |handoff| handoff.overrides.clone()),
        |review| review.overrides,
    );
    let handed = move |handed: Derived<HandedOverride>| {
        let outcome = handed.get().outcome;
        let side = review.map_or_else(
            || view! { <strong>{outcome}</strong> }.into_any(),
            |review| review.choices(handed),
        );
        item(selector(handed, |handed| handed.item.clone()), side)
    };
    let overrides = (
        review.map(Review::age),
        rows(overrides, |handed| handed.id.clone(), handed),
        move || {
            overrides
                .read()
                .is_empty()
                .then(|| empty(handoff.read().without_overrides()))
        },
    );
    let is_current = review.is_some();
    let list = move |place: usize| {
        let (title, _, none) = handoff
            .read_untracked()
            .sections()
            .map(|(title, _, none)| (title, (), none))[place];
        let items = selector(handoff, move |handoff| {
            Vec::from_iter((0..).zip(handoff.sections()[place].1.to_vec()))
        });
        let row = move |entry: Derived<(u32, _)>| {
            let own = selector(entry, |(_, item)| Clone::clone(item));
            item(
                own,
                is_current.then(|| item::acknowledge_button(own)).into_any(),
            )
        };
        section(
            title,
            (
                rows(items, |(place, _)| place.to_string(), row),
                move || items.read().is_empty().then(|| empty(none)),
            )
                .into_any(),
        )
    };
    let gaps = selector(handoff, |handoff| handoff.gaps.clone());
    view! {
        <div class="reading handoff">
            <div>
                <Heading title>
                    <span class="buttons steps screen">
                        <a class="button" href=move || export.get() download="">"Markdown"</a>
                        <button type="button" on:click=|_| _ = window().print()>"Print"</button>
                    </span>
                </Heading>
                <div class="key">
                    <p class="dim">{period}</p>
                    {is_current.then(|| team_select(team.as_ref(), address))}
                    {review.map(|_| view! { <span class="screen"><Select label="Next shift" options=options(SHIFTS) value=choices.shift choose /></span> })}
                </div>
            </div>
            {section("Overrides", overrides.into_any())}
            {[0, 1, 2, 3].map(list)}
            {move || gaps.get().into_iter().map(|gap| view! { <p class="notice tone-unknown">{gap}</p> }).collect_view()}
            {section("Notes", notes::notes(handoff, review.map(|review| review.note)))}
            <div class="screen">{section("Accepted handoffs", earlier(team))}</div>
            {review.map(Review::bar)}
        </div>
    }
    .into_any()
}
