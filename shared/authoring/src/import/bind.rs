//! Reads flat properties as one release of Resilience4j would. It sorts them into each module's
//! named configs and instances, checks their values, and notes those that Resilience4j or a policy
//! would ignore.

use std::{collections::BTreeMap, time::Duration};

use fusebox_shared::{
    document::Diagnostic,
    name::nearest,
    text::{quoted, truncate},
};

use super::{
    MAX_MISTAKES, Release,
    duration::nanoseconds,
    keys::{Kind, Module, canonical},
    source::Property,
};

const UNSUPPORTED: &str = "Not imported, since a policy has no such field";

#[derive(Clone, Copy, PartialEq)]
pub enum Setting<'a> {
    Time(Duration),
    Number(f64),
    Flag(bool),
    Word(&'a str),
}

/// The settings that one config or instance has itself, without those that it inherits.
pub type Layer<'a> = BTreeMap<&'static str, (Setting<'a>, &'a Property)>;

/// The settings that are not imported, by instance and reason. Each list becomes one note.
type Omissions<'a> = BTreeMap<(Option<&'a str>, &'static str), Vec<String>>;

/// Every config and instance, by its module and name.
pub struct Bindings<'a> {
    pub release: Release,
    pub configs: BTreeMap<(Module, &'a str), Layer<'a>>,
    pub instances: BTreeMap<(Module, &'a str), Layer<'a>>,
    /// Notes for the user, each with the instance that it is about, if any.
    notes: Vec<(Option<&'a str>, String)>,
}

/// Parses the value of a key of this kind. Returns `None` for a key that is not imported.
fn read(kind: Kind, text: &str) -> Result<Option<Setting<'_>>, String> {
    let wrong = |remedy: &str| format!("{} will not do: write {remedy}", quoted(text));
    let whole = |min: u32| {
        let number = text
            .trim()
            .parse::<i32>()
            .ok()
            .filter(|number| i64::from(*number) >= min.into());
        number
            .map(|number| Setting::Number(number.into()))
            .ok_or_else(|| wrong(&format!("a whole number from {min}")))
    };
    Ok(Some(match kind {
        Kind::Classes | Kind::Unsupported => return Ok(None),
        Kind::Time(min) => match nanoseconds(text) {
            None => {
                let remedy = "write a whole number with one unit, like 500ms or 10s, or ISO 8601, like PT1.5S";
                return Err(format!(
                    "{} is not a duration that Spring reads: {remedy}",
                    quoted(text)
                ));
            }
            Some(nanos) if nanos < min => {
                return Err(wrong(&format!(
                    "a duration of {:?} or more",
                    Duration::from_nanos(min as u64)
                )));
            }
            Some(nanos) => {
                Setting::Time(Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX)))
            }
        },
        Kind::Whole(min) => whole(min)?,
        Kind::VersionOne(_) => whole(1)?,
        Kind::Number(max) => match text.trim().parse() {
            Ok(number) if (0.0..=max).contains(&number) => Setting::Number(number),
            _ if max == f64::MAX => return Err(wrong("a number above 0")),
            _ => return Err(wrong(&format!("a number from 0 to {max}"))),
        },
        Kind::Flag => match &*text.trim().to_ascii_lowercase() {
            "true" | "on" | "yes" | "1" => Setting::Flag(true),
            "false" | "off" | "no" | "0" => Setting::Flag(false),
            _ => return Err(wrong("true or false")),
        },
        Kind::Word(words) => {
            let word = words.iter().find(|word| canonical(word) == canonical(text));
            Setting::Word(word.ok_or_else(|| wrong(&words.join(" or ")))?)
        }
        Kind::Name => Setting::Word(text.trim()),
    }))
}

/// Writes the note for a property that Resilience4j does not have, with the nearest known key.
fn unknown(property: &Property, wrong: &str, known: impl Iterator<Item = &'static str>) -> String {
    let hint = nearest(wrong, known)
        .map(|key| format!(" The nearest is {key}."))
        .unwrap_or_default();
    format!(
        "Ignored by Resilience4j: {}, which is not one of its keys.{hint}",
        truncate(&property.key, 200)
    )
}

impl<'a> Bindings<'a> {
    pub fn new(properties: &'a [Property], release: Release) -> Result<Self, Vec<Diagnostic>> {
        let mut bindings = Self {
            release,
            configs: BTreeMap::new(),
            instances: BTreeMap::new(),
            notes: Vec::new(),
        };
        let mut omissions = Omissions::new();
        let mut mistakes = Vec::new();
        for property in properties {
            if let Err(why) = bindings.bind(property, &mut omissions) {
                mistakes.push(property.mistake(why));
            }
            if mistakes.len() == MAX_MISTAKES {
                break;
            }
        }
        for ((instance, reason), items) in omissions {
            bindings
                .notes
                .push((instance, format!("{reason}: {}.", items.join("; "))));
        }
        if mistakes.is_empty() {
            Ok(bindings)
        } else {
            Err(mistakes)
        }
    }

    /// Files one property under its config or instance, or notes why it is not imported.
    fn bind(
        &mut self,
        property: &'a Property,
        omissions: &mut Omissions<'a>,
    ) -> Result<(), String> {
        let levels = property.levels();
        let is_empty = property.value.is_empty();
        // A key has the form `resilience4j.MODULE.instances.NAME.SETTING`.
        let at = |depth: usize| {
            levels
                .get(depth)
                .map_or(String::new(), |level| canonical(level))
        };
        let module = Module::ALL
            .iter()
            .copied()
            .find(|module| canonical(module.as_str()) == at(1));
        let is_instance = matches!(&*at(2), "instances" | "backends")
            || (at(2) == "limiters" && module == Some(Module::RateLimiter));
        let (Some(module), true, Some(name)) = (
            module,
            is_instance || at(2) == "configs",
            levels.get(3).copied(),
        ) else {
            if !is_empty {
                self.note_global(property, module, omissions);
            }
            return Ok(());
        };
        // The key is too long if the name has a dot outside brackets, and too short if the name is
        // given a value where it should have settings.
        if levels.len() > 5 || (levels.len() == 4 && !is_empty) {
            self.notes
                .push((None, unknown(property, "", std::iter::empty())));
            return Ok(());
        }
        let layer = if is_instance {
            &mut self.instances
        } else {
            &mut self.configs
        }
        .entry((module, name))
        .or_default();
        let owner = is_instance.then_some(name);
        let Some((key, kind)) = module.keys().find(|(key, _)| canonical(key) == at(4)) else {
            let note = unknown(property, &at(4), module.keys().map(|(key, _)| key));
            if levels.len() > 4 {
                self.notes.push((owner, note));
            }
            return Ok(());
        };
        let path = if is_instance {
            format!("{module}.{key}")
        } else {
            format!("{module}.configs.{}.{key}", truncate(name, 128))
        };
        let mut list = |reason, max_chars| {
            omissions.entry((owner, reason)).or_default().push(format!(
                "{path} = {}",
                truncate(&property.value, max_chars).replace(',', ", ")
            ))
        };
        match kind {
            _ if is_empty => {}
            Kind::Classes => list("Not imported, since they are Java classes", 2000),
            Kind::Unsupported => list(UNSUPPORTED, 60),
            Kind::VersionOne(_) if self.release != Release::One => {
                list("Ignored by Resilience4j 2.x, since only 1.x has them", 60)
            }
            Kind::VersionOne(keys) => {
                if let Some(setting) = read(kind, &property.value)? {
                    for key in keys {
                        layer.entry(key).or_insert((setting, property));
                    }
                }
            }
            _ => {
                if let Some(setting) = read(kind, &property.value)? {
                    layer.insert(key, (setting, property));
                }
            }
        }
        Ok(())
    }

    /// Notes a property that belongs to no config or instance.
    fn note_global(
        &mut self,
        property: &Property,
        module: Option<Module>,
        omissions: &mut Omissions<'a>,
    ) {
        let levels = property.levels();
        let at = |depth: usize| {
            levels
                .get(depth)
                .map_or(String::new(), |level| canonical(level))
        };
        let is_known = matches!(&*at(1), "micrometer" | "timer" | "scheduled" | "thread")
            || (module.is_some()
                && (at(2).ends_with("aspectorder")
                    || matches!(&*at(2), "metrics" | "tags" | "endpoints")));
        if is_known {
            let setting = format!(
                "{} = {}",
                truncate(&property.key, 200),
                truncate(&property.value, 60)
            );
            omissions
                .entry((None, UNSUPPORTED))
                .or_default()
                .push(setting);
        } else if module.is_none() {
            let modules = Module::ALL.iter().map(|module| module.as_str());
            self.notes.push((None, unknown(property, &at(1), modules)));
        } else {
            self.notes.push((
                None,
                unknown(property, &at(2), ["instances", "configs"].into_iter()),
            ));
        }
    }

    /// Returns what becomes the policy's dependencies. If the files have only configs, the
    /// instances are named in the code, and each config stands for one.
    fn named(&self) -> &BTreeMap<(Module, &'a str), Layer<'a>> {
        if self.instances.is_empty() {
            &self.configs
        } else {
            &self.instances
        }
    }

    pub fn instances(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.named().keys().map(|(_, name)| (*name).to_owned()));
        names.sort();
        names.dedup();
        names
    }

    pub fn has(&self, module: Module, name: &str) -> bool {
        self.named().contains_key(&(module, name))
    }

    /// Returns the notes about one instance, or with `None` the notes that are about no instance.
    pub fn notes(&self, instance: Option<&str>) -> impl Iterator<Item = &String> {
        self.notes
            .iter()
            .filter(move |(about, _)| *about == instance)
            .map(|(_, note)| note)
    }
}
