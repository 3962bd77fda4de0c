//! Encodes each snapshot once, however many agents are sent it.
//!
//! A form is encoded when the first agent needs it, so that a change never does this while it holds the write lock.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use axum::body::Bytes;
use fusebox_domain::{ids::ServiceId, model::current::Current};
use fusebox_shared::{
    Name,
    protocol::{CONFLICT_EVENT, Revision, SNAPSHOT_EVENT},
};
use parking_lot::Mutex;

use super::sse;

/// The frames of each service that has an open stream.
#[derive(Default)]
pub struct FrameCache(Mutex<BTreeMap<ServiceId, Weak<ServiceFrames>>>);

/// One service's newest frames. Its streams share them, and they are freed when the last stream ends.
#[derive(Default)]
pub struct ServiceFrames(Mutex<Encoded>);

#[derive(Default)]
struct Encoded {
    /// The revision and the recovery baseline that the frames were made from.
    source: Option<(Revision, u64)>,
    stable: Option<Bytes>,
    canary: Option<Bytes>,
    conflict: Option<Bytes>,
}

impl FrameCache {
    pub fn of(&self, service: &ServiceId) -> Arc<ServiceFrames> {
        let mut services = self.0.lock();
        if let Some(frames) = services.get(service).and_then(Weak::upgrade) {
            return frames;
        }
        let frames = Arc::default();
        services.insert(service.clone(), Arc::downgrade(&frames));
        frames
    }
}

impl Encoded {
    fn discard_unless_from(&mut self, current: &Current) {
        let is_current = self.source.as_ref().is_some_and(|(revision, baseline)| {
            *revision == current.revision && *baseline == current.opened_on
        });
        if !is_current {
            *self = Self { source: Some((current.revision.clone(), current.opened_on)), ..Self::default() };
        }
    }
}

impl ServiceFrames {
    /// The `snapshot` event for this instance's cohort.
    pub fn snapshot(&self, current: &Current, instance: &Name) -> Bytes {
        let mut encoded = self.0.lock();
        encoded.discard_unless_from(current);
        if current.is_canary(instance) {
            encoded
                .canary
                .get_or_insert_with(|| sse::frame(SNAPSHOT_EVENT, &current.canary_snapshot()))
                .clone()
        } else {
            encoded.stable.get_or_insert_with(|| sse::frame(SNAPSHOT_EVENT, &current.snapshot())).clone()
        }
    }

    /// The `conflict` event, for an agent whose revision the store does not have.
    pub fn conflict(&self, current: &Current) -> Bytes {
        let mut encoded = self.0.lock();
        encoded.discard_unless_from(current);
        encoded
            .conflict
            .get_or_insert_with(|| sse::frame(CONFLICT_EVENT, &current.conflict_snapshot()))
            .clone()
    }
}
