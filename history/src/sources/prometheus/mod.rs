//! Reads the Prometheus metrics of Resilience4j, MicroProfile Fault Tolerance, Envoy, Istio and
//! Spring, so that a service with no agent has figures too. This module does no I/O.
//!
//! [`read`] turns a body into an [`Exposition`], [`CounterDeltas::advance`] turns its counters into
//! deltas since the last scrape, and [`Exposition::observed`] turns either into figures for each
//! dependency.
//!
//! Every figure is exact, a range, or not reported, and what is not reported is never 0. A line
//! that cannot be read is listed, and a body that is not Prometheus text is refused whole.

pub mod accumulator;
mod connections;
mod deltas;
mod envoy;
mod figures;
mod inbound;
mod istio;
mod line;
mod mesh_names;
mod microprofile;
mod outcomes;
mod probes;
mod proxy;
mod resilience4j;
mod series;
mod status;
mod sum;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, hash_map::Entry};

use fusebox_shared::policy::Policy;
use sha2::{Digest, Sha256};

pub use self::{
    deltas::CounterDeltas,
    figures::{
        Hosts, Observed, ObservedBreaker, ObservedDependency, ObservedInbound, Range, Source,
    },
};
use self::{line::Line, series::Series};

const MAX_LISTED_LINES: usize = 100;
const MAX_LINE_CHARS: usize = 200;
const MAX_NAME_CHARS: usize = 128;

/// Why a whole body was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error(
        "this is an HTML or XML page, not Prometheus text: use the metrics address, such as \
         /actuator/prometheus, /q/metrics or /stats/prometheus, and check that it needs no sign-in"
    )]
    Html,
    #[error(
        "this is binary data, not Prometheus text: it must be UTF-8, and not compressed or protobuf"
    )]
    Binary,
    #[error(
        "this is not Prometheus text (line {} is {:?}): use the metrics address, such as \
         /actuator/prometheus, /q/metrics or /stats/prometheus",
        .0.number, .0.text
    )]
    OtherText(UnreadableLine),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnreadableLine {
    /// The line's number, counting from 1.
    pub number: u64,
    /// The line's text, cut to 200 characters.
    pub text: String,
}

/// The samples of one body that Fusebox has a use for.
#[derive(Clone, Debug, Default)]
pub struct Exposition {
    /// The first 100 lines that are malformed, whatever their name, or that repeat a series in use.
    pub unreadable: Vec<UnreadableLine>,
    pub unreadable_count: u64,
    pub(super) samples: HashMap<Series, f64>,
    /// The exporters that have any sample in the body, whether or not Fusebox uses it.
    exporters: Vec<Exporter>,
}

/// What Fusebox knows of a target besides its metrics.
#[derive(Clone, Copy, Default)]
pub struct Context<'a> {
    /// The service's policy. It names mesh hosts, and narrows the range of Resilience4j's retries.
    pub policy: Option<&'a Policy>,
    /// The path of the target's URL. Requests for it are scrapes.
    pub path: &'a str,
}

/// The process that a sample comes from. Istio's agent serves the samples of the application and of
/// the proxy in one body, and leaves out those of a process that does not answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Exporter {
    Application,
    Proxy,
}

impl Exporter {
    /// Returns `None` for the metrics of Istio's agent itself.
    fn of(name: &str) -> Option<Self> {
        if name.starts_with("istio_agent_") {
            None
        } else if name.starts_with("envoy_") || name.starts_with("istio_") {
            Some(Self::Proxy)
        } else {
            Some(Self::Application)
        }
    }
}

/// The type of a metric. It is decided by the sample's name, because `# TYPE` lines are optional.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Counter,
    Gauge,
}

/// Returns `None` for a metric that Fusebox does not use.
fn kind(name: &str) -> Option<Kind> {
    resilience4j::kind(name)
        .or_else(|| microprofile::kind(name))
        .or_else(|| envoy::kind(name))
        .or_else(|| istio::kind(name))
        .or_else(|| inbound::kind(name))
        .or_else(|| (name == deltas::START_TIME).then_some(Kind::Gauge))
}

/// Reads Prometheus text or OpenMetrics. A large body takes long enough to need a blocking thread.
pub fn read(body: &[u8]) -> Result<Exposition, Unreadable> {
    read_only(body, |line| {
        kind(line.name).is_some() && !istio::is_unused(line)
    })
}

/// Checks the shape of every line, which is cheap, and parses those that are wanted.
fn read_only(body: &[u8], wanted: impl Fn(&Line<'_>) -> bool) -> Result<Exposition, Unreadable> {
    let text = String::from_utf8_lossy(body);
    let text = text.trim_start_matches('\u{feff}');
    if text.trim_start().starts_with('<') {
        return Err(Unreadable::Html);
    }

    let mut exposition = Exposition::default();
    let mut well_formed = 0;
    let mut declares_metrics = false;
    let line_end = if text.contains('\n') { '\n' } else { '\r' };
    for (number, text) in (1..).zip(text.split(line_end).map(str::trim_ascii)) {
        if let Some(comment) = text.strip_prefix('#') {
            declares_metrics |= matches!(
                comment.split_ascii_whitespace().next(),
                Some("HELP" | "TYPE")
            );
        } else if !text.is_empty() {
            match Line::split(text) {
                Some(line) if !wanted(&line) || exposition.keep(&line) => {
                    well_formed += 1;
                    exposition.note_exporter(line.name);
                }
                _ => exposition.list_unreadable(number, text),
            }
        }
    }

    // Any text can hold a line that passes for a sample, such as "Error 404", so the majority
    // decides.
    let is_foreign = !declares_metrics && exposition.unreadable_count > well_formed;
    match exposition.unreadable.first() {
        Some(_) if is_foreign && body.contains(&0) => Err(Unreadable::Binary),
        Some(first) if is_foreign => Err(Unreadable::OtherText(first.clone())),
        _ => Ok(exposition),
    }
}

impl Exposition {
    /// Interprets the samples. The results are totals since the target started, or deltas if this
    /// came from [`CounterDeltas::advance`].
    pub fn observed(&self, context: Context<'_>) -> Observed {
        let (mut dependencies, proxy_inbound) = proxy::read(self, context.policy);
        dependencies.extend(resilience4j::dependencies(self, context.policy));
        dependencies.extend(microprofile::dependencies(self));

        shorten_names(&mut dependencies);
        dependencies.sort_by(|a, b| (&a.name, a.source).cmp(&(&b.name, b.source)));

        Observed {
            dropped_names: 0,
            dependencies,
            inbound: proxy_inbound
                .into_iter()
                .chain(inbound::inbound(self, context.path))
                .collect(),
            is_proxy: self.exporters.contains(&Exporter::Proxy),
        }
    }

    /// Lists each series with its value as a count, or with `None` if the value cannot be a count.
    fn counts(&self) -> impl Iterator<Item = (&Series, Option<u64>)> {
        self.samples
            .iter()
            .map(|(series, &value)| (series, sum::count(value)))
    }

    /// Stores a sample. Returns false if the line does not parse or repeats a series. As in
    /// Prometheus, the first value of a series is kept.
    fn keep(&mut self, line: &Line<'_>) -> bool {
        let Some((series, value)) = line.parse() else {
            return false;
        };
        let Entry::Vacant(entry) = self.samples.entry(series) else {
            return false;
        };
        entry.insert(value);
        true
    }

    fn note_exporter(&mut self, name: &str) {
        if let Some(exporter) =
            Exporter::of(name).filter(|exporter| !self.exporters.contains(exporter))
        {
            self.exporters.push(exporter);
        }
    }

    fn list_unreadable(&mut self, number: u64, text: &str) {
        self.unreadable_count += 1;
        if self.unreadable.len() < MAX_LISTED_LINES {
            self.unreadable.push(UnreadableLine {
                number,
                text: cut(text, MAX_LINE_CHARS),
            });
        }
    }
}

/// Cuts long names. Those that would then be the same end in a digest of the whole name, so that
/// none is lost.
fn shorten_names(dependencies: &mut [ObservedDependency]) {
    let mut uses_of_name = HashMap::<(String, Source), usize>::new();
    for dependency in dependencies.iter() {
        *uses_of_name
            .entry((cut(&dependency.name, MAX_NAME_CHARS), dependency.source))
            .or_default() += 1;
    }
    for dependency in dependencies {
        let mut name = cut(&dependency.name, MAX_NAME_CHARS);
        if uses_of_name[&(name.clone(), dependency.source)] > 1 {
            let digest = hex::encode(&Sha256::digest(dependency.name.as_bytes())[..6]);
            name = format!("{}-{digest}", cut(&name, MAX_NAME_CHARS - 1 - digest.len()));
        }
        dependency.name = name;
    }
}

fn cut(text: &str, chars: usize) -> String {
    text.chars().take(chars).collect()
}
