//! Writes the note beside a field of the form. It says what the value works out to, or how it
//! compares with recent traffic, so that a user does not have to choose a number blindly.

use fusebox_api::{Flow, Observed};
use fusebox_shared::{
    quantity::{Rate, Ratio, duration},
    text::{count, figure, share},
};

use super::form::Section;

fn latency(flow: &Flow, limit: &str) -> Option<String> {
    let [p50, p99] = [flow.percentile(0.5)?, flow.percentile(0.99)?].map(figure);
    let slower = duration(limit)
        .map(|limit| flow.slower_than(limit))
        .ok()
        .filter(|slower| *slower > 0);
    let over = slower.map(|slower| {
        format!(
            " {} took longer than this.",
            share(slower, flow.sample_count())
        )
    });
    Some(format!(
        "Recently, 99% took up to {p99} ms, and half up to {p50} ms.{}",
        over.unwrap_or_default()
    ))
}

fn rate(flow: &Flow) -> String {
    format!("Observed {}/s on each instance.", figure(flow.per_instance))
}

/// Returns the note for one field. `keys` lead from the section to the field, and `value` is what
/// was typed, or else the default. `is_for_fleet` says whether its block has `scope: fleet`.
pub fn note(
    section: Section<'_>,
    keys: &[&str],
    value: &str,
    is_for_fleet: bool,
    observed: Option<&Observed>,
) -> Option<String> {
    let flow = observed.and_then(|observed| match (section.part.key, section.name) {
        ("dependencies", Some(name)) => observed.dependencies.get(name),
        _ => observed.requests.as_ref(),
    });
    let no_traffic = if observed.is_some() {
        "No traffic in the last 10 min."
    } else {
        "Its traffic is not known."
    };
    let or_no_traffic = |note: Option<String>| note.unwrap_or(no_traffic.into());
    Some(match keys {
        ["timeout" | "deadline" | "under"] | ["breaker", "slow_call"] | ["hedge", "after"] => {
            or_no_traffic(flow.and_then(|flow| latency(flow, value)))
        }
        [.., "max_concurrent"] => or_no_traffic(flow.map(|flow| {
            format!(
                "{} About {} are in progress at once.",
                rate(flow),
                figure(flow.in_flight())
            )
        })),
        ["rate_limit", "rate"] => {
            let fleet = observed
                .map(|traffic| traffic.instances)
                .filter(|instances| *instances > 0)
                .zip(value.parse::<Rate>().ok());
            let total = fleet.map(|(instances, rate)| {
                let counted = count(instances, "instance");
                if is_for_fleet {
                    let each = figure(rate.per_second() / f64::from(instances));
                    return format!(" With {counted}, an even share is {each}/s.");
                }
                let total = figure(rate.per_second() * f64::from(instances));
                format!(" With {counted}, this allows {total}/s in all.")
            });
            or_no_traffic(flow.map(rate)) + &total.unwrap_or_default()
        }
        ["retry", "max_attempts"] => match value.parse::<u32>().ok()? {
            0 => return None,
            1 => "1 attempt = no retries".into(),
            2 => "2 attempts = 1 original + 1 retry".into(),
            attempts => format!(
                "{attempts} attempts = 1 original + {} retries",
                attempts - 1
            ),
        },
        ["retry", "budget", "ratio"] => {
            let percent =
                Some(value.parse::<Ratio>().ok()?.percent()).filter(|percent| *percent > 0.0)?;
            format!("{} successes pay for 1 retry", figure(100.0 / percent))
        }
        ["target"] => {
            let percent =
                Some(value.parse::<Ratio>().ok()?.percent()).filter(|percent| *percent < 100.0)?;
            format!(
                "1 request in {} may be bad",
                figure(100.0 / (100.0 - percent))
            )
        }
        _ => return None,
    })
}
