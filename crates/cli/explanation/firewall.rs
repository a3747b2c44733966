//! What the web application firewall makes of a request.

use hawsepipe_firewall::Explanation;
use serde::Serialize;

#[derive(Debug, Serialize)]
pub(super) struct FirewallFacts {
    /// Whether it blocks, or only detects.
    blocks: bool,
    matches: Vec<MatchFacts>,
    /// The OWASP rules' anomaly score, and the score at which they block.
    score: Option<i64>,
    threshold: Option<i64>,
    /// The status with which it refuses the request, or would if it blocked.
    status: Option<u16>,
    cause: Option<String>,
    /// A directive that lets the request pass.
    exclusion: Option<String>,
}

#[derive(Debug, Serialize)]
struct MatchFacts {
    id: u32,
    message: String,
    variable: String,
}

impl FirewallFacts {
    pub(super) fn of(found: Explanation) -> Self {
        let matches = found.matches.iter();
        Self {
            blocks: found.is_blocking,
            matches: matches
                .map(|it| MatchFacts { id: it.id, message: it.message(), variable: it.place() })
                .collect(),
            score: found.score.map(|(score, _)| score),
            threshold: found.score.map(|(_, threshold)| threshold),
            status: found.denial.as_ref().map(|denial| denial.status),
            cause: found.denial.map(|denial| denial.cause.to_string()),
            exclusion: found.exclusion,
        }
    }

    pub(super) fn lines(&self) -> Vec<(&'static str, String)> {
        let verdict = match (self.status.zip(self.cause.as_ref()), self.blocks) {
            (Some((status, cause)), true) => format!("refuses it with {status}: {cause}"),
            (Some((status, cause)), false) => {
                format!("only detects, and would refuse it with {status}: {cause}")
            }
            (None, _) => "lets it pass".to_owned(),
        };
        let matches = self.matches.iter().map(|MatchFacts { id, message, variable }| {
            let place = if variable.is_empty() { String::new() } else { format!(" in {variable}") };
            let colon = if message.is_empty() { "" } else { ": " };
            format!("rule {id} matches{place}{colon}{message}")
        });
        let score = self.score.zip(self.threshold);
        let score = score.map(|(score, threshold)| {
            format!("anomaly score {score}; the threshold is {threshold}")
        });
        let lines =
            [verdict].into_iter().chain(matches).chain(score).map(|line| ("Firewall", line));
        lines.chain(self.exclusion.clone().map(|line| ("Exclusion", line))).collect()
    }
}
