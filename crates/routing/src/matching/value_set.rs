//! Lists of values and patterns, such as the User-Agents that are blocked.

use super::{BadPattern, Case, Pattern, SearchBudget};

/// Whole values in any case, and patterns, as in one of nginx's maps.
#[derive(Debug, Clone, Default)]
pub struct ValueSet {
    values: Vec<String>,
    patterns: Vec<Pattern>,
}

impl ValueSet {
    /// Adds a value, `~PATTERN` or `~*PATTERN`, which may be in quotes.
    pub fn add(&mut self, entry: &str) -> Result<(), BadPattern> {
        let entry = entry.trim_matches(['"', '\'']);
        match Pattern::with_tilde(entry, Case::Matters) {
            Some(pattern) => self.patterns.push(pattern?),
            None => self.values.push(entry.to_owned()),
        }
        Ok(())
    }

    /// Whether `value` is in the set. A pattern that is too costly to evaluate counts as a match.
    pub fn contains(&self, value: &[u8], budget: &SearchBudget) -> bool {
        self.values.iter().any(|known| known.as_bytes().eq_ignore_ascii_case(value))
            || (!value.is_empty()
                && self.patterns.iter().any(|pattern| pattern.is_match(value, budget) != Ok(false)))
    }
}
