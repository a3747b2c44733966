//! The requests that a host's rules suggest: their paths in many spellings, on both schemes, with the
//! headers and from the clients that the rules tell apart.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;

use hawsepipe_routing::filters::{AddressGuard, Filter, Guard, Step, Verdict};
use hawsepipe_routing::matching::{Condition, Pattern, Test, normal_path};
use hawsepipe_routing::table::{ListenerKind, Location, Matcher, Rule, Table, VirtualHost};
use hawsepipe_routing::template::{Part, Variable};
use http::HeaderValue;
use http::request::Parts;
use serde::Serialize;

use super::examples;
use crate::explanation::{DEFAULT_CLIENT, ExplainRequest};

/// The most clients, and the most headers, that are tried for one rule.
const MAX_PER_RULE: usize = 8;
/// The most sets of conditions that are tried on all paths of a host.
const MAX_PER_HOST: usize = 32;
/// Paths that are tried on every host.
const COMMON: [&str; 4] = ["/", "/unknown", "/healthz", "/.well-known/acme-challenge/token"];

/// One request.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Probe {
    pub(crate) method: String,
    pub(crate) url: String,
    /// Each is `Name: value`.
    pub(crate) headers: Vec<String>,
    pub(crate) client: IpAddr,
}

impl Probe {
    pub(super) fn head(&self) -> anyhow::Result<Parts> {
        let mut head =
            ExplainRequest::new(&self.url, &self.method, &self.headers, self.client)?.into_head();
        // Otherwise each form would draw an id of its own.
        head.headers.insert("x-request-id", HeaderValue::from_static("0"));
        Ok(head)
    }
}

impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.url)?;
        for header in &self.headers {
            write!(f, " -H '{header}'")?;
        }
        if self.client == DEFAULT_CLIENT { Ok(()) } else { write!(f, " --client {}", self.client) }
    }
}

/// Host names with which a request reaches `name`. The first does so in both forms. A wildcard
/// also gets one with two more labels, which only some kinds of wildcard match.
pub(super) fn spellings(name: &str) -> Vec<String> {
    match name.strip_prefix('*') {
        Some(end) => vec![format!("any-name{end}"), format!("two.labels{end}")],
        None if name.is_empty() => vec!["unknown.invalid".to_owned()],
        None => vec![name.to_owned()],
    }
}

/// The host that serves `name` over plain HTTP.
pub(super) fn host<'a>(table: &'a Table, name: &str) -> Option<&'a VirtualHost> {
    host_on(table, ListenerKind::Http, name)
}

fn host_on<'a>(table: &'a Table, kind: ListenerKind, name: &str) -> Option<&'a VirtualHost> {
    Some(table.first_listener(kind)?.router()?.find(spellings(name).first()?).host)
}

/// The requests for the host of `names`, from its rules in all `tables`. Plain ones come first.
pub(super) fn derive(names: &[String], tables: [&Table; 2]) -> Vec<Probe> {
    let mut seeds = Seeds::default();
    for name in names {
        let kinds = [ListenerKind::Http, ListenerKind::Https];
        for host in
            tables.iter().flat_map(|table| kinds.map(|kind| host_on(table, kind, name))).flatten()
        {
            seeds.add_host(host);
        }
    }
    let Seeds { mut all, plain, conditional } = seeds;
    // A rule with conditions can take requests from the path of any other.
    for other in conditional.iter().take(MAX_PER_HOST) {
        all.extend(plain.iter().map(|it| Probe {
            url: format!("{}{}", it.url, other.url),
            client: it.client,
            ..other.clone()
        }));
    }
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|it| (it.headers.len(), it.client != DEFAULT_CLIENT, it.url.len()));
    for_names(names, &all)
}

/// A GET for each rule that the host of `names` has in `table`.
pub(super) fn plain(names: &[String], table: &Table) -> Vec<Probe> {
    let rules =
        names.first().and_then(|name| host(table, name)).into_iter().flat_map(|it| it.paths.all());
    for_names(names, &rules.map(|rule| get(rule)).collect::<Vec<_>>())
}

/// A request for as much of the path of `rule` as is literal.
pub(super) fn nearest(names: &[String], rule: &Rule) -> Option<Probe> {
    for_names(names, &[get(rule)]).into_iter().next()
}

fn get(rule: &Rule) -> Probe {
    let url = escaped(Pattern::literal_start(&rule.origin.path));
    Probe { method: "GET".into(), url, headers: Vec::new(), client: clients(rule).0 }
}

/// `requests`, whose URLs are only paths, for each name and scheme.
fn for_names(names: &[String], requests: &[Probe]) -> Vec<Probe> {
    let hosts = names.iter().flat_map(|it| spellings(it));
    let origins = hosts.flat_map(|it| ["https", "http"].map(|scheme| format!("{scheme}://{it}")));
    let at = |origin: String| {
        requests.iter().map(move |it| Probe { url: format!("{origin}{}", it.url), ..it.clone() })
    };
    origins.flat_map(at).collect()
}

fn escaped(decoded: &str) -> String {
    let mut path = if decoded.starts_with('/') { Vec::new() } else { vec![b'/'] };
    normal_path::escape(decoded.as_bytes(), &mut path);
    String::from_utf8_lossy(&path).into_owned()
}

/// Requests whose URLs are only paths.
#[derive(Default)]
struct Seeds {
    all: BTreeSet<Probe>,
    /// A GET for each path.
    plain: BTreeSet<Probe>,
    /// For each rule with conditions, a request without a path that meets them.
    conditional: BTreeSet<Probe>,
}

impl Seeds {
    fn add_host(&mut self, host: &VirtualHost) {
        let (rules, patterns) = (host.paths.rules(), host.paths.listed_patterns());
        for (position, rule) in rules.iter().enumerate() {
            let pattern = (position + patterns.len())
                .checked_sub(rules.len())
                .and_then(|at| patterns.get(at));
            let own = host.paths.is_pattern(position).then_some(&*rule.origin.path);
            let pattern = pattern.map(Pattern::as_str).or(own);
            self.add_rule(
                rule,
                pattern.map_or_else(|| [rule.origin.path.to_string()].into(), examples::of),
            );
        }
        let paths = COMMON.map(String::from).into_iter().chain(rewritten(&host.filters));
        self.add_rule(host.paths.fallback(), paths.collect());
        self.add_locations(&host.locations);
    }

    fn add_locations(&mut self, locations: &[Location]) {
        for Location { matcher, rule } in locations {
            match matcher {
                Matcher::Pattern(pattern) => self.add_rule(rule, examples::of(pattern.as_str())),
                other => self.add_rule(rule, other.text().map(str::to_owned).into_iter().collect()),
            }
        }
    }

    fn add_rule(&mut self, rule: &Rule, mut paths: BTreeSet<String>) {
        paths.extend(rewritten(&rule.filters));
        let ((client, clients), kinds) = (clients(rule), kinds(rule));
        for path in paths.iter().map(|it| escaped(it)) {
            let plain =
                Probe { method: "GET".into(), url: path.clone(), headers: Vec::new(), client };
            self.all.extend(
                (!rule.conditions.is_empty()).then(|| meeting(&rule.conditions, plain.clone())),
            );
            self.all.extend(variants(&path).map(|url| Probe { url, ..plain.clone() }));
            self.all.extend(clients.iter().map(|&client| Probe { client, ..plain.clone() }));
            self.all.extend(kinds.iter().map(|(method, headers)| Probe {
                method: (*method).into(),
                headers: headers.clone(),
                ..plain.clone()
            }));
            self.plain.insert(plain);
        }
        if !rule.conditions.is_empty() {
            let blank = Probe { url: String::new(), ..get(rule) };
            self.conditional.insert(meeting(&rule.conditions, blank));
        }
        self.add_locations(&rule.locations);
    }
}

/// `path` with and without slashes, in other letter case, with escapes, and with more after it.
fn variants(path: &str) -> impl Iterator<Item = String> {
    let stem = path.trim_end_matches('/');
    let escaped = match stem.as_bytes() {
        [b'/', first, ..] if first.is_ascii_alphanumeric() => {
            format!("/%{first:02x}{}", stem.get(2..).unwrap_or_default())
        }
        _ => path.to_owned(),
    };
    let ends = ["", "/", "x", ";x", "/x/y.html?a=1&b=%20", "/a%2Fb%20c/", "/a%0Ab"]
        .map(|end| format!("{stem}{end}"));
    let others = [
        path.to_uppercase(),
        format!("/{path}"),
        format!("/x/..{path}"),
        format!("{path}?a=1"),
        escaped,
    ];
    ends.into_iter().chain(others).filter(|it| it.starts_with('/'))
}

/// The paths that scripts rewrite.
fn rewritten(filters: &[Filter]) -> impl Iterator<Item = String> {
    let steps = filters
        .iter()
        .flat_map(|it| if let Filter::Script(script) = it { &*script.steps } else { &[] });
    let patterns = steps.filter_map(|step| match step {
        Step::Rewrite(pattern, ..) => Some(pattern),
        Step::If(Condition { variable: Variable::Uri, test: Test::Matches(pattern), .. }, ..) => {
            Some(pattern)
        }
        _ => None,
    });
    patterns.map(Pattern::as_str).flat_map(examples::of)
}

fn address_lists(guard: &Guard) -> Vec<&AddressGuard> {
    match guard {
        Guard::Addresses(list) => vec![list],
        Guard::AnyOf(all) => all.iter().flat_map(address_lists).collect(),
        _ => Vec::new(),
    }
}

/// Returns a client that `rule` admits, with which to see what a backend gets, and all clients to
/// try: the default one, and the last address of the first few ranges of each address list.
fn clients(rule: &Rule) -> (IpAddr, Vec<IpAddr>) {
    let guards = rule
        .filters
        .iter()
        .filter_map(|it| if let Filter::Guard(guard) = it { Some(guard) } else { None });
    let lists: Vec<_> = guards.flat_map(address_lists).collect();
    let sets =
        lists.iter().flat_map(|it| it.rules.0.iter().flat_map(|(_, set)| set).chain(&it.blocked));
    let listed =
        sets.flat_map(|set| set.ranges().iter().take(MAX_PER_RULE)).map(ipnet::IpNet::broadcast);
    let all: Vec<_> = [DEFAULT_CLIENT].into_iter().chain(listed).collect();
    let is_admitted =
        |client: &IpAddr| lists.iter().all(|it| it.judge(*client, None) != Some(Verdict::Deny));
    (all.iter().copied().find(is_admitted).unwrap_or(DEFAULT_CLIENT), all)
}

/// The methods and headers that a rule may treat differently from a plain GET.
fn kinds(rule: &Rule) -> Vec<(&'static str, Vec<String>)> {
    let allowed = rule.filters.iter().find_map(|it| {
        if let Filter::Cors(cors) = it { cors.origins.as_ref()?.first() } else { None }
    });
    let origins = allowed
        .map(|it| it.replace('*', "x"))
        .into_iter()
        .chain(["https://other.invalid".to_owned()]);
    let mut all = vec![
        (
            "POST",
            vec![format!(
                "Content-Length: {}",
                rule.body.limit.unwrap_or_default().saturating_add(1)
            )],
        ),
        ("GET", vec!["Upgrade: websocket".into(), "Connection: upgrade".into()]),
        ("GET", vec!["X-Forwarded-Proto: https".into(), "X-Forwarded-For: 198.51.100.1".into()]),
    ];
    for origin in origins.map(|it| format!("Origin: {it}")) {
        all.push(("OPTIONS", vec![origin.clone(), "Access-Control-Request-Method: PUT".into()]));
        all.push(("GET", vec![origin]));
    }
    let conditions = rule
        .conditions
        .iter()
        .chain(rule.backends.overrides.iter().map(|(condition, _)| condition));
    let headers: Vec<_> = conditions.flat_map(satisfying).take(MAX_PER_RULE).collect();
    let name = |header: &str| header.split(':').next().map(str::to_owned);
    for (position, header) in headers.iter().enumerate() {
        all.extend([header.clone(), format!("{header}x")].map(|it| ("GET", vec![it])));
        // Two together show which takes precedence.
        let others = headers.iter().skip(position).filter(|other| name(other) != name(header));
        all.extend(others.map(|other| ("GET", vec![header.clone(), other.clone()])));
    }
    all
}

/// Headers for which `condition` holds, if it is about one.
fn satisfying(condition: &Condition) -> Vec<String> {
    let start = match &condition.variable {
        Variable::Header(name) => format!("{name}: "),
        Variable::Cookie(name) => format!("cookie: a=b; {name}="),
        _ => return Vec::new(),
    };
    passing(&condition.test).iter().map(|value| format!("{start}{value}")).collect()
}

/// Values that probably pass `test`.
fn passing(test: &Test) -> BTreeSet<String> {
    match test {
        Test::Equals(value) if let [Part::Text(value)] = value.parts() => {
            [value.to_string()].into()
        }
        Test::Matches(pattern) => examples::of(pattern.as_str()),
        _ => ["1".to_owned()].into(),
    }
}

/// `probe`, with the method, the parameters and the headers that all `conditions` ask for.
fn meeting(conditions: &[Condition], mut probe: Probe) -> Probe {
    for condition in conditions.iter().filter(|it| !it.negated) {
        let value = passing(&condition.test).pop_first().unwrap_or_default();
        match &condition.variable {
            Variable::Method => probe.method = value.to_ascii_uppercase(),
            Variable::Parameter(name) | Variable::DecodedParameter(name) => {
                let joint = if probe.url.contains('?') { '&' } else { '?' };
                probe.url = format!("{}{joint}{}={}", probe.url, encoded(name), encoded(&value));
            }
            _ => probe.headers.extend(satisfying(condition).into_iter().next()),
        }
    }
    probe
}

/// `text` as a part of a query. A `$arg_` variable is not decoded, so only what must be is escaped.
fn encoded(text: &str) -> String {
    let piece = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"-._~/:,".contains(&byte) {
            char::from(byte).into()
        } else {
            format!("%{byte:02X}")
        }
    };
    text.bytes().map(piece).collect()
}
