//! Parses the stages and times of a rollout as users write them, such as `1,25%,100%` and `5m`, and
//! works out how many instances each stage takes.

use std::{fmt, str::FromStr, time::Duration};

use fusebox_shared::{labels::Label, quantity, quantity::Ratio, string_form, text::quoted};

const MAX_STAGES: usize = 20;
const MAX_PERIOD: Duration = Duration::from_secs(30 * 86_400);

/// One stage: a number or a percentage of the instances, or those that have a label.
#[derive(Clone, Debug, PartialEq)]
enum Stage {
    Count(u32),
    Share(Ratio),
    Label(Label),
}

const ALL_INSTANCES: Stage = Stage::Share(Ratio(100.0));

/// The stages of a rollout. There is at least one, and the last is 100%.
#[derive(Clone, Debug, PartialEq)]
pub struct Stages(Vec<Stage>);

string_form!(
    Stages,
    "Counts or percentages of instances, rising, or labels such as `region=ap`. A last stage of 100% is implied.",
    "1,25%,100%"
);

impl Default for Stages {
    fn default() -> Self {
        Self(vec![
            Stage::Count(1),
            Stage::Share(Ratio(25.0)),
            ALL_INSTANCES,
        ])
    }
}

impl Stages {
    /// Returns each stage that is a label, with its index.
    pub fn labels(&self) -> impl Iterator<Item = (usize, &Label)> {
        let stages = self.0.iter().enumerate();
        stages.filter_map(|(index, stage)| match stage {
            Stage::Label(label) => Some((index, label)),
            _ => None,
        })
    }

    /// Returns the index and size of each stage from index `from` on, in a fleet of `instances`.
    /// `size` is the size of the stage before `from`. A stage that would add no instance is left
    /// out. `count_with` counts the instances that are canaries or have any of some labels.
    pub fn ahead(
        &self,
        from: usize,
        mut size: u32,
        instances: u32,
        count_with: impl Fn(&[&Label]) -> u32,
    ) -> Vec<(usize, u32)> {
        let mut labels = Vec::new();
        let mut stages = Vec::new();
        for (index, stage) in self.0.iter().enumerate().skip(from) {
            let next_size = match stage {
                Stage::Count(count) => instances.min(*count),
                Stage::Label(label) => {
                    labels.push(label);
                    count_with(&labels)
                }
                Stage::Share(share) => {
                    (share.percent() * f64::from(instances) / 100.0).ceil() as u32
                }
            };
            if next_size > size {
                stages.push((index, next_size));
                size = next_size;
            }
        }
        stages
    }
}

impl FromStr for Stages {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut stages = Vec::new();
        for word in text.split(',').map(str::trim) {
            let stage = match (word.parse(), word.parse::<Ratio>()) {
                _ if word.contains('=') => Stage::Label(word.parse()?),
                (Ok(count @ 1..), _) => Stage::Count(count),
                (_, Ok(share)) if share.percent() > 0.0 => Stage::Share(share),
                _ => {
                    return Err(format!(
                        "{} is not a stage: write a count or a percentage above zero, as in 1,25%,100%, or a label such as region=ap",
                        quoted(word)
                    ));
                }
            };
            let is_larger = |earlier: &Stage| match (earlier, &stage) {
                (Stage::Count(earlier), Stage::Count(later)) => later < earlier,
                (Stage::Share(earlier), Stage::Share(later)) => later < earlier,
                (earlier, _) => *earlier == ALL_INSTANCES,
            };
            if stages.iter().any(is_larger) {
                return Err(format!(
                    "{} comes after a larger stage: write them in rising order",
                    quoted(word)
                ));
            }
            if stages.len() == MAX_STAGES {
                return Err(format!("a rollout has at most {MAX_STAGES} stages"));
            }
            stages.push(stage);
        }
        if stages.last() != Some(&ALL_INSTANCES) {
            if stages.len() == MAX_STAGES {
                return Err(format!(
                    "a rollout has at most {MAX_STAGES} stages, with the last at 100%"
                ));
            }
            stages.push(ALL_INSTANCES);
        }
        Ok(Self(stages))
    }
}

impl fmt::Display for Stages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |stage: &Stage| match stage {
            Stage::Count(count) => count.to_string(),
            Stage::Share(share) => share.to_string(),
            Stage::Label(label) => label.to_string(),
        };
        f.write_str(&Vec::from_iter(self.0.iter().map(word)).join(","))
    }
}

/// A bake time or a deadline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period(pub Duration);

string_form!(
    Period,
    "A duration with its unit, from `1s` to `30d`.",
    "5m"
);

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if quantity::is_bare_number(text) {
            return Err(format!(
                "{} needs a unit: write {text}s or {text}m",
                quoted(text)
            ));
        }
        match quantity::duration(text)? {
            duration if (Duration::from_secs(1)..=MAX_PERIOD).contains(&duration) => {
                Ok(Self(duration))
            }
            _ => Err(format!(
                "{} is out of range: write from 1s to 30d",
                quoted(text)
            )),
        }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&quantity::format_duration(self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(text: &str, instances: u32) -> Vec<u32> {
        text.parse::<Stages>()
            .unwrap()
            .ahead(0, 0, instances, |_| 0)
            .into_iter()
            .map(|(_, size)| size)
            .collect()
    }

    #[test]
    fn no_stage_is_empty_and_equal_ones_merge() {
        let default = Stages::default().to_string();
        assert_eq!(
            [1, 3, 5, 100].map(|instances| sizes(&default, instances)),
            [&[1][..], &[1, 3], &[1, 2, 5], &[1, 25, 100]]
        );
        assert_eq!(sizes("0.1%, 5 , 10 %", 12), [1, 5, 12]);
        assert_eq!(sizes("1", 0), [0; 0]);
    }

    #[test]
    fn stages_that_could_be_a_typo_are_refused() {
        for text in [
            "",
            "0",
            "0%",
            "1,,2",
            "0.5",
            "101%",
            "5,2",
            "50%,10%",
            "100%,3",
            &"1,".repeat(20)[..39],
        ] {
            assert!(text.parse::<Stages>().is_err(), "{text}");
        }
    }
}
