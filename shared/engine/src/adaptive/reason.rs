//! Says why an adaptive limit moved, in words that can follow "because".

use std::fmt;

use fusebox_shared::text::figure;

/// Latencies are in seconds.
#[derive(Clone, Copy)]
pub enum Reason {
    Slow { latency: f64, baseline: f64 },
    Slower { latency: f64, baseline: f64 },
    NoQueue { latency: f64 },
    CutDidNotHelp,
    Unanswered,
    Probe,
    Probed { latency: f64 },
    Room,
    NewCeiling,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ms = |seconds: f64| figure(seconds * 1000.0);
        match *self {
            Self::Slow { latency, baseline } => write!(
                f,
                "mean latency rose to {} ms, from {} ms with no queue",
                ms(latency),
                ms(baseline)
            ),
            Self::Slower { latency, baseline } => write!(
                f,
                "a lower limit did not help, so {} ms is now the usual latency, in place of {} ms",
                ms(latency),
                ms(baseline)
            ),
            Self::NoQueue { latency } => write!(
                f,
                "it was full, and a mean latency of {} ms showed little queueing",
                ms(latency)
            ),
            Self::CutDidNotHelp => f.write_str("a lower limit did not make anything faster"),
            Self::Unanswered => f.write_str("most attempts timed out or failed slowly"),
            Self::Probe => f.write_str("it is briefly measuring latency with no queue"),
            Self::Probed { latency } => write!(
                f,
                "it has measured a latency of {} ms with no queue",
                ms(latency)
            ),
            Self::Room => f.write_str("latency was normal and nothing was refused"),
            Self::NewCeiling => f.write_str("the policy changed max_concurrent"),
        }
    }
}
