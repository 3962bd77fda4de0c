//! Reads an Envoy cluster's connection statistics. They show which protocol it speaks, and they are
//! all that is known about plain TCP.

use fusebox_api::BlindSpot;

use super::{ObservedDependency, sum::Sum};

#[derive(Clone, Copy)]
pub enum ConnectionStatistic {
    Attempted,
    Failed,
    NoHost,
    Overflow,
    GivenUp,
    BytesSent,
    Http1,
    /// The connections that use HTTP/2 or HTTP/3, which can carry gRPC.
    Multiplexed,
}

#[derive(Default)]
pub struct Connections {
    attempted: Sum,
    /// Attempts that were refused or timed out.
    failed: Sum,
    /// Connections that were not attempted, because the cluster has no healthy host.
    no_host: Sum,
    /// Connections that were not attempted, because the cluster has as many as it may have.
    overflow: Sum,
    /// The clients that the TCP proxy gave up trying to connect. Unlike the counts above, this one
    /// includes no failures of HTTP traffic.
    pub given_up: Sum,
    bytes_sent: Sum,
    /// `http1` and `multiplexed` are totals since the proxy started, and not deltas, because one
    /// connection can last for many scrapes.
    http1: Sum,
    multiplexed: Sum,
}

impl Connections {
    pub fn add(&mut self, statistic: ConnectionStatistic, count: Option<u64>) {
        match statistic {
            ConnectionStatistic::Attempted => self.attempted += count,
            ConnectionStatistic::Failed => self.failed += count,
            ConnectionStatistic::NoHost => self.no_host += count,
            ConnectionStatistic::Overflow => self.overflow += count,
            ConnectionStatistic::GivenUp => self.given_up += count,
            ConnectionStatistic::BytesSent => self.bytes_sent += count,
            ConnectionStatistic::Http1 => self.http1 += count,
            ConnectionStatistic::Multiplexed => self.multiplexed += count,
        }
    }

    pub fn can_carry_grpc(&self) -> bool {
        self.multiplexed.or_zero() > 0
    }

    /// Fills in the figures of a cluster that has had no HTTP response, if it has had TCP traffic.
    /// Each attempt to connect is a call, and none is known to have succeeded.
    pub fn fill_in_tcp(&self, figures: &mut ObservedDependency) {
        let not_attempted = self.no_host + self.overflow;
        let calls = (self.attempted + not_attempted)
            .or_zero()
            .max(self.failed.or_zero());
        let has_connected =
            self.attempted.or_zero() > self.failed.or_zero() || self.bytes_sent.or_zero() > 0;
        let speaks_http = (self.http1 + self.multiplexed).or_zero() > 0;
        if speaks_http || (calls == 0 && !has_connected) {
            return;
        }
        figures.originals = figures.originals.max(Some(calls));
        figures.failed = (self.failed + not_attempted).get();
        figures.rejected = self.overflow.get();
        figures.rejected_by_bulkhead = self.overflow.get();
        // If the protocols' counters are not exported, this may be HTTP whose responses are not
        // exported either.
        figures.blind_spot = (has_connected && self.http1 == Sum::ZERO).then_some(BlindSpot::Tcp);
    }
}
