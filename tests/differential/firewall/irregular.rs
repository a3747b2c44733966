//! Requests for those rules of the Core Rule Set that no value of one variable satisfies.

use super::probe::{Encoding, Probe};

/// Each changes an ordinary request.
#[rustfmt::skip]
pub(super) const IRREGULAR: &[fn(&mut Probe)] = &[
    |it| it.header("User-Agent", None),
    |it| it.header("User-Agent", Some(b"")),
    |it| it.header("Accept", None),
    |it| it.header("Accept", Some(b"")),
    |it| { it.header("Accept", Some(b"")); it.header("User-Agent", None) },
    |it| it.header("Accept", Some(b"text/html; charset=utf-7")),
    |it| it.header("Range", Some(b"bytes=9-1,1-2,3-4,5-6,7-8,9-10,11-12")),
    |it| { it.path = b"/a.pdf".into(); it.header("Range", Some(format!("bytes={}", "1-2,".repeat(64)).as_bytes())) },
    |it| it.header("Proxy", Some(b"a")),
    |it| it.header("Sec-Fetch-User", Some(b"a")),
    |it| it.header("X-Note", Some(b"\xe9%0d%0a")),
    |it| it.header("Cache-Control", Some(b"other")),
    |it| it.header("X-Note", Some(b"a&#10;b")),
    |it| it.header("X-Level", None),
    |it| { it.header("X-Level", Some(b"0")); it.header("X-Options", Some(b"odd")) },
    |it| { it.header("X-Options", Some(b"monitor")); it.reply = Some((500, b"<h1>Server Error in '/' Application".into())) },
    |it| flood(it, b"0"),
    |it| flood(it, b"1"),
    |it| flood(it, b"1"),
    |it| flood(it, b"2"),
    |it| { flood(it, b"2"); it.path = b"/a.png".into() },
    |it| of_app(it, b"/whm-server-status", ""),
    |it| of_app(it, b"/index.php", "rest_route=/wp/v2/posts"),
    |it| of_app(it, b"/index.php", "rest_route=/wp/v2/media"),
    |it| it.raw_query = "a=%252bADw-b%252bAD4-&b=%26%2386;bscript:".into(),
    |it| { it.method = "GET".into(); it.body = Some(("text/plain", b"0\r\n\r\n".into()));
           it.header("Content-Length", None); it.header("Transfer-Encoding", Some(b"chunked")); },
    |it| { it.header("Content-Type", Some(b"a/b")); it.repeat_header("Content-Type", b"c/d") },
    |it| it.query = vec![(b"a".into(), b"\xc3(".into())],
    |it| it.method = "AB".into(),
    |it| it.method = "POST".into(),
    |it| it.method = "PUT".into(),
    |it| { it.method = "GET".into(); it.body = Some(("text/plain", b"a".into())) },
    |it| { it.body = Some(("", b"a".into())); it.header("Content-Type", None) },
    |it| it.body = Some(("text/x-other; charset=utf-7; charset=utf-8", b"a=%zz".into())),
    |it| it.body = Some(("application/x-www-form-urlencoded", b"a=%zz&a=%00&a[]=%ff".into())),
    |it| it.body = Some(("application/json", b"{\"a\":".into())),
    |it| it.body = Some(("text/xml", b"<a><b></a>".into())),
    |it| it.raw_query = format!("a_long_name={}&b=%2541&b=%25zz&c=%c0%af&d=%u0041", "x".repeat(40)),
    |it| it.raw_query = "next=http://other.test/&phpsessid=1".into(),
    |it| { it.raw_query = "phpsessid=1".into(); it.header("Referer", Some(b"http://other.test/")) },
    |it| it.path = b"/backup.bak".into(),
    |it| it.version = "HTTP/1.0",
    |it| { it.files = vec![(b"f".into(), b"a.txt".into()); 2]; it.part_header = b"Content-Type: a/b; charset=x".into() },
    |it| { it.encoding = Encoding::Multipart; it.fields = vec![(b"_charset_".into(), b"utf-7".into())] },
    |it| { it.raw_query = "a=<script>".into(); it.reply = Some((500, b"<title>Index of /</title>".into())) },
];

/// The rules against floods count by `User-Agent`, so each level has a counter of its own.
fn flood(probe: &mut Probe, level: &[u8]) {
    probe.header("X-Options", Some(b"flood"));
    probe.header("X-Level", Some(level));
    probe.header("User-Agent", Some(&[b"Flood/", level].concat()));
}

fn of_app(probe: &mut Probe, path: &[u8], query: &str) {
    probe.header("X-Options", Some(b"apps"));
    (probe.path, probe.raw_query) = (path.into(), query.into());
}
