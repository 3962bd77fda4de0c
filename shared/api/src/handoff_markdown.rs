//! Renders a handoff as Markdown, to be pasted into a chat or a ticket. Text that people typed is
//! escaped, so that it can never become a link, an image or other markup.

use fusebox_shared::Time;

use crate::{
    Handoff, Item,
    markdown::{escaped, quote},
};

fn format_time(time: Time) -> String {
    time.to_string()
        .get(..16)
        .unwrap_or_default()
        .replace('T', " ")
}

fn list_item(item: &Item, outcome: Option<&str>, environment: &str, url: &str) -> String {
    let at = item
        .at
        .map(|at| format!("{} ", format_time(at)))
        .unwrap_or_default();
    let place = escaped(item.service.as_deref().unwrap_or(environment));
    let outcome = outcome
        .map(|outcome| format!(" **{}**", escaped(outcome)))
        .unwrap_or_default();
    let mut text = format!(
        "- {at}**{}** [{place}]({url}{}): {}{outcome}\n",
        item.matter.title(),
        item.link,
        escaped(&item.words)
    );
    if let Some(reason) = &item.reason {
        text += &quote(reason, "  ");
    }
    for event in &item.events {
        text += &format!("  - {} {}\n", format_time(event.at), escaped(&event.words));
    }
    text
}

/// Renders the whole report. `url` is the address of the dashboard, for links.
pub fn of(handoff: &Handoff, url: &str) -> String {
    let Handoff {
        environment,
        from,
        until,
        horizon,
        ..
    } = handoff;
    let status = match &handoff.accepted {
        Some(acceptance) => {
            let link = crate::links::handoff(environment, Some(acceptance.number));
            format!(
                "Accepted by {} as [handoff {}]({url}{link}).",
                escaped(&acceptance.source.label()),
                acceptance.number
            )
        }
        None => "Not accepted yet.".into(),
    };
    let [from, until, horizon] = [from, until, horizon].map(|time| format_time(*time));
    let subject = match &handoff.team {
        Some(team) => format!("team {team} in {environment}"),
        None => environment.to_string(),
    };
    let mut text = format!(
        "# Handoff of {}\n\nFrom {from} to {until}, looking ahead to {horizon}. Times are UTC. {status}\n",
        escaped(&subject)
    );
    let mut section = |title: &str, body: String, if_empty: &str| {
        text += &format!(
            "\n## {title}\n\n{}\n",
            if body.is_empty() {
                if_empty
            } else {
                body.trim_end_matches('\n')
            }
        );
    };
    section(
        "Overrides",
        handoff
            .overrides
            .iter()
            .map(|handed| list_item(&handed.item, handed.outcome.as_deref(), environment, url))
            .collect(),
        handoff.without_overrides(),
    );
    for (title, items, if_empty) in handoff.sections() {
        section(
            title,
            items
                .iter()
                .map(|item| list_item(item, None, environment, url))
                .collect(),
            if_empty,
        );
    }
    let notes = handoff.notes.iter().map(|note| {
        format!(
            "From {}, at {}:\n\n{}\n",
            escaped(&note.source.label()),
            format_time(note.at),
            quote(&note.text, "")
        )
    });
    section("Notes", notes.collect(), "No note was written.");
    if !handoff.gaps.is_empty() {
        section(
            "What this report does not know",
            handoff
                .gaps
                .iter()
                .map(|gap| format!("- {}\n", escaped(gap)))
                .collect(),
            "",
        );
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use pulldown_cmark::{Event, Options, Parser, Tag};

    use super::quote;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, failure_persistence: None, ..Default::default() })]

        #[test]
        fn whatever_is_typed_renders_as_that_text(typed in "(-|=|\\+|1\\.|2\\)|    |\t|\n|```|<b>|&lt;|!\\[a\\]\\(b\\)|http://a|:-|\\||[ -~é]){0,12}") {
            let (markdown, mut rendered) = (quote(&typed, ""), String::new());
            for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_MATH | Options::ENABLE_GFM) {
                match event {
                    Event::Text(text) => rendered += &text,
                    Event::Start(Tag::BlockQuote(None) | Tag::Paragraph) | Event::End(_) | Event::HardBreak => rendered += " ",
                    markup => panic!("{markdown:?} has {markup:?}"),
                }
            }
            prop_assert!(rendered.split_whitespace().eq(typed.split_whitespace()), "{markdown:?} gave {rendered:?}");
        }
    }
}
