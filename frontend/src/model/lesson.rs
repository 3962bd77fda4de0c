//! This module holds the text of the demo's lessons, and works out which step a visitor has reached.

use fusebox_api::{Lesson, LikelyCause};

/// What has happened so far.
#[derive(Clone, Copy, Debug)]
pub struct Signs {
    /// The cause of the trouble has gone.
    pub is_fixed: bool,
    /// Fusebox shows an incident with the cause that the lesson is about.
    pub has_card: bool,
    pub has_override: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    pub lesson: Lesson,
    /// The step, counted from 1. The last one ends the lesson.
    pub number: usize,
    pub steps: usize,
    pub text: &'static str,
    /// The label of the button that removes the cause, if this step has one.
    pub fix: Option<&'static str>,
}

pub fn title(lesson: Lesson) -> &'static str {
    match lesson {
        Lesson::FailingDependency => "A failing dependency",
        Lesson::RetryStorm => "A retry storm",
        Lesson::BadRollout => "A bad rollout",
        Lesson::Overload => "An overload",
    }
}

/// Whether an incident with this cause is the lesson's own. On a busy machine, the demo can have
/// other trouble at the same time, and the guide must not wait for that to end.
pub fn is_about(lesson: Lesson, cause: LikelyCause) -> bool {
    let staged = match lesson {
        Lesson::FailingDependency => LikelyCause::FailingDependency,
        Lesson::RetryStorm => LikelyCause::RetryStorm,
        Lesson::BadRollout => LikelyCause::BadRollout,
        Lesson::Overload => LikelyCause::Overload,
    };
    cause == staged
}

fn texts(lesson: Lesson) -> &'static [&'static str] {
    match lesson {
        Lesson::FailingDependency => &[
            "The service recommendations has begun to fail. Fusebox has not been told. It finds out from the agents' reports, and shows a card in about 15 s.",
            "The card names the cause, and says who suffers. Press its button, and confirm. That engages a brownout: a switch that makes checkout do without suggestions.",
            "The card now shows how many agents have applied your change, and soon what it relieved. The brownout has bought time, but it has fixed nothing. Play the team that does.",
            "Fusebox cannot see the repair, because no calls are being sent. Press “Try releasing in steps” on the card, and choose 30s. The calls come back a quarter at a time, and it goes back a step if they fail.",
            "That was a whole incident. The Handoff page has it written up for the next shift. Try another one:",
        ],
        Lesson::RetryStorm => &[
            "A new service, search, tries each call to its index three times. The index has just stalled for one second, and the retries now keep its queue full. Wait about 15 s for the card.",
            "Nothing is broken any more, but the index cannot catch up while it gets three attempts for each call. Press the card's button, and confirm.",
            "The retries have stopped, so the queue is draining. This takes a few seconds.",
            "The index has caught up. Release your override, from the bar at the top of the page. The storm does not return, because calls no longer time out.",
            "A retry budget or a breaker in the policy of search would have prevented this. Try another one:",
        ],
        Lesson::BadRollout => &[
            "Someone has changed a timeout in the policy of checkout from 500 ms to 5 ms, and sent it to every instance at once. Wait about 15 s for the card.",
            "Calls to pricing fail, but pricing is not to blame. Open Evidence on the card to see what changed. Then press the card's button, and confirm.",
            "The earlier policy is back on every instance. Wait for the figures to follow.",
            "A rollout in stages would have tried that policy on one instance, and rolled it back by itself. Try another one:",
        ],
        Lesson::Overload => &[
            "A sale has begun. Twice as many customers come, and pricing cannot work out all their discounts. Wait about 15 s for the card.",
            "Checkout cannot do without pricing, but pricing can do less for each request. Press the card's button, and confirm.",
            "Everyone now sees the list price, and requests succeed again. When the card shows that, or has gone, end the sale.",
            "The rush is over. Release your override, from the bar at the top of the page.",
            "Customers lost a discount for a minute, instead of their baskets. Try another one:",
        ],
    }
}

pub fn progress(lesson: Lesson, signs: Signs) -> Progress {
    let texts = texts(lesson);
    let is_unfinished = match lesson {
        Lesson::BadRollout => signs.has_card,
        _ => signs.has_override,
    };
    let number = if signs.is_fixed {
        texts.len() - usize::from(is_unfinished)
    } else if signs.has_override && lesson != Lesson::BadRollout {
        3
    } else {
        1 + usize::from(signs.has_card)
    };
    let fix = match lesson {
        Lesson::FailingDependency => Some("Repair recommendations"),
        Lesson::Overload => Some("End the sale"),
        Lesson::RetryStorm | Lesson::BadRollout => None,
    };
    Progress {
        lesson,
        number,
        steps: texts.len(),
        text: texts[number - 1],
        fix: fix.filter(|_| number == 3),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers(lesson: Lesson, story: &[(bool, bool, bool)]) -> Vec<usize> {
        let number = |&(has_card, has_override, is_fixed): &(bool, bool, bool)| {
            progress(
                lesson,
                Signs {
                    is_fixed,
                    has_card,
                    has_override,
                },
            )
            .number
        };
        story.iter().map(number).collect()
    }

    #[test]
    fn the_step_follows_what_has_happened() {
        let relieved = [
            (false, false, false),
            (true, false, false),
            (true, true, false),
            (false, true, true),
            (false, false, true),
        ];
        assert_eq!(numbers(Lesson::Overload, &relieved), [1, 2, 3, 4, 5]);

        let rolled_back = [
            (false, false, false),
            (true, true, false),
            (true, false, true),
            (false, true, true),
        ];
        assert_eq!(numbers(Lesson::BadRollout, &rolled_back), [1, 2, 3, 4]);
    }
}
