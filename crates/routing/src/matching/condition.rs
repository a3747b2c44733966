//! Conditions on a request: on its method, a header, a query parameter, a cookie or any other
//! variable.

use super::{Pattern, TooCostly};
use crate::template::{Template, Variable};

/// A test of one variable of a request.
#[derive(Debug, Clone)]
pub struct Condition {
    /// What is tested.
    pub variable: Variable,
    /// The test.
    pub test: Test,
    /// The condition holds if the test fails.
    pub negated: bool,
}

/// What a [`Condition`] asks of its variable's value.
#[derive(Debug, Clone)]
pub enum Test {
    /// There is a value, even if it is empty.
    Exists,
    /// It is neither empty nor `0`.
    IsTrue,
    /// It is this text.
    Equals(Template),
    /// It starts with this text.
    StartsWith(Box<str>),
    /// This pattern matches it.
    Matches(Pattern),
    /// Its [`percentile`] is below this, as it is for that many percent of random values.
    BelowPercentile(u8),
}

impl Condition {
    /// The condition that `variable` passes `test`.
    pub fn new(variable: Variable, test: Test) -> Self {
        Self { variable, test, negated: false }
    }

    /// The condition that `variable` is exactly `text`.
    pub fn equals(variable: Variable, text: &str) -> Self {
        Self::new(variable, Test::Equals(Template::literal(text)))
    }
}

/// Whether all `conditions` hold, where `holds` evaluates one.
pub fn all_hold(
    conditions: &[Condition],
    holds: impl Fn(&Condition) -> Result<bool, TooCostly>,
) -> Result<bool, TooCostly> {
    conditions.iter().try_fold(true, |all, condition| Ok(all && holds(condition)?))
}

/// A number from 0 to 99 that follows from the hash of `value`.
pub fn percentile(value: &[u8]) -> u32 {
    murmur2::murmur2(value, 0) % 100
}
