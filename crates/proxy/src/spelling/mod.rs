//! The letter case of header names in HTTP/1, on which old applications depend.
//!
//! hyper can keep it, but builds a second header map for every message to do so. Here, hyper writes
//! lower case, and the names in the head that it has written are then overwritten with the same
//! names in their proper case. No byte changes except for its case, so framing stays hyper's.

mod received;
mod writer;

use std::rc::Rc;

use http::HeaderName;

pub(crate) use self::received::{Spelling, after_head};
pub(crate) use self::writer::HeadWriter;

/// How the names of an outgoing head are written.
#[derive(Clone, Default)]
pub(crate) enum Case {
    /// All are capitalised.
    #[default]
    Capitalised,
    /// As in the HTTP/1 head that is passed on. Names that it lacks are capitalised.
    Received(Rc<Spelling>),
    /// In lower case, as nginx passes on an HTTP/2 client's names. Those that the proxy usually
    /// sets are capitalised, and so are these, which configuration has set.
    LowerExcept(Vec<HeaderName>),
}

impl Case {
    /// The case in which a client's request is passed on: its `spelling` if it came in HTTP/1.
    /// `configured` gives the names that configuration has set.
    pub(crate) fn of_request(
        spelling: Option<&Rc<Spelling>>,
        configured: impl FnOnce() -> Vec<HeaderName>,
    ) -> Self {
        spelling.map_or_else(|| Self::LowerExcept(configured()), |it| Self::Received(Rc::clone(it)))
    }

    /// Changes the names in `heads`, which hyper has written in lower case.
    fn apply(&self, heads: &mut [u8]) {
        match self {
            Self::Capitalised => for_each_name(heads, capitalise),
            Self::Received(spelling) => spelling.restore(heads, capitalise),
            Self::LowerExcept(added) => for_each_name(heads, |name| {
                if usual(name).is_some() || added.iter().any(|it| it.as_str().as_bytes() == name) {
                    capitalise(name);
                }
            }),
        }
    }
}

/// Calls `change` with the name of each field.
fn for_each_name(mut heads: &mut [u8], mut change: impl FnMut(&mut [u8])) {
    while let Some(line) = find(b'\n', heads).and_then(|end| heads.get_mut(end + 1..)) {
        // A head's empty line, or the status line that follows an interim response.
        if line.starts_with(b"\r") || line.starts_with(b"HTTP/") {
            heads = line;
            continue;
        }
        let Some((name, rest)) = find(b':', line).and_then(|at| line.split_at_mut_checked(at))
        else {
            return;
        };
        change(name);
        heads = rest;
    }
}

/// `memchr`. Lines are so short that its choice of instructions at run time would cost more than the
/// search.
#[inline]
fn find(byte: u8, bytes: &[u8]) -> Option<usize> {
    #[cfg(target_arch = "x86_64")]
    if let Some(finder) = memchr::arch::x86_64::sse2::memchr::One::new(byte) {
        return finder.find(bytes);
    }
    memchr::memchr(byte, bytes)
}

pub(crate) fn capitalise(name: &mut [u8]) {
    if let Some(spelled) = usual(name).filter(|spelled| spelled.len() == name.len()) {
        name.copy_from_slice(spelled);
    } else {
        let words = name.split_mut(|&byte| byte == b'-');
        words.filter_map(<[u8]>::first_mut).for_each(u8::make_ascii_uppercase);
    }
}

/// The spelling that ingress-nginx gives to a header that it sets.
fn usual(name: &[u8]) -> Option<&'static [u8]> {
    const NAMES: [(&str, &str); 17] = [
        ("host", "Host"),
        ("connection", "Connection"),
        ("content-length", "Content-Length"),
        ("transfer-encoding", "Transfer-Encoding"),
        ("cdn-loop", "CDN-Loop"),
        ("x-request-id", "X-Request-ID"),
        ("x-real-ip", "X-Real-IP"),
        ("x-scheme", "X-Scheme"),
        ("x-forwarded-for", "X-Forwarded-For"),
        ("x-forwarded-host", "X-Forwarded-Host"),
        ("x-forwarded-port", "X-Forwarded-Port"),
        ("x-forwarded-proto", "X-Forwarded-Proto"),
        ("x-forwarded-scheme", "X-Forwarded-Scheme"),
        ("x-original-forwarded-for", "X-Original-Forwarded-For"),
        ("x-original-forwarded-host", "X-Original-Forwarded-Host"),
        ("x-original-uri", "X-Original-URI"),
        ("x-original-url", "X-Original-URL"),
    ];
    NAMES.iter().find(|(lower, _)| lower.as_bytes() == name).map(|(_, spelled)| spelled.as_bytes())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn respelled(received: &str, written: &str) -> String {
        let (mut spelling, mut written) = (Rc::default(), Vec::from(written));
        Spelling::update(&mut spelling, received.as_bytes());
        Case::Received(spelling).apply(&mut written);
        String::from_utf8(written).unwrap()
    }

    #[test]
    fn names_keep_their_case_when_fields_are_dropped_moved_and_added() {
        let received =
            "\r\nGET /a:b HTTP/1.1\nb-B: 1\r\nGone: 1\r\naA:2\r\nB-b: 3\r\n\r\nZ-z: 1\r\n";
        let written =
            "GET /a:b HTTP/1.1\r\naa: b-b: \r\nb-b: 1\r\nb-b: 3\r\nz-z: 1\r\nx-real-ip: 1\r\n\r\n";
        assert_eq!(
            respelled(received, written),
            "GET /a:b HTTP/1.1\r\naA: b-b: \r\nb-B: 1\r\nB-b: 3\r\nZ-Z: 1\r\nX-Real-IP: 1\r\n\r\n"
        );
    }

    #[test]
    fn a_connection_keeps_its_spelling_only_while_the_names_stay_the_same() {
        let mut spelling = Rc::default();
        let mut is_kept = |fields: &str| {
            let (before, head) =
                (Rc::clone(&spelling), format!("GET / HTTP/1.1\r\n{fields}\r\nbody"));
            assert_eq!(Spelling::update(&mut spelling, head.as_bytes()), Some(&b"body"[..]));
            Rc::ptr_eq(&before, &spelling)
        };
        assert!(!is_kept("Ab: 1\r\n") && is_kept("Ab:22\r\n"));
        for fields in ["AB: 1\r\n", "ABc: 1\r\n", "ABc: 1\r\nD: 1\r\n", "ABc: 1\r\n", "AB: 1\r\n"] {
            assert!(!is_kept(fields), "{fields}");
        }
    }

    #[test]
    fn a_status_line_after_an_interim_response_is_left_alone() {
        let written = "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 a-b: c\r\netag: 1\r\n\r\n";
        let expected = written.replace("etag", "ETag");
        assert_eq!(respelled("HTTP/1.1 200 OK\r\nETag: 1\r\n\r\n", written), expected);
    }

    proptest! {
        #[test]
        fn any_number_of_repeated_names_is_restored(names in prop::collection::vec("[abAB]{1,3}", 0..300)) {
            let head = |names: &[String]| format!("GET / HTTP/1.1\r\n{}: 1\r\n\r\n", names.join(": 1\r\n"));
            // hyper writes the fields of one name together, in their order.
            let mut grouped = names.clone();
            grouped.sort_by_key(|name| name.to_lowercase());
            let lower: Vec<_> = grouped.iter().map(|name| name.to_lowercase()).collect();
            prop_assert_eq!(respelled(&head(&names), &head(&lower)), head(&grouped));
        }

        #[test]
        fn nothing_but_case_changes(received in "[aA: \r\n-]{0,40}", written in "[a: \r\n-]{0,40}") {
            prop_assert_eq!(respelled(&received, &written).to_lowercase(), written);
        }
    }
}
