//! Slows down the guessing of passwords without locking anyone else out.
//!
//! Behind a proxy everyone has the same address, so an address alone is never refused. Only wrong
//! passwords count, and only against the name that was tried:
//!
//! - A client gets 10 wrong passwords for one name, and then two a minute.
//! - Clients at one address are told apart by the forwarding headers that a proxy adds. Anyone can
//!   write those, so all the clients at one address together get 30 wrong passwords for one name,
//!   and then six a minute.
//! - A browser that has signed in under the name before has a device token, and is counted alone.
//!
//! Checking a password is slow, so clients queue. A browser with a device token does not wait for
//! the others.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use fusebox_domain::secret;
use fusebox_shared::{limits::NAME_CHARS, text::truncate};
use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

const CLIENT_LIMIT: Limit = Limit {
    burst: 10,
    interval: Duration::from_secs(30),
};
const ADDRESS_LIMIT: Limit = Limit {
    burst: 30,
    interval: Duration::from_secs(10),
};

/// A token bucket: `burst` tries at once, and one more after each `interval`.
#[derive(Clone, Copy)]
struct Limit {
    burst: u32,
    interval: Duration,
}

/// Whoever is trying a password.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Client {
    /// The client has proved that it knew the password before. The text identifies its device
    /// token or its session.
    Known(String),
    Stranger {
        address: IpAddr,
        /// A hash of the forwarding headers.
        forwarded: [u8; 32],
    },
}

impl Client {
    /// `forwarded_for` is what proxies say about the client that they forward for.
    pub fn stranger(address: IpAddr, forwarded_for: &[&[u8]]) -> Self {
        Self::Stranger {
            address,
            forwarded: secret::digest(forwarded_for),
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Bucket {
    Client(String, Client),
    Address(String, IpAddr),
}

/// While this is held, the same client checks no other password.
pub struct Turn {
    _own: OwnedMutexGuard<()>,
    _among_strangers: Option<OwnedMutexGuard<()>>,
}

#[derive(Default)]
pub struct Throttle {
    /// When each bucket will be full again. One that is missing is full.
    full_at: Mutex<HashMap<Bucket, Instant>>,
    queues: Mutex<HashMap<Client, Arc<AsyncMutex<()>>>>,
    strangers: Arc<AsyncMutex<()>>,
}

fn buckets(name: &str, client: &Client) -> Vec<(Bucket, Limit)> {
    let name = truncate(name, NAME_CHARS);
    let mut buckets = vec![(Bucket::Client(name.clone(), client.clone()), CLIENT_LIMIT)];
    if let Client::Stranger { address, .. } = client {
        buckets.push((Bucket::Address(name, *address), ADDRESS_LIMIT));
    }
    buckets
}

impl Throttle {
    /// A client queues behind its own requests first. So it takes only one place in the strangers'
    /// queue, however many requests it sends.
    pub async fn wait_for_turn(&self, client: &Client) -> Turn {
        let queue = self
            .queues
            .lock()
            .entry(client.clone())
            .or_default()
            .clone();
        let own = queue.lock_owned().await;
        let among_strangers = match client {
            Client::Known(_) => None,
            Client::Stranger { .. } => Some(self.strangers.clone().lock_owned().await),
        };
        Turn {
            _own: own,
            _among_strangers: among_strangers,
        }
    }

    /// Counts a try as wrong before it is checked, or returns how long to wait. A try that is
    /// refused does not count.
    pub fn take(&self, name: &str, client: &Client, now: Instant) -> Result<(), Duration> {
        let mut full_at = self.full_at.lock();
        let mut taken = Vec::new();
        let mut wait = Duration::ZERO;
        for (bucket, limit) in buckets(name, client) {
            let next = full_at.get(&bucket).map_or(now, |time| now.max(*time)) + limit.interval;
            wait = wait.max((next - now).saturating_sub(limit.interval * limit.burst));
            taken.push((bucket, next));
        }
        if !wait.is_zero() {
            return Err(wait);
        }
        full_at.extend(taken);
        Ok(())
    }

    /// Undoes [`Self::take`] for a try that was not wrong.
    pub fn give_back(&self, name: &str, client: &Client) {
        let mut full_at = self.full_at.lock();
        for (bucket, limit) in buckets(name, client) {
            if let Some(time) = full_at.get_mut(&bucket) {
                *time -= limit.interval;
            }
        }
    }

    pub fn forget_idle(&self, now: Instant) {
        self.full_at.lock().retain(|_, time| *time > now);
        self.queues
            .lock()
            .retain(|_, queue| Arc::strong_count(queue) > 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stranger(number: u8) -> Client {
        Client::Stranger {
            address: IpAddr::from([10, 0, 0, 1]),
            forwarded: [number; 32],
        }
    }

    #[test]
    fn after_ten_wrong_passwords_a_client_gets_one_every_half_minute() {
        let throttle = Throttle::default();
        let start = Instant::now();
        let take =
            |seconds| throttle.take("ana", &stranger(0), start + Duration::from_secs(seconds));
        for _ in 0..10 {
            assert_eq!(take(0), Ok(()));
        }

        assert_eq!(take(0), Err(Duration::from_secs(30)));
        assert_eq!(take(29), Err(Duration::from_secs(1)));
        assert_eq!(take(30), Ok(()));
        assert_eq!(take(30), Err(Duration::from_secs(30)));
    }

    #[test]
    fn forged_headers_gain_no_guesses_and_lock_nobody_else_out() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let throttle = Throttle::default();
            let start = Instant::now();
            let mut elapsed = Duration::ZERO;
            let mut guesses = 0;
            for _ in 0..500 {
                elapsed += Duration::from_millis(random.u64(..2000));
                let now = start + elapsed;
                if throttle.take("ana", &stranger(random.u8(..)), now).is_ok() {
                    guesses += 1;
                }
                assert!(guesses <= 30 + elapsed.as_secs() / 10, "seed {seed}");
                for (name, client) in [("ben", stranger(0)), ("ana", Client::Known("phone".into()))]
                {
                    assert_eq!(throttle.take(name, &client, now), Ok(()), "seed {seed}");
                    throttle.give_back(name, &client);
                }
                if random.bool() {
                    throttle.forget_idle(now);
                }
            }
        }
    }
}
