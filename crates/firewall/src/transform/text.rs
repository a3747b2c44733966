//! Transformations that normalise commands, paths, comments and characters.

use std::io::Write;

use memchr::memmem;

use crate::bytes::is_space;

pub(super) fn command_line(input: &[u8], out: &mut Vec<u8>) {
    for byte in input {
        match byte {
            b'"' | b'\'' | b'\\' | b'^' => {}
            b' ' | b',' | b';' | b'\t' | b'\r' | b'\n' => push_one_space(out),
            b'/' | b'(' => {
                out.pop_if(|last| *last == b' ');
                out.push(*byte);
            }
            _ => out.push(byte.to_ascii_lowercase()),
        }
    }
}

pub(super) fn compress_whitespace(input: &[u8], out: &mut Vec<u8>) {
    for &byte in input {
        if is_space(byte) { push_one_space(out) } else { out.push(byte) }
    }
}

fn push_one_space(out: &mut Vec<u8>) {
    if out.last() != Some(&b' ') {
        out.push(b' ');
    }
}

/// Merges slashes, and resolves `.` and `..`. As in libmodsecurity, any segment that ends in two
/// dots is removed.
pub(super) fn normalize_path(input: &[u8], out: &mut Vec<u8>) {
    let is_relative = !input.starts_with(b"/");
    // A relative path has gone up to its start, so a further `..` must stay.
    let mut is_at_top = false;
    let mut segments = input.split(|byte| *byte == b'/').peekable();
    while let Some(segment) = segments.next() {
        let is_last = segments.peek().is_none();
        if let Some((&last, start)) = segment.split_last() {
            out.extend(start);
            match (out.last(), last) {
                (Some(b'.'), b'.') if is_relative && (is_at_top || out.len() <= 2) => {
                    is_at_top = true;
                    out.push(last);
                }
                (Some(b'.'), b'.') => {
                    out.truncate(out.len().saturating_sub(2));
                    out.truncate(memchr::memrchr(b'/', out).unwrap_or(0));
                    is_at_top |= out.is_empty();
                }
                (None | Some(b'/'), b'.') => {}
                (before, _) => {
                    is_at_top &= before.is_none() || last == b'.';
                    out.push(last);
                }
            }
        }
        if !is_last && out.last().map_or(!is_relative, |last| *last != b'/') {
            out.push(b'/');
        }
    }
    if !input.ends_with(b"/") {
        out.pop_if(|last| *last == b'/');
    }
}

/// Replaces a C comment with a space.
pub(super) fn replace_comment<'a>(input: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
    let inside = input.strip_prefix(b"/*")?;
    out.push(b' ');
    Some(memmem::find(inside, b"*/").and_then(|end| inside.get(end + 2..)).unwrap_or_default())
}

/// Removes a C or HTML comment, or all that follows `--` or `#`.
pub(super) fn remove_comment<'a>(input: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
    let mut inside = match input {
        [b'/', b'*', inside @ ..] | [b'<', b'!', b'-', b'-', inside @ ..] => inside,
        [b'-', b'-', ..] | [b'#', ..] => return Some(&[]),
        _ => return None,
    };
    loop {
        inside = match inside {
            // The byte after a comment starts no other.
            [b'*', b'/', rest @ ..] | [b'-', b'-', b'>', rest @ ..] => {
                out.extend(rest.first());
                return Some(rest.get(1..).unwrap_or_default());
            }
            [_, rest @ ..] => rest,
            [] => {
                out.push(b' ');
                return Some(&[]);
            }
        };
    }
}

/// What follows the mark that opens or closes a comment, if `input` starts with one.
pub(super) fn after_comment_mark(input: &[u8]) -> Option<&[u8]> {
    let marks: [&[u8]; 6] = [b"/*", b"*/", b"<!--", b"-->", b"--", b"#"];
    marks.into_iter().find_map(|mark| input.strip_prefix(mark))
}

pub(super) fn url_encode(input: &[u8], out: &mut Vec<u8>) {
    for &byte in input {
        match byte {
            b' ' => out.push(b'+'),
            _ if byte == b'*' || byte.is_ascii_alphanumeric() => out.push(byte),
            _ => _ = write!(out, "%{byte:02x}"),
        }
    }
}

/// Writes a UTF-8 sequence as `%uHHHH`, even an overlong one. Such a sequence also keeps its first
/// byte. A zero byte, and a first byte without its continuation, are dropped.
pub(super) fn utf8_to_escape<'a>(input: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
    let (&first, after) = input.split_first()?;
    let (more, least) = match first {
        0 => return Some(after),
        0xc0..=0xdf => (1, 0x80),
        0xe0..=0xef => (2, 0x800),
        0xf0..=0xf7 => (3, 0x1_0000),
        _ => return None,
    };
    out.extend((first >= 0xf5).then_some(first));
    let continues = |(bytes, _): &(&[u8], _)| bytes.iter().all(|byte| byte & 0xc0 == 0x80);
    let Some((bytes, rest)) = after.split_at_checked(more).filter(continues) else {
        return Some(after);
    };
    let start = u32::from(first & (0x3f >> more));
    let code = bytes.iter().fold(start, |code, byte| code << 6 | u32::from(byte & 0x3f));
    _ = write!(out, "%u{code:04x}");
    out.extend((code < least || (0xd800..=0xdfff).contains(&code)).then_some(first));
    Some(rest)
}
