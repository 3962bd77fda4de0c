//! Carries out one apply, of any size, without making a kill switch wait.
//!
//! Every document is checked first, without the turn to write: limits, names, rollouts, engaged switches and lint. Then
//! the changed services are saved in batches, each of which is one short change. A batch begins by making sure that
//! nothing the checks relied on has moved. If something has, the documents that are left are checked again.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use fusebox_api::{Applied, AppliedPolicy, Apply, Finding};
use fusebox_authoring::lint::Observations;
use fusebox_domain::{
    Error, Result,
    ids::ServiceId,
    model::{
        course::Terms,
        current::{Current, Edition},
    },
    rollouts::steps::Steps,
};
use fusebox_host::clock::now;
use fusebox_shared::{
    Name,
    policy::Written,
    text::{Reason, count},
    time::spoken,
};
use fusebox_store as store;
use tokio::{
    task::block_in_place,
    time::{Instant, sleep},
};

use crate::{
    app::App,
    http::Writer,
    queries::policy_checks,
    telemetry::{recent, recent::Recent},
    writer::change::Change,
};

/// A batch has at most this many services, and ends once their documents come to this many bytes.
const BATCH_SERVICES: usize = 50;
const BATCH_BYTES: usize = 256 * 1024;

/// What a document does to its service.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Nothing,
    NewVersion,
    /// It is the stable version's text, so it ends the rollout or the wait for approval.
    CancelCandidate,
}

/// A document that has not been dealt with yet.
struct Document {
    /// Its place among all the documents.
    index: usize,
    id: ServiceId,
    written: Written,
    /// What the last check found that it would do.
    effect: Effect,
}

pub struct Job {
    app: Arc<App>,
    environment: Name,
    reason: Reason,
    /// `None` if new versions go to every instance at once.
    terms: Option<Terms>,
    based_on: Option<u64>,
    traffic: BTreeMap<Name, Recent>,
    pending: VecDeque<Document>,
    /// The environment's `policy_arrivals` for which lint holds.
    linted_at: u64,
    findings: Vec<Finding>,
    /// By the index of the document.
    done: BTreeMap<usize, AppliedPolicy>,
    /// One for each service that cannot take its document now.
    conflicts: Vec<Error>,
    /// How many services the committed batches have changed.
    saved: usize,
}

/// Fails if the service cannot take the document now.
fn effect(current: &Current, written: &Written, goes_now: bool) -> Result<Effect> {
    // A rollout that has no canary yet can give way to the same text going to every instance at once.
    let is_overtaken = goes_now
        && current
            .rollout
            .as_ref()
            .is_some_and(|open| !open.is_proposal() && open.course.canaries.is_empty());
    if current.latest().is_some_and(|latest| latest.is(written)) && !is_overtaken {
        return Ok(Effect::Nothing);
    }
    if let Some(open) = &current.rollout {
        if current.policy.as_ref().is_some_and(|stable| stable.is(written)) {
            return Ok(Effect::CancelCandidate);
        }
        if !open.course.canaries.is_empty() {
            let service = &current.id.name;
            let detail =
                format!("{service} has {}. Promote it or roll it back first.", open.summary().sentence());
            return Err(Error::conflict("rollout_in_progress", detail));
        }
    }
    policy_checks::switches(current, &written.policy)?;
    Ok(Effect::NewVersion)
}

/// A service as it stands, in an answer that says that nothing was done to it.
fn unchanged(current: &Current) -> AppliedPolicy {
    AppliedPolicy {
        service: current.id.name.clone(),
        version: current.latest().map_or(0, |latest| latest.version),
        created: false,
        receipt: None,
        rollout: current.rollout.as_ref().map(|open| open.summary()),
        cancelled: None,
    }
}

impl Job {
    pub fn new(app: &Arc<App>, environment: &str, apply: &Apply, documents: Vec<Written>) -> Result<Self> {
        let environment = app.registry.environment(environment)?;
        if apply.now && apply.rollout.is_some() {
            return Err(Error::invalid("rollout", "a change that goes out now has no rollout"));
        }
        let terms =
            if apply.now { None } else { Some(Terms::new(apply.rollout.clone().unwrap_or_default())?) };
        if apply.based_on.is_some() && documents.len() != 1 {
            return Err(Error::invalid("based_on", "this is for one document at a time"));
        }
        let mut pending = VecDeque::new();
        for (index, written) in documents.into_iter().enumerate() {
            let id = ServiceId { environment: environment.clone(), name: written.policy.service.clone() };
            pending.push_back(Document { index, id, written, effect: Effect::NewVersion });
        }
        Ok(Self {
            app: app.clone(),
            environment,
            reason: apply.reason.clone(),
            terms,
            based_on: apply.based_on,
            traffic: BTreeMap::new(),
            pending,
            linted_at: 0,
            findings: Vec::new(),
            done: BTreeMap::new(),
            conflicts: Vec::new(),
            saved: 0,
        })
    }

    /// Applies a few documents as part of a change that the caller has begun.
    pub async fn run_within(mut self, change: &mut Change) -> Result<()> {
        self.check()?;
        self.save(change, self.pending.len()).await?;
        self.conflicts.pop().map_or(Ok(()), Err)
    }

    pub async fn run(mut self, writer: &Writer) -> Result<Applied> {
        let app = &writer.app;
        app.writer.catch_up().await?;
        self.read_traffic().await;
        let _applying = app.capacity.applying.lock().await;
        if let Err(error) = self.save_in_batches(writer).await {
            return Err(self.stopped_by(error));
        }
        if self.conflicts.is_empty() { Ok(self.answer()) } else { Err(self.refusal()) }
    }

    async fn read_traffic(&mut self) {
        let mut changing = Vec::new();
        for document in &self.pending {
            if let Some(live) = self.app.registry.find(&self.environment, &document.id.name)
                && live.current().latest().is_none_or(|latest| !latest.is(&document.written))
            {
                changing.push(live);
            }
        }
        self.traffic = recent::read_all(&self.app.telemetry, changing).await;
    }

    async fn save_in_batches(&mut self, writer: &Writer) -> Result<()> {
        let is_small = self.pending.len() <= BATCH_SERVICES;
        self.check_with_version().await?;
        while is_small || !self.pending.is_empty() {
            let mut change = writer.begin_large().await?;
            let began = Instant::now();
            let size = self.batch_size();
            if !self.checks_still_hold(size) {
                drop(change);
                self.check_with_version().await?;
                continue;
            }
            let batch = self.save(&mut change, size).await?;
            let is_last = self.pending.is_empty();
            if is_last && is_small && self.conflicts.is_empty() {
                let mut answer = self.answer();
                for (index, applied) in &batch {
                    answer.services.insert(*index, applied.clone());
                }
                change.commit(answer).await?;
            } else {
                change.commit_keeping(None).await?;
            }
            self.saved += batch.len();
            self.done.extend(batch);
            if is_last {
                break;
            }
            if self.app.cluster.has_peers() {
                // The other replicas read each batch. If they fell behind, a kill switch would wait for them to catch up.
                sleep(began.elapsed()).await;
            }
        }
        if !is_small && self.conflicts.is_empty() {
            writer.keep_answer(&block_in_place(|| self.answer())).await?;
        }
        Ok(())
    }

    fn current(&self, id: &ServiceId) -> Arc<Current> {
        match self.app.registry.find(&id.environment, &id.name) {
            Some(live) => live.current(),
            None => Arc::new(Current::before_the_first(id.clone())),
        }
    }

    /// Whether the document is an edit of a version that is no longer the service's latest.
    fn is_stale(&self, current: &Current) -> bool {
        self.based_on.is_some_and(|seen| seen != current.latest().map_or(0, |latest| latest.version))
    }

    /// Runs [`Self::check`], after refusing an edit that would overwrite someone's work.
    async fn check_with_version(&mut self) -> Result<()> {
        if let Some(document) = self.pending.front() {
            let current = self.current(&document.id);
            if self.is_stale(&current) {
                return Err(moved_on(&self.app, &current).await?);
            }
        }
        block_in_place(|| self.check())
    }

    /// Decides what each pending document does, and leaves pending only those that change something.
    fn check(&mut self) -> Result<()> {
        self.linted_at = self.app.registry.policy_arrivals(&self.environment);
        self.check_new_services(self.pending.len())?;
        for mut document in std::mem::take(&mut self.pending) {
            let current = self.current(&document.id);
            match effect(&current, &document.written, self.terms.is_none()) {
                Ok(Effect::Nothing) => {
                    self.done.insert(document.index, unchanged(&current));
                }
                Ok(effect) => {
                    document.effect = effect;
                    self.pending.push_back(document);
                }
                Err(conflict) => self.conflicts.push(conflict),
            }
        }
        let new_versions = self.pending.iter().filter(|document| document.effect == Effect::NewVersion);
        let changed: Vec<_> = new_versions.map(|document| &document.written.policy).collect();
        let observed: Observations =
            self.traffic.iter().map(|(name, recent)| (name.clone(), recent.observed.clone())).collect();
        let reverts = self.pending.iter().filter(|document| document.effect == Effect::CancelCandidate);
        let cancelled: Vec<_> = reverts.map(|document| document.id.name.clone()).collect();
        let findings = policy_checks::lint(
            &self.app.registry,
            &self.environment,
            &changed,
            &cancelled,
            &observed,
            "Nothing was stored",
        )?;
        // A later check covers only the documents that are left.
        if self.saved == 0 {
            self.findings = findings;
        }
        Ok(())
    }

    /// Refuses if the environment cannot take the new services among the first `size` pending documents.
    fn check_new_services(&self, size: usize) -> Result<()> {
        let registry = &self.app.registry;
        let mut new_services = 0;
        for document in self.pending.iter().take(size) {
            registry.refuse_twin(&document.id)?;
            if registry.find(&self.environment, &document.id.name).is_none() {
                new_services += 1;
            }
        }
        registry.has_room(&self.environment, new_services)
    }

    fn batch_size(&self) -> usize {
        let mut size = 0;
        let mut bytes = 0;
        for document in self.pending.iter().take(BATCH_SERVICES) {
            if bytes >= BATCH_BYTES {
                break;
            }
            size += 1;
            bytes += document.written.text.len();
        }
        size
    }

    /// Whether the first `size` pending documents would pass their checks again. The caller has the turn to write.
    fn checks_still_hold(&self, size: usize) -> bool {
        let has_same_effect = |document: &Document| {
            let current = self.current(&document.id);
            !self.is_stale(&current)
                && effect(&current, &document.written, self.terms.is_none()).ok() == Some(document.effect)
        };
        self.linted_at == self.app.registry.policy_arrivals(&self.environment)
            && self.check_new_services(size).is_ok()
            && self.pending.iter().take(size).all(has_same_effect)
    }

    /// Adds the first `size` pending documents to the change. Gives what becomes of each, with its index.
    async fn save(&mut self, change: &mut Change, size: usize) -> Result<Vec<(usize, AppliedPolicy)>> {
        // The environment may have been deleted since the job began.
        self.app.registry.environment(&self.environment)?;
        let documents: Vec<Document> = self.pending.drain(..size).collect();
        let ids: Vec<ServiceId> = documents.iter().map(|document| document.id.clone()).collect();
        let highest_versions = store::policies::highest_of_each(change.db(), &ids).await?;
        let mut batch = Vec::new();
        for (document, highest) in documents.into_iter().zip(highest_versions) {
            let live = self.app.registry.existing_or_new(document.id)?;
            let mut steps = crate::commands::transitions::begin(change, &live, Some(&self.reason));
            let created = document.effect == Effect::NewVersion;
            let mut cancelled = None;
            if created {
                self.add_version(&mut steps, Edition { version: highest + 1, written: document.written });
                // Lint has covered this policy, so its arrival does not make lint out of date.
                self.linted_at += 1;
            } else {
                cancelled = cancel_candidate(&mut steps);
            }
            let rollout = steps.open.as_ref().map(|open| open.summary());
            let candidate = rollout.as_ref().map(|rollout| rollout.version);
            let version = candidate.or(steps.next.policy_version()).unwrap_or(0);
            let receipt =
                crate::commands::transitions::save(change, &live, steps).await?.filter(|_| rollout.is_none());
            let service = live.id.name.clone();
            batch.push((
                document.index,
                AppliedPolicy { service, version, created, receipt, rollout, cancelled },
            ));
        }
        Ok(batch)
    }

    fn add_version(&self, steps: &mut Steps, edition: Edition) {
        let is_felt = steps.next.would_feel(&edition.written.policy);
        steps.withdraw(Some(edition.version));
        let edition = Arc::new(edition);
        if self.app.registry.needs_approval(&self.environment) {
            steps.propose(edition, self.terms.clone(), true);
        } else if self.terms.is_none() || !is_felt {
            steps.apply(edition);
        } else {
            let no_traffic = Recent::default();
            let recent = self.traffic.get(&steps.next.id.name).unwrap_or(&no_traffic);
            steps.propose(edition, self.terms.clone(), false);
            steps.begin(&recent.baseline);
        }
    }

    fn answer(&self) -> Applied {
        Applied { services: self.done.values().cloned().collect(), findings: self.findings.clone() }
    }

    /// The answer when some services could not take their documents. It has the first one's code, and names them all.
    fn refusal(mut self) -> Error {
        let mut sentences: Vec<String> = self.conflicts.iter().map(Error::to_string).collect();
        let mut refusal = self.conflicts.swap_remove(0);
        if !self.done.is_empty() {
            let others = count(self.done.len() as u64, "other service");
            sentences.push(format!("That did not stop the apply for {others}."));
            refusal.applied = Some(self.answer());
        }
        refusal.detail = sentences.join(" ");
        refusal
    }

    /// The answer when the job could not finish. Earlier batches stay saved, so it must say so.
    fn stopped_by(self, mut error: Error) -> Error {
        // Lint has judged the other documents without these, which may be why it refused.
        for conflict in &self.conflicts {
            error.detail += &format!(" {conflict}");
        }
        if self.saved > 0 {
            error.detail = format!(
                "This apply changed {} and then stopped. Apply the same files again to finish it. For the rest: {error}",
                count(self.saved as u64, "service")
            );
            error.applied = Some(self.answer());
        }
        error
    }
}

/// Does what `fusebox rollback` or `fusebox rollout withdraw` would do. Gives the candidate's version.
fn cancel_candidate(steps: &mut Steps) -> Option<u64> {
    let open = steps.open.as_ref()?;
    let version = open.candidate.version;
    if open.is_proposal() {
        steps.withdraw(None);
    } else {
        let stable = steps.next.policy.clone()?;
        steps.roll_back(stable);
    }
    Some(version)
}

/// The refusal for an edit of a version that is no longer the latest.
async fn moved_on(app: &App, current: &Current) -> Result<Error> {
    let service = &current.id.name;
    let what = match current.latest() {
        Some(latest) => {
            let live = app.registry.service(&current.id.environment, service)?;
            let summary =
                crate::queries::policies::find(&mut *app.store.reader().await?, &live, latest.version)
                    .await?
                    .summary;
            let ago = spoken(now().since(summary.created_at));
            format!(
                "{service} is now at version {}, which {} wrote {ago} ago.",
                summary.version, summary.source.name
            )
        }
        None => format!("{service} has no policy now."),
    };
    Ok(Error::conflict("stale_version", format!("Nothing was stored. {what}")))
}
