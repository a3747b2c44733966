//! Transformations: the `t:` actions, which decode or normalise a value before it is tested.

mod best_fit;
pub(crate) mod decode;
mod text;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::{Digest, Md5};

use crate::bytes::{ByteSet, is_space, trim_end, trim_start};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Transform {
    Base64Decode,
    Base64DecodeExt,
    Base64Encode,
    CmdLine,
    CompressWhitespace,
    CssDecode,
    EscapeSeqDecode,
    HexDecode,
    HexEncode,
    HtmlEntityDecode,
    JsDecode,
    Length,
    Lowercase,
    Md5,
    NormalizePath,
    NormalizePathWin,
    RemoveComments,
    RemoveCommentsChar,
    RemoveNulls,
    RemoveWhitespace,
    ReplaceComments,
    ReplaceNulls,
    Sha1,
    SqlHexDecode,
    Trim,
    TrimLeft,
    TrimRight,
    Uppercase,
    UrlDecode,
    UrlDecodeUni,
    UrlEncode,
    Utf8ToUnicode,
}

pub(crate) const TRANSFORMS: &[(&str, Transform)] = &[
    ("base64Decode", Transform::Base64Decode),
    ("base64DecodeExt", Transform::Base64DecodeExt),
    ("base64Encode", Transform::Base64Encode),
    ("cmdLine", Transform::CmdLine),
    ("compressWhitespace", Transform::CompressWhitespace),
    ("cssDecode", Transform::CssDecode),
    ("escapeSeqDecode", Transform::EscapeSeqDecode),
    ("hexDecode", Transform::HexDecode),
    ("hexEncode", Transform::HexEncode),
    ("htmlEntityDecode", Transform::HtmlEntityDecode),
    ("jsDecode", Transform::JsDecode),
    ("length", Transform::Length),
    ("lowercase", Transform::Lowercase),
    ("md5", Transform::Md5),
    ("normalisePath", Transform::NormalizePath),
    ("normalisePathWin", Transform::NormalizePathWin),
    ("normalizePath", Transform::NormalizePath),
    ("normalizePathWin", Transform::NormalizePathWin),
    ("removeComments", Transform::RemoveComments),
    ("removeCommentsChar", Transform::RemoveCommentsChar),
    ("removeNulls", Transform::RemoveNulls),
    ("removeWhitespace", Transform::RemoveWhitespace),
    ("replaceComments", Transform::ReplaceComments),
    ("replaceNulls", Transform::ReplaceNulls),
    ("sha1", Transform::Sha1),
    ("sqlHexDecode", Transform::SqlHexDecode),
    ("trim", Transform::Trim),
    ("trimLeft", Transform::TrimLeft),
    ("trimRight", Transform::TrimRight),
    ("uppercase", Transform::Uppercase),
    ("urlDecode", Transform::UrlDecode),
    ("urlDecodeUni", Transform::UrlDecodeUni),
    ("urlEncode", Transform::UrlEncode),
    ("utf8toUnicode", Transform::Utf8ToUnicode),
];

/// The bytes that `cmdLine` removes or replaces.
const COMMAND_MARKS: ByteSet = ByteSet::of(b"\"'\\^ ,;\t\r\n");

/// What `%uHHHH` becomes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum UnicodeMap {
    /// Its lower byte.
    #[default]
    None,
    /// The ASCII character that looks like it, if there is one: code page 20127.
    Ascii,
}

impl Transform {
    /// A value that has none of these bytes stays as it is. `None` if any value may change.
    #[inline]
    pub(crate) const fn triggers(self) -> Option<ByteSet> {
        const SPACES: ByteSet = ByteSet::of(b" \t\n\x0b\x0c\r");
        const CAPITALS: ByteSet = ByteSet::range(b'A'..=b'Z');
        Some(match self {
            Self::CmdLine => const { COMMAND_MARKS.union(CAPITALS) },
            Self::CompressWhitespace | Self::Trim | Self::TrimLeft | Self::TrimRight => SPACES,
            Self::CssDecode | Self::EscapeSeqDecode | Self::JsDecode => {
                const { ByteSet::of(b"\\") }
            }
            Self::HtmlEntityDecode => const { ByteSet::of(b"&") },
            Self::Lowercase => CAPITALS,
            Self::NormalizePath | Self::NormalizePathWin => const { ByteSet::of(b"./\\") },
            Self::RemoveComments | Self::RemoveCommentsChar => const { ByteSet::of(b"*-#") },
            Self::RemoveNulls | Self::ReplaceNulls => const { ByteSet::of(b"\0") },
            Self::RemoveWhitespace => const { ByteSet::of(b"\xa0").union(SPACES) },
            Self::ReplaceComments => const { ByteSet::of(b"*") },
            Self::SqlHexDecode => const { ByteSet::of(b"xX") },
            Self::Uppercase => const { ByteSet::range(b'a'..=b'z') },
            Self::UrlDecode | Self::UrlDecodeUni => const { ByteSet::of(b"%+") },
            Self::Utf8ToUnicode => const { ByteSet::of(b"\0\x80") },
            Self::Base64Decode
            | Self::Base64DecodeExt
            | Self::Base64Encode
            | Self::HexDecode
            | Self::HexEncode
            | Self::Length
            | Self::Md5
            | Self::Sha1
            | Self::UrlEncode => return None,
        })
    }

    #[inline]
    pub(crate) fn may_change(self, bytes: ByteSet) -> bool {
        self.triggers().is_none_or(|triggers| triggers.intersects(bytes))
    }

    /// Replaces the content of `out` with the transformed `input`.
    pub(crate) fn apply(self, input: &[u8], map: UnicodeMap, out: &mut Vec<u8>) {
        out.clear();
        let bytes = input.iter().copied();
        match self {
            Self::Base64Decode => decode::base64(input, out),
            Self::Base64DecodeExt => decode::lenient_base64(input, out),
            Self::Base64Encode => out.extend(BASE64_STANDARD.encode(input).bytes()),
            Self::CmdLine => text::command_line(input, out),
            Self::CompressWhitespace => text::compress_whitespace(input, out),
            Self::CssDecode => rewrite(input, out, decode::css_escape),
            Self::EscapeSeqDecode => rewrite(input, out, decode::c_escape),
            Self::HexDecode => decode::hex(input, out),
            Self::HexEncode => out.extend(const_hex::encode(input).bytes()),
            Self::HtmlEntityDecode => rewrite(input, out, decode::html_entity),
            Self::JsDecode => rewrite(input, out, decode::js_escape),
            Self::Length => out.extend(itoa::Buffer::new().format(input.len()).bytes()),
            Self::Lowercase => out.extend(bytes.map(|byte| byte.to_ascii_lowercase())),
            Self::Md5 => out.extend(Md5::digest(input)),
            Self::NormalizePath => text::normalize_path(input, out),
            Self::NormalizePathWin => {
                let forward = bytes.map(|byte| if byte == b'\\' { b'/' } else { byte });
                text::normalize_path(&forward.collect::<Vec<_>>(), out);
            }
            Self::RemoveComments => rewrite(input, out, text::remove_comment),
            Self::RemoveCommentsChar => {
                rewrite(input, out, |rest, _| text::after_comment_mark(rest));
            }
            Self::RemoveNulls => out.extend(bytes.filter(|byte| *byte != 0)),
            // The last two are the bytes of a no-break space.
            Self::RemoveWhitespace => {
                out.extend(bytes.filter(|byte| !is_space(*byte) && !matches!(byte, 0xa0 | 0xc2)));
            }
            Self::ReplaceComments => rewrite(input, out, text::replace_comment),
            Self::ReplaceNulls => out.extend(bytes.map(|byte| if byte == 0 { b' ' } else { byte })),
            Self::Sha1 => out.extend(sha1_smol::Sha1::from(input).digest().bytes()),
            Self::SqlHexDecode => rewrite(input, out, decode::sql_hex),
            Self::Trim => out.extend(trim_end(trim_start(input))),
            Self::TrimLeft => out.extend(trim_start(input)),
            Self::TrimRight => out.extend(trim_end(input)),
            Self::Uppercase => out.extend(bytes.map(|byte| byte.to_ascii_uppercase())),
            Self::UrlDecode => decode::url(input, None, out),
            Self::UrlDecodeUni => decode::url(input, Some(map), out),
            Self::UrlEncode => text::url_encode(input, out),
            Self::Utf8ToUnicode => rewrite(input, out, text::utf8_to_escape),
        }
    }
}

/// Copies `input` to `out`. At each position `step` may write something else, and then returns the
/// input that is left.
fn rewrite(
    mut input: &[u8],
    out: &mut Vec<u8>,
    step: impl for<'a> Fn(&'a [u8], &mut Vec<u8>) -> Option<&'a [u8]>,
) {
    out.reserve(input.len());
    while let [first, rest @ ..] = input {
        input = step(input, out).unwrap_or_else(|| {
            out.push(*first);
            rest
        });
    }
}

/// The transformations of one rule, in order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Pipeline {
    steps: Vec<Transform>,
    triggers: ByteSet,
    /// The bytes that make it do more than change the case of letters.
    triggers_beyond_case: ByteSet,
    changes_all: bool,
}

impl Pipeline {
    pub(crate) fn push(&mut self, step: Transform) {
        self.steps.push(step);
        self.triggers = self.triggers | step.triggers().unwrap_or_default();
        let beyond_case = match step {
            Transform::Lowercase | Transform::Uppercase => ByteSet::default(),
            Transform::CmdLine => COMMAND_MARKS,
            _ => step.triggers().unwrap_or_default(),
        };
        self.triggers_beyond_case = self.triggers_beyond_case | beyond_case;
        self.changes_all |= step.triggers().is_none();
    }

    pub(crate) fn steps(&self) -> &[Transform] {
        &self.steps
    }

    #[inline]
    pub(crate) fn may_change(&self, bytes: ByteSet) -> bool {
        self.changes_all || self.triggers.intersects(bytes)
    }

    #[inline]
    pub(crate) fn may_change_more_than_case(&self, bytes: ByteSet) -> bool {
        self.changes_all || self.triggers_beyond_case.intersects(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bytes::named;

    #[test]
    fn each_decodes_what_its_name_says() {
        let cases: &[(&str, &[u8], &[u8])] = &[
            ("base64Decode", b"YWJj\r\nZA==", b"abcd"),
            ("base64Decode", b"YW!j", b""),
            ("base64DecodeExt", b"Y.W!Jj ZA", b"abcd"),
            ("cmdLine", b"C^a\"t ,; /etc\t(x", b"cat/etc(x"),
            ("compressWhitespace", b"a \t\x0b\nb", b"a b"),
            ("cssDecode", b"\\6a a\\00ff56\\\n\\z\0b\\", b"javz\0b"),
            ("escapeSeqDecode", b"\\x41\\101\\n\\q\\", b"AA\nq\\"),
            ("hexDecode", b"41424", b"AB"),
            ("htmlEntityDecode", b"&LT;&#x41&#66;&ltx;&#", b"<AB&ltx;&#"),
            ("jsDecode", b"\\u0041\\uff21\\x41\\477\\t\\q", b"AAA'7\tq"),
            ("length", b"", b"0"),
            ("normalizePath", b"/a//b/./../c/", b"/a/c/"),
            ("normalizePath", b"../../a/../b", b"../../b"),
            ("normalizePathWin", b"a\\b\\..\\c", b"a/c"),
            ("removeComments", b"a/*b*/c<!--d-->e#f", b"ace"),
            ("removeCommentsChar", b"a/*b*/c<!--d-->e#f--", b"abcdef"),
            ("replaceComments", b"a/*b*/c/*d", b"a c "),
            ("sqlHexDecode", b"a 0x4142 0xg", b"a AB 0xg"),
            ("urlDecodeUni", b"%41+%u0041%uff21%u2019%u2603%u1%", b"A AA'\x03%u1%"),
            ("urlEncode", b"a b/*", b"a+b%2f*"),
            ("utf8toUnicode", "aé€😀".as_bytes(), b"a%u00e9%u20ac%u1f600"),
        ];
        for (name, input, expected) in cases {
            let mut out = Vec::new();
            named(TRANSFORMS, name).unwrap().1.apply(input, UnicodeMap::Ascii, &mut out);
            assert_eq!(
                out.escape_ascii().to_string(),
                expected.escape_ascii().to_string(),
                "{name}"
            );
        }
    }
}
