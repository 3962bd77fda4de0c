//! Applies any number of policy documents, without making a kill switch wait.
//!
//! Every document is checked first, without the write lock. Then the changed services are saved in
//! batches, each of which is one short change. A batch begins by making sure that nothing the
//! checks relied on has changed. If something has, the remaining documents are checked again.
//!
//! This file runs those steps in order. `effect` decides what one document does to its service,
//! and `source` whether a repository may make that change. `check` checks the
//! pending documents, `prune` and `save` write, and `progress` words the answer. `preview` stops after
//! the checks.

mod check;
mod effect;

mod preview;
mod progress;
mod prune;
mod save;
mod source;

pub use self::preview::{Strictness, preview};

use std::collections::{BTreeMap, VecDeque};

use fusebox_api::{Applied, Apply};
use fusebox_domain::{
    Error, Result, fleet::outdated::safety_fields, ids::ServiceId,
    model::rollout_record::RolloutPlan,
};
use fusebox_shared::{
    Name,
    limits::SERVICES,
    policy::{self, ParsedPolicy, Policy},
    text::Reason,
};
use tokio::{
    task::{block_in_place, spawn_blocking},
    time::{Instant, sleep},
};

use self::{effect::Effect, progress::Progress, source::FromSource};
use crate::{
    auth::Caller,
    cluster::version::{self, Feature},
    registry::Registry,
    telemetry::{
        Telemetry,
        recent::{self, Recent},
    },
    writer::{Change, WriteRequest},
};

const MAX_BATCH_SERVICES: usize = 50;
/// A batch ends with the document that takes it to this size.
const MAX_BATCH_BYTES: usize = 256 * 1024;

/// Stores each document of the files as its service's next version.
pub async fn apply(
    request: &WriteRequest,
    telemetry: &Telemetry,
    environment: &str,
    apply: Apply,
) -> Result<Applied> {
    let writer = &request.writer;
    let mut run = prepare(
        request,
        Some(&request.caller),
        telemetry,
        environment,
        apply,
    )
    .await?;
    let _applying = writer.capacity.applying.lock().await;
    match run.save_in_batches(request).await {
        Ok(()) => run.progress.finish(),
        Err(error) => Err(run.progress.stopped_by(error)),
    }
}

/// Parses the documents, and reads what their checks need. With no `caller`, rights are not checked.
async fn prepare<'a>(
    request: &'a WriteRequest,
    caller: Option<&'a Caller>,
    telemetry: &Telemetry,
    environment: &str,
    apply: Apply,
) -> Result<ApplyRun<'a>> {
    let writer = &request.writer;
    let parsing = spawn_blocking(move || parse(&apply).map(|documents| (apply, documents)));
    let (apply, documents) = parsing.await.map_err(Error::internal)??;
    let mut run = ApplyRun::new(&writer.registry, caller, environment, &apply, documents)?;
    for feature in run.features() {
        let db = &mut *writer.store.reader().await?;
        version::require(db, &writer.cluster, feature).await?;
    }
    writer.catch_up().await?;
    run.read_traffic(telemetry).await;
    Ok(run)
}

/// Applies a few documents as part of a change that has begun. With no `caller`, the server itself
/// applies them.
pub async fn apply_within(
    registry: &Registry,
    caller: Option<&Caller>,
    change: &mut Change,
    environment: &str,
    apply: &Apply,
) -> Result<()> {
    let mut run = ApplyRun::new(registry, caller, environment, apply, parse(apply)?)?;
    run.check()?;
    run.save(change, run.pending.len()).await?;
    run.progress.finish()?;
    Ok(())
}

fn parse(apply: &Apply) -> Result<Vec<ParsedPolicy>> {
    if apply.files.is_empty() {
        return Err(Error::invalid("files", "give at least one file"));
    }
    if policy::count_documents(&apply.files) > SERVICES {
        return Err(Registry::too_many_services());
    }
    policy::parse_files(&apply.files).map_err(Error::invalid_policy)
}

/// A document that has been neither saved nor refused yet.
struct Document {
    /// Its position among all the documents of the request.
    index: usize,
    id: ServiceId,
    written: ParsedPolicy,
    /// What the last check found that it would do.
    effect: Effect,
}

/// The state of one apply.
struct ApplyRun<'a> {
    registry: &'a Registry,
    caller: Option<&'a Caller>,
    /// Whether a stage may be a label that no live agent has.
    force: bool,
    source: Option<FromSource>,
    environment: Name,
    reason: Reason,
    /// The plan for each rollout, or `None` if new versions go to every instance at once.
    rollout_plan: Option<RolloutPlan>,
    /// The version that the only document is an edit of, if the request gives one.
    based_on: Option<u64>,
    /// The recent traffic of each service that changes.
    traffic: BTreeMap<Name, Recent>,
    pending: VecDeque<Document>,
    /// Lint's findings are still true while [`Registry::policy_arrivals`] has this value.
    linted_at: u64,
    progress: Progress,
}

impl<'a> ApplyRun<'a> {
    fn new(
        registry: &'a Registry,
        caller: Option<&'a Caller>,
        environment: &str,
        apply: &Apply,
        documents: Vec<ParsedPolicy>,
    ) -> Result<Self> {
        let environment = registry.environment(environment)?;
        if apply.now && apply.rollout.is_some() {
            return Err(Error::invalid(
                "rollout",
                "a change that goes out now has no rollout",
            ));
        }
        let rollout_plan = if apply.now {
            None
        } else {
            Some(RolloutPlan::new(apply.rollout.clone().unwrap_or_default())?)
        };
        if apply.based_on.is_some() && documents.len() != 1 {
            return Err(Error::invalid(
                "based_on",
                "this is for one document at a time",
            ));
        }
        let source = FromSource::of(apply, &documents)?;
        let mut pending = VecDeque::new();
        for (index, written) in documents.into_iter().enumerate() {
            let id = ServiceId {
                environment: environment.clone(),
                name: written.policy.service.clone(),
            };
            pending.push_back(Document {
                index,
                id,
                written,
                effect: Effect::NewVersion,
            });
        }
        Ok(Self {
            registry,
            caller,
            force: apply.force,
            source,
            environment,
            reason: apply.reason.clone(),
            rollout_plan,
            based_on: apply.based_on,
            traffic: BTreeMap::new(),
            pending,
            linted_at: 0,
            progress: Progress::default(),
        })
    }

    /// Returns what this apply would store that a replica of an older release cannot read.
    fn features(&self) -> Vec<Feature> {
        let any = |has: fn(&Policy) -> bool| {
            self.pending
                .iter()
                .any(|document| has(&document.written.policy))
        };
        let has_labels = self
            .rollout_plan
            .as_ref()
            .is_some_and(|plan| plan.stages.labels().next().is_some());
        let all = [
            (
                Feature::Routes,
                any(|policy| !safety_fields(policy).is_empty()),
            ),
            (Feature::Guards, any(|policy| !policy.guards.is_empty())),
            (Feature::Labels, has_labels),
            (Feature::Lifecycle, self.source.is_some()),
        ];
        all.into_iter()
            .filter_map(|(feature, is_used)| is_used.then_some(feature))
            .collect()
    }

    async fn read_traffic(&mut self, telemetry: &Telemetry) {
        let mut changing = Vec::new();
        for document in &self.pending {
            if let Some(service) = self.registry.find(&self.environment, &document.id.name)
                && service
                    .current()
                    .latest()
                    .is_none_or(|latest| !latest.is(&document.written))
            {
                changing.push(service);
            }
        }
        self.traffic = recent::read_all(telemetry, changing).await;
    }

    /// The answer is stored for a repeat of the request's idempotency key. A small apply stores it
    /// in its last batch, even an empty one. A large one stores it afterwards, because encoding it
    /// would hold the write lock for too long.
    async fn save_in_batches(&mut self, request: &WriteRequest) -> Result<()> {
        let writer = &request.writer;
        let is_small = self.pending.len() <= MAX_BATCH_SERVICES;
        self.check_with_base_version(&writer.store).await?;
        self.prune(request).await?;
        while is_small || !self.pending.is_empty() {
            let mut change = request.begin_large().await?;
            let began = Instant::now();
            let size = self.next_batch_size();
            if !self.checks_still_hold(size) {
                drop(change);
                self.check_with_base_version(&writer.store).await?;
                continue;
            }
            let batch = self.save(&mut change, size).await?;
            let is_last = self.pending.is_empty();
            if is_last && is_small && self.progress.conflicts.is_empty() {
                change.commit(self.progress.answer_with(&batch)).await?;
            } else {
                change.commit_keeping(None).await?;
            }
            self.progress.record_saved(batch);
            if is_last {
                break;
            }
            if writer.cluster.has_peers() {
                // The other replicas read each batch. If they fell behind, a kill switch would
                // have to wait for them to catch up.
                sleep(began.elapsed()).await;
            }
        }
        if !is_small && self.progress.conflicts.is_empty() {
            request
                .keep_answer(&block_in_place(|| self.progress.answer()))
                .await?;
        }
        Ok(())
    }

    fn next_batch_size(&self) -> usize {
        let mut size = 0;
        let mut bytes = 0;
        for document in self.pending.iter().take(MAX_BATCH_SERVICES) {
            if bytes >= MAX_BATCH_BYTES {
                break;
            }
            size += 1;
            bytes += document.written.text.len();
        }
        size
    }
}
