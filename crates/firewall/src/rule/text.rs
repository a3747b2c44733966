//! Text with macros, such as `%{tx.score}`.

use std::sync::Arc;

use super::target::Target;

#[derive(Debug, Clone)]
pub(crate) enum Part {
    Literal(Box<str>),
    /// The first value of a target.
    Variable(Target),
    RuleId,
    RuleMessage,
    RuleSeverity,
}

/// Its clones share their content, since one edit may give it to every rule.
#[derive(Debug, Clone, Default)]
pub(crate) struct Text {
    pub(crate) written: Arc<str>,
    /// Empty if it has no macro.
    pub(crate) parts: Arc<[Part]>,
}

impl Text {
    pub(crate) fn parse(written: &str) -> Result<Self, String> {
        let (mut parts, mut rest) = (Vec::new(), written);
        let literal = |text: &str| (!text.is_empty()).then(|| Part::Literal(text.into()));
        while let Some(start) = macro_start(rest) {
            let (before, after) = rest.split_at(start);
            let (name, after) = after.split_once('}').ok_or("a macro has no closing brace")?;
            parts.extend(literal(before));
            parts.push(part(name.trim_start_matches("%{"))?);
            rest = after;
        }
        if !parts.is_empty() {
            parts.extend(literal(rest));
        }
        Ok(Self { written: written.into(), parts: parts.into() })
    }

    pub(crate) fn constant(&self) -> Option<&[u8]> {
        self.parts.is_empty().then_some(self.written.as_bytes())
    }
}

/// A name must follow, since `%{2}` is a quantifier in a pattern.
fn macro_start(text: &str) -> Option<usize> {
    text.match_indices("%{")
        .map(|(at, _)| at)
        .find(|at| text.as_bytes().get(at + 2).is_some_and(u8::is_ascii_alphabetic))
}

fn part(text: &str) -> Result<Part, String> {
    let (name, key) =
        text.split_once(['.', ':']).map_or((text, None), |(name, key)| (name, Some(key)));
    if !name.eq_ignore_ascii_case("rule") {
        return Target::plain(name, key).map(Part::Variable);
    }
    match key.map(str::to_ascii_lowercase).as_deref() {
        Some("id") => Ok(Part::RuleId),
        Some("msg") => Ok(Part::RuleMessage),
        Some("severity") => Ok(Part::RuleSeverity),
        _ => Err(format!("the macro {text:?} is not supported")),
    }
}
