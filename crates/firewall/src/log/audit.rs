//! The audit log: one entry for a whole transaction, in JSON or in the native format.

use std::fmt::Write;

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::budget::Budget;
use crate::bytes::{ByteSet, cut, number};
use crate::rule::action::{AuditEngine, ENGINES, Engine};
use crate::rule::variable::{List, Scalar};
use crate::transaction::{Match, Transaction};

const PRODUCER: &str = concat!("hawsepipe ", env!("CARGO_PKG_VERSION"));
const MAX_MESSAGES: usize = 256;

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Keeps `bytes` on one line, so that a client cannot forge a part or an entry.
fn one_line(bytes: &[u8]) -> String {
    let escape =
        |it: char| if it.is_control() { format!("\\x{:02x}", u32::from(it)) } else { it.into() };
    String::from_utf8_lossy(bytes).chars().map(escape).collect()
}

impl Transaction {
    /// Its entry in the audit log, with a line end, if it gets one. Call it after [`Self::finish`].
    pub fn audit_entry(&self) -> Option<String> {
        let settings = &self.firewall.settings;
        let is_relevant = || {
            let (pattern, status) =
                (settings.relevant_status.as_ref(), self.text(Scalar::ResponseStatus));
            self.audited().next().is_some()
                || pattern.is_some_and(|it| {
                    it.is_match(status, ByteSet::ALL, &mut Budget::default()) == Ok(true)
                })
        };
        let is_wanted = match self.state.audit_engine {
            _ if settings.audit_destination.is_none() || self.state.engine == Engine::Off => false,
            AuditEngine::Off => false,
            AuditEngine::RelevantOnly => is_relevant(),
            AuditEngine::On => true,
        };
        is_wanted.then(|| {
            let now = Timestamp::now();
            let started = now.checked_sub(self.state.started.elapsed()).unwrap_or(now);
            if settings.audit_is_json {
                format!("{}\n", self.json(started))
            } else {
                self.native(started)
            }
        })
    }

    fn audited(&self) -> impl Iterator<Item = &Match> {
        self.matches().iter().filter(|found| found.is_audited).take(MAX_MESSAGES)
    }

    fn headers(&self, list: List) -> impl Iterator<Item = (&[u8], &[u8])> {
        let values = &self.state.values;
        self.state.list(list).iter().map(|field| (values.get(field.name), values.get(field.value)))
    }

    fn json(&self, started: Timestamp) -> Value {
        let text = |scalar| lossy(self.text(scalar));
        let headers = |list| {
            let mut all = Map::new();
            for (name, value) in self.headers(list) {
                match all.entry(lossy(name)).or_insert(Value::Null) {
                    Value::String(earlier) => _ = write!(earlier, ", {}", lossy(value)),
                    slot => *slot = lossy(value).into(),
                }
            }
            Value::from(all)
        };
        let part = |letter, name: &str, value: Value| {
            self.state.audit_parts.has(letter).then(|| (name.to_owned(), value))
        };
        let with = |mut object: Value, parts: [Option<(String, Value)>; 2]| {
            object
                .as_object_mut()
                .into_iter()
                .for_each(|all| all.extend(parts.iter().flatten().cloned()));
            object
        };
        let version = text(Scalar::Protocol).trim_start_matches("HTTP/").parse::<f64>().ok();
        let request = json!({"method": text(Scalar::Method), "http_version": version, "uri": text(Scalar::UriRaw)});
        let response = json!({"http_code": number(self.text(Scalar::ResponseStatus))});
        let engine = ENGINES.iter().find(|(_, it)| *it == self.state.engine).map(|(name, _)| *name);
        let producer = json!({
            "modsecurity": PRODUCER,
            "connector": PRODUCER,
            "secrules_engine": if self.is_blocking() { Some("Enabled") } else { engine },
            "components": self.firewall.settings.components,
        });
        let (client, server) = (self.state.client, self.state.server);
        let transaction = json!({
            "client_ip": client.ip().to_string(),
            "client_port": client.port(),
            "host_ip": server.ip().to_string(),
            "host_port": server.port(),
            "server_id": digest(server.ip().to_string().as_bytes()),
            "time_stamp": started.strftime("%a %b %e %H:%M:%S %Y").to_string(),
            "unique_id": text(Scalar::UniqueId),
            "request": with(request, [
                part(b'B', "headers", headers(List::RequestHeaders)),
                part(b'C', "body", text(Scalar::RequestBody).into()),
            ]),
            "response": with(response, [
                part(b'F', "headers", headers(List::ResponseHeaders)),
                part(b'E', "body", text(Scalar::ResponseBody).into()),
            ]),
        });
        let messages = self.audited().map(|found| self.message(found)).collect();
        json!({"transaction": with(transaction, [part(b'H', "producer", producer), part(b'H', "messages", messages)])})
    }

    fn message(&self, found: &Match) -> Value {
        let (rule, outcome) = (&found.rule, &found.rule.outcome);
        json!({
            "message": lossy(&found.message),
            "details": {
                "match": found.summary,
                "reference": "",
                "ruleId": rule.id.to_string(),
                "file": *rule.file,
                "lineNumber": rule.line.to_string(),
                "data": lossy(&found.data),
                "severity": found.severity.to_string(),
                "ver": lossy(cut(outcome.version.as_bytes(), super::MAX_VALUE)),
                "rev": lossy(cut(outcome.revision.as_bytes(), super::MAX_VALUE)),
                "tags": self.tags(found).map(|tag| lossy(cut(tag.as_bytes(), super::MAX_VALUE))).collect::<Value>(),
                "maturity": outcome.maturity.to_string(),
                "accuracy": outcome.accuracy.to_string(),
            },
        })
    }

    fn native(&self, started: Timestamp) -> String {
        let text = |scalar| one_line(self.text(scalar));
        let head = |first: String, list| {
            let lines =
                self.headers(list).map(|(name, value)| one_line(&[name, value].join(&b": "[..])));
            [first].into_iter().chain(lines).collect::<Vec<_>>().join("\n")
        };
        let (client, server, id) = (self.state.client, self.state.server, text(Scalar::UniqueId));
        let time = started.strftime("%d/%b/%Y:%H:%M:%S +0000");
        let parts = [
            (
                b'A',
                format!(
                    "[{time}] {id} {} {} {} {}",
                    client.ip(),
                    client.port(),
                    server.ip(),
                    server.port()
                ),
            ),
            (b'B', head(text(Scalar::RequestLine), List::RequestHeaders)),
            (b'C', text(Scalar::RequestBody)),
            (b'E', text(Scalar::ResponseBody)),
            (
                b'F',
                head(
                    format!("{} {}", text(Scalar::Protocol), text(Scalar::ResponseStatus)),
                    List::ResponseHeaders,
                ),
            ),
            (b'H', self.audited().map(|found| self.line(found)).collect::<Vec<_>>().join("\n")),
        ];
        // A client can choose the id, and must not be able to work out the boundary.
        let mut boundary = digest(format!("{id}{}", Timestamp::now().as_nanosecond()).as_bytes());
        boundary.truncate(8);
        let mut entry = String::new();
        for (letter, content) in parts {
            if letter == b'A' || (self.state.audit_parts.has(letter) && !content.is_empty()) {
                let gap = if letter == b'A' { "" } else { "\n" };
                _ = write!(entry, "---{boundary}---{}--\n{content}\n{gap}", char::from(letter));
            }
        }
        entry + &format!("---{boundary}---Z--\n\n")
    }
}

fn digest(bytes: &[u8]) -> String {
    const_hex::encode(sha1_smol::Sha1::from(bytes).digest().bytes())
}
