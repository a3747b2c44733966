//! Repairing request lines and status lines.

use hawsepipe_routing::fields::{split_once, strip_prefix_ignoring_case};
use http::{Method, StatusCode, Uri};

use super::{HeadFault, Message, target};

const PROTOCOL: &[u8] = b"HTTP/";

/// Takes a line without its end, and gives the well-formed one with its end.
pub(super) fn repair(message: Message, line: &[u8]) -> Result<Vec<u8>, HeadFault> {
    if message == Message::Request {
        request_line(line)
    } else {
        status_line(line).ok_or(HeadFault::Malformed)
    }
}

/// Whether a line that begins so is worth waiting for. A TLS handshake, for one, is not.
pub(super) fn may_be(message: Message, start: &[u8]) -> bool {
    let mut pairs = start.iter().zip(PROTOCOL);
    if message == Message::Request {
        pairs.all(|(byte, _)| !byte.is_ascii_control())
    } else {
        pairs.all(|(byte, expected)| byte.eq_ignore_ascii_case(expected))
    }
}

/// Whether a well-formed head, or its first line, is that of a response that another follows.
pub(crate) fn is_interim(head: &[u8]) -> bool {
    let code = head.strip_prefix(PROTOCOL).and_then(|rest| words(rest).nth(1));
    code.is_some_and(|code| code.starts_with(b"1") && !code.starts_with(b"101"))
}

pub(super) fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|&byte| byte == b' ').filter(|word| !word.is_empty())
}

fn request_line(line: &[u8]) -> Result<Vec<u8>, HeadFault> {
    let mut parts = words(line);
    let [Some(method), Some(target), Some(protocol), None] = [(); 4].map(|()| parts.next()) else {
        return Err(HeadFault::Malformed);
    };
    if line.starts_with(b" ")
        || line.iter().any(u8::is_ascii_control)
        || Method::from_bytes(method).is_err()
    {
        return Err(HeadFault::Malformed);
    }
    let version: &[u8] = match protocol.strip_prefix(PROTOCOL).and_then(version) {
        Some((1, 0)) => b"HTTP/1.0",
        Some((1, _)) => b"HTTP/1.1",
        Some((2.., _)) => return Err(HeadFault::Version),
        _ => return Err(HeadFault::Malformed),
    };
    let target = target::escape(target);
    if target.len() >= usize::from(u16::MAX) {
        return Err(HeadFault::LongStartLine);
    }
    Uri::try_from(target.as_slice()).or(Err(HeadFault::Malformed))?;
    Ok([method, b" ", &target, b" ", version, b"\r\n"].concat())
}

fn status_line(line: &[u8]) -> Option<Vec<u8>> {
    let rest = strip_prefix_ignoring_case(line, PROTOCOL)?;
    let (digits, rest) = rest.split_at_checked(rest.iter().position(u8::is_ascii_whitespace)?)?;
    let version = version(digits).or_else(|| Some((number(digits)?, 0)))?;
    let (code, reason) = rest.trim_ascii_start().split_at_checked(3)?;
    StatusCode::from_bytes(code).ok()?;
    if reason.first().is_some_and(u8::is_ascii_digit)
        || memchr::memchr2(b'\0', b'\r', line.trim_ascii_end()).is_some()
    {
        return None;
    }
    let protocol = if version > (1, 0) { b"HTTP/1.1 " } else { b"HTTP/1.0 " };
    let mut repaired = [protocol, code, b" "].concat();
    // IIS appends a substatus, as in `403.1`.
    let substatus = reason.iter().take_while(|byte| matches!(byte, b'.' | b'0'..=b'9')).count();
    let reason = reason.get(substatus..)?.trim_ascii();
    repaired.extend(reason.iter().filter(|byte| !byte.is_ascii_control()));
    repaired.extend_from_slice(b"\r\n");
    Some(repaired)
}

/// The major and the minor version.
fn version(text: &[u8]) -> Option<(u16, u16)> {
    let (major, minor) = split_once(text, b'.')?;
    Some((number(major)?, number(minor)?))
}

fn number(digits: &[u8]) -> Option<u16> {
    str::from_utf8(digits).ok().filter(|_| digits.iter().all(u8::is_ascii_digit))?.parse().ok()
}
