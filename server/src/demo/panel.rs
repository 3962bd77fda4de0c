//! The routes that only the demo has: its sign-in link, and the panel that injects faults.

use std::sync::Arc;

use axum::{
    Extension,
    extract::State,
    response::{IntoResponse, Redirect},
};
use fusebox_api::{self as api, Action, Page, SetFault};
use fusebox_control::{commands::sessions, paging::Paging, queries::users, writer::WriteRequest};
use fusebox_domain::{Error, access::permissions::Permission, audit::AuditEvent};
use fusebox_http::{ApiResult, App, Json, PathParams, Query, cookies};
use fusebox_shared::Name;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{
    USER,
    shop::{Shop, ShopService},
};

fn describe(service: &ShopService) -> api::ShopService {
    let mut meter = service.meter.lock();
    api::ShopService {
        name: service.name.clone(),
        fault: *service.fault.lock(),
        received: meter.received,
        recent: meter.recent_traffic(),
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Visitor {
    /// The user to sign in as. The default is the demo's admin.
    #[serde(rename = "as")]
    user: Option<String>,
}

/// Signs in as one of the demo's users. These are the links that the demo prints.
#[utoipa::path(get, path = "/demo/enter/{secret}", params(Visitor), responses((status = 303, description = "Signed in")))]
pub async fn enter_demo(
    State(app): State<App>,
    path: PathParams,
    Query(visitor): Query<Visitor>,
) -> ApiResult<impl IntoResponse> {
    if !app.auth.is_setup_secret(path.get("secret")) {
        return Err(Error::forbidden(
            "This link is from another run. Use the one that the demo printed.",
        )
        .into());
    }
    let user = users::find(&app.registry, visitor.user.as_deref().unwrap_or(USER))?.user;
    let session = sessions::sign_in_verified(&app.writer, user).await?;
    Ok((
        cookies::set([cookies::for_session(&session, false)]),
        Redirect::to("/"),
    ))
}

/// The shop's services, with the requests that each has counted.
#[utoipa::path(
    get,
    path = "/api/v1/demo/services",
    params(Paging),
    responses((status = 200, body = Page<api::ShopService>))
)]
pub async fn list_shop(
    Extension(shop): Extension<Arc<Shop>>,
    Query(paging): Query<Paging>,
) -> ApiResult<Json<Page<api::ShopService>>> {
    // Keep the shop's own order, which puts callers before the services that they call.
    let position = |service: &api::ShopService| {
        shop.services
            .iter()
            .position(|own| own.name == service.name)
            .unwrap_or(0)
            .to_string()
    };
    Ok(Json(
        paging.of(shop.services.iter().map(describe), position)?,
    ))
}

/// Makes a shop service slow, overloaded or failing, or heals it.
#[utoipa::path(put, path = "/api/v1/demo/services/{service}/fault", responses((status = 200, body = SetFault)))]
pub async fn set_fault(
    request: WriteRequest,
    Extension(shop): Extension<Arc<Shop>>,
    path: PathParams,
    Json(wanted): Json<SetFault>,
) -> ApiResult<Json<SetFault>> {
    let known = shop.services.iter().map(|service| service.name.as_str());
    let name = path.get("service");
    let service = shop
        .service(name)
        .ok_or_else(|| Error::unknown("service", name, "The shop", known))?;
    let handle = request.writer.registry.service(&Name::production(), name)?;
    let mut change = request.begin_on(&handle, Permission::Operate).await?;
    let before = SetFault {
        fault: *service.fault.lock(),
    };
    if before != wanted {
        change
            .audit(AuditEvent::new(Action::SetFault, before, &wanted).in_service(&handle.id, None));
    }
    let saved = change.commit(wanted).await?;
    *service.fault.lock() = saved.fault;
    Ok(Json(saved))
}
