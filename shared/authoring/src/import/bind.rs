//! Properties as one release of Resilience4j takes them: for each module, its named configs and its instances.

use std::{collections::BTreeMap, time::Duration};

use fusebox_shared::{
    document::Diagnostic,
    name::nearest,
    text::{clipped, quoted},
};

use super::{
    Release,
    duration::nanoseconds,
    keys::{Kind, Module, canonical},
    source::Property,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Setting<'a> {
    Time(Duration),
    Number(f64),
    Flag(bool),
    Word(&'a str),
}

/// One config's or instance's own settings.
pub type Level<'a> = BTreeMap<&'static str, (Setting<'a>, &'a Property)>;

pub struct Bound<'a> {
    pub release: Release,
    pub configs: BTreeMap<(Module, &'a str), Level<'a>>,
    pub instances: BTreeMap<(Module, &'a str), Level<'a>>,
    /// With the instance that each is about.
    notes: Vec<(Option<&'a str>, String)>,
}

fn read(kind: Kind, text: &str) -> Result<Option<Setting<'_>>, String> {
    let wrong = |remedy: &str| format!("{} will not do: write {remedy}", quoted(text));
    let whole = |least: u32| {
        let number = text.trim().parse::<i32>().ok().filter(|it| i64::from(*it) >= least.into());
        number
            .map(|it| Setting::Number(it.into()))
            .ok_or_else(|| wrong(&format!("a whole number from {least}")))
    };
    Ok(Some(match kind {
        Kind::Classes | Kind::Foreign => return Ok(None),
        Kind::Time(least) => match nanoseconds(text) {
            None => {
                let remedy =
                    "write a whole number with one unit, like 500ms or 10s, or ISO 8601, like PT1.5S";
                return Err(format!("{} is not a duration that Spring reads: {remedy}", quoted(text)));
            }
            Some(nanos) if nanos < least => {
                return Err(wrong(&format!(
                    "a duration of {:?} or more",
                    Duration::from_nanos(least as u64)
                )));
            }
            Some(nanos) => Setting::Time(Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX))),
        },
        Kind::Whole(least) => whole(least)?,
        Kind::Old(_) => whole(1)?,
        Kind::Number(most) => match text.trim().parse() {
            Ok(number) if (0.0..=most).contains(&number) => Setting::Number(number),
            _ if most == f64::MAX => return Err(wrong("a number above 0")),
            _ => return Err(wrong(&format!("a number from 0 to {most}"))),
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

fn unknown(it: &Property, wrong: &str, known: impl Iterator<Item = &'static str>) -> String {
    let hint = nearest(wrong, known).map(|key| format!(" The nearest is {key}.")).unwrap_or_default();
    format!("Ignored by Resilience4j: {}, which is not one of its keys.{hint}", clipped(&it.key, 200))
}

impl<'a> Bound<'a> {
    pub fn new(properties: &'a [Property], release: Release) -> Result<Self, Vec<Diagnostic>> {
        let mut bound =
            Self { release, configs: BTreeMap::new(), instances: BTreeMap::new(), notes: Vec::new() };
        // By instance, and by the words that introduce them.
        let mut lists = BTreeMap::<_, Vec<String>>::new();
        let mistakes =
            properties.iter().filter_map(|it| bound.take(it, &mut lists).err().map(|why| it.mistake(why)));
        let mistakes = Vec::from_iter(mistakes.take(50));
        let notes = lists
            .into_iter()
            .map(|((instance, lead), items)| (instance, format!("{lead}: {}.", items.join("; "))));
        bound.notes.extend(notes);
        if mistakes.is_empty() { Ok(bound) } else { Err(mistakes) }
    }

    fn take(
        &mut self,
        it: &'a Property,
        lists: &mut BTreeMap<(Option<&'a str>, &'static str), Vec<String>>,
    ) -> Result<(), String> {
        const FOREIGN: &str = "Not imported, since a policy has no such field";
        let (levels, is_empty) = (it.levels(), it.value.is_empty());
        let at = |depth: usize| levels.get(depth).map_or(String::new(), |level| canonical(level));
        let module = Module::ALL.iter().copied().find(|module| canonical(module.as_str()) == at(1));
        let is_instance = matches!(&*at(2), "instances" | "backends")
            || (at(2) == "limiters" && module == Some(Module::RateLimiter));
        let (Some(module), true, Some(name)) =
            (module, is_instance || at(2) == "configs", levels.get(3).copied())
        else {
            let is_known = matches!(&*at(1), "micrometer" | "timer" | "scheduled" | "thread")
                || (module.is_some()
                    && (at(2).ends_with("aspectorder")
                        || matches!(&*at(2), "metrics" | "tags" | "endpoints")));
            match module {
                _ if is_empty => {}
                _ if is_known => lists.entry((None, FOREIGN)).or_default().push(format!(
                    "{} = {}",
                    clipped(&it.key, 200),
                    clipped(&it.value, 60)
                )),
                None => {
                    self.notes.push((None, unknown(it, &at(1), Module::ALL.iter().map(|it| it.as_str()))))
                }
                Some(_) => self.notes.push((None, unknown(it, &at(2), ["instances", "configs"].into_iter()))),
            }
            return Ok(());
        };
        // Without brackets, a dot ends the name. And a name has settings, not a value.
        if levels.len() > 5 || (levels.len() == 4 && !is_empty) {
            self.notes.push((None, unknown(it, "", std::iter::empty())));
            return Ok(());
        }
        let level = if is_instance { &mut self.instances } else { &mut self.configs }
            .entry((module, name))
            .or_default();
        let owner = is_instance.then_some(name);
        let Some((key, kind)) = module.keys().find(|(key, _)| canonical(key) == at(4)) else {
            let note = unknown(it, &at(4), module.keys().map(|(key, _)| key));
            self.notes.extend((levels.len() > 4).then_some((owner, note)));
            return Ok(());
        };
        let place = if is_instance {
            format!("{module}.{key}")
        } else {
            format!("{module}.configs.{}.{key}", clipped(name, 128))
        };
        let mut list = |lead, most| {
            lists
                .entry((owner, lead))
                .or_default()
                .push(format!("{place} = {}", clipped(&it.value, most).replace(',', ", ")))
        };
        match kind {
            _ if is_empty => {}
            Kind::Classes => list("Not imported, since they are Java classes", 2000),
            Kind::Foreign => list(FOREIGN, 60),
            Kind::Old(_) if self.release != Release::One => {
                list("Ignored by Resilience4j 2.x, since only 1.x has them", 60)
            }
            Kind::Old(keys) => {
                let setting = read(kind, &it.value)?;
                keys.iter()
                    .zip(setting.iter().cycle())
                    .for_each(|(key, value)| _ = level.entry(key).or_insert((*value, it)));
            }
            _ => level.extend(read(kind, &it.value)?.map(|setting| (key, (setting, it)))),
        }
        Ok(())
    }

    /// Where there are only configs, the code names its instances, and each config stands for one.
    fn named(&self) -> &BTreeMap<(Module, &'a str), Level<'a>> {
        if self.instances.is_empty() { &self.configs } else { &self.instances }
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

    /// Those about one instance, or the rest.
    pub fn notes(&self, instance: Option<&str>) -> impl Iterator<Item = &String> {
        self.notes.iter().filter(move |(about, _)| *about == instance).map(|(_, note)| note)
    }
}
