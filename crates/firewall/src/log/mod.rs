//! What is written about a transaction, in libmodsecurity's formats, so that existing parsers read it.

mod audit;

use std::fmt::Write;
use std::sync::Arc;

use crate::bytes::{cut, printable};
use crate::rule::variable::Scalar;
use crate::transaction::{DenialCause, Match, Transaction};

/// The longest value in a line.
const MAX_VALUE: usize = 200;

impl Transaction {
    /// Its lines for the error log, each with whether it is about a refusal or a failure. They are
    /// printable ASCII.
    pub fn error_lines(&self) -> impl Iterator<Item = (String, bool)> {
        let client = self.state.client.ip();
        let logged = self.matches().iter().filter(|found| found.is_logged);
        let of_rules = logged.map(|found| (self.line(found), found.denied_with.is_some()));
        let other =
            self.ending.filter(|cause| !matches!(cause, DenialCause::Rule(_))).map(|cause| {
                let verdict = match self.denied_with {
                    Some(status) => format!("Access denied with code {status}"),
                    None => "Inspection stopped".to_owned(),
                };
                (format!("ModSecurity: {verdict}. Cause: {cause}.{}", self.request_fields()), true)
            });
        of_rules
            .chain(other)
            .map(move |(line, is_grave)| (format!("[client {client}] {line}"), is_grave))
    }

    fn line(&self, found: &Match) -> String {
        let (rule, outcome) = (&found.rule, &found.rule.outcome);
        let mut line = match found.denied_with {
            Some(status) => format!(
                "ModSecurity: Access denied with code {status} (phase {}). ",
                rule.phase as u8 + 1
            ),
            None => "ModSecurity: Warning. ".to_owned(),
        };
        line.push_str(&found.summary);
        field(&mut line, "file", rule.file.as_bytes());
        _ = write!(line, " [line \"{}\"] [id \"{}\"]", rule.line, rule.id);
        field(&mut line, "rev", outcome.revision.as_bytes());
        field(&mut line, "msg", &found.message);
        field(&mut line, "data", &found.data);
        _ = write!(line, " [severity \"{}\"]", found.severity);
        field(&mut line, "ver", outcome.version.as_bytes());
        _ = write!(
            line,
            " [maturity \"{}\"] [accuracy \"{}\"]",
            outcome.maturity, outcome.accuracy
        );
        self.tags(found).for_each(|tag| field(&mut line, "tag", tag.as_bytes()));
        line + &self.request_fields() + " [ref \"\"]"
    }

    fn request_fields(&self) -> String {
        let mut text = format!(" [hostname \"{}\"]", self.state.server.ip());
        field(&mut text, "uri", self.text(Scalar::Filename));
        field(&mut text, "unique_id", self.text(Scalar::UniqueId));
        text
    }

    /// The default tags of the rule's phase, and its own.
    fn tags<'a>(&'a self, found: &'a Match) -> impl Iterator<Item = &'a Arc<str>> {
        let program = self.firewall.programs.get(found.rule.phase as usize);
        let defaults = program.into_iter().flat_map(|program| &program.defaults.outcome.tags);
        defaults.chain(&found.rule.outcome.tags).take(32)
    }
}

fn field(line: &mut String, name: &str, value: &[u8]) {
    _ = write!(line, " [{name} \"{}\"]", printable(cut(value, MAX_VALUE)));
}
