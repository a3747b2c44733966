//! Evaluating conditions on a request.

use hawsepipe_routing::matching::{Condition, Test, TooCostly, percentile};
use hawsepipe_routing::template::{Part, Variable};

use super::Exchange;

impl Exchange {
    /// Whether `condition` holds for this request.
    pub(crate) fn holds(&self, condition: &Condition) -> Result<bool, TooCostly> {
        let mut written = Vec::new();
        let value = match &condition.variable {
            Variable::Uri => Some(self.path()),
            variable => self.write_value(variable, &mut written).map(|()| &*written),
        };
        self.check_variables()?;
        let text = value.unwrap_or_default();
        let passes = match &condition.test {
            Test::Exists => value.is_some(),
            Test::IsTrue => !matches!(text, [] | [b'0']),
            Test::Equals(wanted) => match wanted.parts() {
                [Part::Text(wanted)] => text == wanted.as_bytes(),
                _ => text == self.expand(wanted)?,
            },
            Test::StartsWith(start) => text.starts_with(start.as_bytes()),
            Test::BelowPercentile(end) => percentile(text) < u32::from(*end),
            Test::Matches(pattern) => value.is_some() && pattern.is_match(text, &self.searches)?,
        };
        Ok(passes != condition.negated)
    }
}
