//! Checks that calls fit within the deadlines around them.
//!
//! A call with n attempts of t each can take n × (`max_wait` + t), plus its n − 1 backoffs at their
//! longest. `total_timeout` caps that.

use std::time::Duration;

use fusebox_api::{Bar, Level, Phase, Segment, Waterfall};
use fusebox_engine::backoff;
use fusebox_shared::{
    policy::{Policy, Rule},
    quantity::millis,
};

use super::{Call, Found};

/// More waits than this are shown as their sum.
const MAX_LISTED_WAITS: usize = 4;

/// The longest time that one call can take.
struct WorstCase {
    time: Duration,
    phases: Vec<(Phase, Duration)>,
    /// How the time was calculated, as in "3 × 500 + 100 + 200 = 1,800 ms".
    arithmetic: String,
}

fn worst(call: Call<'_>) -> WorstCase {
    let settings = call.settings;
    let attempts = call.max_attempts();
    let queue = settings
        .bulkhead
        .as_ref()
        .filter(|bulkhead| bulkhead.max_queued > 0)
        .map_or(Duration::ZERO, |bulkhead| bulkhead.max_wait);
    let attempt = [(Phase::Queue, queue), (Phase::Attempt, settings.timeout)];
    let mut phases = attempt.to_vec();
    let mut waits = Vec::new();
    if let Some(retry) = &settings.retry {
        for number in 1..attempts {
            let wait = backoff::wait(
                &retry.backoff,
                number,
                waits.last().copied().unwrap_or_default(),
                1.0,
            );
            waits.push(wait);
            phases.push((Phase::Backoff, wait));
            phases.extend(attempt);
        }
    }
    let sum: Duration = phases.iter().map(|(_, time)| *time).sum();

    let mut terms = match (attempts, queue.is_zero()) {
        (1, true) => String::new(),
        (1, false) => format!("{} + {}", millis(queue), millis(settings.timeout)),
        (_, true) => format!("{attempts} × {}", millis(settings.timeout)),
        (_, false) => format!(
            "{attempts} × ({} + {})",
            millis(queue),
            millis(settings.timeout)
        ),
    };
    if waits.len() > MAX_LISTED_WAITS {
        waits = vec![waits.iter().sum()];
    }
    for wait in waits {
        terms += &format!(" + {}", millis(wait));
    }
    let mut arithmetic = format!(
        "{terms}{}{} ms",
        if terms.is_empty() { "" } else { " = " },
        millis(sum)
    );
    let time = settings.total_timeout.map_or(sum, |total| total.min(sum));
    if time < sum {
        arithmetic += &format!(", cut to {} by total_timeout", millis(time));
    }
    WorstCase {
        time,
        phases,
        arithmetic,
    }
}

/// Groups a policy's calls into steps. The steps run one after another, and the calls within a step
/// run in parallel.
fn steps(policy: &Policy) -> Vec<Vec<(Call<'_>, WorstCase)>> {
    let mut steps = Vec::<Vec<(Call<'_>, WorstCase)>>::new();
    for call in Call::all(policy) {
        let group = call.settings.parallel_group.as_ref();
        let beside = group.and_then(|_| {
            steps
                .iter_mut()
                .find(|step| step[0].0.settings.parallel_group.as_ref() == group)
        });
        match beside {
            Some(step) => step.push((call, worst(call))),
            None => steps.push(vec![(call, worst(call))]),
        }
    }
    steps
}

fn longest(step: &[(Call<'_>, WorstCase)]) -> Duration {
    step.iter()
        .map(|(_, worst)| worst.time)
        .max()
        .unwrap_or_default()
}

/// Checks that each call, and all the calls together, fit within the service's inbound deadline.
pub fn check<'a>(policy: &'a Policy, found: &mut Vec<Found<'a>>) {
    let service_finding =
        |level, message| Found::in_service(policy, Rule::DeadlineOverrun, level, message);
    let Some(deadline) = policy.inbound.deadline else {
        let message = "There is no inbound.deadline to hold its calls against.";
        if !policy.dependencies.is_empty() {
            found.push(service_finding(Level::NotChecked, message.into()));
        }
        return;
    };
    let steps = steps(policy);
    let allowed = millis(deadline);
    let mut overruns = steps
        .iter()
        .flatten()
        .filter(|(_, worst)| worst.time > deadline)
        .peekable();
    let sum: Duration = steps.iter().map(|step| longest(step)).sum();
    if overruns.peek().is_none() && sum > deadline {
        let terms = Vec::from_iter(steps.iter().map(|step| millis(longest(step)))).join(" + ");
        let message = format!(
            "One after another, its calls can take {terms} = {} ms against a deadline of {allowed}. Shorten them, or \
             give those that run side by side a parallel_group.",
            millis(sum)
        );
        found.push(service_finding(Level::Warning, message).sized((sum - deadline).as_secs_f64()));
    }
    found.extend(overruns.map(|(call, worst)| overrun(*call, worst, deadline)));

    // Nothing says which inbound route makes a call, so a route need only fit the longest of them.
    let route_deadlines = policy
        .inbound
        .routes
        .iter()
        .filter_map(|route| route.deadline);
    let deadline = route_deadlines.fold(deadline, Duration::max);
    for (call, inherited) in steps.iter().flatten() {
        for route in call.routes() {
            let own = worst(route);
            if own.time > deadline && own.time > inherited.time {
                found.push(overrun(route, &own, deadline));
            }
        }
    }
}

fn overrun<'a>(call: Call<'a>, worst: &WorstCase, deadline: Duration) -> Found<'a> {
    let message = format!(
        "It can take {} against a deadline of {}. Lower its timeout or attempts, or set total_timeout.",
        worst.arithmetic,
        millis(deadline)
    );
    call.found(Rule::DeadlineOverrun, Level::Error, message)
        .sized((worst.time - deadline).as_secs_f64())
}

/// Checks that the callee does not keep working after this call has timed out.
pub fn check_callee_deadline<'a>(call: Call<'a>, callee: Option<&Policy>) -> Vec<Found<'a>> {
    let not_checked = |why: &str| call.found(Rule::ChildOutlivesParent, Level::NotChecked, why);
    let Some(Policy { inbound, .. }) = callee else {
        return vec![not_checked("The service that it calls has no policy here.")];
    };
    let mut found = Vec::from_iter(match inbound.deadline {
        Some(deadline) => outlives(call, deadline),
        None => Some(not_checked(
            "The service that it calls has no inbound.deadline.",
        )),
    });
    for (route, own) in call.settings.routes.iter().zip(call.routes()) {
        let served_by = inbound
            .routes
            .iter()
            .find(|inbound| inbound.pattern.covers(&route.pattern));
        let deadline = served_by
            .and_then(|inbound| inbound.deadline)
            .or(inbound.deadline);
        let is_as_dependency =
            (own.settings.timeout, deadline) == (call.settings.timeout, inbound.deadline);
        if !is_as_dependency && !own.settings.stream {
            found.extend(deadline.and_then(|deadline| outlives(own, deadline)));
        }
    }
    found
}

fn outlives(call: Call<'_>, deadline: Duration) -> Option<Found<'_>> {
    let (service, timeout) = (&call.settings.service, call.settings.timeout);
    if deadline <= timeout {
        return None;
    }
    let [extra, deadline, timeout] = [deadline - timeout, deadline, timeout].map(millis);
    let message = format!(
        "{service} may work for {deadline} ms, but is given up on after {timeout}: {extra} ms for an answer \
         that nobody waits for. Shorten its deadline, or raise this timeout."
    );
    Some(call.found(Rule::ChildOutlivesParent, Level::Warning, message))
}

/// Adds the routes that can take longer than their dependency's other calls.
fn with_slower_routes(step: Vec<(Call<'_>, WorstCase)>) -> Vec<(Call<'_>, WorstCase)> {
    let mut all = Vec::new();
    for (call, inherited) in step {
        let usual_time = inherited.time;
        all.push((call, inherited));
        let routes = call.routes().map(|route| (route, worst(route)));
        all.extend(routes.filter(|(_, own)| own.time > usual_time));
    }
    all
}

/// Lays out the worst case of each call on a timeline, in the order that lint adds them up.
pub fn waterfall(policy: &Policy) -> Waterfall {
    let ms = |time: Duration| time.as_secs_f64() * 1000.0;
    let mut bars = Vec::new();
    let mut start = Duration::ZERO;
    for step in steps(policy) {
        let step = with_slower_routes(step);
        let length = longest(&step);
        for (
            call,
            WorstCase {
                time,
                phases,
                arithmetic,
            },
        ) in step
        {
            let end = start + time;
            let mut from = start;
            let mut stretches = Vec::new();
            for (phase, length) in phases {
                let until = end.min(from + length);
                if until > from {
                    stretches.push(Segment {
                        phase,
                        from_ms: ms(from),
                        until_ms: ms(until),
                    });
                }
                from = until;
            }
            bars.push(Bar {
                dependency: call.name.clone(),
                stretches,
                arithmetic,
            });
        }
        start += length;
    }
    Waterfall {
        deadline_ms: policy.inbound.deadline.map(ms),
        total_ms: ms(start),
        bars,
    }
}
