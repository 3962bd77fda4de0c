//! Applying policies.

mod apply;
pub mod running;
pub mod versions;

use axum::response::{IntoResponse, Response};
use fusebox_api::{Applied, Apply};
use fusebox_domain::{Error, Result};
use fusebox_shared::{limits::SERVICES, policy, policy::Written};
use tokio::task::{block_in_place, spawn_blocking};

pub use self::apply::Job;
use crate::{
    http::{Json, Segments, Writer},
    registry::Registry,
};

/// Stores each document of the files as its service's next version.
///
/// A mistake or a lint error in any document stores none. If a rollout or an engaged switch keeps some services from
/// taking their documents, the answer is 409 and names them, and its `applied` says what became of the others.
#[utoipa::path(post, path = "/api/v1/envs/{env}/policies", responses((status = 200, body = Applied)))]
pub async fn apply_policies(writer: Writer, path: Segments, Json(apply): Json<Apply>) -> Result<Response> {
    let parsing = spawn_blocking(move || (parse(&apply), apply));
    let (documents, apply) = parsing.await.map_err(Error::internal)?;
    let job = Job::new(&writer.app, path.get("env"), &apply, documents?)?;
    let outcome = job.run(&writer).await.map(Json);
    // The answer for thousands of services takes long to encode.
    Ok(block_in_place(|| outcome.into_response()))
}

fn parse(apply: &Apply) -> Result<Vec<Written>> {
    if apply.files.is_empty() {
        return Err(Error::invalid("files", "give at least one file"));
    }
    if policy::count_documents(&apply.files) > SERVICES {
        return Err(Registry::too_many_services());
    }
    policy::parse_files(&apply.files).map_err(Error::invalid_policy)
}
