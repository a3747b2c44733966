//! Properties that hold for any input. The fuzz targets check them, and so does a test.

#![expect(clippy::missing_panics_doc, reason = "each panics if its property does not hold")]

use std::sync::Arc;

use crate::body::{self, json, multipart, xml};
use crate::budget::Budget;
use crate::bytes::{ByteSet, split_once};
use crate::load::{Author, Firewall, Library, Unit};
use crate::rule::variable::List;
use crate::transaction::operators::{sql_injection, xss};
use crate::transaction::{DenialCause, Request, Transaction};
use crate::transform::{TRANSFORMS, UnicodeMap};

/// Any text loads, and its rules run to an end. Their log lines are single lines of ASCII, and
/// the same without shortcuts.
///
/// The input is a snippet, a zero byte, and a text that serves as query, cookie and both bodies.
pub fn rules(input: &[u8]) {
    let (snippet, text) = split_once(input, 0);
    let library = Library::new("/nonexistent".into());
    let snippet = String::from_utf8_lossy(snippet);
    let units = [Unit::Snippet(snippet.as_ref().into(), Author::Tenant)];
    let firewall = library.load(&units);
    assert!(
        firewall.problems().iter().all(|problem| problem.unit == 0 && !problem.text.is_empty())
    );
    let transaction = run(&firewall, text);
    assert!(
        transaction.error_lines().all(|(line, _)| line.bytes().all(|it| matches!(it, b' '..=b'~')))
    );
    if let Some(entry) = transaction.audit_entry().filter(|_| firewall.settings.audit_is_json) {
        assert!(
            entry.lines().count() == 1 && serde_json::from_str::<serde_json::Value>(&entry).is_ok()
        );
    }
    let lower = snippet.to_ascii_lowercase();
    if !["time", "duration", "expirevar"].iter().any(|clock| lower.contains(clock)) {
        assert_same_logs(&transaction, &run(&library.load_without_shortcuts(&units), text));
    }
}

/// Shortcuts save work, so only transactions that have stayed within their limits are compared.
pub(crate) fn assert_same_logs(one: &Transaction, other: &Transaction) {
    if ![one, other].iter().any(|it| matches!(it.ending, Some(DenialCause::Failure(_)))) {
        let lines = |it: &Transaction| it.error_lines().collect::<Vec<_>>();
        assert_eq!(lines(one), lines(other));
    }
}

/// Runs all phases, with `text` as query, cookie and both bodies.
pub(crate) fn run(firewall: &Arc<Firewall>, text: &[u8]) -> Transaction {
    let (target, address) = ([b"/a?", text].concat(), ([127, 0, 0, 1], 80).into());
    let request = Request {
        method: b"POST",
        target: &target,
        protocol: b"HTTP/1.1",
        client: address,
        server: address,
        id: text,
    };
    let headers = [("Cookie", text), ("Content-Type", b"application/x-www-form-urlencoded")];
    let mut transaction = Transaction::new(Arc::clone(firewall), &request, headers);
    let denial = transaction
        .inspect_request_head()
        .or_else(|| transaction.inspect_request_body(text.to_vec(), text.len() as u64))
        .or_else(|| transaction.inspect_response_head(200, headers))
        .or_else(|| transaction.inspect_response_body(text.to_vec(), true));
    assert!(denial.is_none() || firewall.would_block());
    transaction.finish(200);
    transaction
}

/// No parser makes a value longer than twice the body, and JSON is accepted if `serde_json` does.
///
/// The input's first line is also the rest of a multipart `Content-Type`.
pub fn bodies(input: &[u8]) {
    let sink: body::Sink<'_> = &mut |_, _, value| {
        assert!(value.len() <= 2 * input.len());
        Ok(())
    };
    assert_eq!(body::form(input, b'&', List::ArgsPost, sink), Ok(()));
    let is_json = json::parse(input, 200, sink).is_ok();
    assert!(is_json || serde_json::from_slice::<serde_json::Value>(input).is_err());
    _ = xml::parse(input, sink);
    let (parameters, body) = split_once(input, b'\n');
    let summary = multipart::parse(&[b"multipart/form-data", parameters].concat(), body, sink);
    assert!(summary.other_bytes + summary.file_bytes.unwrap_or(0) <= body.len());
}

/// A transformation grows a value at most fourfold, and is skipped only where it changes nothing.
/// Likewise libinjection never fails, and is skipped only where it finds nothing.
pub fn transformations(input: &[u8]) {
    let (bytes, mut out) = (ByteSet::of(input), Vec::new());
    for (name, transform) in TRANSFORMS {
        transform.apply(input, UnicodeMap::Ascii, &mut out);
        assert!(out.len() <= 4 * input.len() + 20, "{name}");
        assert!(out == input || transform.may_change(bytes), "{name}");
    }
    // A longer input may be too costly.
    let input = crate::bytes::cut(input, 4096);
    for detect in [sql_injection, xss] {
        let found = detect(input, ByteSet::ALL, &mut Budget::default());
        assert!(found.is_ok());
        assert_eq!(found, detect(input, bytes, &mut Budget::default()));
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    /// Checks `property` on the fuzz target's seeds, and on changes to them.
    fn holds(target: &str, property: fn(&[u8])) {
        let seed = std::env::var("HAWSEPIPE_SEED").map_or(1, |seed| seed.parse().unwrap());
        let mut random = fastrand::Rng::with_seed(seed);
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fuzz/seeds").join(target);
        for entry in fs::read_dir(folder).unwrap() {
            let original = fs::read(entry.unwrap().path()).unwrap();
            property(&original);
            for _ in 0..100 {
                let mut changed = original.clone();
                for _ in 0..random.usize(1..4) {
                    let [at, from] = [(); 2].map(|()| random.usize(..changed.len().max(1)));
                    let end = changed.len().min(at + random.usize(..4));
                    changed.splice(
                        at..end,
                        original.iter().skip(from).take(random.usize(..6)).copied(),
                    );
                }
                property(&changed);
            }
        }
    }

    #[test]
    fn rules() {
        holds("firewall_rules", super::rules);
    }

    #[test]
    fn bodies() {
        holds("firewall_bodies", super::bodies);
    }

    #[test]
    fn transformations() {
        holds("firewall_transformations", super::transformations);
    }
}
