//! These tests check that the paths which every request takes allocate nothing, and what they tell
//! a tracing subscriber.

use std::{cell::Cell, io, sync::Arc};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tracing_subscriber::fmt::format::FmtSpan;

use super::rig::*;

#[tokio::test(start_paused = true)]
async fn a_successful_call_and_a_switch_check_allocate_nothing() {
    let rig = Rig::with(
        "idempotent: true, retry: {}, breaker: {}, bulkhead: { max_concurrent: 9 }, rate_limit: { rate: 9999/s }, hedge: { after: 500ms }",
    );
    rig.engage(&[("brownout", "s")]);
    let call = || {
        // The request is pending once, so that the timer is set as it is for a real call.
        let call = rig
            .db
            .call(|_| async { futures_util::pending!() }.map(Ok::<_, ()>))
            .run();
        let mut call = std::pin::pin!(tokio::task::coop::unconstrained(call));
        assert_eq!(
            (call.as_mut().now_or_never(), call.now_or_never()),
            (None, Some(Ok(())))
        );
        assert!(!rig.agent.switch("s").allows_for("ada"));
    };
    call();
    assert_eq!(
        allocation_counter::measure(|| for _ in 0..1000 {
            call();
        })
        .count_total,
        0
    );
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_span_names_the_attempt_the_breaker_the_rejection_and_the_fallback() {
    // With a single subscriber, tracing lets whichever thread first reaches a span decide for all
    // threads.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt()
        .with_writer(move || writer.clone())
        .with_ansi(false);
    let subscriber = subscriber
        .with_max_level(tracing::Level::DEBUG)
        .with_span_events(FmtSpan::CLOSE);
    let _default = tracing::subscriber::set_default(subscriber.finish());
    let rig = Rig::with("idempotent: true, retry: {}, breaker: { min_calls: 2 }, fallback: {}");

    rig.db
        .call(rig.upstream(&[BUSY]))
        .classify(|class| *class)
        .run_or(|| ())
        .await
        .unwrap();

    let log = String::from_utf8(log.0.lock().clone()).unwrap();
    for words in [
        "dependency=\"db\"",
        "attempt=2",
        "attempt=2 retried_for=503",
        "breaker=\"open\" rejection=\"breaker\"",
        "fallback=503",
        "100% of 2 calls failed",
    ] {
        assert!(log.contains(words), "{words} in {log}");
    }
}

/// Notes the name of the span in which it is dropped.
struct SpanAtDrop<'a>(&'a Cell<Option<&'static str>>);

impl Drop for SpanAtDrop<'_> {
    fn drop(&mut self) {
        self.0
            .set(tracing::Span::current().metadata().map(|span| span.name()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_times_out_or_is_cancelled_is_dropped_in_its_span() {
    // The test above says why there is a second subscriber.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::DEBUG)
        .with_writer(std::io::sink);
    let _default = tracing::subscriber::set_default(subscriber.finish());
    let rig = Rig::with("");
    let dropped_in = Cell::new(None);
    let hang = |_| {
        let witness = SpanAtDrop(&dropped_in);
        async move {
            let _witness = witness;
            std::future::pending::<Result<(), ()>>().await
        }
    };

    rig.db.call(hang).run().await.unwrap_err();
    assert_eq!(dropped_in.take(), Some("fusebox.attempt"));

    cancel_after(10, rig.db.call(hang).run()).await;
    assert_eq!(dropped_in.take(), Some("fusebox.attempt"));
}
