//! Some random numbers must differ between processes, even in containers that were started alike or
//! in a service that seeds `fastrand`. Those come from the operating system.

use std::hash::{BuildHasher, RandomState};

pub fn system_random() -> u64 {
    RandomState::new().hash_one(0)
}
