//! A draft is a policy that is being edited. This module says whether it can be saved, and what
//! saving it would do.

use fusebox_api::{CurrentPolicy, Level, RolloutSummary, links, plan::Stages};
use fusebox_authoring::editor::EditorView;
use fusebox_shared::{Name, text::count};
use serde_json::{Value, json};

use super::{
    plan::{WriteRequest, optional},
    tone::{StatusLabel, Tone},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Draft {
    /// The version that the draft was started from, or 0 for a first policy.
    pub based_on: u64,
    /// The text of that version.
    pub base: String,
    pub text: String,
    /// Where the text was copied from, such as "version 3 of staging". It is empty if the text
    /// began as `base`.
    pub origin: String,
    /// The reason that was typed into the save dialog. It is kept with the draft, so that it is
    /// still there after a conflict or an expired session.
    pub reason: String,
    /// The rollout's settings, as the save dialog last had them.
    pub plan: RolloutInput,
}

/// The rollout's settings, as they were typed. Blank fields take their defaults.
#[derive(Clone, Debug, PartialEq)]
pub struct RolloutInput {
    pub stages: String,
    pub bake: String,
    pub min_calls: String,
    pub deadline: String,
}

impl Default for RolloutInput {
    fn default() -> Self {
        Self {
            stages: "1,25%,100%".into(),
            bake: "5m".into(),
            min_calls: "300".into(),
            deadline: String::new(),
        }
    }
}

impl RolloutInput {
    /// Returns the plan as the API takes it.
    fn to_json(&self) -> Result<Value, String> {
        let min_calls = optional(&self.min_calls)
            .map(|typed| typed.parse::<u64>())
            .transpose()
            .map_err(|_| "Minimum calls: write a whole number, such as 300.")?;
        Ok(json!({
            "stages": optional(&self.stages),
            "bake": optional(&self.bake),
            "min_calls": min_calls,
            "deadline": optional(&self.deadline),
        }))
    }
}

impl Draft {
    /// Returns a draft of the version `based_on` that changes nothing yet.
    pub fn unchanged(based_on: u64, base: String) -> Self {
        Self {
            based_on,
            text: base.clone(),
            base,
            origin: String::new(),
            reason: String::new(),
            plan: RolloutInput::default(),
        }
    }

    pub fn of(service: &Name, policy: Option<&CurrentPolicy>) -> Self {
        match policy.and_then(CurrentPolicy::latest) {
            Some(latest) => Self::unchanged(latest.version, latest.text.clone()),
            None => Self::unchanged(0, format!("service: \"{service}\"\n")),
        }
    }

    pub fn is_changed(&self) -> bool {
        self.text != self.base
    }

    /// Says where the draft came from, for the editor's heading.
    pub fn provenance(&self) -> String {
        if !self.origin.is_empty() {
            format!("From {}", self.origin)
        } else if self.based_on == 0 {
            "Its first policy".into()
        } else {
            format!("From version {}", self.based_on)
        }
    }

    pub fn stored(&self) -> String {
        let stored = json!({
            "based_on": self.based_on,
            "base": self.base,
            "text": self.text,
            "origin": self.origin,
            "reason": self.reason,
            "stages": self.plan.stages,
            "bake": self.plan.bake,
            "min_calls": self.plan.min_calls,
            "deadline": self.plan.deadline,
        });
        stored.to_string()
    }

    pub fn from_stored(stored: &str) -> Option<Self> {
        let stored: Value = serde_json::from_str(stored).ok()?;
        let text = |key| stored[key].as_str().map(String::from);
        let usual = RolloutInput::default();
        Some(Self {
            based_on: stored["based_on"].as_u64()?,
            base: text("base")?,
            text: text("text")?,
            origin: text("origin").unwrap_or_default(),
            reason: text("reason").unwrap_or_default(),
            plan: RolloutInput {
                stages: text("stages").unwrap_or(usual.stages),
                bake: text("bake").unwrap_or(usual.bake),
                min_calls: text("min_calls").unwrap_or(usual.min_calls),
                deadline: text("deadline").unwrap_or(usual.deadline),
            },
        })
    }

    /// Returns the first reason why the draft cannot be saved.
    pub fn why_not_savable(
        &self,
        view: &EditorView,
        latest: u64,
        rollout: Option<&RolloutSummary>,
    ) -> Option<String> {
        let reason = if !view.mistakes.is_empty() {
            "Fix the mistakes first.".into()
        } else if latest != self.based_on {
            "The policy has changed since you began. Press Merge into my draft first.".into()
        } else if !self.is_changed() && self.based_on > 0 {
            "Nothing has been changed.".into()
        } else if let Some(rollout) = rollout
            && rollout.canaries > 0
        {
            format!(
                "Version {} is not stable yet. Let its rollout finish, or open it and press Make \
                 stable or Roll back.",
                rollout.version
            )
        } else if view.annotations.iter().any(|annotation| annotation.blocks) {
            "Fix each new error, or waive it with a reason.".into()
        } else {
            return None;
        };
        Some(reason)
    }

    /// Builds the write that saves the draft. If `now` is set, it goes to every instance at once.
    pub fn save(&self, environment: &Name, now: bool) -> Result<WriteRequest, String> {
        let plan = if now {
            Value::Null
        } else {
            self.plan.to_json()?
        };
        let body = json!({
            "files": [{ "name": "draft", "text": self.text }],
            "reason": self.reason,
            "based_on": self.based_on,
            "now": now,
            "rollout": plan,
        });
        Ok(WriteRequest::new(
            "POST",
            format!("{}/policies", links::environment(environment)),
            body,
        ))
    }
}

/// Says how many instances each of the typed stages would reach. The result is empty if the stages
/// cannot be parsed.
pub fn reach(stages: &str, live: u32) -> String {
    let Ok(stages) = optional(stages).map_or(Ok(Stages::default()), |typed| typed.parse()) else {
        return String::new();
    };
    if stages.labels().next().is_some() {
        return format!(
            "It goes out in stages of {}.",
            stages.to_string().replace(',', ", then ")
        );
    }
    let sizes = Vec::from_iter(
        stages
            .ahead(0, 0, live, |_| 0)
            .into_iter()
            .map(|(_, size)| count(size, "instance")),
    );
    if sizes.is_empty() {
        "No instance is live, so it will wait for one.".into()
    } else {
        format!("It goes to {}.", sizes.join(", then "))
    }
}

/// Builds the labels that count what the checker found, such as "2 changes" and "1 warning".
pub fn count_labels(view: &EditorView) -> Vec<StatusLabel> {
    let at = |level| {
        view.annotations
            .iter()
            .filter(|annotation| annotation.level == level && !annotation.waived)
            .count()
    };
    let counts = [
        (view.mistakes.len(), "mistake", Tone::Failing),
        (view.changes.len(), "change", Tone::Progress),
        (at(Level::Error), "error", Tone::Failing),
        (at(Level::Warning), "warning", Tone::Degraded),
    ];
    counts
        .into_iter()
        .filter(|(number, ..)| *number > 0)
        .map(|(n, noun, tone)| tone.label(count(n as u64, noun)))
        .collect()
}

/// Returns where a line of `text` begins and ends, in UTF-16 units, as a browser counts. Lines
/// count from 1.
pub fn line_span(text: &str, line: u64) -> (u32, u32) {
    let mut lengths = text.lines().map(|line| line.encode_utf16().count() as u32);
    let start = lengths
        .by_ref()
        .take(line.saturating_sub(1) as usize)
        .map(|length| length + 1)
        .sum();
    (start, start + lengths.next().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited() -> Draft {
        Draft {
            text: "service: a\nowner: \"é\"\n".into(),
            ..Draft::unchanged(3, "service: a\n".into())
        }
    }

    #[test]
    fn a_draft_that_a_browser_has_kept_opens_whole() {
        let kept = r#"{"base":"service: a\n","based_on":3,"text":"service: a\nowner: \"é\"\n"}"#;
        assert_eq!(
            [kept, &edited().stored()].map(Draft::from_stored),
            [Some(edited()), Some(edited())]
        );
    }

    #[test]
    fn what_was_typed_into_the_save_dialog_is_kept_with_the_draft() {
        let mut draft = edited();
        draft.reason = "Why".into();
        draft.plan.bake = "1h".into();
        draft.plan.stages.clear();
        assert_eq!(Draft::from_stored(&draft.stored()), Some(draft));
    }

    #[test]
    fn a_draft_that_waits_for_a_rollout_names_buttons_that_exist() {
        let rollout = RolloutSummary {
            version: 3,
            state: fusebox_api::RolloutState::Paused,
            canaries: 1,
        };
        let why = edited().why_not_savable(&EditorView::default(), 3, Some(&rollout));
        assert!(why.unwrap().ends_with("press Make stable or Roll back."));
    }

    #[test]
    fn a_draft_of_an_earlier_version_is_not_saved_over_a_later_one() {
        assert_eq!(
            edited().why_not_savable(&EditorView::default(), 3, None),
            None
        );
        assert!(
            edited()
                .why_not_savable(&EditorView::default(), 4, None)
                .is_some_and(|why| why.contains("Merge"))
        );
        assert_eq!(
            edited().save(&Name::production(), false).unwrap().body["based_on"],
            3
        );
    }

    #[test]
    fn a_plan_that_is_hidden_is_neither_checked_nor_sent() {
        let mut draft = edited();
        draft.plan.min_calls = "x".into();
        let save = |now| draft.save(&Name::production(), now);
        assert!(save(false).is_err());
        assert_eq!(save(true).unwrap().body["rollout"], Value::Null);
    }

    #[test]
    fn stages_are_confirmed_as_instances() {
        assert_eq!(
            reach(" ", 12),
            "It goes to 1 instance, then 3 instances, then 12 instances."
        );
        assert_eq!(
            [reach("0", 12), reach("1", 0)],
            ["", "No instance is live, so it will wait for one."]
        );
    }

    #[test]
    fn a_line_is_found_as_a_text_area_counts() {
        assert_eq!(line_span("😀: 1\r\nowner: x\r\n", 2), (6, 14));
    }
}
