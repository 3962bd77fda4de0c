//! Registers a route, its guard and its OpenAPI entry together, so that the three cannot disagree.

use std::sync::Arc;

use axum::{Extension, extract::DefaultBodyLimit, middleware::from_fn_with_state};
use fusebox_api::{ChangeEvent, Notice, Problem, Role};
use fusebox_domain::access::permissions::Permission;
use fusebox_shared::{limits::REPORT_BYTES, protocol::Heartbeat};
use utoipa::{
    OpenApi as _,
    openapi::{
        Content, ObjectBuilder, OpenApi, Ref, Required, ResponseBuilder, SecurityRequirement, Type,
        path::{Operation, Parameter, ParameterBuilder, ParameterIn},
        security::{ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityScheme},
    },
};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter};

use crate::{Json, Pool, app::App, auth, cookies, query, writes};

#[derive(utoipa::OpenApi)]
#[openapi(
    info(
        title = "Fusebox",
        description = "Each operation's security scope is the least role that may call it."
    ),
    components(schemas(Problem, Notice, ChangeEvent, Heartbeat))
)]
struct Base;

type Route = UtoipaMethodRouter<App>;

pub struct Routes {
    app: App,
    router: OpenApiRouter<App>,
}

impl Routes {
    pub fn new(app: &App) -> Self {
        let mut document = Base::openapi();
        let components = document.components.get_or_insert_default();
        components.add_security_scheme(
            "token",
            SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)),
        );
        let cookie = ApiKey::Cookie(ApiKeyValue::new(cookies::SESSION));
        components.add_security_scheme("session", SecurityScheme::ApiKey(cookie));
        Self {
            app: app.clone(),
            router: OpenApiRouter::with_openapi(document),
        }
    }

    /// Routes that need no credentials.
    pub fn public(self, routes: impl IntoIterator<Item = Route>) -> Self {
        routes
            .into_iter()
            .fold(self, |all, route| all.add(None, false, route))
    }

    /// Adds routes that need `permission`, and that take their capacity from `pool`.
    pub fn requiring(
        self,
        permission: Permission,
        pool: Pool,
        routes: impl IntoIterator<Item = Route>,
    ) -> Self {
        self.requiring_up_to(REPORT_BYTES, permission, pool, routes)
    }

    /// Does the same for routes that take a body of up to `bytes`.
    pub fn requiring_up_to(
        mut self,
        bytes: usize,
        permission: Permission,
        pool: Pool,
        routes: impl IntoIterator<Item = Route>,
    ) -> Self {
        let is_guarded = pool != Pool::Own;
        for (schemas, paths, mut handler) in routes {
            if is_guarded {
                handler = handler
                    .route_layer(from_fn_with_state((self.app.clone(), pool), writes::guard));
            }
            let handler = handler
                .route_layer(from_fn_with_state(
                    (self.app.clone(), permission),
                    auth::authorise,
                ))
                .route_layer(DefaultBodyLimit::max(bytes));
            self = self.add(
                Some(permission.least_role()),
                is_guarded,
                (schemas, paths, handler),
            );
        }
        self
    }

    fn add(
        self,
        role: Option<Role>,
        has_idempotency_key: bool,
        (schemas, mut paths, handler): Route,
    ) -> Self {
        for (path, item) in &mut paths.paths {
            if let Some(operation) = &mut item.get {
                describe(operation, path, role);
            }
            for operation in [
                &mut item.post,
                &mut item.put,
                &mut item.patch,
                &mut item.delete,
            ]
            .into_iter()
            .flatten()
            {
                describe(operation, path, role);
                if has_idempotency_key {
                    let key = parameter("Idempotency-Key", ParameterIn::Header, Required::False);
                    operation
                        .parameters
                        .get_or_insert_default()
                        .push(key.into());
                }
            }
        }
        let handler = query::refusing_unknown(&paths, role, handler);
        Self {
            router: self.router.routes((schemas, paths, handler)),
            ..self
        }
    }

    pub fn finish(self) -> axum::Router<App> {
        let (router, document) = self.router.split_for_parts();
        router.layer(Extension(Arc::new(document)))
    }
}

fn describe(operation: &mut Operation, path: &str, role: Option<Role>) {
    for name in path
        .split('/')
        .filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'))
    {
        operation
            .parameters
            .get_or_insert_default()
            .push(parameter(name, ParameterIn::Path, Required::True).into());
    }
    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let refusal = ResponseBuilder::new()
        .description("A refusal")
        .content("application/problem+json", problem);
    operation
        .responses
        .responses
        .insert("default".into(), refusal.into());
    let schemes = |role: Role| {
        ["token", "session"].map(|scheme| SecurityRequirement::new(scheme, [role.as_str()]))
    };
    operation.security = Some(role.map(schemes).into_iter().flatten().collect());
    operation.tags = None;
}

fn parameter(name: &str, place: ParameterIn, required: Required) -> Parameter {
    let text = ObjectBuilder::new().schema_type(Type::String);
    ParameterBuilder::new()
        .name(name)
        .parameter_in(place)
        .required(required)
        .schema(Some(text))
        .build()
}

/// This document.
#[utoipa::path(get, path = "/api/v1/openapi.json", responses((status = 200, body = Object)))]
pub async fn openapi(Extension(document): Extension<Arc<OpenApi>>) -> Json<OpenApi> {
    Json(OpenApi::clone(&document))
}
