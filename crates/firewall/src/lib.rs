//! A web application firewall that runs rules in ModSecurity's language, such as the OWASP Core
//! Rule Set (CRS). It knows neither Kubernetes nor any HTTP library, and works on bytes.
//!
//! A [`Library`] compiles a list of [`Unit`]s into a [`Firewall`]. A [`Transaction`] takes one
//! request through that firewall's five phases. The behaviour is that of libmodsecurity 3, except
//! where that would let a request pass uninspected.
//!
//! A module imports only those that come after it here:
//!
//! - `advice` finds the exclusion that lets a request pass, and `log` writes about a transaction.
//! - `transaction` holds a request's variables, and runs rules on them.
//! - `body` parses forms, multipart bodies, JSON and XML. `store` keeps variables between requests.
//! - `load` reads directives and files, links them into a firewall, and gives its rules shortcuts.
//! - `tx` is the collection `TX`, and `values` holds all of a transaction's byte strings.
//! - `rule` parses one rule: its targets, operator and actions.
//! - `pattern`, `transform`, `syntax`, `budget` and `bytes` are the tools of all these.

mod advice;
mod body;
mod budget;
mod bytes;
mod load;
mod log;
mod pattern;
#[cfg(any(test, feature = "fuzzing"))]
pub mod properties;
mod rule;
mod store;
mod syntax;
#[cfg(test)]
mod tests;
mod transaction;
mod transform;
mod tx;
mod values;

pub use self::advice::Explanation;
pub use self::budget::Failure;
pub use self::load::{
    AuditDestination, Author, CORE_RULES_FOLDER, Firewall, Library, Problem, Severity, Unit,
};
pub use self::transaction::{Denial, DenialCause, Match, Request, Transaction};
