//! Applies the form's edits to the text of a draft. Each function returns the new text, or a
//! sentence that tells the user why the edit could not be made.

use fusebox_shared::{
    Name,
    policy::{
        PolicyFile,
        fields::{Absent, Group, Kind},
    },
};

use super::form::{Section, keys};
use crate::{
    import::{Imported, Options, resilience4j},
    yaml::{Content, Draft},
};

const UNREADABLE: &str = "The draft is not YAML that the form can read. Fix it in the YAML view.";
const CANNOT_EDIT: &str =
    "The form cannot change this without touching something else. Use the YAML view.";

pub fn draft(text: &str) -> Result<Draft, String> {
    Draft::new(text).ok_or(UNREADABLE.into())
}

fn set_content(
    mut draft: Draft,
    path: &[&str],
    content: Option<Content>,
) -> Result<String, String> {
    if draft.set(path, content) {
        Ok(draft.into_text())
    } else {
        Err(CANNOT_EDIT.into())
    }
}

/// Converts what was typed into a field of this kind to a YAML value.
fn content(kind: Kind, typed: &str) -> Content {
    let items = typed
        .trim_matches(['[', ']', '{', '}'])
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty());
    match kind {
        Kind::Text | Kind::Name => Content::text(typed),
        Kind::Body => Content::text_or_json(typed),
        Kind::Errors => Content::list(items.flat_map(str::split_whitespace).map(Content::word)),
        Kind::Names => Content::list(items.flat_map(str::split_whitespace).map(Content::text)),
        Kind::Layers => {
            let pairs = items.map(|item| item.split_once(':').unwrap_or((item, "")));
            Content::block(
                pairs.map(|(layer, attempts)| (layer.trim(), Content::word(attempts.trim()))),
            )
        }
        _ => Content::word(typed),
    }
}

/// Sets one field to what was typed. If nothing was typed, the field is removed so that it takes
/// its default.
pub fn set(text: &str, path: &str, typed: &str) -> Result<String, String> {
    let draft = draft(text)?;
    let path = keys(path);
    let typed = typed.trim();
    let (section, rest) = Section::of(&path).ok_or(CANNOT_EDIT)?;
    let groups = section.part.groups;
    if !typed.is_empty() {
        let field = groups.iter().find_map(|group| {
            group
                .fields
                .iter()
                .find(|field| group.keys(field).eq(rest.iter().copied()))
        });
        return set_content(
            draft,
            &path,
            Some(content(field.map_or(Kind::Text, |field| field.kind), typed)),
        );
    }
    // Blocks that the removal leaves empty are removed too, such as `backoff` or `waive`. Named
    // sections and mechanisms are kept, because an empty `retry` is still in force with its
    // defaults.
    let in_block = groups
        .iter()
        .any(|group| rest.first() == Some(&group.block));
    let section_depth = if section.name.is_some() {
        path.len() - rest.len()
    } else {
        usize::from(in_block)
    };
    let kept_depth = section_depth + usize::from(in_block);
    let has_one_key = |depth: &usize| draft.has(&path) && draft.keys(&path[..*depth]).len() == 1;
    let depth = (kept_depth + 1..path.len())
        .rev()
        .take_while(has_one_key)
        .last()
        .unwrap_or(path.len());
    set_content(draft, &path[..depth], None)
}

/// Adds a block or a named section, with the fields that it needs to be valid.
pub fn add(text: &str, path: &str) -> Result<String, String> {
    let draft = draft(text)?;
    let path = keys(path);
    let (section, rest) = Section::of(&path).ok_or(CANNOT_EDIT)?;
    if section.is_route() && rest.is_empty() {
        return add_route(draft, &path, section);
    }
    if let (Some(name), []) = (section.name, rest) {
        name.parse::<Name>()?;
        if let Some(existing) = draft
            .keys(&path[..1])
            .iter()
            .find(|key| key.eq_ignore_ascii_case(name))
        {
            return Err(format!(
                "There is already a {} called {existing}.",
                section.part.entry.unwrap_or_default()
            ));
        }
    }
    let is_added = |group: &&Group| group.block == rest.first().copied().unwrap_or_default();
    let fields = section
        .part
        .groups
        .iter()
        .filter(is_added)
        .flat_map(|group| group.fields);
    let required = fields.filter_map(|field| match field.absent {
        Absent::Required(value) | Absent::RequiredUnless(value, _) => {
            Some((field.path, Content::word(value)))
        }
        _ => None,
    });
    set_content(draft, &path, Some(Content::block(required)))
}

/// Adds a route after the others. Its name and its pattern have its number, so that they differ
/// from theirs.
fn add_route(draft: Draft, path: &[&str], section: Section<'_>) -> Result<String, String> {
    let number = section.name.unwrap_or_default();
    let name = ("name", Content::text(&format!("route-{number}")));
    let pattern = ("match", Content::text(&format!("GET /path-{number}/*")));
    let route = Content::block([name, pattern].into_iter());
    let list = &path[..path.len() - 1];
    if draft.count(list) == 0 {
        return set_content(draft, list, Some(Content::list([route].into_iter())));
    }
    set_content(draft, path, Some(route))
}

/// Removes a block, a route or a named section. If that leaves its top-level key empty, the key is removed
/// too.
pub fn remove(text: &str, path: &str) -> Result<String, String> {
    let draft = draft(text)?;
    let path = keys(path);
    if let Some((section, [])) = Section::of(&path)
        && section.is_route()
    {
        let list = &path[..path.len() - 1];
        let removed = if draft.count(list) == 1 && draft.has(&path) {
            list
        } else {
            &path
        };
        return set_content(draft, removed, None);
    }
    let is_last = path.len() == 2 && draft.has(&path) && draft.keys(&path[..1]).len() == 1;
    set_content(draft, &path[..if is_last { 1 } else { path.len() }], None)
}

/// Replaces the draft's dependencies with those imported from Resilience4j's `settings`, and keeps
/// the rest of the draft.
pub fn import(text: &str, settings: &str, options: &Options) -> Result<Imported, String> {
    let mut imported = resilience4j(
        &[PolicyFile {
            name: String::new(),
            text: settings.into(),
        }],
        options,
    )
    .map_err(|mistakes| {
        let lines = mistakes.iter().take(5).map(|mistake| {
            if mistake.line > 0 {
                format!("Line {}: {mistake}", mistake.line)
            } else {
                mistake.to_string()
            }
        });
        Vec::from_iter(lines).join("\n")
    })?;
    let block = imported
        .policy
        .split_once('\n')
        .map_or("", |(_, block)| block);
    let merged = format!("{}\n{block}", remove(text, "dependencies")?.trim_end());
    imported.policy = draft(&merged).map_err(|_| CANNOT_EDIT)?.into_text();
    Ok(imported)
}
