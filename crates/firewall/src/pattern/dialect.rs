//! Translating a pattern from PCRE's dialect, on bytes, to that of Rust's regex crates.

use std::fmt::Write;

use crate::bytes::{is_space, low_byte, split_while};

/// A pattern in two forms.
#[derive(Default)]
pub(super) struct Translated {
    /// What needs backtracking is written as a capturing group, whose meaning is in `groups`.
    pub(super) exact: String,
    /// The meaning of each capturing group of `exact`, in their order.
    pub(super) groups: Vec<Group>,
    /// Without what needs backtracking: lookaround, backreferences, atomic groups and possessive
    /// quantifiers. It matches wherever `exact` does, and equals it if that has none of those.
    pub(super) relaxed: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Group {
    Capture,
    Atomic,
    Ahead {
        is_negated: bool,
    },
    Behind {
        is_negated: bool,
    },
    /// A backreference to the group of this number.
    Reference(usize),
    /// `\K`: the match is reported to start here.
    Restart,
}

/// The content of a [`Group::Reference`]. It matches only the empty text, but the parser does not
/// see that, and so keeps a quantifier after it. Its letter becomes a class where case is ignored.
const REFERENCE: &str = "(|a\\A)";

/// A place in the exact form: the length of its text, and the number of its groups.
type Mark = (usize, usize);

type Class = [bool; 256];

enum Escape {
    Byte(u8),
    Class(Box<Class>),
}

#[derive(Default)]
struct Translator {
    out: Translated,
    /// Where each open group starts, and whether it is lookaround.
    open: Vec<(Mark, bool)>,
    /// How many of the open groups are lookaround.
    lookarounds: usize,
    /// The start of what a quantifier would repeat.
    operand: Mark,
}

pub(super) fn translate(mut text: &[u8]) -> Result<Translated, String> {
    let mut translator = Translator::default();
    while let [first, rest @ ..] = text {
        text = translator.step(*first, rest)?;
    }
    Ok(translator.out)
}

impl Translator {
    fn write(&mut self, exact: &str, relaxed: &str) {
        self.out.exact.push_str(exact);
        if self.lookarounds == 0 {
            self.out.relaxed.push_str(relaxed);
        }
    }

    fn both(&mut self, text: &str) {
        self.write(text, text);
    }

    fn here(&self) -> Mark {
        (self.out.exact.len(), self.out.groups.len())
    }

    /// Writes something that a quantifier can follow.
    fn item(&mut self, text: &str) {
        self.operand = self.here();
        self.both(text);
    }

    fn special(&mut self, group: Group, exact: &str, relaxed: &str) {
        self.operand = self.here();
        self.out.groups.push(group);
        self.write(exact, relaxed);
    }

    fn byte(&mut self, byte: u8) {
        if byte.is_ascii_alphanumeric() {
            self.item(char::from(byte).encode_utf8(&mut [0; 4]));
        } else {
            self.item(&format!("\\x{byte:02X}"));
        }
    }

    fn class(&mut self, class: &Class, is_negated: bool) {
        let mut text = String::from(if is_negated { "[^" } else { "[" });
        let mut start = 0;
        for run in class.chunk_by(PartialEq::eq) {
            if run.first() == Some(&true) {
                _ = write!(text, "\\x{start:02X}-\\x{:02X}", start + run.len() - 1);
            }
            start += run.len();
        }
        self.item(&(text + "]"));
    }

    /// Translates what starts with `first`, and returns the text that is left.
    fn step<'a>(&mut self, first: u8, rest: &'a [u8]) -> Result<&'a [u8], String> {
        match first {
            b'\\' => return self.escape(rest),
            b'(' => return self.group(rest),
            b'[' => {
                let inside = rest.strip_prefix(b"^");
                let (class, rest) = class(inside.unwrap_or(rest))?;
                self.class(&class, inside.is_some());
                return Ok(rest);
            }
            b')' => {
                self.both(")");
                let (start, is_lookaround) = self.open.pop().unwrap_or_default();
                self.operand = start;
                self.lookarounds -= usize::from(is_lookaround);
            }
            b'*' | b'+' | b'?' => return Ok(self.quantifier(&char::from(first).to_string(), rest)),
            b'{' => match split_while(rest, 16, |byte| byte.is_ascii_digit() || byte == b',') {
                (bounds @ [b'0'..=b'9', ..], [b'}', rest @ ..]) => {
                    return Ok(self.quantifier(&format!("{{{}}}", bounds.escape_ascii()), rest));
                }
                _ => self.byte(first),
            },
            b']' | b'}' | 0x7f.. => self.byte(first),
            _ => self.item(char::from(first).encode_utf8(&mut [0; 4])),
        }
        Ok(rest)
    }

    fn quantifier<'a>(&mut self, text: &str, rest: &'a [u8]) -> &'a [u8] {
        self.both(text);
        match rest {
            [b'+', rest @ ..] => {
                self.out.exact.insert(self.operand.0, '(');
                self.out.groups.insert(self.operand.1, Group::Atomic);
                self.write(")", "");
                rest
            }
            _ => rest,
        }
    }

    fn group<'a>(&mut self, text: &'a [u8]) -> Result<&'a [u8], String> {
        if let Some(comment) = text.strip_prefix(b"?#") {
            let (_, rest) = split_while(comment, usize::MAX, |byte| byte != b')');
            return rest.get(1..).ok_or_else(|| "a comment is not closed".to_owned());
        }
        let start = self.here();
        let (group, rest) = match text {
            [b'?', sign @ (b'=' | b'!'), rest @ ..] => {
                (Some(Group::Ahead { is_negated: *sign == b'!' }), rest)
            }
            [b'?', b'<', sign @ (b'=' | b'!'), rest @ ..] => {
                (Some(Group::Behind { is_negated: *sign == b'!' }), rest)
            }
            [b'?', b'>', rest @ ..] => (Some(Group::Atomic), rest),
            [b'?', rest @ ..] => (None, rest),
            _ => (Some(Group::Capture), text),
        };
        let is_lookaround = matches!(group, Some(Group::Ahead { .. } | Group::Behind { .. }));
        match group {
            None if rest.starts_with(b"<") || rest.starts_with(b"P<") => {
                self.special(Group::Capture, "(?", "(?");
            }
            None => self.both("(?"),
            Some(group @ Group::Capture) => self.special(group, "(", "("),
            Some(group) => self.special(group, "(", if is_lookaround { "(?:)" } else { "(?:" }),
        }
        self.open.push((start, is_lookaround));
        self.lookarounds += usize::from(is_lookaround);
        Ok(rest)
    }

    fn escape<'a>(&mut self, text: &'a [u8]) -> Result<&'a [u8], String> {
        let (&letter, rest) = text.split_first().ok_or("it ends in a backslash")?;
        match letter {
            b'A' | b'z' | b'b' | b'B' => self.item(&format!("\\{}", char::from(letter))),
            b'Z' => self.special(Group::Ahead { is_negated: false }, "(\\n?\\z)", "(?:)"),
            b'K' => self.special(Group::Restart, "()", "(?:)"),
            b'N' => self.item("[^\\n]"),
            b'R' => self.item("(?:\\r\\n|[\\n-\\r\\x85])"),
            b'E' => {}
            b'Q' => {
                let end = memchr::memmem::find(rest, b"\\E").unwrap_or(rest.len());
                let (literal, rest) = rest.split_at(end);
                for byte in literal {
                    self.byte(*byte);
                }
                return Ok(rest);
            }
            b'1'..=b'9' if !rest.first().is_some_and(u8::is_ascii_digit) => {
                let is_behind = |&((_, index), is_lookaround): &(Mark, bool)| {
                    is_lookaround
                        && matches!(self.out.groups.get(index), Some(Group::Behind { .. }))
                };
                if self.open.iter().any(is_behind) {
                    return Err("a backreference in a lookbehind is not supported".to_owned());
                }
                self.special(Group::Reference((letter - b'0').into()), REFERENCE, "(?s:.*)");
            }
            _ => {
                let (escape, rest) = escape(text)?;
                match escape {
                    Escape::Byte(byte) => self.byte(byte),
                    Escape::Class(class) => self.class(&class, false),
                }
                return Ok(rest);
            }
        }
        Ok(rest)
    }
}

fn class_of(test: impl Fn(u8) -> bool) -> Escape {
    Escape::Class(Box::new(std::array::from_fn(|byte| u8::try_from(byte).is_ok_and(&test))))
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// An escape that stands for one byte or for a class. `text` follows the backslash.
fn escape(text: &[u8]) -> Result<(Escape, &[u8]), String> {
    let (&letter, rest) = text.split_first().ok_or("it ends in a backslash")?;
    let class = |test: fn(u8) -> bool| class_of(|byte| test(byte) != letter.is_ascii_uppercase());
    let is_hex = |byte: u8| byte.is_ascii_hexdigit();
    let number = |digits, radix| Escape::Byte(low_byte(digits, radix).unwrap_or(0));
    Ok(match (letter, rest) {
        (b'd' | b'D', _) => (class(|byte| byte.is_ascii_digit()), rest),
        (b'w' | b'W', _) => (class(is_word), rest),
        (b's' | b'S', _) => (class(is_space), rest),
        (b'h' | b'H', _) => (class(|byte| matches!(byte, b' ' | b'\t' | 0xa0)), rest),
        (b'v' | b'V', _) => (class(|byte| matches!(byte, b'\n'..=b'\r' | 0x85)), rest),
        (b'x', [b'{', rest @ ..]) => {
            match split_while(split_while(rest, 8, |byte| byte == b'0').1, 2, is_hex) {
                (digits, [b'}', rest @ ..]) => (number(digits, 16), rest),
                _ => return Err("\\x{...} must be a byte".to_owned()),
            }
        }
        (b'x', _) => {
            let (digits, rest) = split_while(rest, 2, is_hex);
            (number(digits, 16), rest)
        }
        (b'0'..=b'7', _) => {
            let (digits, rest) = split_while(text, 3, |byte| matches!(byte, b'0'..=b'7'));
            (number(digits, 8), rest)
        }
        (b'c', [key, rest @ ..]) => (Escape::Byte(key.to_ascii_uppercase() ^ 0x40), rest),
        _ => {
            let byte = match letter {
                b'a' => 0x07,
                b'b' => 0x08,
                b'e' => 0x1b,
                b'f' => 0x0c,
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                _ if !letter.is_ascii_alphanumeric() => letter,
                _ => return Err(format!("\\{} is not supported", char::from(letter))),
            };
            (Escape::Byte(byte), rest)
        }
    })
}

/// The class whose members `text` starts with, and what follows its `]`.
fn class(mut text: &[u8]) -> Result<(Class, &[u8]), String> {
    let mut members = [false; 256];
    loop {
        let (first, rest) = member(text)?;
        let (added, rest) = match (first, rest) {
            (Escape::Byte(low), [b'-', end @ ..]) if !end.starts_with(b"]") => match member(end)? {
                (Escape::Byte(high), rest) if low <= high => {
                    (class_of(|byte| (low..=high).contains(&byte)), rest)
                }
                _ => return Err("a range in a class is out of order".to_owned()),
            },
            other => other,
        };
        match added {
            Escape::Byte(byte) => {
                members.get_mut(usize::from(byte)).into_iter().for_each(|it| *it = true);
            }
            Escape::Class(more) => {
                members.iter_mut().zip(more.iter()).for_each(|(it, add)| *it |= add);
            }
        }
        if let Some(rest) = rest.strip_prefix(b"]") {
            return Ok((members, rest));
        }
        text = rest;
    }
}

fn member(text: &[u8]) -> Result<(Escape, &[u8]), String> {
    if let Some(named) = text.strip_prefix(b"[:")
        && let (name, [b':', b']', rest @ ..]) = split_while(named, 6, |it| it.is_ascii_lowercase())
    {
        let is_member: fn(u8) -> bool = match name {
            b"alnum" => |it| it.is_ascii_alphanumeric(),
            b"alpha" => |it| it.is_ascii_alphabetic(),
            b"ascii" => |it| it.is_ascii(),
            b"blank" => |it| matches!(it, b' ' | b'\t'),
            b"cntrl" => |it| it.is_ascii_control(),
            b"digit" => |it| it.is_ascii_digit(),
            b"graph" => |it| it.is_ascii_graphic(),
            b"lower" => |it| it.is_ascii_lowercase(),
            b"print" => |it| it.is_ascii_graphic() || it == b' ',
            b"punct" => |it| it.is_ascii_punctuation(),
            b"space" => is_space,
            b"upper" => |it| it.is_ascii_uppercase(),
            b"word" => is_word,
            b"xdigit" => |it| it.is_ascii_hexdigit(),
            _ => return Err(format!("[:{}:] is not a class", name.escape_ascii())),
        };
        return Ok((class_of(is_member), rest));
    }
    match text {
        [b'[', b':', b'^', b'a'..=b'z', ..] => Err("[:^...:] is not supported".to_owned()),
        [b'\\', rest @ ..] => escape(rest),
        [byte, rest @ ..] => Ok((Escape::Byte(*byte), rest)),
        [] => Err("a class is not closed".to_owned()),
    }
}
