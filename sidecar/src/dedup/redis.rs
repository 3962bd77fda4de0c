//! Keeps the records of keyed writes in Redis. Each operation is one script, which Redis runs
//! atomically.

use std::time::Duration;

use redis::{
    Client, FromRedisValue, RedisResult,
    aio::{ConnectionManager, ConnectionManagerConfig},
};

const CLAIM: &str = "
    redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[3])
    return redis.call('GET', KEYS[1])";
const REPLACE: &str = "
    if redis.call('GET', KEYS[1]) ~= ARGV[1] then return end
    if ARGV[2] == '' then
        redis.call('DEL', KEYS[1])
    else
        redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
    end";

pub struct RedisStore(ConnectionManager);

impl RedisStore {
    pub fn new(client: Client) -> RedisResult<Self> {
        // A request should be refused at once, and not wait while the connection is tried again.
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_response_timeout(Some(super::store::STORE_TIMEOUT / 2));
        ConnectionManager::new_lazy_with_config(client, config).map(Self)
    }

    async fn run<T: FromRedisValue>(
        &self,
        script: &str,
        id: &str,
        records: [&str; 2],
        lifetime: Duration,
    ) -> RedisResult<T> {
        let mut command = redis::cmd("EVAL");
        command
            .arg(script)
            .arg(1)
            .arg(id)
            .arg(&records)
            .arg(lifetime.as_millis() as u64);
        let mut connection = self.0.clone();
        match command.query_async(&mut connection).await {
            // A connection that has closed is noticed only when it is used, and is then replaced.
            // Both scripts can safely run twice.
            Err(error) if error.is_io_error() => command.query_async(&mut connection).await,
            result => result,
        }
    }

    pub async fn claim(&self, id: &str, claim: &str, lifetime: Duration) -> RedisResult<String> {
        self.run(CLAIM, id, [claim, ""], lifetime).await
    }

    pub async fn replace(
        &self,
        id: &str,
        claim: &str,
        record: Option<&str>,
        lifetime: Duration,
    ) -> RedisResult<()> {
        self.run(REPLACE, id, [claim, record.unwrap_or_default()], lifetime)
            .await
    }
}
