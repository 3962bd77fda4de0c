//! Lists the environments that a caller may see.

use fusebox_api::{Environment, Page};
use fusebox_domain::Result;

use crate::{auth::Caller, paging::Paging, registry::Registry};

pub fn list(registry: &Registry, caller: &Caller, paging: &Paging) -> Result<Page<Environment>> {
    let mut environments = registry.environments();
    environments.retain(|environment| caller.reaches(Some(&environment.name)));
    paging.of(environments, |environment| environment.name.to_string())
}
