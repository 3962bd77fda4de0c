//! The workload is everything in a rehearsal that is not policy: the traffic, each service's
//! capacity, and what goes wrong. Both sets of policies meet the same workload, so that they can be
//! compared.
//!
//! This module builds it from assumptions. The order in which they are taken is the order in which
//! they are shown.

use fusebox_shared::policy::RateLimit;
use std::{collections::BTreeMap, ops::Range, rc::Rc, time::Duration};

use fusebox_shared::{
    Name,
    policy::{Inbound, Policy},
    quantity::{Rate, format_duration},
    switch::SwitchKind,
    text::{count, figure, quoted, times},
};

use crate::{
    SimulationInput,
    assumptions::{Assumptions, Guess, duration, number, rounded, seconds, share},
    observed::Telemetry,
    scenario::Scenario,
    targets,
    topology::{NamedDependency, Topology},
};

/// This limits the requests at all services together, before retries.
const MAX_REQUESTS: f64 = 20e6;
/// The default assumptions keep to this many requests, which take a second or two to simulate.
const DEFAULT_REQUESTS: f64 = 1e6;
/// The seeds of one comparison are this far apart, so that trying the next `seed` repeats none.
const SEED_STEP: u64 = 1000;
const DEFAULT_INSTANCES: u32 = 3;
const MAX_INSTANCES: u32 = 500;
const MAX_LATENCY: Duration = Duration::from_secs(600);
/// The 99th percentile of the standard normal distribution.
const NORMAL_P99: f64 = 2.326_347_874;

/// Everything that a rehearsal has to simulate.
pub struct Plan<'a> {
    /// There is one workload for each target.
    pub workloads: Vec<Rc<Workload>>,
    /// The draft's call graph, and then that of the policies it is compared with, if there are any.
    pub topologies: Vec<Topology<'a>>,
    pub seeds: Vec<u64>,
    /// The changed dependencies that are beyond the limit on targets.
    pub skipped: Vec<&'a Name>,
}

pub struct Workload {
    pub scenario: Scenario,
    pub entry: Name,
    pub target: Name,
    /// The requests each second at the entry, in normal times.
    pub rate: f64,
    /// The requests each second at the target, in normal times and without retries.
    pub normal_load: f64,
    /// How long a user waits for an answer.
    pub patience: Duration,
    /// The time of the trouble, in seconds from the start.
    pub trouble: Range<u32>,
    pub end: u32,
    /// The time that the latency scenario adds to each of the target's answers.
    pub delay: Duration,
    /// The factor by which the spike scenario multiplies the rate.
    pub spike: f64,
    /// The share by which work takes longer under a long queue.
    pub contention: f64,
    pub brownout: Option<Brownout>,
    pub services: BTreeMap<Name, Capacity>,
    pub calls: Rc<CallRates>,
}

/// How often one request calls each dependency, by caller and dependency. Both sets of policies
/// share these figures, and each multiplies them by its own `fan_out`.
pub struct CallRates(BTreeMap<(Name, Name), f64>);

impl CallRates {
    pub fn per_request(&self, caller: &Name, (dependency, settings): NamedDependency<'_>) -> f64 {
        self.0[&(caller.clone(), dependency.clone())] * f64::from(settings.fan_out)
    }
}

#[derive(Clone)]
pub struct Brownout {
    pub service: Name,
    pub switch: Name,
    pub share: f64,
    /// The second at which it is engaged.
    pub from: u32,
}

#[derive(Clone, Copy)]
pub struct Capacity {
    pub instances: u32,
    /// The instances that those stand in for. Traffic is even, so they share a quota evenly.
    pub fleet_size: u32,
    /// The median time of the service's own work, in seconds.
    pub median: f64,
    /// The standard deviation of the logarithm of that time.
    pub sigma: f64,
    pub workers: u32,
    pub queue: u32,
    /// The service stops working on a request whose caller has gone.
    pub drops_abandoned: bool,
}

fn choose_entry<'a>(
    input: SimulationInput<'a>,
    assumptions: &mut Assumptions<'_>,
) -> Result<&'a Name, String> {
    let names: Vec<&Name> = input.draft.iter().map(|policy| &policy.service).collect();
    let is_called = |name: &Name| {
        let others = input.draft.iter().filter(|policy| policy.service != *name);
        others
            .flat_map(|policy| policy.dependencies.values())
            .any(|dependency| dependency.service == *name)
    };
    let default = input
        .entry
        .filter(|name| names.contains(name))
        .or_else(|| names.iter().copied().find(|name| !is_called(name)))
        .or(names.first().copied())
        .ok_or("there is no policy")?;
    let words: Vec<&str> = names.iter().map(|name| name.as_str()).collect();
    Ok(names[assumptions.choose(
        "entry",
        default,
        "The service at which users' requests arrive.",
        &words,
    )])
}

fn assume_call_rates(
    topologies: &[Topology<'_>],
    telemetry: &Telemetry<'_>,
    assumptions: &mut Assumptions<'_>,
) -> CallRates {
    let mut rates = BTreeMap::new();
    for node in topologies.iter().rev().flat_map(|topology| &topology.nodes) {
        for &call @ (dependency, _) in &node.calls {
            rates
                .entry((node.name.clone(), dependency.clone()))
                .or_insert_with(|| {
                    let observed = telemetry.calls_per_request(node.name, call);
                    let guess =
                        Guess::new(observed.map(|calls| rounded(calls.clamp(0.001, 1000.0))), 1);
                    let key = format!("{}/{dependency}/calls", node.name);
                    assumptions.take(
                        &key,
                        guess,
                        "This is multiplied by the policy's fan_out.",
                        number(0.0..=1000.0),
                    )
                });
        }
    }
    CallRates(rates)
}

fn assume_brownout(
    topologies: &[Topology<'_>],
    trouble_from: u32,
    assumptions: &mut Assumptions<'_>,
) -> Option<Brownout> {
    let policies = topologies
        .iter()
        .flat_map(|topology| &topology.nodes)
        .filter_map(|node| node.policy);
    let mut candidates = BTreeMap::new();
    for Policy {
        service, switches, ..
    } in policies
    {
        for (name, switch) in switches {
            if switch.kind == SwitchKind::Brownout && !switch.relieves.is_empty() {
                candidates.insert(format!("{service}/{name}"), (service, name));
            }
        }
    }
    let mut words = vec!["none"];
    words.extend(candidates.keys().map(String::as_str));
    let index = assumptions.choose(
        "brownout",
        "none",
        "A switch to engage. It skips the calls that it relieves.",
        &words,
    );
    assumptions.show_last_if(!candidates.is_empty());
    let chosen = candidates.get(words[index]);
    let share = assumptions.take(
        "brownout_share",
        Guess::of("100%"),
        "The share of requests that it degrades.",
        share,
    );
    assumptions.show_last_if(chosen.is_some());
    let after = assumptions.take(
        "brownout_after",
        Guess::of("10s"),
        "How long after the outage begins it is engaged.",
        seconds(0),
    );
    assumptions.show_last_if(chosen.is_some());
    let &(service, switch) = chosen?;
    Some(Brownout {
        service: service.clone(),
        switch: switch.clone(),
        share,
        from: trouble_from + after,
    })
}

/// What a service's default capacity is worked out from.
struct Sizing<'a> {
    name: &'a Name,
    instances: u32,
    /// The requests each second, on all instances together.
    load: f64,
    /// The service's capacity, as a multiple of its load.
    headroom: f64,
    calls_others: bool,
    has_inbound_limits: bool,
}

fn assume_capacity(
    sizing: &Sizing<'_>,
    telemetry: &Telemetry<'_>,
    assumptions: &mut Assumptions<'_>,
) -> Capacity {
    let key = |field| format!("{}/{field}", sizing.name);
    let as_text = |ms: f64| {
        format!(
            "{}ms",
            rounded(ms.clamp(0.01, MAX_LATENCY.as_millis() as f64))
        )
    };
    let parse_latency = duration(Duration::from_micros(10)..=MAX_LATENCY);
    let observed = telemetry.work(sizing.name);

    let default = if sizing.calls_others { "2ms" } else { "20ms" };
    let guess = Guess::new(observed.map(|(median, _)| as_text(median)), default);
    let median = assumptions
        .take(
            &key("latency"),
            guess,
            "The time of its own work, without its calls.",
            &parse_latency,
        )
        .as_secs_f64();

    let times_median = |ratio: f64| as_text(1000.0 * median * ratio);
    let guess = Guess::new(
        observed.map(|(median, p99)| times_median(p99 / median)),
        times_median(3.0),
    );
    let parse_p99 = |text: &str| {
        let p99 = parse_latency(text)?.as_secs_f64();
        // A guess is rounded, so it can fall just short of the median.
        if p99 < 0.9 * median {
            return Err(format!("{} is below its median latency", quoted(text)));
        }
        Ok(p99)
    };
    let p99 = assumptions.take(
        &key("p99"),
        guess,
        "Its own work takes less than this for 99% of requests.",
        parse_p99,
    );
    let sigma = libm::log(p99.max(median) / median) / NORMAL_P99;
    let mean = median * libm::exp(sigma * sigma / 2.0);

    let load_per_instance = sizing.load / f64::from(sizing.instances);
    let guess = Guess::of(
        (sizing.headroom * load_per_instance * mean)
            .ceil()
            .clamp(2.0, 1e6),
    );
    let about = if sizing.calls_others {
        "How many requests one instance works on at once. The default is lower while this service \
         is the target."
    } else {
        "How many requests one instance works on at once."
    };
    let workers = assumptions.take(&key("workers"), guess, about, number(1..=1_000_000));

    // The default queue holds five seconds of work.
    let guess = Guess::of((5.0 * f64::from(workers) / mean).round().min(1e6));
    let about = "How many requests may wait on one instance.";
    let queue = assumptions.take(&key("queue"), guess, about, number(0..=1_000_000));

    let default = if sizing.has_inbound_limits {
        "dropped"
    } else {
        "finished"
    };
    let about = "What happens to a request whose caller has stopped waiting.";
    let drops_abandoned =
        assumptions.choose(&key("abandoned"), default, about, &["dropped", "finished"]) == 0;
    Capacity {
        instances: sizing.instances,
        fleet_size: sizing
            .instances
            .max(telemetry.instances(sizing.name).unwrap_or(0)),
        median,
        sigma,
        workers,
        queue,
        drops_abandoned,
    }
}

/// Returns the requests each second, to one instance of the entry, that use half of the tightest
/// rate limit.
fn rate_within_limits(
    topology: &Topology<'_>,
    reach: &BTreeMap<&Name, f64>,
    calls: &CallRates,
) -> f64 {
    let for_one_instance = |limit: &RateLimit| {
        let sharers = if limit.is_quota() {
            DEFAULT_INSTANCES
        } else {
            1
        };
        limit.rate.per_second() / f64::from(sharers)
    };
    let mut rate = f64::INFINITY;
    for node in &topology.nodes {
        let mut limit_to = |requests_per_second: f64| {
            rate = rate.min(requests_per_second / reach[node.name] / 2.0)
        };
        for call @ (_, settings) in &node.calls {
            if let Some(limit) = &settings.rate_limit {
                limit_to(for_one_instance(limit) / calls.per_request(node.name, *call));
            }
        }
        if let Some(limit) = node
            .policy
            .and_then(|policy| policy.inbound.rate_limit.as_ref())
        {
            limit_to(for_one_instance(limit));
        }
    }
    rate
}

fn parse_rate(text: &str) -> Result<f64, String> {
    let rate = text.parse::<Rate>()?.per_second();
    if rate > 0.0 {
        Ok(rate)
    } else {
        Err(format!(
            "{} will not do: write a rate above 0",
            quoted(text)
        ))
    }
}

/// `scale` is the share of the observed instances to simulate.
fn assume_instances(
    name: &Name,
    scale: f64,
    telemetry: &Telemetry<'_>,
    assumptions: &mut Assumptions<'_>,
) -> u32 {
    let observed = telemetry.instances(name);
    let scaled =
        observed.map(|count| ((f64::from(count) * scale).round() as u32).clamp(1, MAX_INSTANCES));
    let about = match observed {
        Some(count) if observed != scaled => {
            format!("These stand in for the {count} that really run.")
        }
        _ => "Each instance has its own agent.".into(),
    };
    assumptions.take(
        &format!("{name}/instances"),
        Guess::new(scaled, DEFAULT_INSTANCES),
        &about,
        number(1..=MAX_INSTANCES),
    )
}

/// A comparison runs with several seeds. A draft that is rehearsed alone runs with one.
fn assume_seeds(is_comparison: bool, assumptions: &mut Assumptions<'_>) -> Vec<u64> {
    let about = "The same seed always gives the same result.";
    let first = assumptions.take("seed", Guess::of(1), about, number(0..=u64::MAX));
    let about = "A difference counts only if it shows with all of them.";
    let wanted = assumptions.take("seeds", Guess::of(5), about, number(1..=20));
    assumptions.show_last_if(is_comparison);
    let seeds = if is_comparison { wanted } else { 1 };
    (0..seeds)
        .map(|index| first.wrapping_add(SEED_STEP * index))
        .collect()
}

pub fn plan<'a>(
    input: SimulationInput<'a>,
    assumptions: &mut Assumptions<'_>,
) -> Result<Plan<'a>, String> {
    let scenario = input.scenario;
    let entry = choose_entry(input, assumptions)?;
    let mut topologies = vec![Topology::new(input.draft, entry)?];
    if let Some(against) = input.against
        && against.iter().any(|policy| policy.service == *entry)
    {
        topologies.push(Topology::new(against, entry)?);
    }
    let telemetry = Telemetry {
        observed: input.observed,
        topology: &topologies[topologies.len() - 1],
    };
    let calls = Rc::new(assume_call_rates(&topologies, &telemetry, assumptions));

    // This is how many requests each service gets for one at the entry. The live policies come last
    // and so win, because a service is sized for the policies that it has now.
    let mut reach = BTreeMap::new();
    for topology in &topologies {
        reach.extend(topology.propagate(|sum, callers, caller, call| {
            sum + callers * calls.per_request(caller, call)
        }));
    }
    let targets = targets::choose(&topologies, &reach, assumptions);
    let total_reach: f64 = reach.values().sum();
    let affordable_rate = DEFAULT_REQUESTS / total_reach / 120.0;
    let default_rate =
        (affordable_rate / 3.0).min(rate_within_limits(telemetry.topology, &reach, &calls));
    let guess = Guess::new(
        telemetry
            .rate(entry)
            .map(|rate| format!("{}/s", rounded(rate.clamp(0.001, 1e6)))),
        format!("{}/s", rounded(default_rate.clamp(0.001, 100.0))),
    );
    let rate_per_instance = assumptions.take(
        "rate",
        guess,
        "The requests to each instance of the entry service.",
        parse_rate,
    );

    // Breakers and budgets act on one instance's traffic, so a part of a large fleet can stand for
    // all.
    let affordable_instances = (affordable_rate / rate_per_instance).min(20.0);
    let scale = telemetry
        .instances(entry)
        .map_or(1.0, |count| affordable_instances / f64::from(count))
        .min(1.0);
    let mut instances = BTreeMap::new();
    for &name in reach.keys() {
        instances.insert(name, assume_instances(name, scale, &telemetry, assumptions));
    }
    let rate = rate_per_instance * f64::from(instances[entry]);

    let parse_patience = duration(Duration::from_millis(1)..=MAX_LATENCY);
    let patience = assumptions.take(
        "patience",
        Guess::of("10s"),
        "How long a user waits for an answer.",
        parse_patience,
    );
    let from = assumptions.take(
        "before",
        Guess::of("20s"),
        "How long traffic is normal at first.",
        seconds(1),
    );
    let until = from
        + assumptions.take(
            "trouble",
            Guess::of("40s"),
            "How long the fault or the spike lasts.",
            seconds(1),
        );
    let end = until
        + assumptions.take(
            "after",
            Guess::of("60s"),
            "How long to watch for a recovery.",
            seconds(5),
        );
    let about = "This is added to each of the target's answers.";
    let delay = assumptions.take(
        "delay",
        Guess::of("1s"),
        about,
        duration(Duration::ZERO..=MAX_LATENCY),
    );
    assumptions.show_last_if(scenario == Scenario::Latency);
    let spike = assumptions.take(
        "spike",
        Guess::of(3),
        "The normal request rate is multiplied by this.",
        number(1.0..=1000.0),
    );
    assumptions.show_last_if(scenario == Scenario::Spike);
    let about = "How much longer work takes under a long queue.";
    let contention = assumptions.take("contention", Guess::of("25%"), about, share);
    let brownout = assume_brownout(&topologies, from, assumptions);
    let seeds = assume_seeds(topologies.len() > 1, assumptions);

    let capacity_of = |name: &Name, is_target: bool, assumptions: &mut Assumptions<'_>| {
        let nodes = || topologies.iter().filter_map(|topology| topology.node(name));
        let calls_others = nodes().any(|node| !node.calls.is_empty());
        let sizing = Sizing {
            name,
            instances: instances[name],
            load: (rate * reach[name]).min(1e12),
            headroom: if calls_others && !is_target {
                10.0
            } else {
                2.0
            },
            calls_others,
            has_inbound_limits: nodes()
                .filter_map(|node| node.policy)
                .any(|policy| policy.inbound != Inbound::default()),
        };
        assume_capacity(&sizing, &telemetry, assumptions)
    };
    let mut services = BTreeMap::new();
    for &name in reach.keys() {
        let is_only_target = targets.chosen == [name];
        services.insert(name.clone(), capacity_of(name, is_only_target, assumptions));
    }

    let spike_seconds = if scenario == Scenario::Spike {
        (spike - 1.0) * f64::from(until - from)
    } else {
        0.0
    };
    if rate * total_reach * (f64::from(end) + patience.as_secs_f64() + spike_seconds) > MAX_REQUESTS
    {
        return Err(
            "this comes to over 20 million requests: assume a lower rate, fewer instances or less time"
                .into(),
        );
    }
    let mut workloads = Vec::new();
    for target in targets.chosen {
        if reach[target] == 0.0 {
            return Err(format!(
                "no request reaches {target}: choose another target"
            ));
        }
        // Each target is sized as if it were the only one, so that choosing it alone gives the same
        // figures. Its assumptions have been listed already.
        let mut services = services.clone();
        let unlisted = &mut Assumptions::new(input.given);
        services.insert(target.clone(), capacity_of(target, true, unlisted));
        workloads.push(Rc::new(Workload {
            scenario,
            entry: entry.clone(),
            target: target.clone(),
            rate,
            normal_load: rate * reach[target],
            patience,
            trouble: from..until,
            end,
            delay,
            spike,
            contention,
            brownout: brownout.clone(),
            services,
            calls: calls.clone(),
        }));
    }
    Ok(Plan {
        workloads,
        topologies,
        seeds,
        skipped: targets.skipped,
    })
}

impl Workload {
    /// Describes the workload in a few sentences.
    pub fn story(&self) -> String {
        let Self {
            entry,
            target,
            trouble,
            ..
        } = self;
        let instances = count(self.services[entry].instances, "instance");
        let normal = format!(
            "{} requests a second reach {entry}, on {instances}.",
            figure(self.rate)
        );
        let what = match self.scenario {
            Scenario::Steady => "nothing goes wrong".into(),
            Scenario::Latency => format!("{target} answers {} later", format_duration(self.delay)),
            Scenario::Recovery => format!("{target} hangs, and its queues fill"),
            Scenario::Spike => format!("{} as many requests arrive", times(self.spike)),
            errors => format!(
                "{target} answers {:.0}% of requests with 503",
                100.0 * errors.error_share()
            ),
        };
        let mut story = format!(
            "{normal} From {} s to {} s, {what}.",
            trouble.start, trouble.end
        );
        if let Some(Brownout {
            service,
            switch,
            from,
            ..
        }) = &self.brownout
        {
            story += &format!(" At {from} s, {service}/{switch} is engaged.");
        }
        story
    }
}
