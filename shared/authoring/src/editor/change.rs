//! What the form does to the draft's text. Each gives the new text, or says why there is none.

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

const UNREADABLE: &str = "The draft is not YAML that the form can read. Mend it in the YAML view.";
const TANGLED: &str = "The form cannot change this without touching something else. Use the YAML view.";

pub fn draft(text: &str) -> Result<Draft, String> {
    Draft::new(text).ok_or(UNREADABLE.into())
}

fn put(mut draft: Draft, path: &[&str], content: Option<Content>) -> Result<String, String> {
    if draft.set(path, content) { Ok(draft.into_text()) } else { Err(TANGLED.into()) }
}

fn content(kind: Kind, typed: &str) -> Content {
    let items =
        typed.trim_matches(['[', ']', '{', '}']).split(',').map(str::trim).filter(|it| !it.is_empty());
    match kind {
        Kind::Text | Kind::Name => Content::text(typed),
        Kind::Errors => Content::list(items.flat_map(str::split_whitespace).map(Content::word)),
        Kind::Names => Content::list(items.flat_map(str::split_whitespace).map(Content::text)),
        Kind::Layers => {
            let pairs = items.map(|item| item.split_once(':').unwrap_or((item, "")));
            Content::block(pairs.map(|(layer, most)| (layer.trim(), Content::word(most.trim()))))
        }
        _ => Content::word(typed),
    }
}

/// Sets one field to what was typed. Nothing typed leaves it to its default.
pub fn set(text: &str, path: &str, typed: &str) -> Result<String, String> {
    let (draft, path, typed) = (draft(text)?, keys(path), typed.trim());
    let (section, rest) = Section::of(&path).ok_or(TANGLED)?;
    let groups = section.part.groups;
    if !typed.is_empty() {
        let field =
            groups.iter().find_map(|it| it.fields.iter().find(|f| it.keys(f).eq(rest.iter().copied())));
        return put(draft, &path, Some(content(field.map_or(Kind::Text, |field| field.kind), typed)));
    }
    // An empty `retry` is in force with its defaults, but an empty `backoff` or `waive` is only litter.
    let in_block = groups.iter().any(|group| rest.first() == Some(&group.block));
    let stays = if section.name.is_some() { 2 } else { usize::from(in_block) } + usize::from(in_block);
    let is_alone = |depth: &usize| draft.has(&path) && draft.keys(&path[..*depth]).len() == 1;
    let depth = (stays + 1..path.len()).rev().take_while(is_alone).last().unwrap_or(path.len());
    put(draft, &path[..depth], None)
}

/// Adds a block or a named section, with what it needs to be valid.
pub fn add(text: &str, path: &str) -> Result<String, String> {
    let (draft, path) = (draft(text)?, keys(path));
    let (section, rest) = Section::of(&path).ok_or(TANGLED)?;
    if let (Some(name), []) = (section.name, rest) {
        name.parse::<Name>()?;
        if let Some(twin) = draft.keys(&path[..1]).iter().find(|it| it.eq_ignore_ascii_case(name)) {
            return Err(format!(
                "There is already a {} called {twin}.",
                section.part.entry.unwrap_or_default()
            ));
        }
    }
    let is_added = |group: &&Group| group.block == rest.first().copied().unwrap_or_default();
    let fields = section.part.groups.iter().filter(is_added).flat_map(|group| group.fields);
    let required = fields.filter_map(|field| match field.absent {
        Absent::Required(value) => Some((field.path, Content::word(value))),
        _ => None,
    });
    put(draft, &path, Some(Content::block(required)))
}

/// Removes a block or a named section, and its parent if that is the top-level key and is left empty.
pub fn remove(text: &str, path: &str) -> Result<String, String> {
    let (draft, path) = (draft(text)?, keys(path));
    let is_last = path.len() == 2 && draft.has(&path) && draft.keys(&path[..1]).len() == 1;
    put(draft, &path[..if is_last { 1 } else { path.len() }], None)
}

/// Puts what Resilience4j's `settings` come to in place of the dependencies, and keeps the rest.
pub fn import(text: &str, settings: &str, options: &Options) -> Result<Imported, String> {
    let mut imported = resilience4j(&[PolicyFile { name: String::new(), text: settings.into() }], options)
        .map_err(|all| {
            let placed = all
                .iter()
                .take(5)
                .map(|it| if it.line > 0 { format!("Line {}: {it}", it.line) } else { it.to_string() });
            Vec::from_iter(placed).join("\n")
        })?;
    let block = imported.policy.split_once('\n').map_or("", |(_, block)| block);
    let merged = format!("{}\n{block}", remove(text, "dependencies")?.trim_end());
    imported.policy = draft(&merged).map_err(|_| TANGLED)?.into_text();
    Ok(imported)
}
