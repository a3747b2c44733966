//! What comes of a transaction: the rules that matched, and a refusal.

use std::sync::Arc;

use crate::budget::Failure;
use crate::bytes::{cut, printable};
use crate::rule::Rule;

/// The firewall's refusal of a request or a response.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Denial {
    /// The status to answer with.
    pub status: u16,
    /// Where to redirect the client.
    pub location: Option<Vec<u8>>,
    /// Why.
    pub cause: DenialCause,
}

/// Why the firewall refuses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum DenialCause {
    /// The rule with this id says so.
    #[error("rule {0}")]
    Rule(u32),
    /// The body is over the limit that this directive sets.
    #[error("the body is over {0}")]
    BodyLimit(&'static str),
    /// The query and the form have more arguments than the rules were given.
    #[error("the request has more arguments than SecArgumentsLimit")]
    ArgumentsLimit,
    /// The rules could not be run to their end.
    #[error(transparent)]
    Failure(Failure),
}

/// A rule that has matched, and that a log is to mention.
#[derive(Debug, Clone)]
pub struct Match {
    /// The rule's id.
    pub id: u32,
    /// The status with which it refused the request, if it did.
    pub denied_with: Option<u16>,
    pub(crate) rule: Arc<Rule>,
    pub(crate) message: Vec<u8>,
    pub(crate) data: Vec<u8>,
    pub(crate) summary: String,
    pub(crate) severity: u8,
    /// The variable and the member that its first link matched, unless that counts them.
    pub(crate) variable: Option<(&'static str, Vec<u8>)>,
    pub(crate) is_logged: bool,
    pub(crate) is_audited: bool,
}

impl Match {
    /// The rule's message, with its macros expanded. It may quote the request.
    pub fn message(&self) -> String {
        printable(&self.message)
    }

    /// The rule's message as it is written, which has nothing of the request.
    pub fn written_message(&self) -> &str {
        self.rule.outcome.message.as_ref().map_or("", |text| &text.written)
    }

    /// Where it matched, such as `ARGS:id`. A name is left out if it is itself what matched, or if
    /// it may have been made of a value.
    pub fn place(&self) -> String {
        match &self.variable {
            None => String::new(),
            Some((variable, name)) => {
                let is_secret =
                    variable.contains("NAME") || matches!(*variable, "TX" | "MATCHED_VARS");
                let name = printable(cut(name, 64));
                if is_secret || name.is_empty() {
                    (*variable).to_owned()
                } else {
                    format!("{variable}:{name}")
                }
            }
        }
    }
}
