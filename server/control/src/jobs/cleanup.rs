//! Frees memory that would otherwise only grow: agents that are long gone, and old sign-in
//! attempts.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use fusebox_domain::Result;

use super::{Context, Job, Runtime};
use crate::{auth::Authenticator, readiness::Readiness, registry::Registry};

const SIGN_IN_CLEANUP_INTERVAL: Duration = Duration::from_secs(60);

pub struct Cleanup {
    registry: Arc<Registry>,
    readiness: Arc<Readiness>,
    auth: Arc<Authenticator>,
    sign_ins_cleaned_at: Instant,
}

impl Job for Cleanup {
    const NAME: &'static str = "cleanup";
    const INTERVAL: Duration = Duration::from_secs(1);
    const RUNTIME: Runtime = Runtime::Writes;
    const RUNS_AT_START: bool = true;

    fn new(context: &Context) -> Self {
        Self {
            registry: context.writer.registry.clone(),
            readiness: context.writer.readiness.clone(),
            auth: context.auth.clone(),
            sign_ins_cleaned_at: Instant::now(),
        }
    }

    async fn run(&mut self) -> Result<()> {
        for service in self.registry.all() {
            self.readiness
                .jobs
                .for_service_blocking(Self::NAME, &service.id, || {
                    service.fleet.lock().expire(Instant::now());
                });
        }
        if self.sign_ins_cleaned_at.elapsed() > SIGN_IN_CLEANUP_INTERVAL {
            self.auth.forget_old_tries();
            self.sign_ins_cleaned_at = Instant::now();
        }
        Ok(())
    }
}
