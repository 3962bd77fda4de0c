//! Measures the cost of a successful guarded call, and compares it with tower-resilience and
//! seatbelt.

use std::{
    future::poll_fn,
    hint::black_box,
    sync::{Arc, Barrier},
    task::Poll,
    time::{Duration, Instant},
};

use fusebox_agent::{Class, Dependency};
use layered::{Execute, Service as _, Stack};
use seatbelt::{RecoveryInfo, ResilienceContext, breaker::Breaker, retry::Retry, timeout::Timeout};
use tower::{Service as _, ServiceBuilder, ServiceExt};
use tower_resilience::{
    bulkhead::BulkheadLayer, circuitbreaker::CircuitBreakerLayer, retry::RetryLayer,
    timelimiter::TimeLimiterLayer,
};

use crate::stage::{Stage, medians};

const CALLS: u32 = 100_000;
const TIMEOUT: Duration = Duration::from_secs(1);

type Answer = Result<u32, &'static str>;

/// Stands for the dependency. If `waits` is set, it is pending once, so that each timeout has to
/// set its timer.
async fn work(input: u32, mut waits: bool) -> Answer {
    poll_fn(|context| {
        if std::mem::take(&mut waits) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(Ok(black_box(input)))
    })
    .await
}

/// Returns the nanoseconds that one call takes, while `workers` threads each run the task that
/// `calls` makes.
fn nanos_per_call<F: Future<Output = ()> + Send + 'static>(
    stage: &Stage,
    workers: usize,
    calls: impl Fn() -> F,
) -> f64 {
    // A task that waits here holds its worker, so each task gets a worker of its own.
    let start = Arc::new(Barrier::new(workers));
    let timed = |_| {
        let start = start.clone();
        let calls = calls();
        stage.runtime.spawn(async move {
            start.wait();
            let began = Instant::now();
            calls.await;
            began.elapsed().as_secs_f64()
        })
    };
    let tasks: Vec<_> = (0..workers).map(timed).collect();
    let seconds: f64 = tasks
        .into_iter()
        .map(|task| stage.runtime.block_on(task).expect("a call failed"))
        .sum();
    seconds * 1e9 / workers as f64 / f64::from(CALLS)
}

async fn guarded_calls(dependency: Dependency, waits: bool) {
    for input in 0..CALLS {
        let call = dependency.call(|_| work(input, waits));
        assert!(call.classify(|_| Class::TRANSIENT).run().await.is_ok());
    }
}

fn compare_with_adaptive(stage: &Stage) {
    let cost = |name| {
        nanos_per_call(stage, 1, || {
            guarded_calls(stage.agent.dependency(name), false)
        })
    };
    let [adaptive, fixed] = medians(101, [&|| cost("adaptive"), &|| cost("limited")]);
    println!(
        "\nA call takes {adaptive:.0} ns with an adaptive bulkhead and a quota, and {fixed:.0} ns with fixed limits. The ratio is {:.2}.",
        adaptive / fixed
    );
}

pub fn run(stage: &Stage) -> anyhow::Result<()> {
    println!(
        "\n| A successful call | Fusebox | tower-resilience | Ratio | seatbelt | Ratio |\n|---|--:|--:|--:|--:|--:|"
    );
    let _runtime = stage.runtime.enter();
    for (case, workers, waits) in [
        ("One thread", 1, false),
        ("Two workers", 2, false),
        ("One thread, pending once", 1, true),
        ("Two workers, pending once", 2, true),
    ] {
        let fusebox = || guarded_calls(stage.agent.dependency("db"), waits);

        let layers = ServiceBuilder::new()
            .layer(
                RetryLayer::builder()
                    .max_attempts(3)
                    .exponential_backoff(Duration::from_millis(50))
                    .build(),
            )
            .map_err(|_| "refused")
            .layer(
                CircuitBreakerLayer::builder()
                    .failure_rate_threshold(0.5)
                    .sliding_window_size(100)
                    .build()?,
            )
            .layer(BulkheadLayer::builder().max_concurrent_calls(100).build()?)
            .layer(
                TimeLimiterLayer::builder()
                    .timeout_duration(TIMEOUT)
                    .build(),
            )
            .service_fn(move |input| work(input, waits));
        let tower = || {
            let mut service = layers.clone();
            async move {
                for input in 0..CALLS {
                    assert!(
                        service
                            .ready()
                            .await
                            .expect("it was not ready")
                            .call(input)
                            .await
                            .is_ok()
                    );
                }
            }
        };

        let context = ResilienceContext::new(tick::Clock::new_tokio());
        let recovery = |answer: &Answer| {
            if answer.is_ok() {
                RecoveryInfo::never()
            } else {
                RecoveryInfo::retry()
            }
        };
        let stack = (
            Retry::layer("retry", &context)
                .clone_input()
                .recovery_with(move |answer, _| recovery(answer)),
            Breaker::layer("breaker", &context)
                .recovery_with(move |answer, _| recovery(answer))
                .rejected_input(|_, _| Err("refused")),
            Timeout::layer("timeout", &context)
                .timeout_output(|_| Err("late"))
                .timeout(TIMEOUT),
            Execute::new(move |input| work(input, waits)),
        )
            .into_service();
        let stack = Arc::new(stack);
        let seatbelt = || {
            let stack = stack.clone();
            async move {
                for input in 0..CALLS {
                    assert!(stack.execute(input).await.is_ok());
                }
            }
        };

        let [ours, tower, seatbelt] = medians(
            15,
            [
                &|| nanos_per_call(stage, workers, fusebox),
                &|| nanos_per_call(stage, workers, tower),
                &|| nanos_per_call(stage, workers, seatbelt),
            ],
        );
        println!(
            "| {case} | {ours:.0} ns | {tower:.0} ns | {:.2} | {seatbelt:.0} ns | {:.2} |",
            ours / tower,
            ours / seatbelt
        );
    }
    compare_with_adaptive(stage);
    Ok(())
}
