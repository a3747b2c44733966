//! Compiling the snippets of an Ingress, and deciding what a fault closes.

pub(crate) mod grpc_tls;
pub(crate) mod real_ip;
pub(crate) mod scripted;
pub(crate) mod servers;
mod settings;

use std::collections::BTreeSet;
use std::sync::Arc;

use nginx::{Compiled, Context, Environment, Fault, Level, compile, syntax};

pub(crate) use self::settings::Global;
use super::names::Alias;
use crate::declared::syntax::BackendScheme;
use crate::declared::{Annotations, ConfigSettings, Risk};
use crate::finding::{Cause, Findings};
use crate::frontend::nginx;
use crate::nginx::{Directives, Footprint, GrpcTls};
use crate::objects::Ingress;
use crate::{SafeDefault, Severity};

/// The most text that the snippets of an Ingress may amount to, over all its paths and hosts.
pub(crate) const MAX_EXPANDED: usize = 16 << 20;

/// The snippets of an Ingress.
#[derive(Debug, Default)]
pub(crate) struct Own {
    /// The `server-snippet`. `Some(None)` means that it has a fault, which closes the hosts to
    /// which it applies.
    #[expect(clippy::option_option, reason = "absent, closed and compiled are three cases")]
    pub(crate) host: Option<Option<Box<Level>>>,
    pub(crate) route: Option<Box<Level>>,
    pub(crate) auth: Option<Arc<Directives>>,
    pub(crate) declared: BTreeSet<String>,
    /// The variables that `route` reads but does not set. The host's `server-snippet`, which may be
    /// another Ingress's, must set them.
    pub(crate) needed: Vec<(String, Fault)>,
    pub(crate) closes_routes: bool,
    /// The bytes of `host` that are copied into each route of its hosts.
    inherited_bytes: usize,
    /// How many copies of a `server-snippet` the Ingress needs: one for each of its hosts and paths,
    /// and for each `location` inside them.
    copies: usize,
}

impl Own {
    /// Whether the routes of this Ingress have room for the `server-snippet` of `other`. Its routes
    /// on all hosts count, so that the copies for all of them together stay within the limit.
    pub(crate) fn can_inherit_from(&self, other: &Self) -> bool {
        other.inherited_bytes.saturating_mul(self.copies) <= MAX_EXPANDED
    }
}

/// Compiles the snippets of an Ingress. They may read the named groups of its `aliases`.
pub(crate) fn of_ingress(
    ingress: &Ingress,
    annotations: &Annotations,
    aliases: &[Alias],
    settings: &ConfigSettings,
    global: &Global,
    findings: &mut Findings,
) -> Own {
    let auth_text = annotations.auth_snippet.as_ref().filter(|_| annotations.auth_url.is_some());
    let texts = [
        ("server-snippet", annotations.server_snippet.as_ref(), Context::Host),
        ("configuration-snippet", annotations.configuration_snippet.as_ref(), Context::Route),
        ("auth-snippet", auth_text, Context::Auth),
    ];
    let declared =
        texts.iter().filter_map(|(_, text, _)| *text).flat_map(|it| nginx::declared_in(it));
    let declared: BTreeSet<_> =
        declared.chain(aliases.iter().flat_map(Alias::groups).map(str::to_owned)).collect();
    let environment = Environment {
        declarations: &global.declarations,
        is_set: &|name| declared.contains(name) || global.declared.contains(name),
        ignored: &settings.ignore_snippet_directives,
        is_setting: false,
    };
    let sizes = Sizes::of(ingress, annotations);
    let too_large = sizes.oversized();
    let [host, route, auth] = texts.map(|(field, text, context)| {
        let text = text?;
        let compiled = if settings.allow_snippet_annotations && too_large == Some(context) {
            let cause = format!(
                "amounts to more than {} MiB once each path and location has inherited it",
                MAX_EXPANDED >> 20
            );
            Err((String::new(), cause.into()))
        } else if settings.allow_snippet_annotations {
            compile(text, context, environment)
                .and_then(|compiled| {
                    if context == Context::Route {
                        beside_settings(compiled, text, global)
                            .and_then(|it| readable(it, global))
                            .and_then(|it| encrypted(it, annotations))
                    } else {
                        complete(compiled)
                    }
                })
                .map_err(|fault| (fault.directive.clone(), Cause::from(&fault)))
        } else {
            Err((text.clone(), "needs the setting allow-snippet-annotations".into()))
        };
        let closed = if context == Context::Host { "its hosts are" } else { "the routes are" };
        let complain = |findings: &mut Findings, (value, cause): (String, Cause)| {
            // Below the risk level Critical the Ingress is rejected instead, so that a forbidden
            // snippet affects only its own paths and cannot close a shared host.
            if settings.annotations_risk_level < Risk::Critical {
                return findings.reject(field, &value, cause);
            }
            findings.add(
                Severity::Closed,
                field,
                &value,
                cause,
                format!("{closed} closed and answer 503"),
            );
        };
        let compiled = compiled.map_err(|fault| {
            if settings.allow_snippet_annotations {
                complain(findings, fault);
            } else {
                findings
                    .by_rule(SafeDefault::ForbiddenSnippet, |findings| complain(findings, fault));
            }
        });
        Some(compiled.ok().inspect(|compiled| report(field, compiled, findings)))
    });
    let closes_routes = matches!(route, Some(None)) || matches!(auth, Some(None));
    let (route, needed) =
        route.flatten().map(|compiled| (Box::new(compiled.level), compiled.needed)).unzip();
    Own {
        inherited_bytes: if matches!(host, Some(Some(_))) { sizes.host.inherited } else { 0 },
        copies: sizes.copies(),
        host: host.map(|compiled| compiled.map(|compiled| Box::new(compiled.level))),
        route,
        auth: auth.flatten().map(|compiled| Arc::new(compiled.level.directives)),
        declared,
        needed: needed.unwrap_or_default(),
        closes_routes,
    }
}

/// Refuses a snippet that reads a variable which nothing sets.
fn complete(compiled: Compiled) -> Result<Compiled, Fault> {
    match compiled.needed.first() {
        Some((_, fault)) => Err(fault.clone()),
        None => Ok(compiled),
    }
}

/// Refuses a `limit_except` if the setting `location-snippet` has one too. A route can have only
/// one, and neither guard may be dropped silently.
fn beside_settings(compiled: Compiled, text: &str, global: &Global) -> Result<Compiled, Fault> {
    let limits = |level: &Level| level.directives.other_methods.is_some();
    if !limits(&compiled.level) || !global.route.as_ref().is_some_and(limits) {
        return Ok(compiled);
    }
    let directive = "limit_except".to_owned();
    let line =
        syntax::parse(text)?.iter().find(|own| own.name == directive).map_or(1, |own| own.line);
    Err(Fault { line, directive, cause: "is also in the setting location-snippet".to_owned() })
}

pub(crate) fn report(field: &str, compiled: &Compiled, findings: &mut Findings) {
    for fault in &compiled.closed_blocks {
        findings.add(
            Severity::Closed,
            field,
            &fault.directive,
            fault,
            "the block around it is closed and answers 503",
        );
    }
    for fault in &compiled.warnings {
        findings.warn(field, &fault.directive, fault, "");
    }
    for fault in &compiled.notes {
        findings.note(field, &fault.directive, fault);
    }
}

/// Refuses a snippet that reads a variable whose declaration cannot be read.
fn readable(compiled: Compiled, global: &Global) -> Result<Compiled, Fault> {
    let is_declared = |name: &str| global.declarations.variables.contains_key(name);
    match compiled.needed.iter().find(|(name, _)| is_declared(name)) {
        Some((_, fault)) => Err(fault.clone()),
        None => Ok(compiled),
    }
}

/// The `grpc_ssl_*` directives that apply to the routes of an Ingress.
pub(crate) fn grpc_directives(own: &Own, global: &Global) -> Option<GrpcTls> {
    let host = own.host.as_ref().and_then(Option::as_deref);
    let levels = [
        own.route.as_deref(),
        global.route.as_ref(),
        host,
        global.host.as_ref(),
        global.all_hosts.as_ref(),
    ];
    let mut all = levels.into_iter().flatten().filter_map(|level| level.grpc_tls.as_deref());
    let innermost = all.next()?.clone();
    Some(all.fold(innermost, GrpcTls::within))
}

/// What decides how much memory the snippets of an Ingress take.
struct Sizes {
    /// The `server-snippet`.
    host: Footprint,
    /// The `configuration-snippet`.
    route: Footprint,
    hosts: usize,
    routes: usize,
}

impl Sizes {
    fn of(ingress: &Ingress, annotations: &Annotations) -> Self {
        let [host, route] = [&annotations.server_snippet, &annotations.configuration_snippet]
            .map(|text| text.as_deref().map(Footprint::of).unwrap_or_default());
        let hosts = ingress.rules.len().max(1);
        let routes = hosts + ingress.rules.iter().map(|rule| rule.paths.len()).sum::<usize>();
        Self { host, route, hosts, routes }
    }

    /// How many routes and locations inherit a `server-snippet`.
    fn copies(&self) -> usize {
        self.routes.saturating_mul(self.route.levels.max(1))
    }

    /// The snippet that would take too much memory, if any.
    fn oversized(&self) -> Option<Context> {
        let inherited = self.host.inherited.saturating_mul(self.copies());
        let sizes = [
            (Context::Host, self.host.total.saturating_mul(self.hosts).saturating_add(inherited)),
            (Context::Route, self.route.total.saturating_mul(self.routes)),
        ];
        sizes.into_iter().find(|(_, size)| *size > MAX_EXPANDED).map(|(context, _)| context)
    }
}

/// Refuses a `proxy_pass` with `https` on a route whose backend would get plain text.
fn encrypted(compiled: Compiled, annotations: &Annotations) -> Result<Compiled, Fault> {
    if compiled.level.passes_over_tls && annotations.backend_protocol == BackendScheme::Http {
        let cause = "has https, which needs the annotation backend-protocol: HTTPS".to_owned();
        return Err(Fault { line: 1, directive: "proxy_pass".to_owned(), cause });
    }
    Ok(compiled)
}
