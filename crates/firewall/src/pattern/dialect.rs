//! Translating a pattern from PCRE's dialect, on bytes, to that of Rust's regex crates.

use std::fmt::Write;

use crate::bytes::{is_space, low_byte, split_while};

/// A pattern in two forms.
#[derive(Default)]
pub(super) struct Translated {
    pub(super) exact: String,
    /// Without what needs backtracking: lookaround, backreferences, atomic groups and possessive
    /// quantifiers. It matches wherever `exact` does, and equals it if that has none of those.
    pub(super) relaxed: String,
}

type Class = [bool; 256];

enum Escape {
    Byte(u8),
    Class(Box<Class>),
}

#[derive(Default)]
struct Translator {
    out: Translated,
    /// For each open group, whether it is lookaround.
    groups: Vec<bool>,
    /// How many of those are.
    lookarounds: usize,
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

    fn byte(&mut self, byte: u8) {
        if byte.is_ascii_alphanumeric() {
            self.both(char::from(byte).encode_utf8(&mut [0; 4]));
        } else {
            self.both(&format!("\\x{byte:02X}"));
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
        self.both(&(text + "]"));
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
                self.lookarounds -= usize::from(self.groups.pop() == Some(true));
            }
            b'*' | b'+' | b'?' => return Ok(self.quantifier(&char::from(first).to_string(), rest)),
            b'{' => match split_while(rest, 16, |byte| byte.is_ascii_digit() || byte == b',') {
                (bounds @ [b'0'..=b'9', ..], [b'}', rest @ ..]) => {
                    return Ok(self.quantifier(&format!("{{{}}}", bounds.escape_ascii()), rest));
                }
                _ => self.byte(first),
            },
            b']' | b'}' | 0x7f.. => self.byte(first),
            _ => self.both(char::from(first).encode_utf8(&mut [0; 4])),
        }
        Ok(rest)
    }

    fn quantifier<'a>(&mut self, text: &str, rest: &'a [u8]) -> &'a [u8] {
        self.both(text);
        match rest {
            [b'+', rest @ ..] => {
                self.write("+", "");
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
        let kinds = ["?=", "?!", "?<=", "?<!", "?>", "?", ""].into_iter();
        let mut found = kinds.filter_map(|kind| Some((kind, text.strip_prefix(kind.as_bytes())?)));
        let (kind, rest) = found.next().unwrap_or(("", text));
        let is_lookaround = kind.ends_with(['=', '!']);
        let exact = format!("({kind}");
        let relaxed = match kind {
            "?>" => "(?:",
            _ if is_lookaround => "(?:)",
            _ => &exact,
        };
        self.write(&exact, relaxed);
        self.groups.push(is_lookaround);
        self.lookarounds += usize::from(is_lookaround);
        Ok(rest)
    }

    fn escape<'a>(&mut self, text: &'a [u8]) -> Result<&'a [u8], String> {
        let (&letter, rest) = text.split_first().ok_or("it ends in a backslash")?;
        match letter {
            b'A' | b'z' | b'b' | b'B' => self.both(&format!("\\{}", char::from(letter))),
            b'Z' => self.write("(?=\\n?\\z)", "(?:)"),
            b'K' => self.write("\\K", "(?:)"),
            b'N' => self.both("[^\\n]"),
            b'R' => self.both("(?:\\r\\n|[\\n-\\r\\x85])"),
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
                self.write(&format!("(?:\\{})", char::from(letter)), "(?s:.*)");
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
