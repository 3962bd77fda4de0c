//! A draft as a form, one section at a time.

use fusebox_api::{Level, Observed};
use fusebox_shared::{
    Name,
    document::Diagnostic,
    policy::fields::{Absent, Field, Group, Kind, PARTS, Part},
};

use super::{Block, Chapter, Input, Sheet, notes};
use crate::yaml::Draft;

pub fn keys(path: &str) -> Vec<&str> {
    path.split('/').filter(|key| !key.is_empty()).collect()
}

#[derive(Clone, Copy)]
pub struct Section<'a> {
    pub part: &'static Part,
    pub name: Option<&'a str>,
}

impl<'a> Section<'a> {
    /// The section that `path` is in, and the keys after it.
    pub fn of<'p>(path: &'p [&'a str]) -> Option<(Self, &'p [&'a str])> {
        match PARTS[1..].iter().find(|part| path.first() == Some(&part.key)) {
            None => Some((Self { part: &PARTS[0], name: None }, path)),
            Some(part) if part.entry.is_none() => Some((Self { part, name: None }, &path[1..])),
            Some(part) => Some((Self { part, name: Some(path.get(1)?) }, &path[2..])),
        }
    }
}

pub fn outline(draft: &Draft) -> Vec<Chapter> {
    let chapter = |part: &Part| {
        let names = part.entry.map_or(Vec::new(), |_| draft.keys(&[part.key]));
        Chapter {
            path: part.key.into(),
            title: part.title.into(),
            entry: part.entry.map(Into::into),
            names: names.into_iter().filter(|it| it.parse::<Name>().is_ok()).map(Into::into).collect(),
        }
    };
    PARTS.iter().map(chapter).collect()
}

/// The reader puts a missing field's mistake on its block, and an item's on the item.
fn mistake(mistakes: &[Diagnostic], path: &[&str]) -> String {
    let (dotted, missing) = (path.join("."), format!("{} is required", path[path.len() - 1]));
    let is_its = |it: &&Diagnostic| match it.field.strip_prefix(&dotted) {
        Some(rest) => rest.is_empty() || rest.starts_with(['[', '.']),
        None => it.field == path[..path.len() - 1].join(".") && it.message.starts_with(&missing),
    };
    mistakes.iter().find(is_its).map(|it| it.message.clone()).unwrap_or_default()
}

fn input(draft: &Draft, path: &[&str], field: &Field, sheet: &Sheet) -> Input {
    let choices = if let Kind::Choice(choices) = field.kind { choices } else { &[] };
    // A choice of `none`, or else a block, as a retry's budget is.
    let is_block = !choices.is_empty() && draft.is_block(path);
    let value = if is_block { String::new() } else { draft.shown(path) };
    Input {
        path: path.join("/"),
        label: field.label.into(),
        value: choices.iter().find(|it| it.eq_ignore_ascii_case(&value)).map_or(value, |it| (*it).into()),
        placeholder: match field.absent {
            Absent::Required(_) => "required".into(),
            Absent::Default(words) | Absent::Means(words) => words.into(),
        },
        choices: choices.iter().map(|it| (*it).into()).collect(),
        wide: matches!(field.kind, Kind::Text | Kind::Errors),
        help: field.help.into(),
        note: String::new(),
        mistake: if is_block { String::new() } else { mistake(&sheet.mistakes, path) },
    }
}

/// One input for each rule that is waived here, and for each that could be.
fn waivers(draft: &Draft, at: &[&str], sheet: &Sheet) -> Option<Block> {
    let (place, here) = ([at, &["waive"]].concat(), Some(at.join("/")));
    let mut rules = draft.keys(&place);
    let open = sheet.remarks.iter().filter(|it| it.level != Level::NotChecked && !it.waived);
    // A finding in another service can only be waived for this one as a whole.
    let open = open.filter(|it| it.section == here || (it.section.is_none() && at.is_empty()));
    rules.extend(open.map(|it| it.rule.as_str()));
    rules.sort_unstable();
    rules.dedup();
    let input = |rule: &str| {
        let path = [&place[..], &[rule]].concat();
        Input {
            path: path.join("/"),
            label: format!("Waive {rule}"),
            value: draft.shown(&path),
            placeholder: "not waived".into(),
            wide: true,
            help: "To accept this finding, say why.".into(),
            mistake: mistake(&sheet.mistakes, &path),
            ..Input::default()
        }
    };
    let inputs = Vec::from_iter(rules.into_iter().filter(|rule| !rule.contains('/')).map(input));
    (!inputs.is_empty()).then(|| Block { title: "Waivers".into(), optional: None, inputs })
}

pub fn blocks(draft: &Draft, section: &str, sheet: &Sheet, observed: Option<&Observed>) -> Vec<Block> {
    let at = keys(section);
    let Some((section, [])) = Section::of(&at).filter(|(it, _)| it.name.is_none() || draft.has(&at)) else {
        return Vec::new();
    };
    let block = |group: &Group| {
        let optional = (!group.block.is_empty()).then(|| [&at[..], &[group.block]].concat());
        let in_force = optional.as_ref().is_none_or(|path| draft.has(path));
        let inputs = group.fields.iter().filter(|_| in_force).filter_map(|field| {
            let path = Vec::from_iter(at.iter().copied().chain(group.keys(field).map(|key| -> &str { key })));
            let parent = &path[..path.len() - 1];
            let is_moot = field.path.contains('.') && draft.shown(parent).eq_ignore_ascii_case("none");
            let mut input = input(draft, &path, field, sheet);
            let value = if input.value.is_empty() { &input.placeholder } else { &input.value };
            input.note = notes::note(section, &path[at.len()..], value, observed).unwrap_or_default();
            (!is_moot).then_some(input)
        });
        Block {
            title: group.title.into(),
            inputs: inputs.collect(),
            optional: optional.map(|it| it.join("/")),
        }
    };
    let waivers = waivers(draft, &at, sheet).filter(|_| section.part.takes_waivers);
    section.part.groups.iter().map(block).chain(waivers).collect()
}
