//! Works out the settings that Resilience4j gives an instance from the instance's own and those of
//! its base configs. This is not a simple merge key by key: the rules differ between modules and
//! between releases.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fusebox_shared::{
    document::Diagnostic,
    name::suggestion,
    text::{quoted, truncate},
};

use super::{
    Release,
    bind::{Bindings, Layer, Setting},
    keys::Module,
};

const DEFAULT: &str = "default";
const MAX_CHAIN_LENGTH: usize = 50;

/// An instance's own settings and those that it inherits, nearest first. Each config has its name.
#[derive(Clone)]
pub struct Chain<'a>(Vec<(Option<&'a str>, &'a Layer<'a>)>);

/// The waits between a retry's attempts.
pub struct Waits {
    pub base: Duration,
    pub multiplier: Option<f64>,
    pub cap: Option<Duration>,
    /// Each wait is longer or shorter by up to this share.
    pub jitter: Option<f64>,
    /// The keys that are set but have no effect, each with the reason.
    pub ignored: Vec<(&'static str, &'static str)>,
}

impl Bindings<'_> {
    /// Returns the chain of one instance, or `None` if the module has no such instance.
    pub fn chain<'a>(
        &'a self,
        module: Module,
        instance: &'a str,
    ) -> Result<Option<Chain<'a>>, Diagnostic> {
        let [configs, instances]: [&'a BTreeMap<(Module, &'a str), Layer<'a>>; 2] =
            [&self.configs, &self.instances];
        let find = |name: &'a str| {
            configs
                .get(&(module, name))
                .map(|layer| (Some(name), layer))
        };
        let own = instances
            .get(&(module, instance))
            .map(|layer| (None, layer));
        let Some(first) = own.or_else(|| find(instance).filter(|_| self.instances.is_empty()))
        else {
            return Ok(None);
        };
        let inherits_by_name = module == Module::Breaker && self.release == Release::TwoThree;
        let mut chain = vec![first];
        loop {
            let (config, layer) = chain[chain.len() - 1];
            let base = match layer.get("baseConfig") {
                Some((Setting::Word(base), property)) => {
                    let known = || {
                        Vec::from_iter(
                            self.configs
                                .keys()
                                .filter(|(owner, _)| *owner == module)
                                .map(|(_, name)| *name),
                        )
                    };
                    let unknown = || {
                        format!(
                            "there is no {module} config {}: {}",
                            quoted(base),
                            suggestion(base, &known())
                        )
                    };
                    if chain.iter().any(|(name, _)| *name == Some(base))
                        || chain.len() > MAX_CHAIN_LENGTH
                    {
                        return Err(
                            property.mistake("these configs are based on each other without end")
                        );
                    }
                    Some(find(base).ok_or_else(|| property.mistake(unknown()))?)
                }
                _ if self.release == Release::One || (inherits_by_name && config.is_some()) => None,
                // A config that is found by the instance's name is taken without any base of its
                // own.
                _ if inherits_by_name && find(instance).is_some() => {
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

    /// Returns notes about the configs that may apply to instances which only the code names.
    pub fn unused(&self, instances: &[String]) -> Vec<String> {
        let only_configs = "Assumed: the files name no instance, so each config stands for one. Rename them as the code does.";
        let mut notes = Vec::new();
        if self.instances.is_empty() {
            notes.push(only_configs.to_owned());
        }
        for module in Module::ALL.iter().copied() {
            let chains = instances
                .iter()
                .filter_map(|instance| self.chain(module, instance).ok().flatten());
            let used = BTreeSet::from_iter(
                chains
                    .flat_map(|chain| chain.0)
                    .filter_map(|(name, _)| name),
            );
            let mut unused_configs = Vec::from_iter(
                self.configs
                    .keys()
                    .filter(|(owner, name)| *owner == module && !used.contains(name))
                    .map(|(_, name)| *name),
            );
            let without = Vec::from_iter(
                instances
                    .iter()
                    .filter(|name| !self.has(module, name))
                    .map(|name| &**name),
            );
            if self.configs.contains_key(&(module, DEFAULT)) && !without.is_empty() {
                let without = truncate(&without.join(", "), 300);
                notes.push(format!("Assumed: the code uses no {module} for {without}. If it does, {module}.configs.default holds there."));
                unused_configs.retain(|name| *name != DEFAULT);
            }
            if !unused_configs.is_empty() {
                notes.push(format!(
                    "Not imported, since no instance is based on them: {module}.configs {}.",
                    truncate(&unused_configs.join(", "), 2000)
                ));
            }
        }
        notes
    }
}

impl<'a> Chain<'a> {
    fn get(&self, key: &str) -> Option<Setting<'a>> {
        self.0
            .iter()
            .find_map(|(_, layer)| layer.get(key))
            .map(|(setting, _)| *setting)
    }

    pub fn time(&self, key: &str) -> Option<Duration> {
        if let Setting::Time(time) = self.get(key)? {
            Some(time)
        } else {
            None
        }
    }

    pub fn number(&self, key: &str) -> Option<f64> {
        if let Setting::Number(number) = self.get(key)? {
            Some(number)
        } else {
            None
        }
    }

    pub fn word(&self, key: &str) -> Option<&'a str> {
        if let Setting::Word(word) = self.get(key)? {
            Some(word)
        } else {
            None
        }
    }

    /// Works out a retry's waits. Resilience4j builds them at the nearest layer that sets
    /// `waitDuration`. That layer inherits the flags, the multiplier and the cap, but not the
    /// random factor. Whatever nearer layers say about any of these is never read.
    pub fn waits(&self) -> Waits {
        const KEYS: [&str; 5] = [
            "enableExponentialBackoff",
            "enableRandomizedWait",
            "exponentialBackoffMultiplier",
            "randomizedWaitFactor",
            "exponentialMaxWaitDuration",
        ];
        let [exponential, randomized, multiplier, factor, cap] = KEYS;
        let index = self
            .0
            .iter()
            .position(|(_, layer)| layer.contains_key("waitDuration"))
            .unwrap_or(self.0.len());
        let nearer = Self(self.0[..index].to_vec());
        let builder = Self(self.0[index..].to_vec());
        let own = Self(builder.0.iter().take(1).copied().collect());
        let [grows, varies] =
            [exponential, randomized].map(|flag| builder.get(flag) == Some(Setting::Flag(true)));
        let has_multiplier = builder.get(multiplier).is_some();
        let has_factor = own.get(factor).is_some();
        let takes_factor = varies && (!grows || has_multiplier);
        let takes_cap = grows && has_multiplier && (!varies || has_factor);

        let why_ignored = |key: &'static str| match key {
            _ if nearer
                .get(key)
                .is_some_and(|setting| Some(setting) != builder.get(key)) =>
            {
                Some("it is not set beside waitDuration")
            }
            _ if builder.get(key).is_none() => None,
            _ if (key == multiplier || key == cap) && !grows => {
                Some("enableExponentialBackoff is not true")
            }
            _ if key == factor && !varies => Some("enableRandomizedWait is not true"),
            _ if key == factor && !has_factor => Some("it is not set beside waitDuration"),
            _ if (key == factor && !takes_factor) || (key == cap && !has_multiplier) => {
                Some("no multiplier is set")
            }
            _ if key == cap && !takes_cap => Some("no randomizedWaitFactor is set"),
            _ => None,
        };
        Waits {
            base: builder
                .time("waitDuration")
                .unwrap_or(Duration::from_millis(500)),
            multiplier: grows.then(|| builder.number(multiplier).unwrap_or(1.5)),
            cap: builder.time(cap).filter(|_| takes_cap),
            jitter: varies.then(|| own.number(factor).filter(|_| takes_factor).unwrap_or(0.5)),
            ignored: KEYS
                .into_iter()
                .filter_map(|key| Some((key, why_ignored(key)?)))
                .collect(),
        }
    }
}
