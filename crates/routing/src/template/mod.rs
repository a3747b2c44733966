//! Text with variables in it, parsed when the table is built.

mod variable;

pub use self::variable::*;

/// Text in which `$name`, `${name}` and `$1` to `$9` are expanded for each request.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Template(Vec<Part>);

/// A piece of a [`Template`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Part {
    /// Stands for itself.
    Text(Box<str>),
    /// Stands for its value.
    Variable(Variable),
}

impl From<Variable> for Template {
    fn from(variable: Variable) -> Self {
        Self(vec![Part::Variable(variable)])
    }
}

impl Template {
    /// Finds the variables in `text`. A `$` that starts no variable stands for itself.
    pub fn parse(text: &str) -> Self {
        let mut parts = Vec::new();
        let mut literal = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('$') {
            literal.push_str(before);
            rest = after;
            if let Some((name, after)) = split_name(after) {
                if !literal.is_empty() {
                    parts.push(Part::Text(std::mem::take(&mut literal).into()));
                }
                parts.push(Part::Variable(Variable::named(name)));
                rest = after;
            } else {
                literal.push('$');
            }
        }
        literal.push_str(rest);
        if !literal.is_empty() {
            parts.push(Part::Text(literal.into()));
        }
        Self(parts)
    }

    /// The template that stands for `text` itself, in which `$` has no meaning.
    pub fn literal(text: &str) -> Self {
        Self(vec![Part::Text(text.into())])
    }

    /// The template that consists of `parts`.
    pub fn of(parts: Vec<Part>) -> Self {
        Self(parts)
    }

    /// The same text, in which `$request_uri` is the target exactly as the client sent it.
    #[must_use]
    pub fn with_raw_target(mut self) -> Self {
        for part in self.0.iter_mut().filter(|it| **it == Part::Variable(Variable::RequestUri)) {
            *part = Part::Variable(Variable::RawRequestUri);
        }
        self
    }

    /// A text from which [`Self::parse`] gives the same meaning, if there is one.
    pub fn text(&self) -> Option<String> {
        let piece = |part: &Part| match part {
            Part::Text(text) => (!text.contains('$')).then(|| text.to_string()),
            Part::Variable(Variable::Capture(group)) => Some(format!("${group}")),
            Part::Variable(variable) => Some(format!("${{{}}}", variable.name()?)),
        };
        self.0.iter().map(piece).collect()
    }

    /// The pieces, in order.
    pub fn parts(&self) -> &[Part] {
        &self.0
    }

    /// Whether there is no variable in it.
    pub fn is_constant(&self) -> bool {
        self.0.iter().all(|part| matches!(part, Part::Text(_)))
    }

    /// Whether it reads something that is recorded only on demand: response headers or cookies, the
    /// sizes of attempts, or the request's body.
    pub fn reads_responses(&self) -> bool {
        use Variable::{
            RequestBody, SentHeader, UpstreamBytesReceived, UpstreamBytesSent, UpstreamCookie,
            UpstreamHeader,
        };
        self.0.iter().any(|part| {
            matches!(
                part,
                Part::Variable(
                    UpstreamHeader(_)
                        | UpstreamCookie(_)
                        | SentHeader(_)
                        | UpstreamBytesSent
                        | UpstreamBytesReceived
                        | RequestBody
                )
            )
        })
    }

    /// The names of the variables that are not built in.
    pub fn custom_names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|part| match part {
            Part::Variable(Variable::Custom(name)) => Some(&**name),
            _ => None,
        })
    }
}

/// Splits what follows a `$` into a variable's name and the rest.
fn split_name(text: &str) -> Option<(&str, &str)> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let (name, rest) = if let Some(braced) = text.strip_prefix('{') {
        braced
            .split_at_checked(braced.find(|c| !is_name(c))?)
            .and_then(|(name, rest)| Some((name, rest.strip_prefix('}')?)))?
    } else if text.starts_with(|c: char| matches!(c, '1'..='9')) {
        // `$1a` is group 1 and then `a`.
        text.split_at_checked(1)?
    } else {
        text.split_at_checked(text.find(|c| !is_name(c)).unwrap_or(text.len()))?
    };
    (!name.is_empty()).then_some((name, rest))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn variables_end_where_nginx_ends_them() {
        let text = |text: &str| Part::Text(text.into());
        assert_eq!(
            Template::parse("/$1a${HOST}_$uri-$ ${x").parts(),
            [
                text("/"),
                Part::Variable(Variable::Capture(1)),
                text("a"),
                Part::Variable(Variable::Host),
                text("_"),
                Part::Variable(Variable::Uri),
                text("-$ ${x"),
            ]
        );
    }

    proptest! {
        #[test]
        fn parsing_loses_no_text(text in "[$ x{}é]{0,16}") {
            let strip = |text: &str| text.replace(['$', '{', '}'], "");
            let template = Template::parse(&text);
            let pieces = template.parts().iter().map(|part| match part {
                Part::Text(text) => strip(text),
                Part::Variable(Variable::Custom(name)) => name.to_string(),
                Part::Variable(other) => panic!("{other:?}"),
            });
            prop_assert_eq!(pieces.collect::<String>(), strip(&text));
        }
    }
}
