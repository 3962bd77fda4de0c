//! Stages the incidents through which the demo's guide takes a newcomer.
//!
//! A lesson only causes trouble in the shop. Fusebox diagnoses it from the agents' reports, as it
//! would any other, and the visitor responds with the ordinary buttons.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use axum::{Extension, extract::State};
use fusebox_agent::Agent;
use fusebox_api::{Asset, Fault, Lesson, LessonState, StartLesson};
use fusebox_control::{auth::Caller, commands::policies, writer::WriteRequest};
use fusebox_domain::{Error, Result, access::permissions::Permission};
use fusebox_http::{ApiResult, App, Json};
use fusebox_shared::Name;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{
    SHOP_POLICIES, apply_at_once,
    search::Search,
    shop::{AgentSettings, Shop},
};

/// The bad rollout changes this line of checkout's policy, as a slip of the finger would.
const GOOD_TIMEOUT: &str = "timeout: 500ms";
const BAD_TIMEOUT: &str = "timeout: 5ms";

pub struct Lessons {
    shop: Arc<Shop>,
    settings: AgentSettings,
    running: Mutex<Option<Lesson>>,
    /// This service joins the shop when its lesson is first started.
    search: OnceCell<Search>,
}

impl Lessons {
    pub fn new(shop: Arc<Shop>, settings: AgentSettings) -> Arc<Self> {
        Arc::new(Self {
            shop,
            settings,
            running: Mutex::default(),
            search: OnceCell::new(),
        })
    }

    /// Returns the agents that lessons have started.
    pub fn agents(&self) -> &[Agent] {
        self.search.get().map_or(&[], |search| &search.agents)
    }

    fn set_recommendations(&self, fault: Fault) {
        if let Some(service) = self.shop.service("recommendations") {
            *service.fault.lock() = fault;
        }
    }

    async fn cause_trouble(&self, lesson: Lesson, app: &App, request: &WriteRequest) -> Result<()> {
        match lesson {
            Lesson::FailingDependency => self.set_recommendations(Fault::Failing),
            Lesson::Overload => self.shop.has_sale.store(true, Relaxed),
            Lesson::RetryStorm => {
                let policy = include_str!("search.yaml");
                apply(app, request, policy, "The shop gets a search box").await?;
                let starting = self
                    .search
                    .get_or_try_init(|| Search::start(&self.settings));
                starting.await.map_err(Error::internal)?.index.stall();
            }
            Lesson::BadRollout => {
                let mut documents = SHOP_POLICIES.split("---\n");
                let checkout = documents.find(|text| text.contains(GOOD_TIMEOUT));
                let policy = checkout.unwrap_or_default();
                let policy = policy.replace(GOOD_TIMEOUT, BAD_TIMEOUT);
                apply(app, request, &policy, "Tune the timeouts").await?;
            }
        }
        Ok(())
    }

    /// Does what the owners of the service would. A bad policy is left for the visitor to roll back.
    fn remove_cause(&self) {
        match *self.running.lock() {
            Some(Lesson::FailingDependency) => self.set_recommendations(Fault::None),
            Some(Lesson::Overload) => self.shop.has_sale.store(false, Relaxed),
            Some(Lesson::RetryStorm) => {
                if let Some(search) = self.search.get() {
                    search.index.restart();
                }
            }
            Some(Lesson::BadRollout) | None => {}
        }
    }

    fn state(&self, app: &App) -> LessonState {
        let lesson = *self.running.lock();
        let is_fixed = match lesson {
            Some(Lesson::FailingDependency) => self
                .shop
                .service("recommendations")
                .is_some_and(|service| *service.fault.lock() == Fault::None),
            Some(Lesson::Overload) => !self.shop.has_sale.load(Relaxed),
            Some(Lesson::RetryStorm) => self
                .search
                .get()
                .is_some_and(|search| search.index.has_caught_up()),
            Some(Lesson::BadRollout) => {
                let checkout = app.registry.find(&Name::production(), "checkout");
                let stable = checkout.and_then(|service| service.current().policy.clone());
                stable.is_none_or(|stable| !stable.written.text.contains(BAD_TIMEOUT))
            }
            None => true,
        };
        LessonState { lesson, is_fixed }
    }
}

/// A lesson causes trouble in the services of both teams.
fn require_whole_shop(caller: &Caller, permission: Permission) -> Result<()> {
    caller.require(permission, Asset::of_team(&Name::production(), None))
}

async fn apply(app: &App, request: &WriteRequest, policy: &str, reason: &str) -> Result<()> {
    let apply = apply_at_once(policy, reason)?;
    // The request's own change would store the apply's answer for its Idempotency-Key.
    let mut change = app.writer.begin(request.caller.source.clone()).await?;
    policies::apply_within(
        &app.registry,
        Some(&request.caller),
        &mut change,
        &Name::production(),
        &apply,
    )
    .await?;
    change.commit(()).await
}

/// The lesson that is running, and whether the cause of its trouble has gone.
#[utoipa::path(get, path = "/api/v1/demo/lesson", responses((status = 200, body = LessonState)))]
pub async fn get_lesson(
    State(app): State<App>,
    Extension(lessons): Extension<Arc<Lessons>>,
) -> Json<LessonState> {
    Json(lessons.state(&app))
}

/// Stages an incident, in place of any that is running.
#[utoipa::path(put, path = "/api/v1/demo/lesson", responses((status = 200, body = LessonState)))]
pub async fn start_lesson(
    State(app): State<App>,
    request: WriteRequest,
    Extension(lessons): Extension<Arc<Lessons>>,
    Json(StartLesson { lesson }): Json<StartLesson>,
) -> ApiResult<Json<LessonState>> {
    require_whole_shop(&request.caller, Permission::EditPolicies)?;
    lessons.remove_cause();
    lessons.cause_trouble(lesson, &app, &request).await?;
    *lessons.running.lock() = Some(lesson);
    Ok(Json(lessons.state(&app)))
}

/// Removes the cause of the lesson's trouble, unless that is a bad policy.
#[utoipa::path(post, path = "/api/v1/demo/lesson/fix", responses((status = 200, body = LessonState)))]
pub async fn fix_lesson(
    State(app): State<App>,
    Extension(lessons): Extension<Arc<Lessons>>,
    caller: Caller,
) -> ApiResult<Json<LessonState>> {
    require_whole_shop(&caller, Permission::Operate)?;
    lessons.remove_cause();
    Ok(Json(lessons.state(&app)))
}

/// Removes the cause in the same way, and leaves the lesson. Overrides stay engaged.
#[utoipa::path(delete, path = "/api/v1/demo/lesson", responses((status = 200, body = LessonState)))]
pub async fn leave_lesson(
    State(app): State<App>,
    Extension(lessons): Extension<Arc<Lessons>>,
    caller: Caller,
) -> ApiResult<Json<LessonState>> {
    require_whole_shop(&caller, Permission::Operate)?;
    lessons.remove_cause();
    *lessons.running.lock() = None;
    Ok(Json(lessons.state(&app)))
}
