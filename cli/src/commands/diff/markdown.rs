//! Renders a preview as a comment on a pull request. All text from the policies is escaped.

use fusebox_api::{PlannedChange, Preview, markdown::escaped};
use fusebox_shared::text::{count, truncate};

use super::Rehearsed;

/// GitHub refuses a comment of over 65,536 characters. Each list stops when it has passed its share.
const MAX_FINDINGS_BYTES: usize = 10_000;
const MAX_BYTES: usize = 45_000;
const MAX_FIELDS: usize = 40;
const MAX_VALUE_CHARS: usize = 60;

pub(super) fn of(preview: &Preview, rehearsed: &[Rehearsed], environment: &str) -> String {
    let mut text = format!("## Fusebox\n\n{}\n", escaped(&preview.summary(environment)));
    let findings: Vec<String> = preview
        .new_findings()
        .map(|finding| format!("- {}\n", escaped(&finding.to_string())))
        .collect();
    if !findings.is_empty() {
        text += "\n### New lint findings\n\n";
        add_within(&mut text, &findings, MAX_FINDINGS_BYTES, "more finding");
    }
    let services: Vec<String> = preview
        .services
        .iter()
        .map(|planned| section(planned, rehearsed))
        .collect();
    add_within(&mut text, &services, MAX_BYTES, "more service");
    text
}

/// Adds `parts` until the text has `max_bytes`, and then says how many are left out.
fn add_within(text: &mut String, parts: &[String], max_bytes: usize, noun: &str) {
    for (index, part) in parts.iter().enumerate() {
        if text.len() > max_bytes {
            *text += &format!(
                "\nThis leaves out {}. Run `fusebox diff` to see everything.\n",
                count((parts.len() - index) as u64, noun)
            );
            return;
        }
        *text += part;
    }
}

fn section(planned: &PlannedChange, rehearsed: &[Rehearsed]) -> String {
    let mut text = format!(
        "\n### {}\n\n{}\n",
        escaped(&planned.service),
        escaped(&planned.sentence())
    );
    for (label, words) in [
        ("Not now", &planned.obstacle),
        ("Warning", &planned.warning),
    ] {
        if let Some(words) = words {
            text += &format!("\n**{label}:** {}\n", escaped(words));
        }
    }
    if !planned.changes.is_empty() {
        text += "\n| Field | Before | After |\n|---|---|---|\n";
        let cell = |value: &Option<String>| {
            value.as_deref().map_or("–".into(), |value| {
                escaped(&truncate(value, MAX_VALUE_CHARS))
            })
        };
        for change in planned.changes.iter().take(MAX_FIELDS) {
            text += &format!(
                "| {} | {} | {} |\n",
                escaped(&change.field),
                cell(&change.before),
                cell(&change.after)
            );
        }
        if let Some(more @ 1..) = planned.changes.len().checked_sub(MAX_FIELDS) {
            text += &format!("\nThis leaves out {}.\n", count(more as u64, "more field"));
        }
    } else if !planned.text_diff.is_empty() {
        text += "\nNo setting differs. Only its comments or its layout do.\n";
    }
    for Rehearsed {
        verdicts, skipped, ..
    } in rehearsed
        .iter()
        .filter(|one| one.service == planned.service)
    {
        match skipped {
            Some(why) => text += &format!("\nNot rehearsed: {}\n", escaped(why)),
            None => text += "\n| Rehearsal | Verdict |\n|---|---|\n",
        }
        for (scenario, verdict) in verdicts {
            text += &format!("| {scenario} | {} |\n", escaped(verdict));
        }
    }
    text
}
