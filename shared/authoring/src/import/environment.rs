//! Works out which properties Spring would use. It chooses the documents that apply under the
//! active profiles, lets later settings replace earlier ones, and fills in placeholders.

use std::collections::{BTreeMap, BTreeSet};

use fusebox_shared::{
    document::Diagnostic,
    text::{quoted, truncate},
};

use super::{
    MAX_MISTAKES, Options,
    keys::canonical,
    source::{Document, Property},
};

const MAX_PROPERTIES: usize = 20_000;
/// The most placeholders that are expanded for one value. It stops placeholders that refer to each
/// other.
const MAX_PLACEHOLDERS: u32 = 100;
const MAX_VALUE_LENGTH: usize = 20_000;
const MAX_CONDITION_DEPTH: usize = 20;

/// The names that placeholders have asked for, and whether each had a value.
type Lookups = BTreeMap<String, bool>;

/// The values that placeholders can refer to. They are stored by canonical key, so that a
/// placeholder can name `a.b-c` as `a.bC` or `A_B_C`.
struct Values<'a>(BTreeMap<String, &'a str>);

impl<'a> Values<'a> {
    fn of(documents: impl Iterator<Item = &'a Document>, options: &'a Options) -> Self {
        let properties = documents
            .flatten()
            .map(|property| (&property.key, &property.value));
        Self(
            properties
                .chain(&options.values)
                .map(|(key, value)| (canonical(key), &**value))
                .collect(),
        )
    }

    /// Replaces each `${NAME}` and `${NAME:default}` in the property's value.
    fn fill(&self, property: &Property, lookups: &mut Lookups) -> Result<String, Diagnostic> {
        let mut left = MAX_PLACEHOLDERS;
        self.expand(&property.value, &mut left, lookups)
            .map_err(|why| property.mistake(why))
    }

    /// Expands placeholders recursively. `left` is how many more may be expanded.
    fn expand(&self, text: &str, left: &mut u32, lookups: &mut Lookups) -> Result<String, String> {
        let mut filled = String::new();
        let mut rest = text;
        while let Some((before, inner)) = rest.split_once("${") {
            let Some(end) = outside_braces(inner, '}') else {
                break;
            };
            *left = left
                .checked_sub(1)
                .ok_or("its placeholders refer to each other without end")?;
            let (name, default) = match outside_braces(&inner[..end], ':') {
                Some(colon) => (&inner[..colon], Some(&inner[colon + 1..end])),
                None => (&inner[..end], None),
            };
            let name = self.expand(name, left, lookups)?;
            let missing = || {
                format!(
                    "the placeholder {} has no value and no default: give it one",
                    quoted(&name)
                )
            };
            let value = self.0.get(&canonical(&name)).copied();
            lookups.insert(name.clone(), value.is_some());
            filled = filled
                + before
                + &self.expand(value.or(default).ok_or_else(missing)?, left, lookups)?;
            rest = &inner[end + 1..];
        }
        if filled.len() + rest.len() > MAX_VALUE_LENGTH {
            return Err("its value is over the limit of 20,000 characters".into());
        }
        Ok(filled + rest)
    }
}

fn outside_braces(text: &str, wanted: char) -> Option<usize> {
    let mut depth = 0;
    text.find(|c| {
        let is_match = c == wanted && depth == 0;
        depth += i32::from(c == '{') - i32::from(c == '}');
        is_match
    })
}

/// Evaluates a condition on profiles, which may use `a, b`, `a | b`, `a & b`, `!a` and parentheses.
/// Returns `None` if it is malformed.
fn evaluate(condition: &str, profiles: &BTreeSet<String>, depth: usize) -> Option<bool> {
    let condition = condition.trim();
    let depth = depth + 1;
    if depth >= MAX_CONDITION_DEPTH {
        return None;
    }
    for operator in [',', '|', '&'] {
        let mut open = 0;
        let parts = Vec::from_iter(condition.split(|c| {
            open += i32::from(c == '(') - i32::from(c == ')');
            c == operator && open == 0
        }));
        if parts.len() > 1 {
            let each = parts
                .iter()
                .map(|part| evaluate(part, profiles, depth))
                .collect::<Option<Vec<_>>>()?;
            return Some(if operator == '&' {
                !each.contains(&false)
            } else {
                each.contains(&true)
            });
        }
    }
    match (
        condition.strip_prefix('!'),
        condition
            .strip_prefix('(')
            .and_then(|rest| rest.strip_suffix(')')),
    ) {
        (Some(negated), _) => evaluate(negated, profiles, depth).map(|is_true| !is_true),
        (_, Some(inner)) => evaluate(inner, profiles, depth),
        _ => (!condition.is_empty() && !condition.contains(['(', ')']))
            .then(|| profiles.contains(condition)),
    }
}

/// Returns the properties that limit when a document applies.
fn conditions(document: &Document) -> impl Iterator<Item = &Property> {
    let keys = [
        "springconfigactivateonprofile",
        "springprofiles",
        "springconfigactivateoncloudplatform",
    ];
    document.iter().filter(move |property| {
        !property.value.trim().is_empty() && keys.contains(&&*canonical(&property.key))
    })
}

/// Returns the active profiles, including those that groups bring in.
fn profiles(
    documents: &[Document],
    options: &Options,
    lookups: &mut Lookups,
) -> Result<BTreeSet<String>, Diagnostic> {
    let always = documents
        .iter()
        .filter(|document| conditions(document).next().is_none());
    let values = Values::of(always.clone(), options);
    let keys = BTreeMap::from_iter(
        always
            .flatten()
            .map(|property| (canonical(&property.key), property)),
    );
    let mut list = |key: &str| -> Result<Vec<String>, Diagnostic> {
        let Some(property) = keys.get(&canonical(&format!("spring.profiles.{key}"))) else {
            return Ok(Vec::new());
        };
        let text = values.fill(property, lookups)?;
        Ok(text
            .split(',')
            .map(|name| name.trim().to_owned())
            .filter(|name| !name.is_empty())
            .collect())
    };
    let mut pending = match &options.profiles[..] {
        // If no document has a condition, profiles change nothing, so a placeholder among them
        // needs no value.
        _ if documents.iter().flat_map(conditions).next().is_none() => return Ok(BTreeSet::new()),
        [] => list("active")?,
        chosen => chosen.iter().map(|name| name.trim().to_owned()).collect(),
    };
    pending.extend(list("include")?);
    if pending.is_empty() {
        pending = list("default")?;
    }
    if pending.is_empty() {
        pending.push("default".into());
    }
    let mut profiles = BTreeSet::new();
    while let Some(profile) = pending.pop() {
        if profiles.insert(profile.clone()) {
            pending.extend(list(&format!("group.{profile}"))?);
        }
    }
    Ok(profiles)
}

/// Returns a property's key with its instance's name as Spring reads it. If that changes the name,
/// a note is added.
fn key_as_bound(property: &Property, notes: &mut BTreeSet<String>) -> String {
    let mut levels = property.levels();
    let is_named = levels.get(2).is_some_and(|level| {
        matches!(
            &*canonical(level),
            "instances" | "backends" | "limiters" | "configs"
        )
    });
    let Some((written, name)) = property
        .instance_name()
        .filter(|(written, name)| is_named && written != name)
    else {
        return property.key.clone();
    };
    notes.insert(format!(
        "Renamed: Spring reads {} as {}, so code that asks for the first does not get these settings. Only a key in brackets keeps every character.",
        quoted(written),
        quoted(&name)
    ));
    // If nothing is left of the name, empty brackets keep its position in the key.
    let name = if name.is_empty() { "[]".into() } else { name };
    levels[3] = &name;
    levels.join(".")
}

/// Returns the documents that apply under `profiles`. A note is added for each other document that
/// has Resilience4j settings.
fn applicable<'a>(
    documents: &'a [Document],
    profiles: &BTreeSet<String>,
    notes: &mut Vec<String>,
) -> Result<Vec<&'a Document>, Diagnostic> {
    let mut chosen = Vec::new();
    for document in documents {
        let mut unmet = None;
        for condition in conditions(document) {
            let malformed = || {
                condition.mistake(format!(
                    "{} is not a condition on profiles",
                    quoted(&condition.value)
                ))
            };
            if canonical(&condition.key).ends_with("platform")
                || !evaluate(&condition.value, profiles, 0).ok_or_else(malformed)?
            {
                unmet = Some(condition);
            }
        }
        match unmet {
            None => chosen.push(document),
            Some(Property {
                value, line, file, ..
            }) if document.iter().any(Property::is_resilience4j) => {
                let of = if file.is_empty() {
                    String::new()
                } else {
                    format!(" of {file}")
                };
                notes.push(format!(
                    "Not imported: the settings for {} at line {line}{of}, since that is not active.",
                    quoted(value)
                ));
            }
            Some(_) => {}
        }
    }
    Ok(chosen)
}

/// Whether any document's condition, or any profile group, names `profile`.
fn is_mentioned(profile: &str, documents: &[Document]) -> bool {
    let group = canonical(&format!("spring.profiles.group.{profile}"));
    let mut conditions = documents.iter().flat_map(conditions);
    conditions.any(|condition| {
        condition
            .value
            .split(|c| ",|&!() ".contains(c))
            .any(|name| name == profile)
    }) || documents
        .iter()
        .flatten()
        .any(|property| canonical(&property.key) == group)
}

/// Returns the last Resilience4j property for each key, in the order that they were written. A note
/// is added if one document sets a key twice.
fn last_of_each_key<'a>(
    documents: &[&'a Document],
    notes: &mut Vec<String>,
) -> Result<Vec<&'a Property>, Diagnostic> {
    let mut winners = BTreeMap::new();
    for (number, document) in documents.iter().copied().enumerate() {
        for property in document
            .iter()
            .filter(|property| property.is_resilience4j())
        {
            // The instance's name is part of the key, because Spring keeps its exact spelling.
            let key = (
                property.canonical(),
                property.instance_name().map(|(_, name)| name),
            );
            if let Some((earlier_number, earlier)) = winners.insert(key, (number, property))
                && earlier_number == number
                && earlier.value != property.value
            {
                notes.push(format!(
                    "No effect: line {}, since line {} sets {} again.",
                    earlier.line,
                    property.line,
                    truncate(&property.key, 200)
                ));
            }
            if winners.len().max(notes.len()) > MAX_PROPERTIES {
                return Err(property.mistake("there are over 20,000 Resilience4j settings"));
            }
        }
    }
    let mut winners: Vec<_> = winners.into_values().collect();
    winners.sort_by_key(|(number, property)| (*number, property.line));
    Ok(winners.into_iter().map(|(_, property)| property).collect())
}

/// Returns the Resilience4j properties that are in effect, in order and with their placeholders
/// filled. It also returns notes about what was left out or assumed.
pub fn active(
    documents: &[Document],
    options: &Options,
) -> Result<(Vec<Property>, Vec<String>), Vec<Diagnostic>> {
    let mut lookups = Lookups::new();
    let mut notes = Vec::new();
    let profiles = profiles(documents, options, &mut lookups).map_err(|mistake| vec![mistake])?;
    let chosen = applicable(documents, &profiles, &mut notes).map_err(|mistake| vec![mistake])?;
    for profile in &options.profiles {
        if !is_mentioned(profile.trim(), documents) {
            notes.push(format!(
                "No effect: no document names the profile {}.",
                quoted(profile)
            ));
        }
    }
    let values = Values::of(chosen.iter().copied(), options);
    if let Some(source) = values.0.get(&canonical("spring.config.import")) {
        notes.push(format!(
            "Not imported: whatever spring.config.import brings in from {}.",
            quoted(source)
        ));
    }

    let mut properties = Vec::new();
    let mut mistakes = Vec::new();
    let mut renamings = BTreeSet::new();
    for property in last_of_each_key(&chosen, &mut notes).map_err(|mistake| vec![mistake])? {
        match values.fill(property, &mut lookups) {
            Ok(value) => {
                properties.push(Property {
                    key: key_as_bound(property, &mut renamings),
                    value,
                    ..property.clone()
                });
            }
            Err(mistake) if mistakes.len() < MAX_MISTAKES => mistakes.push(mistake),
            Err(_) => break,
        }
    }
    notes.extend(renamings);
    for (name, is_set) in &lookups {
        if !is_set {
            notes.push(format!(
                "Assumed: {} is not set, so its default holds.",
                truncate(name, 100)
            ));
        }
    }
    for given in options.values.keys() {
        if lookups
            .keys()
            .all(|name| canonical(name) != canonical(given))
        {
            notes.push(format!(
                "No effect: no placeholder asks for {}.",
                quoted(given)
            ));
        }
    }
    if mistakes.is_empty() {
        Ok((properties, notes))
    } else {
        Err(mistakes)
    }
}
