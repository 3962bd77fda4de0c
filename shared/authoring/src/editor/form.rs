//! Builds the form for one section of a draft from the table of policy fields. The form works on
//! the YAML and not on the parsed policy, so it can still be used while the draft has mistakes.

use fusebox_api::{Level, Observed};
use fusebox_shared::{
    Name,
    document::Diagnostic,
    policy::fields::{Absent, Field, Kind, PARTS, Part},
};

use super::{Block, EditorView, Input, OutlineGroup, RouteLink, notes};
use crate::yaml::Draft;

/// Splits a path such as `dependencies/db/timeout` into its keys.
pub fn keys(path: &str) -> Vec<&str> {
    path.split('/').filter(|key| !key.is_empty()).collect()
}

/// One page of the form: a part of the policy, one named entry of a part, or a route of either.
#[derive(Clone, Copy)]
pub struct Section<'a> {
    pub part: &'static Part,
    pub name: Option<&'a str>,
}

impl<'a> Section<'a> {
    /// Returns the section that `path` is in, and the keys that follow the section's own.
    pub fn of<'p>(path: &'p [&'a str]) -> Option<(Self, &'p [&'a str])> {
        let (section, rest) = Self::top_level(path)?;
        match (section.part.routes, rest) {
            (Some(part), [key, number, rest @ ..]) if *key == part.key => Some((
                Self {
                    part,
                    name: Some(number),
                },
                rest,
            )),
            _ => Some((section, rest)),
        }
    }

    pub fn is_route(self) -> bool {
        self.name.is_some() && self.part.entry.is_none()
    }

    fn top_level<'p>(path: &'p [&'a str]) -> Option<(Self, &'p [&'a str])> {
        match PARTS[1..]
            .iter()
            .find(|part| path.first() == Some(&part.key))
        {
            None => Some((
                Self {
                    part: &PARTS[0],
                    name: None,
                },
                path,
            )),
            Some(part) if part.entry.is_none() => Some((Self { part, name: None }, &path[1..])),
            Some(part) => Some((
                Self {
                    part,
                    name: Some(path.get(1)?),
                },
                &path[2..],
            )),
        }
    }
}

pub fn outline(draft: &Draft) -> Vec<OutlineGroup> {
    let group_of = |part: &Part| {
        let names = part.entry.map_or(Vec::new(), |_| draft.keys(&[part.key]));
        OutlineGroup {
            path: part.key.into(),
            title: part.title.into(),
            entry: part.entry.map(Into::into),
            names: names
                .into_iter()
                .filter(|name| name.parse::<Name>().is_ok())
                .map(Into::into)
                .collect(),
        }
    };
    PARTS.iter().map(group_of).collect()
}

/// Returns the message of the first mistake in the field at `path`, or an empty string.
fn mistake(mistakes: &[Diagnostic], path: &[&str]) -> String {
    let dotted = path.join(".");
    let parent = path[..path.len() - 1].join(".");
    let missing = format!("{} is required", path[path.len() - 1]);
    let is_in_field = |mistake: &&Diagnostic| match mistake.field.strip_prefix(&dotted) {
        Some(rest) => rest.is_empty() || rest.starts_with(['[', '.']),
        // The parser reports a missing field on the block that should hold it.
        None => mistake.field == parent && mistake.message.starts_with(&missing),
    };
    mistakes
        .iter()
        .find(is_in_field)
        .map(|mistake| mistake.message.clone())
        .unwrap_or_default()
}

fn input(draft: &Draft, path: &[&str], field: &Field, view: &EditorView) -> Input {
    let choices = if let Kind::Choice(choices) = field.kind {
        choices
    } else {
        &[]
    };
    // Some fields take either a keyword or a block. A retry's budget is `none` or a block.
    let is_block = !choices.is_empty() && draft.is_block(path);
    let value = if is_block {
        String::new()
    } else if field.kind == Kind::Body {
        draft.shown_as_json(path)
    } else {
        draft.shown(path)
    };
    Input {
        path: path.join("/"),
        label: field.label.into(),
        value: choices
            .iter()
            .find(|choice| choice.eq_ignore_ascii_case(&value))
            .map_or(value, |choice| (*choice).into()),
        placeholder: match field.absent {
            Absent::Required(_) => "required".into(),
            Absent::RequiredUnless(_, flag) => format!("required unless {flag}"),
            Absent::Default(words) | Absent::Means(words) => words.into(),
        },
        choices: choices.iter().map(|choice| (*choice).into()).collect(),
        wide: matches!(field.kind, Kind::Text | Kind::Errors | Kind::Body),
        help: field.help.into(),
        note: String::new(),
        mistake: if is_block {
            String::new()
        } else {
            mistake(&view.mistakes, path)
        },
    }
}

/// Builds one input for each rule that this section waives, and for each that it has a finding for.
fn waivers(draft: &Draft, section_keys: &[&str], view: &EditorView) -> Option<Block> {
    let waive_keys = [section_keys, &["waive"]].concat();
    let here = Some(section_keys.join("/"));
    let mut rules = draft.keys(&waive_keys);
    let open = view
        .annotations
        .iter()
        .filter(|finding| finding.level != Level::NotChecked && !finding.waived);
    // A finding in another service can be waived only at the top level of this one.
    let open = open.filter(|finding| {
        finding.section == here || (finding.section.is_none() && section_keys.is_empty())
    });
    rules.extend(open.map(|finding| finding.rule.as_str()));
    rules.sort_unstable();
    rules.dedup();
    let input = |rule: &str| {
        let path = [&waive_keys[..], &[rule]].concat();
        Input {
            path: path.join("/"),
            label: format!("Waive {rule}"),
            value: draft.shown(&path),
            placeholder: "not waived".into(),
            wide: true,
            help: "To accept this finding, say why.".into(),
            mistake: mistake(&view.mistakes, &path),
            ..Input::default()
        }
    };
    let inputs = Vec::from_iter(
        rules
            .into_iter()
            .filter(|rule| !rule.contains('/'))
            .map(input),
    );
    (!inputs.is_empty()).then(|| Block {
        title: "Waivers".into(),
        inputs,
        ..Block::default()
    })
}

/// Lists the routes of a section, in the order in which they are tried.
fn routes(draft: &Draft, section_keys: &[&str], route: &Part, view: &EditorView) -> Block {
    let list = [section_keys, &[route.key]].concat();
    let count = draft.count(&list);
    let link = |number: usize| {
        let number = number.to_string();
        let path = [&list[..], &[&number]].concat();
        let shown = |field| draft.shown(&[&path[..], &[field]].concat());
        RouteLink {
            path: path.join("/"),
            name: shown("name"),
            pattern: shown("match"),
            has_mistake: !mistake(&view.mistakes, &path).is_empty(),
        }
    };
    Block {
        title: route.title.into(),
        new_route: Some(format!("{}/{}", list.join("/"), count + 1)),
        routes: (1..=count).map(link).collect(),
        ..Block::default()
    }
}

/// Returns the heading of a named section or a route.
pub fn heading(draft: &Draft, section: &str) -> Option<String> {
    let path = keys(section);
    let (section, _) = Section::of(&path)?;
    if !section.is_route() {
        return section.name.map(Into::into);
    }
    let name = draft.shown(&[&path[..], &["name"]].concat());
    let name = if name.is_empty() {
        section.name?
    } else {
        &name
    };
    Some(format!("route {name} of {}", path[path.len() - 3]))
}

/// Builds the form for the section at the path `section`.
pub fn blocks(
    draft: &Draft,
    section: &str,
    view: &EditorView,
    observed: Option<&Observed>,
) -> Vec<Block> {
    let section_keys = keys(section);
    let Some((section, [])) = Section::of(&section_keys)
        .filter(|(found, _)| found.name.is_none() || draft.has(&section_keys))
    else {
        return Vec::new();
    };
    let mut blocks = Vec::new();
    for group in section.part.groups {
        let optional =
            (!group.block.is_empty()).then(|| [&section_keys[..], &[group.block]].concat());
        let is_dropped = section.part.can_drop(group)
            && optional
                .as_ref()
                .is_some_and(|path| draft.shown(path).eq_ignore_ascii_case("none"));
        let is_in_force = !is_dropped && optional.as_ref().is_none_or(|path| draft.has(path));
        let mut inputs = Vec::new();
        for field in section.part.fields(group).filter(|_| is_in_force) {
            let field_keys: Vec<_> = group.keys(field).collect();
            let path = [&section_keys[..], &field_keys[..]].concat();
            // `budget: none` turns off the fields of the budget.
            let parent = &path[..path.len() - 1];
            if field.path.contains('.') && draft.shown(parent).eq_ignore_ascii_case("none") {
                continue;
            }
            let mut input = input(draft, &path, field, view);
            if section.part.inherits
                && !matches!(
                    field.absent,
                    Absent::Required(_) | Absent::RequiredUnless(..)
                )
            {
                input.placeholder = "inherited".into();
            }
            let value = if input.value.is_empty() {
                &input.placeholder
            } else {
                &input.value
            };
            if !section.is_route() {
                let scope = draft.shown(&[parent, &["scope"]].concat());
                let is_for_fleet = scope.eq_ignore_ascii_case("fleet");
                input.note = notes::note(section, &field_keys, value, is_for_fleet, observed)
                    .unwrap_or_default();
            }
            inputs.push(input);
        }
        blocks.push(Block {
            title: group.title.into(),
            inputs,
            optional: optional.map(|path| path.join("/")),
            absent: if section.part.inherits && !is_dropped {
                "As its dependency"
            } else {
                "Not used"
            }
            .into(),
            ..Block::default()
        });
    }
    if let Some(route) = section.part.routes {
        blocks.insert(1, routes(draft, &section_keys, route, view));
    }
    if section.part.takes_waivers
        && let Some(waivers) = waivers(draft, &section_keys, view)
    {
        blocks.push(waivers);
    }
    blocks
}
