//! What Resilience4j makes of an instance and its bases. It is not a merge key by key.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fusebox_shared::{
    document::Diagnostic,
    name::suggestion,
    text::{clipped, quoted},
};

use super::{
    Release,
    bind::{Bound, Level, Setting},
    keys::Module,
};

const DEFAULT: &str = "default";
const LONGEST_CHAIN: usize = 50;

/// An instance's own level and those below it, nearest first, each config with its name.
#[derive(Clone)]
pub struct Chain<'a>(Vec<(Option<&'a str>, &'a Level<'a>)>);

pub struct Waits {
    pub base: Duration,
    pub multiplier: Option<f64>,
    pub cap: Option<Duration>,
    /// Each wait is longer or shorter by up to this share.
    pub jitter: Option<f64>,
    /// Keys that are set and change nothing, each with why.
    pub idle: Vec<(&'static str, &'static str)>,
}

impl Bound<'_> {
    /// None if the module has no such instance.
    pub fn chain<'a>(&'a self, module: Module, instance: &'a str) -> Result<Option<Chain<'a>>, Diagnostic> {
        let [configs, instances]: [&'a BTreeMap<(Module, &'a str), Level<'a>>; 2] =
            [&self.configs, &self.instances];
        let find = |name: &'a str| configs.get(&(module, name)).map(|level| (Some(name), level));
        let own = instances.get(&(module, instance)).map(|level| (None, level));
        let Some(first) = own.or_else(|| find(instance).filter(|_| self.instances.is_empty())) else {
            return Ok(None);
        };
        let goes_by_name = module == Module::Breaker && self.release == Release::TwoThree;
        let mut chain = vec![first];
        loop {
            let (config, level) = chain[chain.len() - 1];
            let base = match level.get("baseConfig") {
                Some((Setting::Word(base), property)) => {
                    let known =
                        || Vec::from_iter(self.configs.keys().filter(|it| it.0 == module).map(|it| it.1));
                    let unknown = || {
                        format!(
                            "there is no {module} config {}: {}",
                            quoted(base),
                            suggestion(base, &known())
                        )
                    };
                    if chain.iter().any(|(name, _)| *name == Some(base)) || chain.len() > LONGEST_CHAIN {
                        return Err(property.mistake("these configs are based on each other without end"));
                    }
                    Some(find(base).ok_or_else(|| property.mistake(unknown()))?)
                }
                _ if self.release == Release::One || (goes_by_name && config.is_some()) => None,
                // A config that is found by the instance's name is taken without any base of its own.
                _ if goes_by_name && find(instance).is_some() => {
                    chain.extend(find(instance));
                    None
                }
                _ => find(DEFAULT).filter(|_| chain.iter().all(|(name, _)| *name != Some(DEFAULT))),
            };
            match base {
                Some(base) => chain.push(base),
                None => return Ok(Some(Chain(chain))),
            }
        }
    }

    /// Notes on configs that could hold for more than the files show.
    pub fn unused(&self, instances: &[String]) -> Vec<String> {
        let only_configs = "Assumed: the files name no instance, so each config stands for one. Rename them as the code does.";
        let mut notes = Vec::from_iter(self.instances.is_empty().then(|| only_configs.to_owned()));
        for module in Module::ALL.iter().copied() {
            let chains = instances.iter().filter_map(|instance| self.chain(module, instance).ok().flatten());
            let used = BTreeSet::from_iter(chains.flat_map(|chain| chain.0).filter_map(|(name, _)| name));
            let mut idle = Vec::from_iter(
                self.configs.keys().filter(|it| it.0 == module && !used.contains(it.1)).map(|it| it.1),
            );
            let without = Vec::from_iter(instances.iter().filter(|it| !self.has(module, it)).map(|it| &**it));
            if self.configs.contains_key(&(module, DEFAULT)) && !without.is_empty() {
                let without = clipped(&without.join(", "), 300);
                notes.push(format!("Assumed: the code uses no {module} for {without}. If it does, {module}.configs.default holds there."));
                idle.retain(|name| *name != DEFAULT);
            }
            if !idle.is_empty() {
                notes.push(format!(
                    "Not imported, since no instance is based on them: {module}.configs {}.",
                    clipped(&idle.join(", "), 2000)
                ));
            }
        }
        notes
    }
}

impl<'a> Chain<'a> {
    fn get(&self, key: &str) -> Option<Setting<'a>> {
        self.0.iter().find_map(|(_, level)| level.get(key)).map(|(setting, _)| *setting)
    }

    pub fn time(&self, key: &str) -> Option<Duration> {
        if let Setting::Time(time) = self.get(key)? { Some(time) } else { None }
    }

    pub fn number(&self, key: &str) -> Option<f64> {
        if let Setting::Number(number) = self.get(key)? { Some(number) } else { None }
    }

    pub fn word(&self, key: &str) -> Option<&'a str> {
        if let Setting::Word(word) = self.get(key)? { Some(word) } else { None }
    }

    /// A retry's waits are built by the nearest level that sets `waitDuration`. That level inherits the flags, the
    /// multiplier and the cap, and not the factor. What nearer levels say of any of them is never read.
    pub fn waits(&self) -> Waits {
        const KEYS: [&str; 5] = [
            "enableExponentialBackoff",
            "enableRandomizedWait",
            "exponentialBackoffMultiplier",
            "randomizedWaitFactor",
            "exponentialMaxWaitDuration",
        ];
        let [exponential, randomized, multiplier, factor, cap] = KEYS;
        let place =
            self.0.iter().position(|(_, level)| level.contains_key("waitDuration")).unwrap_or(self.0.len());
        let (nearer, builder) = (Self(self.0[..place].to_vec()), Self(self.0[place..].to_vec()));
        let own = Self(builder.0.iter().take(1).copied().collect());
        let [grows, varies] =
            [exponential, randomized].map(|flag| builder.get(flag) == Some(Setting::Flag(true)));
        let (has_multiplier, has_factor) = (builder.get(multiplier).is_some(), own.get(factor).is_some());
        let takes_factor = varies && (!grows || has_multiplier);
        let takes_cap = grows && has_multiplier && (!varies || has_factor);

        let why_idle = |key: &'static str| match key {
            _ if nearer.get(key).is_some_and(|it| Some(it) != builder.get(key)) => {
                Some("it is not set beside waitDuration")
            }
            _ if builder.get(key).is_none() => None,
            _ if (key == multiplier || key == cap) && !grows => Some("enableExponentialBackoff is not true"),
            _ if key == factor && !varies => Some("enableRandomizedWait is not true"),
            _ if key == factor && !has_factor => Some("it is not set beside waitDuration"),
            _ if (key == factor && !takes_factor) || (key == cap && !has_multiplier) => {
                Some("no multiplier is set")
            }
            _ if key == cap && !takes_cap => Some("no randomizedWaitFactor is set"),
            _ => None,
        };
        Waits {
            base: builder.time("waitDuration").unwrap_or(Duration::from_millis(500)),
            multiplier: grows.then(|| builder.number(multiplier).unwrap_or(1.5)),
            cap: builder.time(cap).filter(|_| takes_cap),
            jitter: varies.then(|| own.number(factor).filter(|_| takes_factor).unwrap_or(0.5)),
            idle: KEYS.into_iter().filter_map(|key| Some((key, why_idle(key)?))).collect(),
        }
    }
}
