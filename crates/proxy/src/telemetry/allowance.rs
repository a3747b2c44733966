//! Bounding the rate of log lines that clients can cause.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use hawsepipe_routing::reason::Reason;

use crate::system::lock;

/// An allowance is this many lines in each [`LOG_PERIOD`].
const LOG_LINES: u32 = 5;
/// A request may get a line for each rule that it matches, and other programs act on these lines.
const FIREWALL_LINES: u32 = 1000;
const LOG_PERIOD: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Allowance {
    period_start: Option<Instant>,
    written: u32,
    skipped: u64,
}

impl Allowance {
    /// If a line may be written, how many were skipped since the last one.
    pub(crate) fn take(&mut self, now: Instant) -> Option<u64> {
        self.take_one_of(LOG_LINES, now)
    }

    fn take_one_of(&mut self, lines: u32, now: Instant) -> Option<u64> {
        if self.period_start.is_none_or(|start| now.duration_since(start) >= LOG_PERIOD) {
            (self.period_start, self.written) = (Some(now), 0);
        }
        if self.written == lines {
            self.skipped += 1;
            return None;
        }
        self.written += 1;
        Some(std::mem::take(&mut self.skipped))
    }
}

/// What a line about a request or a connection is about.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Topic {
    Answer(Reason),
    Retry,
    CutOff,
    /// A firewall's rule has matched.
    Firewall,
    /// A FastCGI backend has written to its standard error.
    FastCgiStderr,
    /// An endpoint has not accepted the connection of a TCP stream.
    StreamFailed,
    UntrustedCertificate,
    /// An OIDC logout has not revoked its refresh token.
    RevocationFailed,
}

/// The number of topics besides [`Topic::Answer`].
const OTHER_TOPICS: usize = 7;

impl Topic {
    pub(crate) fn reason(self) -> Reason {
        match self {
            Self::Answer(reason) => reason,
            Self::Firewall => Reason::Firewall,
            Self::Retry | Self::CutOff | Self::FastCgiStderr | Self::StreamFailed => {
                Reason::BackendFailed
            }
            Self::UntrustedCertificate => Reason::ClientCertificate,
            Self::RevocationFailed => Reason::ProviderFailed,
        }
    }
}

/// The allowances of the lines about requests. Each topic has its own, so that a scanner's 404s
/// cannot hide a 502. Within a topic the hosts are spread over several, so that one busy host seldom
/// hides another.
pub(crate) struct Allowances(Box<[Mutex<Allowance>]>);

const HOST_GROUPS: usize = 16;

impl Allowances {
    /// As [`Allowance::take`]. For a TCP stream, its backend's name takes the place of `host`.
    pub(crate) fn take(&self, topic: Topic, host: &str, now: Instant) -> Option<u64> {
        let row = match topic {
            Topic::Retry => 0,
            Topic::CutOff => 1,
            Topic::Firewall => 2,
            Topic::FastCgiStderr => 3,
            Topic::StreamFailed => 4,
            Topic::UntrustedCertificate => 5,
            Topic::RevocationFailed => 6,
            Topic::Answer(reason) => OTHER_TOPICS + reason as usize,
        };
        let lines = if matches!(topic, Topic::Firewall) { FIREWALL_LINES } else { LOG_LINES };
        let mut hasher = DefaultHasher::new();
        host.hash(&mut hasher);
        let group = usize::from(hasher.finish().to_le_bytes()[0]) % HOST_GROUPS;
        let allowance = self.0.get(row * HOST_GROUPS + group)?;
        lock(allowance).take_one_of(lines, now)
    }
}

impl Default for Allowances {
    fn default() -> Self {
        Self(
            (0..(OTHER_TOPICS + Reason::ALL.len()) * HOST_GROUPS)
                .map(|_| Mutex::default())
                .collect(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_topic_is_bounded_by_itself_however_many_hosts_there_are() {
        let (allowances, now) = (Allowances::default(), Instant::now());
        let answers = Reason::ALL.iter().copied().map(Topic::Answer);
        let others = [
            Topic::Retry,
            Topic::CutOff,
            Topic::FastCgiStderr,
            Topic::StreamFailed,
            Topic::UntrustedCertificate,
            Topic::RevocationFailed,
        ];
        for topic in answers.chain(others) {
            let granted =
                (0..1000).filter_map(|it| allowances.take(topic, &format!("{it}.test"), now));
            assert_eq!(granted.count(), 80, "{topic:?}");
        }
    }

    #[test]
    fn lines_beyond_the_allowance_are_counted_in_the_next() {
        let (mut allowance, start) = (Allowance::default(), Instant::now());
        assert_eq!((0..100).filter_map(|_| allowance.take(start)).count(), 5);
        assert_eq!([(); 2].map(|()| allowance.take(start + LOG_PERIOD)), [Some(95), Some(0)]);
    }
}
