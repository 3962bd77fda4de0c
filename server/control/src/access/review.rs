//! An admin's review of the users and tokens that the store may have brought back. See [`crate::writer::recovery`].

use fusebox_api::{Action, Done, Why};
use fusebox_domain::{Result, access::Unreviewed, audit::Deed};
use fusebox_store as store;

use crate::{
    cluster::{version, version::Feature},
    http::{Json, Writer},
};

/// Confirms that the users and tokens which an earlier copy of the database brought back should keep their access.
#[utoipa::path(post, path = "/api/v1/access-review", responses((status = 200, body = Done)))]
pub async fn finish_access_review(writer: Writer, Json(why): Json<Why>) -> Result<Json<Done>> {
    let mut change = writer.begin().await?;
    let reviewed = writer.app.registry.directory().awaiting_review();
    if !reviewed.is_empty() {
        version::require(change.db(), &writer.app.cluster, Feature::AccessReview).await?;
        store::reviews::save(change.access(), &Unreviewed::default()).await?;
        change.audit(Deed::new(Action::ReviewAccess, reviewed, ()).because(why.reason.as_ref()));
    }
    change.commit(Done {}).await.map(Json)
}
