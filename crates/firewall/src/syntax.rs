//! Splitting text into directives, and a directive's list of actions into names and values.

/// A directive's name and arguments, without their quotes.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Statement {
    pub(crate) line: usize,
    pub(crate) words: Vec<String>,
    /// Its last word has no closing quote.
    pub(crate) is_unterminated: bool,
}

struct Scanner<'a> {
    rest: &'a str,
    line: usize,
}

pub(crate) fn statements(text: &str) -> Vec<Statement> {
    let mut scanner = Scanner { rest: text.trim_start_matches('\u{feff}'), line: 1 };
    let (mut all, mut current) = (Vec::new(), Statement::default());
    while let Some(next) = scanner.rest.chars().next() {
        if scanner.skip_continuation() {
            continue;
        }
        match next {
            '#' => scanner.skip_comment(),
            '\n' => {
                all.push(std::mem::take(&mut current));
                scanner.next();
            }
            _ if next.is_whitespace() => _ = scanner.next(),
            _ => {
                // YAML's folded style puts several directives on one line.
                if current.words.len() > 1 && starts_with_directive(scanner.rest) {
                    all.push(std::mem::take(&mut current));
                }
                if current.words.is_empty() {
                    current.line = scanner.line;
                }
                let word =
                    if matches!(next, '"' | '\'') { scanner.quoted() } else { Ok(scanner.bare()) };
                current.is_unterminated |= word.is_err();
                current.words.push(word.unwrap_or_else(|start| start));
            }
        }
    }
    all.push(current);
    all.retain(|statement| !statement.words.is_empty());
    all
}

fn starts_with_directive(text: &str) -> bool {
    let is_capital = |letter: char| letter.is_ascii_uppercase();
    text.starts_with("Include ")
        || text.strip_prefix("Sec").is_some_and(|rest| rest.starts_with(is_capital))
}

impl Scanner<'_> {
    fn next(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        let next = characters.next()?;
        self.rest = characters.as_str();
        self.line += usize::from(next == '\n');
        Some(next)
    }

    /// Skips a backslash at the end of a line, if that comes next.
    fn skip_continuation(&mut self) -> bool {
        let after = self.rest.strip_prefix('\\').map(|it| it.trim_start_matches([' ', '\t', '\r']));
        let Some(rest) = after.and_then(|it| it.strip_prefix('\n')) else { return false };
        (self.rest, self.line) = (rest, self.line + 1);
        true
    }

    /// Only a rule that is commented out continues over a backslash, so that no other comment can
    /// hide the directive below it.
    fn skip_comment(&mut self) {
        let text = self.rest.trim_start_matches(['#', ' ', '\t']);
        let is_rule = text.starts_with("SecRule ") || text.starts_with("SecAction ");
        while !self.rest.is_empty() && !self.rest.starts_with('\n') {
            if !(is_rule && self.skip_continuation()) {
                self.next();
            }
        }
    }

    /// A word in quotes. It is an error if they are not closed.
    fn quoted(&mut self) -> Result<String, String> {
        let (quote, mut word) = (self.next(), String::new());
        loop {
            if self.skip_continuation() {
                continue;
            }
            match self.next() {
                None => return Err(word),
                next if next == quote => return Ok(word),
                Some('\\') => {
                    let escaped = self.next();
                    word.extend((escaped != quote).then_some('\\').into_iter().chain(escaped));
                }
                Some(other) => word.push(other),
            }
        }
    }

    fn bare(&mut self) -> String {
        let mut word = String::new();
        loop {
            if self.skip_continuation() {
                if !word.ends_with(['|', ',']) {
                    return word;
                }
                self.rest = self.rest.trim_start_matches([' ', '\t']);
            } else if self.rest.starts_with(|next: char| !next.is_whitespace()) {
                word.extend(self.next());
            } else {
                return word;
            }
        }
    }
}

/// Splits `id:1,deny,msg:'a, b'` into names and values.
pub(crate) fn actions(text: &str) -> Result<Vec<(&str, String)>, String> {
    let (mut all, mut rest) = (Vec::new(), text);
    loop {
        rest = rest.trim_start_matches(|it: char| it == ',' || it.is_whitespace());
        if rest.is_empty() {
            return Ok(all);
        }
        let (name, after) = rest.split_at(rest.find([':', ',']).unwrap_or(rest.len()));
        let (value, after) = match after.strip_prefix(':') {
            Some(start) => value(start.trim_start())
                .ok_or_else(|| format!("the action {name} has no closing quote"))?,
            None => (String::new(), after),
        };
        all.push((name.trim(), value));
        rest = after;
    }
}

/// The value that `text` starts with, and the rest. Quotes may enclose it, or what follows its `=`.
fn value(text: &str) -> Option<(String, &str)> {
    let (bare, rest) = text.split_at(text.find(',').unwrap_or(text.len()));
    let opening = if bare.starts_with('\'') { Some(0) } else { bare.find("='").map(|at| at + 1) };
    let Some(opening) = opening else { return Some((bare.trim_end().to_owned(), rest)) };
    let (start, quoted) = text.split_at(opening);
    let (mut value, mut characters) = (start.to_owned(), quoted.chars());
    characters.next();
    loop {
        match characters.next()? {
            '\'' => return Some((value, characters.as_str())),
            '\\' if characters.as_str().starts_with('\'') => value.extend(characters.next()),
            other => value.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        statements(text).iter().map(|it| format!("{}:{}", it.line, it.words.join("~"))).collect()
    }

    #[test]
    fn line_ends_comments_and_folding_change_no_directive() {
        let text = "\u{feff}# a \\\r\nSecRule A|\\\r\n  B \"@rx \\\"\\\\\" \\ \r\n \"id:1,\\\r\ndeny\" # b\r\n";
        assert_eq!(words(text), [r#"2:SecRule~A|B~@rx "\\~id:1,deny"#]);
        assert_eq!(words("SecRuleEngine On Include a"), ["1:SecRuleEngine~On", "1:Include~a"]);
        assert_eq!(words("#SecRule A b \\\n  \"id:1\"\nSecMarker 'a b'"), ["3:SecMarker~a b"]);
        assert!(statements("SecAction \"id:1")[0].is_unterminated);
    }

    #[test]
    fn a_comma_in_quotes_ends_no_action() {
        let found = actions("id:'1', deny ,msg:'a, \\'b\\'',setvar:tx.a='b,c',").unwrap();
        let expected = [("id", "1"), ("deny", ""), ("msg", "a, 'b'"), ("setvar", "tx.a=b,c")];
        assert_eq!(found, expected.map(|(name, value)| (name, value.to_owned())));
        assert!(actions("msg:'a").is_err());
    }
}
