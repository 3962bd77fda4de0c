//! A handoff as Markdown, in which whatever people typed stays text.

use fusebox_shared::{Time, text::plain};

use crate::{Handoff, Item};

/// One line that renders as `text`, in CommonMark and in GitHub's dialect.
fn escaped(text: &str) -> String {
    let text = plain(text.trim());
    let marker = text.find(|c: char| !c.is_ascii_digit());
    let mut line = String::new();
    for (at, c) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        let begins_a_block = Some(at) == marker && "-+=.)".contains(c);
        let makes_a_link = (c == ':'
            && (after.starts_with(char::is_alphanumeric) || after.starts_with("//")))
            || (c == '.' && before.to_ascii_lowercase().ends_with("www"));
        if begins_a_block || makes_a_link || "\\`*_[]<>#|~&$@".contains(c) {
            line.push('\\');
        }
        line.push(c);
    }
    line
}

fn quote(text: &str, indent: &str) -> String {
    String::from_iter(text.lines().map(|line| format!("{indent}> {}  \n", escaped(line))))
}

fn when(time: Time) -> String {
    time.to_string().get(..16).unwrap_or_default().replace('T', " ")
}

fn entry(item: &Item, outcome: Option<&str>, environment: &str, url: &str) -> String {
    let at = item.at.map(|at| format!("{} ", when(at))).unwrap_or_default();
    let place = escaped(item.service.as_deref().unwrap_or(environment));
    let outcome = outcome.map(|it| format!(" **{}**", escaped(it))).unwrap_or_default();
    let mut text = format!(
        "- {at}**{}** [{place}]({url}{}): {}{outcome}\n",
        item.matter.title(),
        item.link,
        escaped(&item.words)
    );
    text.extend(item.reason.iter().map(|reason| quote(reason, "  ")));
    text.extend(
        item.events.iter().map(|event| format!("  - {} {}\n", when(event.at), escaped(&event.words))),
    );
    text
}

/// `url` is the dashboard's.
pub fn of(handoff: &Handoff, url: &str) -> String {
    let Handoff { environment, from, until, horizon, .. } = handoff;
    let status = match &handoff.accepted {
        Some(it) => {
            let link = crate::links::handoff(environment, Some(it.number));
            format!("Accepted by {} as [handoff {}]({url}{link}).", escaped(&it.source.name), it.number)
        }
        None => "Not accepted yet.".into(),
    };
    let [from, until, horizon] = [from, until, horizon].map(|time| when(*time));
    let mut text = format!(
        "# Handoff of {}\n\nFrom {from} to {until}, looking ahead to {horizon}. Times are UTC. {status}\n",
        escaped(environment)
    );
    let mut section = |title: &str, body: String, none: &str| {
        text += &format!(
            "\n## {title}\n\n{}\n",
            if body.is_empty() { none } else { body.trim_end_matches('\n') }
        );
    };
    section(
        "Overrides",
        handoff.overrides.iter().map(|it| entry(&it.item, it.outcome.as_deref(), environment, url)).collect(),
        handoff.without_overrides(),
    );
    for (title, items, none) in handoff.sections() {
        section(title, items.iter().map(|item| entry(item, None, environment, url)).collect(), none);
    }
    let notes = handoff.notes.iter().map(|it| {
        format!("From {}, at {}:\n\n{}\n", escaped(&it.source.name), when(it.at), quote(&it.text, ""))
    });
    section("Notes", notes.collect(), "None was written.");
    if !handoff.gaps.is_empty() {
        section(
            "What this report does not know",
            handoff.gaps.iter().map(|gap| format!("- {}\n", escaped(gap))).collect(),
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
