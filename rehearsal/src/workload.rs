//! The world that both sets of policies meet: its traffic, its services' capacity, and its trouble.

use std::{collections::BTreeMap, ops::Range, rc::Rc, time::Duration};

use fusebox_shared::{
    Name,
    policy::{Dependency, Inbound, Policy},
    quantity::{Rate, written},
    switch::SwitchKind,
    text::{count, figure, quoted, times},
};

use crate::{
    Scenario, Script,
    assumptions::{Guess, Sheet, duration, number, rounded, seconds, share},
    observed::Telemetry,
    topology::Cast,
};

/// Requests at all services together, before retries.
const MOST_REQUESTS: f64 = 20e6;
/// Defaults keep to this many, which take a second or two.
const COMFORTABLE_REQUESTS: f64 = 1e6;
const MOST_INSTANCES: u32 = 500;
/// Of the standard normal distribution.
const P99: f64 = 2.326_347_874;
const LONGEST_WORK: Duration = Duration::from_secs(600);

pub struct World {
    pub scenario: Scenario,
    pub entry: Name,
    pub target: Name,
    /// Requests each second at the entry, and at the target, in normal times and without retries.
    pub rate: f64,
    pub normal_load: f64,
    pub patience: Duration,
    /// In seconds from the start.
    pub trouble: Range<u32>,
    pub end: u32,
    pub delay: Duration,
    pub spike: f64,
    pub contention: f64,
    pub brownout: Option<Brownout>,
    pub seed: u64,
    pub services: BTreeMap<Name, Capacity>,
    pub calls: Calls,
}

/// As assumed, by caller and dependency. Both sets of policies share them, and each has its own `fan_out`.
pub struct Calls(BTreeMap<(Name, Name), f64>);

impl Calls {
    /// For each request.
    pub fn made(&self, caller: &Name, (dependency, settings): (&Name, &Dependency)) -> f64 {
        self.0[&(caller.clone(), dependency.clone())] * f64::from(settings.fan_out)
    }
}

pub struct Brownout {
    pub service: Name,
    pub switch: Name,
    pub share: f64,
    pub from: u32,
}

#[derive(Clone, Copy)]
pub struct Capacity {
    pub instances: u32,
    /// The median of its work in seconds, and the deviation of that work's logarithm.
    pub median: f64,
    pub sigma: f64,
    pub workers: u32,
    pub queue: u32,
    pub drops_abandoned: bool,
}

fn entry<'a>(script: Script<'a>, sheet: &mut Sheet<'_>) -> Result<&'a Name, String> {
    let names = Vec::from_iter(script.draft.iter().map(|policy| &policy.service));
    let is_called = |name: &Name| {
        let others = script.draft.iter().filter(|policy| policy.service != *name);
        others.flat_map(|policy| policy.dependencies.values()).any(|it| it.service == *name)
    };
    let usual = script.entry.filter(|name| names.contains(name));
    let usual =
        usual.or_else(|| names.iter().copied().find(|name| !is_called(name))).or(names.first().copied());
    let words = Vec::from_iter(names.iter().map(|name| name.as_str()));
    Ok(names
        [sheet.choose("entry", usual.ok_or("there is no policy")?, "Where users' requests arrive.", &words)])
}

/// The deepest service whose callers' settings have changed, or else the deepest of all.
fn target<'a>(casts: &[Cast<'a>], sheet: &mut Sheet<'_>) -> &'a Name {
    let (draft, other) = (&casts[0], &casts[casts.len() - 1]);
    let depths = draft.spread(|depth, caller, _, _| depth.max(caller + 1.0));
    let changed = Vec::from_iter(draft.members.iter().flat_map(|member| {
        let before = other.member(member.name).map_or(&[][..], |it| &it.calls);
        member.calls.iter().filter(move |call| !before.contains(call)).map(|(_, settings)| &settings.service)
    }));
    let names = Vec::from_iter(depths.keys().copied());
    let usual = names.iter().rev().max_by_key(|name| (changed.contains(name), depths[**name] as u32));
    let words = Vec::from_iter(names.iter().map(|name| name.as_str()));
    names[sheet.choose(
        "target",
        usual.unwrap_or(&names[0]),
        "The service in trouble, whose load is shown.",
        &words,
    )]
}

fn calls(casts: &[Cast<'_>], telemetry: &Telemetry<'_>, sheet: &mut Sheet<'_>) -> Calls {
    let mut calls = BTreeMap::new();
    for member in casts.iter().rev().flat_map(|cast| &cast.members) {
        for call in &member.calls {
            calls.entry((member.name.clone(), call.0.clone())).or_insert_with(|| {
                let observed = telemetry.calls(member.name, *call).map(|it| rounded(it.clamp(0.001, 1000.0)));
                let (key, guess) = (format!("{}/{}/calls", member.name, call.0), Guess::new(observed, 1));
                sheet.take(&key, guess, "For each request, times fan_out.", number(0.0..=1000.0))
            });
        }
    }
    Calls(calls)
}

fn brownout(casts: &[Cast<'_>], trouble_from: u32, sheet: &mut Sheet<'_>) -> Option<Brownout> {
    let policies = casts.iter().flat_map(|cast| &cast.members).filter_map(|member| member.policy);
    let mut switches = Vec::from_iter(policies.flat_map(|Policy { service, switches, .. }| {
        let relieving =
            switches.iter().filter(|(_, it)| it.kind == SwitchKind::Brownout && !it.relieves.is_empty());
        relieving.map(move |(switch, _)| (format!("{service}/{switch}"), service, switch))
    }));
    switches.sort();
    switches.dedup();
    let words = Vec::from_iter(["none"].into_iter().chain(switches.iter().map(|(word, ..)| &**word)));
    let chosen =
        sheet.choose("brownout", "none", "It skips the calls that it relieves.", &words).checked_sub(1);
    sheet.only_if(!switches.is_empty());
    let share = sheet.take("brownout_share", Guess::of("100%"), "Of requests.", share);
    sheet.only_if(chosen.is_some());
    let after = sheet.take("brownout_after", Guess::of("10s"), "From the start of the trouble.", seconds(0));
    sheet.only_if(chosen.is_some());
    let (_, service, switch) = &switches[chosen?];
    Some(Brownout {
        service: (*service).clone(),
        switch: (*switch).clone(),
        share,
        from: trouble_from + after,
    })
}

struct Role<'a> {
    name: &'a Name,
    instances: u32,
    /// Requests each second, on all instances.
    load: f64,
    /// Its capacity, over its load.
    headroom: f64,
    calls_others: bool,
    is_guarded: bool,
}

fn capacity(role: &Role<'_>, telemetry: &Telemetry<'_>, sheet: &mut Sheet<'_>) -> Capacity {
    let key = |field| format!("{}/{field}", role.name);
    let (work, most_ms) = (telemetry.work(role.name), LONGEST_WORK.as_millis() as f64);
    let ms = |ms: f64| format!("{}ms", rounded(ms.clamp(0.01, most_ms)));
    let guess =
        Guess::new(work.map(|(median, _)| ms(median)), if role.calls_others { "2ms" } else { "20ms" });
    let range = duration(Duration::from_micros(10)..=LONGEST_WORK);
    let median = sheet.take(&key("latency"), guess, "The median of its own work.", &range).as_secs_f64();
    let tail = |ratio: f64| ms(1000.0 * median * ratio);
    let guess = Guess::new(work.map(|(median, p99)| tail(p99 / median)), tail(3.0));
    // A guess is rounded, and so can fall just short.
    let above_median = |text: &str| match range(text)?.as_secs_f64() {
        p99 if p99 < 0.9 * median => {
            Err(format!("{} is below its latency, which is the median", quoted(text)))
        }
        p99 => Ok(p99),
    };
    let p99 = sheet.take(&key("p99"), guess, "Of its own work.", above_median);
    let sigma = libm::log(p99.max(median) / median) / P99;
    let (mean, load) = (median * libm::exp(sigma * sigma / 2.0), role.load / f64::from(role.instances));

    let guess = Guess::of((role.headroom * load * mean).ceil().clamp(2.0, 1e6));
    let workers = sheet.take(
        &key("workers"),
        guess,
        "Requests that one instance works on at once.",
        number(1..=1_000_000),
    );
    let guess = Guess::of((5.0 * f64::from(workers) / mean).round().min(1e6));
    let queue =
        sheet.take(&key("queue"), guess, "Requests that may wait on one instance.", number(0..=1_000_000));
    let usual = if role.is_guarded { "dropped" } else { "finished" };
    let abandoned =
        sheet.choose(&key("abandoned"), usual, "A request whose caller has gone.", &["dropped", "finished"]);
    Capacity { instances: role.instances, median, sigma, workers, queue, drops_abandoned: abandoned == 0 }
}

/// The requests each second, to one instance of the entry, that use half of the tightest rate limit.
fn within_limits(cast: &Cast<'_>, shares: &BTreeMap<&Name, f64>, calls: &Calls) -> f64 {
    let each = cast.members.iter().flat_map(|member| {
        let inbound =
            member.policy.and_then(|it| it.inbound.rate_limit.as_ref()).map(|it| it.rate.per_second());
        let outbound = member.calls.iter().filter_map(|call @ (_, settings)| {
            Some(settings.rate_limit.as_ref()?.rate.per_second() / calls.made(member.name, *call))
        });
        outbound.chain(inbound).map(|limit| limit / shares[member.name] / 2.0)
    });
    each.fold(f64::INFINITY, f64::min)
}

fn per_second(text: &str) -> Result<f64, String> {
    let wrong = || format!("{} will not do: write a rate above 0", quoted(text));
    Some(text.parse::<Rate>()?.per_second()).filter(|rate| *rate > 0.0).ok_or_else(wrong)
}

/// Also gives the draft's cast and, if there is one, the other's.
pub fn plan<'a>(script: Script<'a>, sheet: &mut Sheet<'_>) -> Result<(Rc<World>, Vec<Cast<'a>>), String> {
    let (scenario, entry) = (script.scenario, entry(script, sheet)?);
    let sides = [script.draft]
        .into_iter()
        .chain(script.against.filter(|all| all.iter().any(|it| it.service == *entry)));
    let casts = sides.map(|policies| Cast::new(policies, entry)).collect::<Result<Vec<_>, _>>()?;
    let telemetry = Telemetry { observed: script.observed, cast: &casts[casts.len() - 1] };
    let (target, calls) = (target(&casts, sheet), calls(&casts, &telemetry, sheet));

    // A service is sized for the policies that it has now, where it has any.
    let onward =
        |sum: f64, own: f64, caller: &Name, call: (&Name, &Dependency)| sum + own * calls.made(caller, call);
    let shares = BTreeMap::from_iter(casts.iter().flat_map(|cast| cast.spread(onward)));
    let visits: f64 = shares.values().sum();
    let comfortable = COMFORTABLE_REQUESTS / visits / 120.0;
    let unlimited = within_limits(telemetry.cast, &shares, &calls);
    let observed_rate = telemetry.rate(entry).map(|rate| rounded(rate.clamp(0.001, 1e6)));
    let guess = Guess::new(
        observed_rate.map(|rate| format!("{rate}/s")),
        format!("{}/s", rounded((comfortable / 3.0).min(unlimited).clamp(0.001, 100.0))),
    );
    let each = sheet.take("rate", guess, "Requests to each instance of the entry.", per_second);
    // Breakers and budgets act on one instance's traffic, so a large fleet is stood for by a part of it.
    let part = telemetry
        .instances(entry)
        .map_or(1.0, |all| (comfortable / each).min(20.0) / f64::from(all))
        .min(1.0);
    let instances = BTreeMap::from_iter(shares.keys().map(|name| {
        let all = telemetry.instances(name);
        let observed = all.map(|all| ((f64::from(all) * part).round() as u32).clamp(1, MOST_INSTANCES));
        let about = all
            .filter(|_| all != observed)
            .map_or("Each has its own agent.".into(), |all| format!("They stand for {all}."));
        (
            *name,
            sheet.take(
                &format!("{name}/instances"),
                Guess::new(observed, 3),
                &about,
                number(1..=MOST_INSTANCES),
            ),
        )
    }));
    let rate = each * f64::from(instances[entry]);

    let patience = sheet.take(
        "patience",
        Guess::of("10s"),
        "How long a user waits.",
        duration(Duration::from_millis(1)..=LONGEST_WORK),
    );
    let from = sheet.take("before", Guess::of("20s"), "Normal time first.", seconds(1));
    let until = from + sheet.take("trouble", Guess::of("40s"), "How long it lasts.", seconds(1));
    let end = until + sheet.take("after", Guess::of("60s"), "Time to recover in.", seconds(5));
    let delay = sheet.take(
        "delay",
        Guess::of("1s"),
        "Added to each of the target's answers.",
        duration(Duration::ZERO..=LONGEST_WORK),
    );
    sheet.only_if(scenario == Scenario::Latency);
    let spike = sheet.take("spike", Guess::of(3), "Times the normal requests.", number(1.0..=1000.0));
    sheet.only_if(scenario == Scenario::Spike);
    let about = "How much longer work takes under a long queue.";
    let contention = sheet.take("contention", Guess::of("25%"), about, share);
    let brownout = brownout(&casts, from, sheet);
    let seed = sheet.take("seed", Guess::of(1), "Another gives other chance events.", number(0..=u64::MAX));

    let service = |(name, share): (&&Name, &f64)| {
        let members = || casts.iter().filter_map(|cast| cast.member(name));
        let calls_others = members().any(|member| !member.calls.is_empty());
        let role = Role {
            name,
            instances: instances[name],
            load: (rate * share).min(1e12),
            headroom: if calls_others && *name != target { 10.0 } else { 2.0 },
            calls_others,
            is_guarded: members().filter_map(|it| it.policy).any(|it| it.inbound != Inbound::default()),
        };
        ((*name).clone(), capacity(&role, &telemetry, sheet))
    };
    let services = shares.iter().map(service).collect();

    let extra = if scenario == Scenario::Spike { (spike - 1.0) * f64::from(until - from) } else { 0.0 };
    let requests = rate * visits * (f64::from(end) + patience.as_secs_f64() + extra);
    if requests > MOST_REQUESTS {
        return Err(
            "this comes to over 20 million requests: assume a lower rate, fewer instances or less time"
                .into(),
        );
    } else if shares[target] == 0.0 {
        return Err(format!("no request reaches {target}: choose another target"));
    }
    let (entry, normal_load, target, trouble) =
        (entry.clone(), rate * shares[target], target.clone(), from..until);
    let world = World {
        scenario,
        entry,
        target,
        rate,
        normal_load,
        patience,
        trouble,
        end,
        delay,
        spike,
        contention,
        brownout,
        seed,
        services,
        calls,
    };
    Ok((Rc::new(world), casts))
}

impl World {
    pub fn story(&self) -> String {
        let Self { entry, target, trouble, .. } = self;
        let instances = count(self.services[entry].instances, "instance");
        let normal = format!("{} requests a second reach {entry}, on {instances}.", figure(self.rate));
        let what = match self.scenario {
            Scenario::Steady => "nothing goes wrong".into(),
            Scenario::Latency => format!("{target} answers {} later", written(self.delay)),
            Scenario::Recovery => format!("{target} hangs, and its queues fill"),
            Scenario::Spike => format!("{} as many come", times(self.spike)),
            errors => format!("{target} answers {:.0}% of requests with 503", 100.0 * errors.errors()),
        };
        let brownout = self.brownout.iter().map(|Brownout { service, switch, from, .. }| {
            format!(" At {from} s, {service}/{switch} is engaged.")
        });
        format!(
            "{normal} From {} s to {} s, {what}.{}",
            trouble.start,
            trouble.end,
            String::from_iter(brownout)
        )
    }
}
