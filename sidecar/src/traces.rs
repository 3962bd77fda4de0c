//! Exports the agent's spans to OpenTelemetry, if the standard `OTEL_*` variables ask for that.
//!
//! A call's span becomes a child of the span that the request's `traceparent` names, and each
//! attempt's span becomes the parent that the dependency sees.

use std::{
    env,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use axum::http::HeaderMap;
use fusebox_host::logging::ExtraLayer;
use fusebox_shared::Name;
use futures_util::future::Either;
use opentelemetry::{
    Context, Key, context::FutureExt, propagation::TextMapPropagator, trace::TracerProvider,
};
use opentelemetry_http::{HeaderExtractor, HeaderInjector};
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator, trace::SdkTracerProvider};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{Layer, filter::filter_fn};

static IS_ENABLED: AtomicBool = AtomicBool::new(false);

pub struct Traces(SdkTracerProvider);

/// A variable that is empty counts as not set, as OpenTelemetry specifies.
fn variable(name: &str) -> Option<String> {
    let value = env::var(name).ok()?.trim().to_ascii_lowercase();
    (!value.is_empty()).then_some(value)
}

fn is_wanted() -> bool {
    if variable("OTEL_SDK_DISABLED").as_deref() == Some("true") {
        return false;
    }
    let Some(exporters) = variable("OTEL_TRACES_EXPORTER") else {
        let endpoints = [
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
        ];
        return endpoints.into_iter().any(|name| variable(name).is_some());
    };
    exporters
        .split(',')
        .any(|exporter| exporter.trim() == "otlp")
}

impl Traces {
    pub fn from_environment(service: &Name) -> Result<Option<Self>, String> {
        if !is_wanted() {
            return Ok(None);
        }
        let exporter = SpanExporter::builder()
            .build()
            .map_err(|error| format!("the OTEL_ variables cannot be used: {error}"))?;
        let mut resource = Resource::builder().build();
        let name = resource.get(&Key::from_static_str("service.name"));
        if name.is_none_or(|name| name.as_str().starts_with("unknown_service")) {
            resource = Resource::builder()
                .with_service_name(service.to_string())
                .build();
        }
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(exporter)
            .with_resource(resource);
        IS_ENABLED.store(true, Relaxed);
        Ok(Some(Self(provider.build())))
    }

    pub fn layer(&self) -> ExtraLayer {
        let spans = tracing_opentelemetry::layer()
            .with_tracer(self.0.tracer("fusebox"))
            .with_location(false)
            .with_threads(false)
            .with_target(false)
            .with_tracked_inactivity(false);
        let is_agents_span =
            filter_fn(|site| site.is_span() && site.target().starts_with("fusebox_agent"));
        spans
            .with_filter(is_agents_span.with_max_level_hint(tracing::Level::DEBUG))
            .boxed()
    }

    /// Sends the spans that are still waiting. The exporter may need the runtime meanwhile.
    pub async fn flush(self) {
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || self.0.shutdown()).await {
            tracing::warn!(%error, "the last spans could not be exported");
        }
    }
}

/// Returns the trace that a request belongs to, or `None` if spans are not exported.
pub fn parent_in(headers: &HeaderMap) -> Option<Context> {
    let extract = || TraceContextPropagator::new().extract(&HeaderExtractor(headers));
    IS_ENABLED.load(Relaxed).then(extract)
}

/// Runs `call` so that its span is a child of `parent`.
pub fn within<F: Future>(parent: Option<Context>, call: F) -> impl Future<Output = F::Output> {
    match parent {
        Some(parent) => Either::Left(call.with_context(parent)),
        None => Either::Right(call),
    }
}

/// Sets a request's `traceparent` to the attempt that is sending it.
pub fn name_attempt_as_parent(headers: &mut HeaderMap) {
    if IS_ENABLED.load(Relaxed) {
        let attempt = Span::current().context();
        TraceContextPropagator::new().inject_context(&attempt, &mut HeaderInjector(headers));
    }
}
