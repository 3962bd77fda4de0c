//! Names the figures that history records, which both a service's health and its charts are made from.

use fusebox_shared::string_enum;

string_enum! {
    /// A figure that history records in addition to an agent's counters. History stores figures by
    /// their position in this list, so a new one must go at the end.
    pub enum Figure {
        /// The milliseconds of the step that the counts cover.
        CoveredMs = "spanned_ms",
        /// The part of that time for which reports arrived on schedule.
        ReportedMs = "heard_ms",
        Good = "good",
        Bad = "bad",
        Full = "full",
        Degraded = "degraded",
        Failed = "failed",
        Shed = "shed",
        /// The milliseconds that were reported, summed over the instances.
        Reporting = "reporting_ms",
        /// The milliseconds in flight, summed over the attempts or the requests.
        Busy = "busy_ms",
        /// The concurrency limit, multiplied by the milliseconds for which it had that value.
        Capacity = "capacity_ms",
        /// The milliseconds in the bulkhead's queue, summed over the calls.
        Waited = "waited_ms",
        /// The sum of the latencies. Charts leave it out.
        LatencySumMs = "took_ms",
        /// Retries that may have been made, beyond those that surely were.
        PossibleRetries = "possible_retries",
        /// Milliseconds in which the source gave no upper bound on retries.
        Unbounded = "unbounded_ms",
        /// Failures from a source that gives no cause. The next two figures are the same for
        /// rejections and fallbacks.
        OtherFailures = "failures_of_unknown_cause",
        OtherRejections = "rejections_of_unknown_cause",
        OtherFallbacks = "fallbacks_of_unknown_cause",
        /// Checks of any switch that said not to run the feature.
        SwitchRefusals = "switch_refusals",
        /// The milliseconds in which the traffic had this blind spot, summed over the targets. The
        /// next two figures are the same for the other blind spots.
        BlindToGrpc = "blind_to_grpc_ms",
        BlindToTcp = "blind_to_tcp_ms",
        BlindToHosts = "blind_to_hosts_ms",
    }
}
