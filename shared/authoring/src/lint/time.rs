//! How long calls can take, against the deadlines around them.
//!
//! With n attempts of t each, a call's worst time is n × (`max_wait` + t) and the n − 1 backoffs at their largest, or
//! `total_timeout` if that is less.

use std::time::Duration;

use fusebox_api::{Bar, Level, Phase, Stretch, Waterfall};
use fusebox_engine::backoff;
use fusebox_shared::{
    policy::{Policy, Rule},
    quantity::millis,
};

use super::{Call, Found};

/// More waits than this are shown as their sum.
const LISTED_WAITS: usize = 4;

struct Worst {
    time: Duration,
    phases: Vec<(Phase, Duration)>,
    /// "3 × 500 + 100 + 200 = 1,800 ms".
    arithmetic: String,
}

fn worst(call: Call<'_>) -> Worst {
    let (settings, attempts) = (call.settings, call.max_attempts());
    let queue =
        settings.bulkhead.as_ref().filter(|it| it.max_queued > 0).map_or(Duration::ZERO, |it| it.max_wait);
    let (mut phases, mut waits) =
        (vec![(Phase::Queue, queue), (Phase::Attempt, settings.timeout)], Vec::new());
    for (retry, number) in settings.retry.iter().flat_map(|retry| (1..attempts).map(move |n| (retry, n))) {
        let wait = backoff::wait(&retry.backoff, number, waits.last().copied().unwrap_or_default(), 1.0);
        waits.push(wait);
        phases.extend([(Phase::Backoff, wait), phases[0], phases[1]]);
    }
    let sum: Duration = phases.iter().map(|(_, time)| *time).sum();

    let mut terms = match (attempts, queue.is_zero()) {
        (1, true) => String::new(),
        (1, false) => format!("{} + {}", millis(queue), millis(settings.timeout)),
        (_, true) => format!("{attempts} × {}", millis(settings.timeout)),
        (_, false) => format!("{attempts} × ({} + {})", millis(queue), millis(settings.timeout)),
    };
    if waits.len() > LISTED_WAITS {
        waits = vec![waits.iter().sum()];
    }
    waits.iter().for_each(|wait| terms += &format!(" + {}", millis(*wait)));
    let mut arithmetic = format!("{terms}{}{} ms", if terms.is_empty() { "" } else { " = " }, millis(sum));
    let time = settings.total_timeout.map_or(sum, |total| total.min(sum));
    if time < sum {
        arithmetic += &format!(", cut to {} by total_timeout", millis(time));
    }
    Worst { time, phases, arithmetic }
}

/// The calls that run side by side, one such step after another.
fn steps(policy: &Policy) -> Vec<Vec<(Call<'_>, Worst)>> {
    let mut steps = Vec::<Vec<(Call<'_>, Worst)>>::new();
    for call in Call::all(policy) {
        let group = call.settings.parallel_group.as_ref();
        let beside =
            group.and_then(|_| steps.iter_mut().find(|it| it[0].0.settings.parallel_group.as_ref() == group));
        match beside {
            Some(step) => step.push((call, worst(call))),
            None => steps.push(vec![(call, worst(call))]),
        }
    }
    steps
}

fn longest(step: &[(Call<'_>, Worst)]) -> Duration {
    step.iter().map(|(_, worst)| worst.time).max().unwrap_or_default()
}

pub fn check<'a>(policy: &'a Policy, found: &mut Vec<Found<'a>>) {
    let whole = |level, message| Found::in_service(policy, Rule::DeadlineOverrun, level, message);
    let Some(deadline) = policy.inbound.deadline else {
        let message = "There is no inbound.deadline to hold its calls against.";
        return found
            .extend((!policy.dependencies.is_empty()).then(|| whole(Level::NotChecked, message.into())));
    };
    let (steps, allowed) = (steps(policy), millis(deadline));
    let mut overruns = steps.iter().flatten().filter(|(_, worst)| worst.time > deadline).peekable();
    let sum: Duration = steps.iter().map(|step| longest(step)).sum();
    if overruns.peek().is_none() && sum > deadline {
        let terms = Vec::from_iter(steps.iter().map(|step| millis(longest(step)))).join(" + ");
        let message = format!(
            "One after another, its calls can take {terms} = {} ms against a deadline of {allowed}. Shorten them, or \
             give those that run side by side a parallel_group.",
            millis(sum)
        );
        found.push(whole(Level::Warning, message).sized((sum - deadline).as_secs_f64()));
    }
    found.extend(overruns.map(|(call, Worst { time, arithmetic, .. })| {
        let message = format!(
            "It can take {arithmetic} against a deadline of {allowed}. Lower its timeout or attempts, or set total_timeout."
        );
        call.found(Rule::DeadlineOverrun, Level::Error, message).sized((*time - deadline).as_secs_f64())
    }));
}

pub fn outlived<'a>(call: Call<'a>, callee: Option<&Policy>) -> Option<Found<'a>> {
    let (service, timeout) = (&call.settings.service, call.settings.timeout);
    let (level, message) = match callee.map(|callee| callee.inbound.deadline) {
        None => (Level::NotChecked, "The service that it calls has no policy here.".into()),
        Some(None) => (Level::NotChecked, "The service that it calls has no inbound.deadline.".into()),
        Some(Some(deadline)) if deadline <= timeout => return None,
        Some(Some(deadline)) => {
            let [extra, deadline, timeout] = [deadline - timeout, deadline, timeout].map(millis);
            let message = format!(
                "{service} may work for {deadline} ms, but is given up on after {timeout}: {extra} ms for an answer \
                 that nobody waits for. Shorten its deadline, or raise this timeout."
            );
            (Level::Warning, message)
        }
    };
    Some(call.found(Rule::ChildOutlivesParent, level, message))
}

/// Each call's worst time, in the order that lint adds them up.
pub fn waterfall(policy: &Policy) -> Waterfall {
    let ms = |time: Duration| time.as_secs_f64() * 1000.0;
    let (mut bars, mut start) = (Vec::new(), Duration::ZERO);
    for step in steps(policy) {
        let length = longest(&step);
        for (call, Worst { time, phases, arithmetic }) in step {
            let (mut at, end) = (start, start + time);
            let stretches = phases.into_iter().filter_map(|(phase, length)| {
                let from = at;
                at = end.min(at + length);
                (at > from).then(|| Stretch { phase, from_ms: ms(from), until_ms: ms(at) })
            });
            bars.push(Bar { dependency: call.name.clone(), stretches: stretches.collect(), arithmetic });
        }
        start += length;
    }
    Waterfall { deadline_ms: policy.inbound.deadline.map(ms), total_ms: ms(start), bars }
}
