//! Compiling a route's rules into the table's, whichever listeners it attaches to.
//!
//! A faulty rule is kept, since its requests would otherwise go to a wider one that may be less
//! guarded. A rule that cannot be applied answers 500, and one whose guards cannot be applied 503.
//! Only an invalid match of a rule without guards is left out.

mod backends;
mod filters;
mod forwarding;
mod login_paths;
mod matches;
mod requests;
mod sharing;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use hawsepipe_routing::backend::{Encryption, Split, Upstream};
use hawsepipe_routing::matching::{PathType, Pattern};
use hawsepipe_routing::table::{Rule, StreamOrigin, StreamRule, VirtualHost};

use self::backends::Target;
pub(super) use self::requests::invalidated;
use super::backend_tls::Policies;
use super::extensions::{Extension, Extensions};
use super::listener::Protocol;
use super::parent::Identity;
use super::problem::Problem;
use super::references::References;
use crate::fault::{PANICKED, panic_if_asked};
use crate::finding::{Cause, Findings};
use crate::frontend::Context;
use crate::frontend::backends::Held;
use crate::frontend::endpoints::Via;
use crate::frontend::ingress::config::Config;
use crate::objects::gateway::{RouteSpec, RuleSpec};
use crate::objects::{Kind, ObjectRef, Resource};
use crate::{Finding, Severity};

/// A UDP session ends when nothing has moved for this long, however many replies it has had.
const UDP_IDLE_TIMEOUT: Duration = Duration::from_mins(1);

/// A route's rules, for the Gateways that show one certificate to backends.
#[derive(Debug, Default)]
pub(crate) struct Compiled {
    pub(super) identity: Identity,
    /// The matches of an HTTPRoute or a GRPCRoute, in order.
    pub(crate) matches: Vec<Match>,
    /// The rule of a TCPRoute, UDPRoute or TLSRoute. A TLSRoute has a second one for listeners that
    /// terminate TLS, which applies BackendTLSPolicies.
    streams: Vec<Arc<StreamRule>>,
    /// Its first reference that leads nowhere.
    pub(super) unresolved: Option<Problem>,
    /// Its first rule that cannot be applied.
    pub(super) invalid: Option<Problem>,
    has_valid_rule: bool,
    pub(super) findings: Vec<Finding>,
    pub(super) used: Box<[ObjectRef]>,
    pub(super) services: Held,
    /// Holding them keeps the extensions, with the counters of their rate limits, from being swept.
    extensions: Vec<Arc<Extension>>,
}

/// One match of a rule.
#[derive(Debug)]
pub(crate) struct Match {
    /// The path, normalised. A prefix other than `/` does not end in a slash.
    pub(super) path: Arc<str>,
    pub(super) kind: PathType,
    /// If there is one, it matches in place of `path`.
    pub(super) pattern: Option<Pattern>,
    /// Among matches of the same path, and among patterns, the highest comes first. It holds the
    /// length of the pattern, 1 if a method is matched, and the numbers of headers and of query
    /// parameters. For gRPC, the first two are the lengths of the service and of the method.
    pub(super) rank: [usize; 4],
    pub(crate) rule: Arc<Rule>,
    pub(super) host: Option<Arc<OwnHost>>,
}

/// What a rule's `server-snippet` and `app-root` ask of its whole host.
#[derive(Debug)]
pub(super) struct OwnHost {
    pub(super) snippet: Option<Arc<str>>,
    /// The host, without rules.
    pub(super) template: VirtualHost,
}

impl Compiled {
    /// Why the route is not accepted: none of its rules can be applied.
    pub(super) fn refusal(&self) -> Option<&Problem> {
        self.invalid.as_ref().filter(|_| !self.has_valid_rule)
    }

    /// The `server-snippet` of each match that has one.
    pub(super) fn host_snippets(&self) -> impl Iterator<Item = &Arc<str>> {
        self.matches.iter().filter_map(|it| it.host.as_ref()?.snippet.as_ref())
    }

    /// Its rule on a listener of `protocol`, unless it routes requests.
    pub(crate) fn stream(&self, protocol: Option<Protocol>) -> Option<&Arc<StreamRule>> {
        if protocol == Some(Protocol::Terminate) {
            self.streams.last()
        } else {
            self.streams.first()
        }
    }
}

/// What compiles one route.
pub(super) struct Compiler<'a, 'c> {
    route: &'a Resource<RouteSpec>,
    context: &'a mut Context<'c>,
    policies: &'a Policies,
    extensions: &'a mut Extensions,
    references: References<'c>,
    findings: Findings,
    compiled: Compiled,
}

impl<'a, 'c> Compiler<'a, 'c> {
    pub(super) fn new(
        route: &'a Resource<RouteSpec>,
        policies: &'a Policies,
        extensions: &'a mut Extensions,
        context: &'a mut Context<'c>,
    ) -> Self {
        let object = &route.meta.object;
        let (references, findings) =
            (References::of(object, context.objects), Findings::about(object.kind, &object.name));
        Self {
            route,
            context,
            policies,
            extensions,
            references,
            findings,
            compiled: Compiled::default(),
        }
    }

    pub(super) fn run(mut self, identity: &Identity) -> Compiled {
        self.compiled.identity = identity.clone();
        // A panic must cost only this route. Otherwise one tenant could block every build.
        if catch_unwind(AssertUnwindSafe(|| self.rules())).is_err() {
            self.note_invalid(&Problem::unsupported("spec", "", PANICKED));
            self.compiled.has_valid_rule = false;
        }
        self.references.used.sort_unstable();
        self.references.used.dedup();
        self.compiled.matches.shrink_to_fit();
        let mut findings = self.findings.into_list();
        let mut seen = foldhash::HashSet::default();
        findings.retain(|finding| seen.insert(finding.clone()));
        let services = self.context.backends.hold();
        Compiled { findings, used: self.references.used.into(), services, ..self.compiled }
    }

    fn kind(&self) -> Kind {
        self.route.meta.object.kind
    }

    fn rules(&mut self) {
        panic_if_asked(self.route.meta.object.name.as_str());
        let (spec, default) = (&self.route.spec, [RuleSpec::default()]);
        if let Some(scope) = spec.use_default_gateways.as_deref().filter(|it| *it != "None") {
            self.findings.ignore("useDefaultGateways", scope, Cause::Unsupported);
        }
        match self.kind() {
            Kind::HTTPRoute if spec.rules.is_empty() => self.request_rules(&default),
            Kind::HTTPRoute | Kind::GRPCRoute => self.request_rules(&spec.rules),
            _ => self.stream_rules(&spec.rules),
        }
        login_paths::check(&self.compiled.matches, &mut self.findings);
    }

    /// The backends of all rules share the connections, since nothing tells the rules apart.
    fn stream_rules(&mut self, rules: &[RuleSpec]) {
        let is_for_requests = |rule: &RuleSpec| {
            !rule.matches.is_empty()
                || !rule.filters.is_empty()
                || rule.timeouts.is_some()
                || rule.retry.is_some()
                || rule.backend_refs.iter().any(|backend| !backend.filters.is_empty())
        };
        let mut rules = rules;
        self.compiled.has_valid_rule = !rules.iter().any(is_for_requests);
        if !self.compiled.has_valid_rule {
            let cause = format!(
                "has matches, filters, timeouts or retries, which a {} cannot have",
                self.kind().name()
            );
            self.note_invalid(&Problem::unsupported("rules", "", cause));
            rules = &[];
        }
        let via = if self.kind() == Kind::UDPRoute { Via::UdpPods } else { Via::Pods };
        let specs = rules.iter().flat_map(|rule| &rule.backend_refs);
        let targets: Vec<_> =
            specs.map(|it| (it, self.target("backendRefs", &it.reference(), via))).collect();
        let plain = self.extensions.get(Vec::new(), false, self.context);
        for is_decrypted in
            [false, true].into_iter().take(1 + usize::from(self.kind() == Kind::TLSRoute))
        {
            let mut upstream = |target: &Target| {
                let backend = self.context.backends.get(&target.port, via, self.context.objects);
                let tls = if is_decrypted { target.tls.clone().ok()? } else { None };
                let encryption = if tls.is_some() { Encryption::Always } else { Encryption::Never };
                Some(Upstream { tls, encryption, ..backend.into() })
            };
            let all = targets.iter().map(|(spec, target)| {
                backends::weighted(spec, target.as_ref().and_then(&mut upstream))
            });
            let rule = StreamRule {
                origin: Some(Box::new(StreamOrigin::from(&self.route.meta.object))),
                ..stream_rule(backends::split(all.collect()), self.context.config)
            };
            self.compiled.streams.push(Arc::new(match self.kind() {
                Kind::UDPRoute => {
                    StreamRule { replies: u64::MAX, idle_timeout: UDP_IDLE_TIMEOUT, ..rule }
                }
                Kind::TLSRoute => StreamRule { guards: plain.profile.stream_guards(), ..rule },
                _ => rule,
            }));
        }
    }

    fn note_invalid(&mut self, problem: &Problem) {
        problem.report(&mut self.findings, Severity::Closed, "the rule refuses its traffic");
        self.compiled.invalid.get_or_insert_with(|| problem.clone());
    }

    fn note_unresolved(&mut self, problem: &Problem, consequence: &str) {
        problem.report(&mut self.findings, Severity::Warning, consequence);
        self.compiled.unresolved.get_or_insert_with(|| problem.clone());
    }
}

/// The rule that passes connections or datagrams to `backends`. Its port is open even without them.
pub(super) fn stream_rule(backends: Split, config: &Config) -> StreamRule {
    StreamRule { waits_for_endpoints: false, ..config.listening.stream_rule(backends) }
}
