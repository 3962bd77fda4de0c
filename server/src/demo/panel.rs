//! The routes that only the demo has: its sign-in link, and its fault panel.

use std::sync::Arc;

use axum::{
    Extension,
    extract::State,
    response::{IntoResponse, Redirect},
};
use fusebox_api as api;
use fusebox_api::{Action, Page, SetFault};
use fusebox_control::{
    access::{sessions, users},
    app::App,
    http::{Json, Query, Segments, Writer},
    paging::Paging,
};
use fusebox_domain::{
    access::user_source,
    audit::Deed,
    error::{Error, Result},
    ids::ServiceId,
    secret,
};
use fusebox_shared::Name;

use super::{
    USER,
    shop::{Shop, ShopService},
};

fn described(service: &ShopService) -> api::ShopService {
    let mut meter = service.meter.lock();
    api::ShopService {
        name: service.name.clone(),
        fault: *service.fault.lock(),
        received: meter.received,
        recent: meter.recent(),
    }
}

/// Signs in as the demo's admin. This is the link that the demo prints.
#[utoipa::path(get, path = "/demo/enter/{secret}", responses((status = 303, description = "Signed in")))]
pub async fn enter_demo(State(app): State<Arc<App>>, path: Segments) -> Result<impl IntoResponse> {
    if secret::hash(path.get("secret")) != secret::hash(&app.auth.setup_secret) {
        return Err(Error::forbidden("This link is from another run. Use the one that the demo printed."));
    }
    let user = users::find(&app, USER)?.user;
    let opened =
        sessions::open(&app, user_source(&user.name), false, async |_, change| Ok((change, user))).await?;
    Ok((opened.0, Redirect::to("/")))
}

/// The shop's services, with the requests that each has counted.
#[utoipa::path(get, path = "/api/v1/demo/services", params(Paging), responses((status = 200, body = Page<api::ShopService>)))]
pub async fn list_shop(
    Extension(shop): Extension<Arc<Shop>>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<api::ShopService>>> {
    // In the shop's own order, which puts callers first.
    let place = |service: &api::ShopService| shop.services.iter().position(|own| own.name == service.name);
    paging
        .of(shop.services.iter().map(described), |service| place(service).unwrap_or(0).to_string())
        .map(Json)
}

/// Makes a shop service slow, overloaded or failing, or heals it.
#[utoipa::path(put, path = "/api/v1/demo/services/{service}/fault", responses((status = 200, body = SetFault)))]
pub async fn set_fault(
    writer: Writer,
    Extension(shop): Extension<Arc<Shop>>,
    path: Segments,
    Json(wanted): Json<SetFault>,
) -> Result<Json<SetFault>> {
    let known = shop.services.iter().map(|service| service.name.as_str());
    let name = path.get("service");
    let service = shop.service(name).ok_or_else(|| Error::unknown("service", name, "The shop", known))?;
    let mut change = writer.begin().await?;
    let before = SetFault { fault: *service.fault.lock() };
    if before != wanted {
        let id = ServiceId { environment: Name::production(), name: service.name.clone() };
        change.audit(Deed::new(Action::SetFault, before, &wanted).in_service(&id, None));
    }
    let saved = change.commit(wanted).await.map(Json)?;
    *service.fault.lock() = saved.0.fault;
    Ok(saved)
}
