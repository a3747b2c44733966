//! A request that is put together value by value.

use std::fmt::Write;

use fastrand::Rng;

type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Encoding {
    Query,
    Form,
    Json,
    Multipart,
}

#[derive(Clone)]
pub(super) struct Probe {
    pub(super) host: String,
    pub(super) method: String,
    /// Decoded.
    pub(super) path: Vec<u8>,
    /// Goes after the query's arguments as it is.
    pub(super) raw_query: String,
    pub(super) version: &'static str,
    pub(super) query: Pairs,
    /// They go where `encoding` says.
    pub(super) fields: Pairs,
    pub(super) encoding: Encoding,
    pub(super) files: Pairs,
    /// A further header of each part.
    pub(super) part_header: Vec<u8>,
    pub(super) cookies: Pairs,
    headers: Vec<(String, Option<Vec<u8>>)>,
    /// A body's type and content, in place of the fields and files.
    pub(super) body: Option<(&'static str, Vec<u8>)>,
    /// The backend's status and body.
    pub(super) reply: Option<(u16, Vec<u8>)>,
}

impl Probe {
    pub(super) fn new(host: &str) -> Self {
        let usual = [("Host", host), ("User-Agent", "Probe/1"), ("Accept", "*/*")];
        Self {
            host: host.into(),
            method: String::new(),
            path: b"/page".into(),
            raw_query: String::new(),
            version: "HTTP/1.1",
            query: Vec::new(),
            fields: Vec::new(),
            encoding: Encoding::Query,
            files: Vec::new(),
            part_header: Vec::new(),
            cookies: Vec::new(),
            headers: usual.map(|(name, value)| (name.into(), Some(value.into()))).into(),
            body: None,
            reply: None,
        }
    }

    pub(super) fn choose_encoding(&mut self, random: &mut Rng) {
        let all = [Encoding::Query, Encoding::Form, Encoding::Json, Encoding::Multipart];
        self.encoding = all[random.usize(..all.len())];
    }

    /// Replaces a header. `None` removes it.
    pub(super) fn header(&mut self, name: &str, value: Option<&[u8]>) {
        self.headers.retain(|(known, _)| !known.eq_ignore_ascii_case(name));
        self.headers
            .push((name.into(), value.map(|value| escaped(value.trim_ascii(), is_printable))));
    }

    pub(super) fn repeat_header(&mut self, name: &str, value: &[u8]) {
        self.headers.push((name.into(), Some(value.into())));
    }

    pub(super) fn to_bytes(&self, case: usize) -> Vec<u8> {
        let mut target =
            escaped(&self.path, |byte| byte.is_ascii_alphanumeric() || b"/._-=,;:".contains(&byte));
        let in_query = self.fields.iter().filter(|_| self.encoding == Encoding::Query);
        let mut query = form(self.query.iter().chain(in_query));
        query.extend(self.raw_query.bytes());
        if !query.is_empty() {
            target.extend([b"?", &query[..]].concat());
        }
        let body = self.body.clone().or_else(|| self.encoded_body());
        let usual_method = if body.is_some() { "POST" } else { "GET" };
        let method = if self.method.is_empty() { usual_method } else { &self.method };
        let cookie = |(name, value): &(Vec<u8>, Vec<u8>)| {
            let part = |text| escaped(text, |byte| is_printable(byte) && byte != b';');
            [part(name), part(value)].join(&b'=')
        };
        let cookies = self.cookies.iter().map(cookie).collect::<Vec<_>>().join(&b"; "[..]);
        let derived = [
            ("Cookie", Some(cookies).filter(|cookies| !cookies.is_empty())),
            ("Content-Type", body.as_ref().map(|(kind, _)| kind.as_bytes().to_vec())),
            (
                "Content-Length",
                body.as_ref().map(|(_, content)| content.len().to_string().into_bytes()),
            ),
            ("X-Case", Some(case.to_string().into_bytes())),
        ];
        let is_unset =
            |name: &str| self.headers.iter().all(|(own, _)| !own.eq_ignore_ascii_case(name));
        let derived =
            derived.iter().filter(|(name, _)| is_unset(name)).map(|(name, value)| (*name, value));
        let mut bytes = [method.as_bytes(), &target, self.version.as_bytes()].join(&b' ');
        for (name, value) in
            self.headers.iter().map(|(name, value)| (name.as_str(), value)).chain(derived)
        {
            bytes.extend(
                value.iter().flat_map(|value| [b"\r\n", name.as_bytes(), b": ", value].concat()),
            );
        }
        [bytes, b"\r\n\r\n".into(), body.map(|(_, content)| content).unwrap_or_default()].concat()
    }

    fn encoded_body(&self) -> Option<(&'static str, Vec<u8>)> {
        if self.encoding == Encoding::Multipart || !self.files.is_empty() {
            return Some(("multipart/form-data; boundary=cut", self.multipart()));
        }
        let text = |bytes: &[u8]| serde_json::Value::from(String::from_utf8_lossy(bytes));
        match self.encoding {
            Encoding::Form => Some(("application/x-www-form-urlencoded", form(self.fields.iter()))),
            Encoding::Json => {
                let members = self
                    .fields
                    .iter()
                    .map(|(name, value)| format!("{}:{}", text(name), text(value)));
                let object = format!("{{{}}}", members.collect::<Vec<_>>().join(","));
                let nested = if self.fields.len() > 2 {
                    format!("[1.50,null,{object},[true]]")
                } else {
                    object
                };
                Some(("application/json", nested.into_bytes()))
            }
            _ => None,
        }
    }

    /// A value has one line, since libmodsecurity drops the line ends in a field.
    fn multipart(&self) -> Vec<u8> {
        let line = |text: &[u8]| escaped(text, |byte| !b"\0\r\n".contains(&byte));
        let quoted = |text: &[u8]| {
            escaped(&[b"n", text].concat()[usize::from(!text.is_empty())..], |it| {
                !b"\0\r\n\"\\".contains(&it)
            })
        };
        let fields =
            self.fields.iter().filter(|_| self.encoding != Encoding::Query).map(|it| (it, false));
        let mut body = Vec::new();
        for ((name, value), is_file) in fields.chain(self.files.iter().map(|it| (it, true))) {
            body.extend(
                [&b"--cut\r\nContent-Disposition: form-data; name=\""[..], &quoted(name), b"\""]
                    .concat(),
            );
            if is_file {
                body.extend([&b"; filename=\""[..], &quoted(value), b"\""].concat());
            }
            if !self.part_header.is_empty() {
                body.extend([&b"\r\n"[..], &line(&self.part_header)].concat());
            }
            body.extend(
                [&b"\r\n\r\n"[..], &if is_file { b"content".into() } else { line(value) }, b"\r\n"]
                    .concat(),
            );
        }
        [body, b"--cut--\r\n".into()].concat()
    }
}

fn is_printable(byte: u8) -> bool {
    byte >= b' ' && byte != 0x7f
}

fn form<'a>(pairs: impl Iterator<Item = &'a (Vec<u8>, Vec<u8>)>) -> Vec<u8> {
    let part = |text| escaped(text, |byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte));
    pairs.map(|(name, value)| [part(name), part(value)].join(&b'=')).collect::<Vec<_>>().join(&b'&')
}

/// Percent-encodes the bytes that are not to be kept.
fn escaped(text: &[u8], keeps: impl Fn(u8) -> bool) -> Vec<u8> {
    text.iter()
        .flat_map(
            |&byte| if keeps(byte) { vec![byte] } else { format!("%{byte:02X}").into_bytes() },
        )
        .collect()
}

/// A document that has `value` as its text, or as an attribute.
pub(super) fn xml(value: &[u8], in_attribute: bool) -> (&'static str, Vec<u8>) {
    let mut text = String::new();
    for letter in
        String::from_utf8_lossy(value).chars().filter(|it| *it >= ' ' || "\t\r\n".contains(*it))
    {
        if "<>&\"\t\r\n".contains(letter) {
            write!(text, "&#{};", u32::from(letter)).unwrap();
        } else {
            text.push(letter);
        }
    }
    let inside = if in_attribute {
        format!("<b c=\"{text}\"/>")
    } else {
        format!("<b>{text}</b><!-- d -->")
    };
    ("application/xml", format!("<?xml version=\"1.0\"?><a>{inside}</a>").into_bytes())
}
