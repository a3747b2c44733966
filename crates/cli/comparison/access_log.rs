//! Requests from an access log, in the default format, in one like it, or in JSON.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, BufRead, Read};
use std::net::IpAddr;

use hawsepipe_routing::matching::host_name;
use hawsepipe_routing::table::{Table, VirtualHost};
use serde_json::Value;

use super::probes::{self, Probe};
use crate::explanation::DEFAULT_CLIENT;

/// A longer line is read as several, which hold no request.
const MAX_LINE: u64 = 64 << 10;
/// The most distinct methods and targets that are kept for one host name.
pub(crate) const MAX_PER_NAME: usize = 5000;

/// The distinct requests of some logs, by the names of their hosts as rules spell them.
#[derive(Debug, Default)]
pub(crate) struct AccessLog {
    /// Maps a word that may occur in a line, a host name or `[backend]`, to the hosts that it stands for.
    clues: HashMap<String, BTreeSet<String>>,
    /// The first client of each method and target.
    requests: HashMap<String, HashMap<(String, String), IpAddr>>,
    /// How many lines had a request for a known host, and how many were read.
    pub(crate) lines: (usize, usize),
    /// Some name had more than [`MAX_PER_NAME`] requests.
    pub(crate) is_cut: bool,
}

/// What a line says.
struct Line<'a> {
    method: &'a str,
    target: &'a str,
    client: Option<IpAddr>,
    words: Vec<&'a str>,
}

impl AccessLog {
    /// Makes [`Self::read`] keep the requests for `name`, a host of `table`.
    pub(crate) fn watch(&mut self, name: &str, table: &Table) {
        let rules = probes::host(table, name).into_iter().flat_map(VirtualHost::declared_rules);
        let backends = rules
            .filter_map(|rule| rule.backends.primary())
            .map(|it| format!("[{}]", it.backend.name()));
        for clue in backends.chain([name.to_owned()]).filter(|it| !it.is_empty()) {
            self.clues.entry(clue).or_default().insert(name.to_owned());
        }
    }

    pub(crate) fn read(&mut self, mut log: impl BufRead) -> io::Result<()> {
        let mut bytes = Vec::new();
        while log.by_ref().take(MAX_LINE).read_until(b'\n', &mut bytes)? > 0 {
            let text = String::from_utf8_lossy(&bytes);
            let json = text
                .find('{')
                .and_then(|start| serde_json::from_str::<Value>(text.get(start..)?).ok());
            let line = json.as_ref().and_then(of_json).or_else(|| of_text(&text));
            self.lines.0 += usize::from(line.is_some_and(|line| self.add(&line)));
            self.lines.1 += 1;
            bytes.clear();
        }
        Ok(())
    }

    /// Says whether the line is about a known host. The default format names only the backend, so
    /// such a line counts for every host that has it.
    fn add(&mut self, line: &Line<'_>) -> bool {
        let by_name = line.words.iter().find_map(|word| {
            let name = host_name::parse(word.as_bytes())?;
            self.clues
                .get(&*name)
                .or_else(|| self.clues.get(&format!("*.{}", name.split_once('.')?.1)))
        });
        let by_backend = || line.words.iter().find_map(|word| self.clues.get(&format!("[{word}]")));
        let Some(names) = by_name.or_else(by_backend).filter(|_| line.target.starts_with('/'))
        else {
            return false;
        };
        for name in names {
            let requests = self.requests.entry(name.clone()).or_default();
            let key = (line.method.to_owned(), line.target.to_owned());
            if requests.len() < MAX_PER_NAME {
                requests.entry(key).or_insert(line.client.unwrap_or(DEFAULT_CLIENT));
            } else {
                self.is_cut |= !requests.contains_key(&key);
            }
        }
        true
    }

    /// The requests for `names`, each on both schemes.
    pub(crate) fn probes(&self, names: &[String]) -> Vec<Probe> {
        let mut all = Vec::new();
        for name in names {
            let host = probes::spellings(name).swap_remove(0);
            for ((method, target), &client) in self.requests.get(name).into_iter().flatten() {
                all.extend(["https", "http"].map(|scheme| Probe {
                    method: method.clone(),
                    url: format!("{scheme}://{host}{target}"),
                    headers: Vec::new(),
                    client,
                }));
            }
        }
        all.sort();
        all
    }
}

/// The method and the target of `GET / HTTP/1.1`.
fn request_line(text: &str) -> Option<(&str, &str)> {
    text.rsplit_once(" HTTP/")?.0.split_once(' ')
}

fn of_text(text: &str) -> Option<Line<'_>> {
    let (method, target) = text.split('"').find_map(request_line)?;
    let words: Vec<_> = text
        .split_whitespace()
        .map(|word| word.trim_matches(['"', '[', ']', '\u{feff}']))
        .collect();
    Some(Line { method, target, client: words.iter().find_map(|word| word.parse().ok()), words })
}

fn of_json(line: &Value) -> Option<Line<'_>> {
    let field = |names: &[&str]| names.iter().find_map(|name| line.get(name)?.as_str());
    let apart =
        || Some((field(&["request_method", "method"])?, field(&["request_uri", "uri", "path"])?));
    let (method, target) = field(&["request"]).and_then(request_line).or_else(apart)?;
    let words =
        [field(&["host", "vhost", "http_host", "server_name"]), field(&["proxy_upstream_name"])];
    let client = field(&["remote_addr"]).and_then(|it| it.parse().ok());
    Some(Line { method, target, client, words: words.into_iter().flatten().collect() })
}
