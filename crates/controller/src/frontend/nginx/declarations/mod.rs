//! What the `http` block declares for other snippets to use: variables, limit zones and log
//! formats. A declaration that cannot be read is left out, so that only what uses it closes.

mod lookups;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hawsepipe_routing::filters::LimitCounters;
use hawsepipe_routing::table::Escape;
use hawsepipe_routing::template::{Template, Variable};
use hawsepipe_routing::variables::{Computed, ComputedVariables};

use super::syntax::{self, Directive, Fault};
use super::{Problem, WRONG_ARGUMENTS};

/// The longest chain of variables that are computed from each other.
const MAX_CHAIN: usize = 32;

/// How the names of nginx's own variables and those of its modules start. Any other unknown name
/// may be one that an Ingress's snippet sets.
#[rustfmt::skip]
const NGINX_VARIABLES: &[&str] = &[
    "ancient_browser", "connection_", "connections_", "datadog_", "date_", "document_root", "geoip",
    "gzip_ratio", "limit_", "modern_browser", "msie", "nginx_version", "opentelemetry_",
    "opentracing_", "otel_", "proxy_", "realip_", "realpath_root", "request_", "secure_link",
    "sent_trailer_", "ssl_", "tcpinfo_", "uid_", "upstream_",
];

/// The declarations of the setting `http-snippet`.
#[derive(Debug, Default)]
pub struct Declarations {
    pub(crate) variables: Arc<ComputedVariables>,
    /// The named groups of the maps' patterns.
    groups: BTreeSet<Arc<str>>,
    pub(super) zones: BTreeMap<String, Zone>,
    pub(crate) log_formats: BTreeMap<String, (Template, Escape)>,
}

/// A limit zone. All routes that name it share its counters.
#[derive(Debug)]
pub(super) struct Zone {
    pub(super) key: Template,
    /// Requests per second; `None` for a zone of `limit_conn`.
    pub(super) rate: Option<f64>,
    pub(super) counters: Arc<LimitCounters>,
}

/// Whether `directive`, at the top of the `http` block, is read by [`Declarations::read`].
pub(super) fn is_declaration(directive: &Directive) -> bool {
    declared_variable(directive).is_some()
        || matches!(&*directive.name, "limit_req_zone" | "limit_conn_zone" | "log_format")
}

fn declared_variable(directive: &Directive) -> Option<&str> {
    let word = match &*directive.name {
        "map" | "geo" | "split_clients" => directive.arguments.last(),
        "js_set" | "perl_set" => directive.arguments.first(),
        _ => return None,
    };
    Some(word.map_or("", String::as_str))
}

impl Declarations {
    /// Reads the declarations in `text`, and gives the faults of those that cannot be read.
    ///
    /// `variables` are defined beforehand, and `is_set` knows those that the settings' snippets
    /// set. A zone that `earlier` has too keeps its counters.
    pub fn read(
        text: &str,
        variables: ComputedVariables,
        is_set: &dyn Fn(&str) -> bool,
        earlier: Option<&Self>,
    ) -> (Self, Vec<Fault>) {
        // A syntax error is reported when the snippet is compiled.
        let directives = syntax::parse(text).unwrap_or_default();
        let mut faults = Vec::new();
        let mut declarations = Self::of_variables(&directives, variables, is_set, &mut faults);
        for directive in &directives {
            let words: Vec<_> = directive.arguments.iter().map(String::as_str).collect();
            let added = match &*directive.name {
                "limit_req_zone" => declarations.add_zone(&words, true, is_set, earlier),
                "limit_conn_zone" => declarations.add_zone(&words, false, is_set, earlier),
                "log_format" => declarations.add_log_format(&words),
                _ => Ok(()),
            };
            faults.extend(added.err().map(|cause| directive.fault(cause)));
        }
        faults.sort_by_key(|fault| fault.line);
        (declarations, faults)
    }

    /// Whether the variable `name` is declared, and can be computed.
    pub(crate) fn knows(&self, name: &str) -> bool {
        self.variables
            .get(name)
            .map_or(self.groups.contains(name), |it| !matches!(it, Computed::Unreadable))
    }

    /// Whether some variable or log format reads what is recorded only on demand.
    pub(crate) fn reads_responses(&self) -> bool {
        let formats = self.log_formats.values().map(|(format, _)| format);
        self.variables
            .values()
            .flat_map(Computed::templates)
            .chain(formats)
            .any(Template::reads_responses)
    }

    fn of_variables(
        directives: &[Directive],
        mut variables: ComputedVariables,
        is_set: &dyn Fn(&str) -> bool,
        faults: &mut Vec<Fault>,
    ) -> Self {
        let (mut pending, mut groups) = (BTreeMap::new(), BTreeSet::new());
        for (directive, word) in
            directives.iter().filter_map(|it| Some((it, declared_variable(it)?)))
        {
            let Some(Variable::Custom(name)) = word.strip_prefix('$').map(Variable::named) else {
                faults.push(
                    directive.fault(format!("declares {word:?}, which is built in or no variable")),
                );
                continue;
            };
            let computed = lookups::read(directive).unwrap_or_else(|cause| {
                faults.push(directive.fault(cause));
                Computed::Unreadable
            });
            if let Computed::Map(map) = &computed {
                let named = map.patterns.iter().flat_map(|(pattern, _)| pattern.group_names());
                groups.extend(named.map(|(_, name)| Arc::clone(name)));
            }
            variables.insert(Arc::clone(&name), computed);
            pending.insert(name, directive);
        }
        let is_defined = |name: &str| groups.contains(name) || is_set(name);
        // Each round settles the variables that read only those which earlier rounds have settled.
        for round in 0..=MAX_CHAIN {
            let mut settled = Vec::new();
            for (name, computed) in pending.keys().filter_map(|it| variables.get_key_value(it)) {
                let read = || computed.templates().into_iter().flat_map(Template::custom_names);
                if round == MAX_CHAIN {
                    let cause =
                        format!("depends on itself, or on a chain of over {MAX_CHAIN} variables");
                    settled.push((Arc::clone(name), Some(cause.into())));
                } else if !read().any(|other| pending.contains_key(other)) {
                    settled.push((
                        Arc::clone(name),
                        check_names(read(), &variables, &is_defined).err(),
                    ));
                }
            }
            for (name, cause) in settled {
                if let Some((directive, cause)) = pending.remove(&name).zip(cause) {
                    faults.push(directive.fault(cause));
                    variables.insert(name, Computed::Unreadable);
                }
            }
        }
        Self { variables: Arc::new(variables), groups, ..Self::default() }
    }

    fn add_zone(
        &mut self,
        words: &[&str],
        has_rate: bool,
        is_set: &dyn Fn(&str) -> bool,
        earlier: Option<&Self>,
    ) -> Result<(), Problem> {
        let (mut key, mut name, mut rate) = (None, None, None);
        for word in words {
            match word.split_once('=') {
                Some(("zone", zone)) => name = zone.split(':').next(),
                Some(("rate", text)) => rate = Some(per_second(text).ok_or(WRONG_ARGUMENTS)?),
                _ if key.is_none() => key = Some(Template::parse(word)),
                _ => return Err(WRONG_ARGUMENTS),
            }
        }
        let (key, name) =
            key.zip(name).filter(|_| rate.is_some() == has_rate).ok_or(WRONG_ARGUMENTS)?;
        check_names(key.custom_names(), &self.variables, &|name| {
            self.groups.contains(name) || is_set(name)
        })?;
        let earlier = earlier.and_then(|it| it.zones.get(name)).filter(|zone| zone.key == key);
        let counters = earlier.map(|zone| Arc::clone(&zone.counters)).unwrap_or_default();
        self.zones.insert(name.to_owned(), Zone { key, rate, counters });
        Ok(())
    }

    fn add_log_format(&mut self, words: &[&str]) -> Result<(), Problem> {
        let (name, escape, pieces) = match words {
            [name, "escape=json", pieces @ ..] => (name, Escape::Json, pieces),
            [name, "escape=none", pieces @ ..] => (name, Escape::LineEnds, pieces),
            [name, "escape=default", pieces @ ..] | [name, pieces @ ..] => {
                (name, Escape::Hex, pieces)
            }
            [] => return Err(WRONG_ARGUMENTS),
        };
        // A variable ends where its piece does, so each piece is parsed by itself.
        let parts = pieces.iter().flat_map(|piece| Template::parse(piece).parts().to_vec());
        let format = Template::of(parts.collect()).with_raw_target();
        self.log_formats.insert((*name).to_owned(), (format, escape));
        Ok(())
    }
}

/// Refuses names that could never have a value here. They would read as empty, which could turn a
/// guard off.
fn check_names<'a>(
    mut names: impl Iterator<Item = &'a str>,
    variables: &ComputedVariables,
    is_defined: &dyn Fn(&str) -> bool,
) -> Result<(), Problem> {
    names.try_for_each(|name| match variables.get(name) {
        Some(Computed::Unreadable) => {
            Err(format!("reads ${name}, whose declaration cannot be read").into())
        }
        None if !is_defined(name)
            && NGINX_VARIABLES.iter().any(|start| name.starts_with(start)) =>
        {
            Err(format!("has the unknown variable ${name}").into())
        }
        _ => Ok(()),
    })
}

/// Reads `10r/s` or `30r/m`.
fn per_second(text: &str) -> Option<f64> {
    let (count, seconds) =
        text.strip_suffix("r/m").map_or((text.trim_end_matches("r/s"), 1.0), |count| (count, 60.0));
    count.parse::<u32>().ok().filter(|&count| count > 0).map(|count| f64::from(count) / seconds)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, earlier: Option<&Declarations>) -> (Declarations, Vec<usize>) {
        let (declarations, faults) =
            Declarations::read(text, ComputedVariables::new(), &|_| false, earlier);
        (declarations, faults.iter().map(|fault| fault.line).collect())
    }

    #[test]
    fn a_declaration_that_cannot_be_read_takes_only_its_readers_with_it() {
        let text = "map $host $listed { include hosts.map; }
            map $listed $derived { default 1; }
            limit_req_zone $derived zone=a:1m rate=1r/s;
            map $pong $ping { default 1; }
            map $ping $pong { default 1; }
            map $geoip_city $city { default 1; }
            split_clients $host $share { 60% a; 40.01% b; }
            map $later $early { default $set_by_an_ingress; }
            geo $later { 10.0.0.0/8 1; }";
        let (declarations, lines) = read(text, None);
        assert_eq!(lines, [1, 2, 3, 4, 5, 6, 7]);
        let known = declarations.variables.keys().filter(|name| declarations.knows(name));
        assert_eq!(known.map(|name| &**name).collect::<Vec<_>>(), ["early", "later"]);
        assert!(declarations.zones.is_empty());
    }

    #[test]
    fn a_chain_of_variables_is_bounded() {
        let link = |number| format!("map $v{number} $v{} {{ }}", number + 1);
        let text = (0..=MAX_CHAIN).map(link).collect::<Vec<_>>().join("\n");
        assert_eq!(read(&text, None).1, [MAX_CHAIN + 1]);
    }

    #[test]
    fn a_zone_keeps_its_counters_unless_its_key_changes() {
        let (first, _) = read("limit_req_zone $host zone=a:1m rate=1r/s;", None);
        for (key, is_kept) in [("$host", true), ("$uri", false)] {
            let (next, _) =
                read(&format!("limit_req_zone {key} zone=a:2m rate=9r/m;"), Some(&first));
            assert_eq!(Arc::ptr_eq(&first.zones["a"].counters, &next.zones["a"].counters), is_kept);
        }
    }
}
