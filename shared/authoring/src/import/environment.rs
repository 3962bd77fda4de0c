//! Which documents hold under the active profiles, and what their placeholders stand for.

use std::collections::{BTreeMap, BTreeSet};

use fusebox_shared::{
    document::Diagnostic,
    text::{clipped, quoted},
};

use super::{
    Options,
    keys::canonical,
    source::{Document, Property},
};

const MOST_PROPERTIES: usize = 20_000;
/// For one value, so that placeholders which name each other end.
const MOST_PLACEHOLDERS: u32 = 100;
const LONGEST_VALUE: usize = 20_000;
const DEEPEST_CONDITION: usize = 20;

/// The names that placeholders have asked for, and whether each had a value.
type Asked = BTreeMap<String, bool>;

/// By canonical key, so that a placeholder can name `a.b-c` as `a.bC` or `A_B_C`. Later ones have replaced earlier ones.
struct Values<'a>(BTreeMap<String, &'a str>);

impl<'a> Values<'a> {
    fn of(documents: impl Iterator<Item = &'a Document>, options: &'a Options) -> Self {
        let properties = documents.flatten().map(|it| (&it.key, &it.value));
        Self(properties.chain(&options.values).map(|(key, value)| (canonical(key), &**value)).collect())
    }

    /// Replaces each `${NAME}` and `${NAME:default}`.
    fn filled(&self, text: &str, left: &mut u32, asked: &mut Asked) -> Result<String, String> {
        let (mut filled, mut rest) = (String::new(), text);
        while let Some((before, inner)) = rest.split_once("${") {
            let Some(end) = outside_braces(inner, '}') else { break };
            *left = left.checked_sub(1).ok_or("its placeholders refer to each other without end")?;
            let (name, default) = match outside_braces(&inner[..end], ':') {
                Some(colon) => (&inner[..colon], Some(&inner[colon + 1..end])),
                None => (&inner[..end], None),
            };
            let name = self.filled(name, left, asked)?;
            let missing =
                || format!("the placeholder {} has no value and no default: give it one", quoted(&name));
            let value = self.0.get(&canonical(&name)).copied();
            asked.insert(name.clone(), value.is_some());
            filled = filled + before + &self.filled(value.or(default).ok_or_else(missing)?, left, asked)?;
            rest = &inner[end + 1..];
        }
        let too_long = || "its value is over the limit of 20,000 characters".into();
        (filled.len() + rest.len() <= LONGEST_VALUE).then(|| filled + rest).ok_or_else(too_long)
    }
}

fn outside_braces(text: &str, wanted: char) -> Option<usize> {
    let mut depth = 0;
    text.find(|c| {
        let is_it = c == wanted && depth == 0;
        depth += i32::from(c == '{') - i32::from(c == '}');
        is_it
    })
}

/// `a, b`, `a | b`, `a & b`, `!a` and brackets. None if it is malformed.
fn holds(condition: &str, profiles: &BTreeSet<String>, depth: usize) -> Option<bool> {
    let (condition, depth) = (condition.trim(), Some(depth + 1).filter(|depth| *depth < DEEPEST_CONDITION)?);
    for operator in [',', '|', '&'] {
        let mut open = 0;
        let parts = Vec::from_iter(condition.split(|c| {
            open += i32::from(c == '(') - i32::from(c == ')');
            c == operator && open == 0
        }));
        if parts.len() > 1 {
            let each = parts.iter().map(|part| holds(part, profiles, depth)).collect::<Option<Vec<_>>>()?;
            return Some(if operator == '&' { !each.contains(&false) } else { each.contains(&true) });
        }
    }
    match (condition.strip_prefix('!'), condition.strip_prefix('(').and_then(|it| it.strip_suffix(')'))) {
        (Some(negated), _) => holds(negated, profiles, depth).map(|holds| !holds),
        (_, Some(inner)) => holds(inner, profiles, depth),
        _ => (!condition.is_empty() && !condition.contains(['(', ')'])).then(|| profiles.contains(condition)),
    }
}

fn conditions(document: &Document) -> impl Iterator<Item = &Property> {
    let keys = ["springconfigactivateonprofile", "springprofiles", "springconfigactivateoncloudplatform"];
    document.iter().filter(move |it| !it.value.trim().is_empty() && keys.contains(&&*canonical(&it.key)))
}

fn profiles(
    documents: &[Document],
    options: &Options,
    asked: &mut Asked,
) -> Result<BTreeSet<String>, Diagnostic> {
    let always = documents.iter().filter(|it| conditions(it).next().is_none());
    let values = Values::of(always.clone(), options);
    let keys = BTreeMap::from_iter(always.flatten().map(|it| (canonical(&it.key), it)));
    let mut list = |key: &str| -> Result<Vec<String>, Diagnostic> {
        let Some(it) = keys.get(&canonical(&format!("spring.profiles.{key}"))) else { return Ok(Vec::new()) };
        let text =
            values.filled(&it.value, &mut { MOST_PLACEHOLDERS }, asked).map_err(|why| it.mistake(why))?;
        Ok(text.split(',').map(|it| it.trim().to_owned()).filter(|it| !it.is_empty()).collect())
    };
    let mut due = match &options.profiles[..] {
        // Without any condition, no profile changes anything, and its placeholder needs no value.
        _ if documents.iter().flat_map(conditions).next().is_none() => return Ok(BTreeSet::new()),
        [] => list("active")?,
        chosen => chosen.iter().map(|it| it.trim().to_owned()).collect(),
    };
    due.extend(list("include")?);
    if due.is_empty() {
        due = list("default")?;
    }
    due.extend(due.is_empty().then(|| "default".into()));
    let mut profiles = BTreeSet::new();
    while let Some(profile) = due.pop() {
        if profiles.insert(profile.clone()) {
            due.extend(list(&format!("group.{profile}"))?);
        }
    }
    Ok(profiles)
}

/// A property's key with its instance's name as Spring reads it. A name that this changes gets a note.
fn key_as_bound(property: &Property, notes: &mut BTreeSet<String>) -> String {
    let mut levels = property.levels();
    let is_named = levels
        .get(2)
        .is_some_and(|level| matches!(&*canonical(level), "instances" | "backends" | "limiters" | "configs"));
    let Some((written, name)) =
        property.instance_name().filter(|(written, name)| is_named && written != name)
    else {
        return property.key.clone();
    };
    notes.insert(format!(
        "Renamed: Spring reads {} as {}, so code that asks for the first does not get these settings. Only a key in brackets keeps every character.",
        quoted(written),
        quoted(&name)
    ));
    // Brackets keep the place of a name of which nothing is left.
    let name = if name.is_empty() { "[]".into() } else { name };
    levels[3] = &name;
    levels.join(".")
}

/// Resilience4j's properties, earliest first and with their placeholders filled, and notes on what was left.
pub fn active(
    documents: &[Document],
    options: &Options,
) -> Result<(Vec<Property>, Vec<String>), Vec<Diagnostic>> {
    let (mut asked, mut chosen, mut notes) = (Asked::new(), Vec::new(), Vec::new());
    let profiles = profiles(documents, options, &mut asked).map_err(|it| vec![it])?;
    for document in documents {
        let mut unmet = None;
        for it in conditions(document) {
            let malformed =
                || vec![it.mistake(format!("{} is not a condition on profiles", quoted(&it.value)))];
            if canonical(&it.key).ends_with("platform")
                || !holds(&it.value, &profiles, 0).ok_or_else(malformed)?
            {
                unmet = Some(it);
            }
        }
        match unmet {
            None => chosen.push(document),
            Some(Property { value, line, file, .. }) if document.iter().any(Property::is_resilience4j) => {
                let of = if file.is_empty() { String::new() } else { format!(" of {file}") };
                notes.push(format!(
                    "Not imported: the settings for {} at line {line}{of}, since that is not active.",
                    quoted(value)
                ));
            }
            Some(_) => {}
        }
    }
    let is_named = |profile: &str| {
        let group = canonical(&format!("spring.profiles.group.{profile}"));
        let mut conditions = documents.iter().flat_map(conditions);
        conditions.any(|it| it.value.split(|c| ",|&!() ".contains(c)).any(|name| name == profile))
            || documents.iter().flatten().any(|it| canonical(&it.key) == group)
    };
    let unknown = options.profiles.iter().filter(|profile| !is_named(profile.trim()));
    notes.extend(
        unknown.map(|profile| format!("No effect: no document names the profile {}.", quoted(profile))),
    );
    let values = Values::of(chosen.iter().copied(), options);
    let imports = values.0.get(&canonical("spring.config.import"));
    notes.extend(
        imports
            .map(|it| format!("Not imported: whatever spring.config.import brings in from {}.", quoted(it))),
    );

    // By instance too, whose name keeps its spelling.
    let mut winners = BTreeMap::new();
    for (number, document) in chosen.iter().enumerate() {
        for it in document.iter().filter(|it| it.is_resilience4j()) {
            let earlier =
                winners.insert((it.canonical(), it.instance_name().map(|(_, name)| name)), (number, it));
            if let Some((_, Property { line, .. })) =
                earlier.filter(|(same, old)| *same == number && old.value != it.value)
            {
                notes.push(format!(
                    "No effect: line {line}, since line {} sets {} again.",
                    it.line,
                    clipped(&it.key, 200)
                ));
            }
            if winners.len().max(notes.len()) > MOST_PROPERTIES {
                return Err(vec![it.mistake("there are over 20,000 Resilience4j settings")]);
            }
        }
    }
    let mut winners = Vec::from_iter(winners.into_values());
    winners.sort_by_key(|(document, it)| (*document, it.line));
    let (mut properties, mut mistakes) = (Vec::new(), Vec::new());
    let mut renamings = BTreeSet::new();
    for (_, it) in winners {
        match values.filled(&it.value, &mut { MOST_PLACEHOLDERS }, &mut asked) {
            Ok(value) => {
                properties.push(Property { key: key_as_bound(it, &mut renamings), value, ..it.clone() })
            }
            Err(why) if mistakes.len() < 50 => mistakes.push(it.mistake(why)),
            Err(_) => break,
        }
    }
    notes.extend(renamings);
    let unset = asked.iter().filter(|(_, is_set)| !**is_set).map(|(name, _)| clipped(name, 100));
    notes.extend(unset.map(|name| format!("Assumed: {name} is not set, so its default holds.")));
    let idle =
        options.values.keys().filter(|given| asked.keys().all(|name| canonical(name) != canonical(given)));
    notes.extend(idle.map(|name| format!("No effect: no placeholder asks for {}.", quoted(name))));
    if mistakes.is_empty() { Ok((properties, notes)) } else { Err(mistakes) }
}
