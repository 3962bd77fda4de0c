//! Lists the tokens that a caller may see.

use fusebox_api::{Page, Token};
use fusebox_domain::Result;

use crate::{auth::Caller, paging::Paging, registry::Registry};

/// Lists the tokens that are in force, and then the revoked ones, each by name.
pub fn list(registry: &Registry, caller: &Caller, paging: &Paging) -> Result<Page<Token>> {
    let sort_key = |token: &Token| {
        format!(
            "{} {} {}",
            u8::from(token.revoked_at.is_some()),
            token.name,
            token.id
        )
    };
    let directory = registry.directory();
    let visible = directory
        .tokens
        .values()
        .filter(|token| caller.reaches(token.environment.as_ref()));
    paging.of(visible.cloned(), sort_key)
}
