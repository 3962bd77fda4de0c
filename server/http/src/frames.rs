//! Encodes agents' updates as server-sent events. Each snapshot is encoded once, however many
//! agents it is sent to.
//!
//! A frame is encoded when the first agent needs it, so a change never does this while it holds the
//! write lock.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use axum::body::Bytes;
use fusebox_api::Done;
use fusebox_control::sessions::Update;
use fusebox_domain::{ids::ServiceId, model::service_revision::ServiceRevision};
use fusebox_shared::protocol::{
    CONFLICT_EVENT, HEARTBEAT_EVENT, LOST_EVENT, Revision, SNAPSHOT_EVENT,
};
use parking_lot::Mutex;

use crate::sse;

type Services = Mutex<BTreeMap<ServiceId, Weak<ServiceFrames>>>;

/// The frames of each service that has an open stream.
#[derive(Default)]
pub struct FrameCache(Arc<Services>);

/// One service's newest frames. Its streams share them. When the last stream ends, they are freed
/// and the service leaves the cache.
pub struct ServiceFrames {
    service: ServiceId,
    cache: Arc<Services>,
    encoded: Mutex<Encoded>,
}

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
        let frames = Arc::new(ServiceFrames {
            service: service.clone(),
            cache: self.0.clone(),
            encoded: Mutex::default(),
        });
        services.insert(service.clone(), Arc::downgrade(&frames));
        frames
    }
}

impl Drop for ServiceFrames {
    fn drop(&mut self) {
        let mut services = self.cache.lock();
        // A new stream may already have replaced the entry with frames of its own.
        if services
            .get(&self.service)
            .is_some_and(|frames| frames.strong_count() == 0)
        {
            services.remove(&self.service);
        }
    }
}

impl Encoded {
    fn discard_unless_from(&mut self, current: &ServiceRevision) {
        let is_current = self.source.as_ref().is_some_and(|(revision, baseline)| {
            *revision == current.revision && *baseline == current.recovery_baseline
        });
        if !is_current {
            *self = Self {
                source: Some((current.revision.clone(), current.recovery_baseline)),
                ..Self::default()
            };
        }
    }
}

impl ServiceFrames {
    pub fn encode(&self, update: Update) -> Bytes {
        match update {
            Update::Heartbeat(heartbeat) => sse::frame(HEARTBEAT_EVENT, &heartbeat),
            Update::Snapshot { current, is_canary } => self.snapshot(&current, is_canary),
            Update::Conflict {
                current,
                previous_is_lost: false,
            } => self.conflict(&current),
            Update::Conflict {
                current,
                previous_is_lost: true,
            } => [sse::frame(LOST_EVENT, &Done {}), self.conflict(&current)]
                .concat()
                .into(),
        }
    }

    fn snapshot(&self, current: &ServiceRevision, is_canary: bool) -> Bytes {
        let mut encoded = self.encoded.lock();
        encoded.discard_unless_from(current);
        if is_canary {
            encoded
                .canary
                .get_or_insert_with(|| sse::frame(SNAPSHOT_EVENT, &current.canary_snapshot()))
                .clone()
        } else {
            encoded
                .stable
                .get_or_insert_with(|| sse::frame(SNAPSHOT_EVENT, &current.snapshot()))
                .clone()
        }
    }

    fn conflict(&self, current: &ServiceRevision) -> Bytes {
        let mut encoded = self.encoded.lock();
        encoded.discard_unless_from(current);
        encoded
            .conflict
            .get_or_insert_with(|| sse::frame(CONFLICT_EVENT, &current.conflict_snapshot()))
            .clone()
    }
}

#[cfg(test)]
mod tests {
    use fusebox_shared::Time;

    use super::*;

    fn first_revision() -> ServiceRevision {
        let id = ServiceId {
            environment: "production".parse().unwrap(),
            name: "checkout".parse().unwrap(),
        };
        ServiceRevision::empty(id).next(Time(1000), |_| {})
    }

    fn stable_and_conflict(frames: &ServiceFrames, current: &ServiceRevision) -> [Bytes; 2] {
        [frames.snapshot(current, false), frames.conflict(current)]
    }

    /// Whether each pair of frames shares its buffer. Both are alive, so no address was reused.
    fn reused(before: &[Bytes; 2], after: &[Bytes; 2]) -> [bool; 2] {
        [0, 1].map(|index| before[index].as_ptr() == after[index].as_ptr())
    }

    #[test]
    fn a_frame_is_encoded_again_only_for_a_new_revision_or_baseline() {
        let current = first_revision();
        let frames = FrameCache::default().of(&current.id);
        let first = stable_and_conflict(&frames, &current);

        let same_revision = stable_and_conflict(&frames, &current.without_new_revision(|_| {}));
        assert_eq!(reused(&first, &same_revision), [true, true]);

        let next = current.next(Time(2000), |_| {});
        let new_revision = stable_and_conflict(&frames, &next);
        assert_eq!(reused(&first, &new_revision), [false, false]);
        assert_ne!(first, new_revision);

        let new_baseline = stable_and_conflict(
            &frames,
            &next.with_recovery_baseline(next.recovery_baseline + 1),
        );
        assert_eq!(reused(&new_revision, &new_baseline), [false, false]);
    }

    #[test]
    fn a_services_streams_share_frames_until_the_last_one_ends() {
        let cache = FrameCache::default();
        let id = first_revision().id;
        let frames = cache.of(&id);
        assert!(Arc::ptr_eq(&frames, &cache.of(&id)));

        let freed = Arc::downgrade(&frames);
        drop(frames);
        assert!(freed.upgrade().is_none());
    }

    #[test]
    fn a_service_leaves_the_cache_when_its_last_stream_ends() {
        let cache = FrameCache::default();
        let id = first_revision().id;
        let first_stream = cache.of(&id);
        let second_stream = cache.of(&id);

        drop(first_stream);
        assert!(cache.0.lock().contains_key(&id));

        drop(second_stream);
        assert!(cache.0.lock().is_empty());
    }
}
