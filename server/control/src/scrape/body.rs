//! Bounds the memory that all scrapes together hold, however many targets answer at once.
//!
//! A body takes its memory from a shared pool before it grows, and gives it back when it is
//! dropped. While it waits, the rest of the answer stays with the target. Small and large bodies
//! have separate pools, so that large ones do not delay the rest. The pools hold 129 MiB in all,
//! and each body has another 64 KiB that it need not wait for.

use std::ops::Deref;

use fusebox_shared::limits::{MIB, SCRAPE_BYTES};
use tokio::sync::{Semaphore, SemaphorePermit};

/// A body up to this size takes nothing from a pool.
const UNPOOLED_BYTES: usize = 64 * 1024;
/// A body above this size is large.
pub const LARGE_BYTES: usize = MIB;

static SMALL: Pool = Pool::new(32 * MIB, LARGE_BYTES);
static LARGE: Pool = Pool::new(64 * MIB, SCRAPE_BYTES);

struct Pool {
    /// This has one permit for each byte.
    shared: Semaphore,
    /// This reserves memory for one more body of the greatest size. Without it, bodies that hold
    /// all of the shared bytes between them could each wait for ever to grow.
    reserve: Semaphore,
    max_body_bytes: usize,
}

impl Pool {
    const fn new(bytes: usize, max_body_bytes: usize) -> Self {
        Self {
            shared: Semaphore::const_new(bytes),
            reserve: Semaphore::const_new(1),
            max_body_bytes,
        }
    }

    /// Waits until memory is free, and returns the number of bytes with the permit for them. The
    /// semaphores are never closed.
    async fn take(&self, bytes: usize) -> (usize, Option<SemaphorePermit<'_>>) {
        let bytes = bytes.min(self.max_body_bytes);
        tokio::select! {
            biased;
            permit = self.shared.acquire_many(bytes as u32) => (bytes, permit.ok()),
            permit = self.reserve.acquire() => (self.max_body_bytes, permit.ok()),
        }
    }
}

/// A target's answer.
#[derive(Default)]
pub struct Body {
    bytes: Vec<u8>,
    _permit: Option<SemaphorePermit<'static>>,
}

impl Body {
    /// Waits until the body may hold `length` bytes, which must be within the limit of one scrape.
    pub async fn make_room(&mut self, length: usize) {
        if length <= self.bytes.capacity() {
            return;
        }
        let doubled = length.max(2 * self.bytes.capacity());
        let (room, permit) = if length <= UNPOOLED_BYTES {
            (doubled.min(UNPOOLED_BYTES), None)
        } else if length <= LARGE_BYTES {
            SMALL.take(doubled).await
        } else {
            LARGE.take(doubled).await
        };
        self.bytes.reserve_exact(room - self.bytes.len());
        // The earlier permit is given back only now, because the bytes were in both places while
        // they were moved.
        self._permit = permit;
    }

    /// Call [`Self::make_room`] first.
    pub fn push(&mut self, chunk: &[u8]) {
        self.bytes.extend_from_slice(chunk);
    }
}

impl Deref for Body {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}
