//! The rules of HTTPRoutes and GRPCRoutes.
//!
//! Each starts as the rule that an Ingress with the annotations of its `ExtensionRef` would get. Its
//! own filters follow those guards and limits, but for CORS, which comes first.

use std::sync::Arc;

use hawsepipe_routing::backend::{IfEmpty, Protocol, Split, Weighted};
use hawsepipe_routing::filters::{Filter, Reply, ResponseFilter};
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::{Action, ResourceOrigin, Rule};
use http::StatusCode;

use super::backends::{self, Target};
use super::filters::{Steps, field_count, is_extension, is_guard};
use super::matches::Matcher;
use super::{Compiler, Match, OwnHost, forwarding, sharing};
use crate::finding::Cause;
use crate::frontend::endpoints::Via;
use crate::frontend::gateway::extensions::Extension;
use crate::frontend::gateway::problem::Problem;
use crate::frontend::hostnames::is_wide;
use crate::objects::gateway::{BackendSpec, MatchSpec, RuleSpec};
use crate::objects::{Kind, Name};
use crate::{Finding, Severity};

/// A longer body is streamed, and so is neither retried nor mirrored.
const MAX_REPEATED_BODY: u64 = 4 << 20;

/// What all matches of a rule share.
struct Shared<'s> {
    spec: &'s RuleSpec,
    origin: Arc<ResourceOrigin>,
    extension: Arc<Extension>,
    /// An `ExtensionRef` cannot be applied, so the rule answers 503.
    is_closed: bool,
    targets: Vec<Option<Target>>,
    host: Option<Arc<OwnHost>>,
}

impl Compiler<'_, '_> {
    pub(super) fn request_rules(&mut self, specs: &[RuleSpec]) {
        let (is_grpc, everything) = (self.kind() == Kind::GRPCRoute, [MatchSpec::default()]);
        for (position, spec) in specs.iter().enumerate() {
            if spec.session_persistence.is_some() {
                let consequence = "it is ignored (an ExtensionRef can give affinity: cookie)";
                self.findings.warn("sessionPersistence", "", Cause::Unsupported, consequence);
            }
            let shared = self.shared(position, spec);
            let of_backends = spec.backend_refs.iter().flat_map(|backend| &backend.filters);
            let has_guard = spec.filters.iter().chain(of_backends).any(is_guard);
            for written in if spec.matches.is_empty() { &everything } else { &*spec.matches } {
                let (matcher, fault) = match Matcher::of(written, is_grpc) {
                    Ok(matcher) => (matcher, None),
                    Err(problem) if has_guard => (Matcher::widened(written), Some(problem)),
                    Err(problem) => {
                        problem.report(
                            &mut self.findings,
                            Severity::Warning,
                            "the match is left out",
                        );
                        self.compiled.invalid.get_or_insert(problem);
                        continue;
                    }
                };
                self.add_match(matcher, fault, &shared);
            }
        }
    }

    fn shared<'s>(&mut self, position: usize, spec: &'s RuleSpec) -> Shared<'s> {
        let (mut maps, mut is_closed) = (Vec::new(), false);
        for filter in spec.filters.iter().filter(|filter| is_extension(filter)) {
            let reference = filter
                .extension_ref
                .as_deref()
                .filter(|it| it.namespace.is_none() && field_count(filter) == 1);
            let target = reference
                .ok_or_else(|| {
                    Problem::new(
                        "InvalidKind",
                        "extensionRef",
                        "",
                        "must name one ConfigMap of the route's namespace",
                    )
                })
                .and_then(|it| {
                    self.references.target("extensionRef", it, &[Kind::ConfigMap], "InvalidKind")
                });
            match target {
                Ok(map) => maps.push(map.name),
                Err(problem) => {
                    self.note_closed(problem);
                    is_closed = true;
                }
            }
        }
        let origin = sharing::resource_origin(ResourceOrigin {
            kind: self.kind().name(),
            rule: spec.name.clone().unwrap_or_else(|| position.to_string().into()),
            extensions: maps.iter().map(Name::name).collect::<Vec<_>>().join(",").into(),
        });
        let extension = self.extensions.get(maps, self.kind() == Kind::GRPCRoute, self.context);
        self.references.used.extend(extension.reads.objects());
        self.take_over(&extension.findings);
        if !origin.extensions.is_empty() {
            self.compiled.extensions.push(Arc::clone(&extension));
        }
        let host = self.own_host(&extension).unwrap_or_else(|problem| {
            self.note_closed(problem);
            is_closed = true;
            None
        });
        let targets = spec
            .backend_refs
            .iter()
            .map(|it| self.target("backendRefs", &it.reference(), Via::Pods));
        let targets: Vec<_> = targets.collect();
        is_closed |= self.exposes_backup(&extension, &targets);
        Shared { spec, origin, extension, is_closed, targets, host }
    }

    fn note_closed(&mut self, problem: Problem) {
        problem.report(&mut self.findings, Severity::Closed, "the rule is closed and answers 503");
        self.compiled.unresolved.get_or_insert(problem);
    }

    /// Whether the `backup-service` has a BackendTLSPolicy but would get plain text, which is reported.
    /// A backup is reached with the TLS settings of the backend that it stands in for.
    fn exposes_backup(&mut self, extension: &Extension, targets: &[Option<Target>]) -> bool {
        let Some(backup) = extension.profile.backup().map(|it| &it.service) else { return false };
        self.references.note(Kind::Service, backup);
        let is_exposed = self.policies.of_service(backup).next().is_some()
            && targets.iter().flatten().any(|it| matches!(it.tls, Ok(None)));
        if is_exposed {
            let cause = "has a BackendTLSPolicy, but stands in for a backend without one";
            self.findings.close("backup-service", backup.name(), cause);
        }
        is_exposed
    }

    /// What the extension asks of the whole host. A route with a wildcard cannot have a
    /// `server-snippet`, since a request that falls through from a narrower host would bypass it.
    fn own_host(&mut self, extension: &Extension) -> Result<Option<Arc<OwnHost>>, Problem> {
        let (names, snippet) = (&self.route.spec.hostnames, extension.profile.host_snippet.clone());
        if snippet.is_some() && (names.is_empty() || names.iter().any(|name| is_wide(name))) {
            let cause = "needs a route with hostnames, none of them a wildcard";
            return Err(Problem::new("InvalidExtension", "server-snippet", "", cause));
        }
        let template = extension.profile.own_host(self.context);
        Ok(template.map(|template| Arc::new(OwnHost { snippet, template })))
    }

    /// Makes the findings about an extension the route's own.
    fn take_over(&mut self, findings: &[Finding]) {
        for finding in findings {
            if finding.severity >= Severity::Closed && self.compiled.unresolved.is_none() {
                let reason = if finding.cause.missing_object().is_some() {
                    "BackendNotFound"
                } else {
                    "InvalidExtension"
                };
                self.compiled.unresolved = Some(Problem::new(
                    reason,
                    &finding.field,
                    &finding.value,
                    finding.cause.clone(),
                ));
            }
            self.findings.take_over(finding);
        }
    }

    fn add_match(&mut self, matcher: Matcher, fault: Option<Problem>, shared: &Shared<'_>) {
        let mut rule = self.with_backends(&matcher, shared);
        let outcome = fault.map_or_else(|| self.add_steps(&mut rule, &matcher, shared.spec), Err);
        self.compiled.has_valid_rule |= outcome.is_ok();
        let closed =
            || Arc::new(Reply::Refuse(StatusCode::SERVICE_UNAVAILABLE, Reason::RuleClosed));
        let refusal = outcome.err().inspect(|problem| self.note_invalid(problem));
        let refusal = refusal.map(|_| invalid_rule()).or_else(|| shared.is_closed.then(closed));
        if let Some(refusal) = refusal {
            rule = refusing(rule, refusal);
        }
        if self.kind() == Kind::GRPCRoute {
            add_to_response(&mut rule, vec![ResponseFilter::GrpcStatus(&[])]);
        }
        rule.origin.resource = Some(Arc::clone(&shared.origin));
        let earlier = self.compiled.matches.last().map(|it| &*it.rule);
        let backend = shared.spec.backend_refs.first().map(BackendSpec::reference);
        sharing::name(&mut rule.origin, &self.route.meta.object.name, backend.as_ref(), earlier);
        sharing::backends(&mut rule, earlier);
        let Matcher { path, kind, pattern, conditions, rank } = matcher;
        let rule = Arc::new(Rule { conditions: conditions.into(), ..rule });
        self.compiled.matches.push(Match {
            path,
            kind,
            pattern,
            rank,
            rule,
            host: shared.host.clone(),
        });
    }

    /// The extension's rule, with all of the rule's backends.
    fn with_backends(&mut self, matcher: &Matcher, shared: &Shared<'_>) -> Rule {
        let path = (&matcher.path, matcher.kind, matcher.pattern.as_ref());
        let profile = &shared.extension.profile;
        let (mut first, mut directory, mut all, mut findings) =
            (None, None, Vec::new(), Vec::new());
        for (spec, target) in shared.spec.backend_refs.iter().zip(&shared.targets) {
            let own = target.as_ref().and_then(|target| {
                let mut rule = profile.rule(path, Some(&target.port), self.context, &mut findings);
                let split = Arc::into_inner(std::mem::take(&mut rule.backends))?;
                first.get_or_insert(rule);
                directory = split.directory;
                let Weighted { upstream, if_empty, .. } = split.backends.into_iter().next()?;
                let has_primary = profile.has_ingress_defaults && !all.is_empty();
                let if_empty = if has_primary { IfEmpty::Sibling(0) } else { if_empty };
                Some((self.for_requests(target, upstream)?, if_empty))
            });
            let (upstream, if_empty) = own.unzip();
            let mut weighted = backends::weighted(spec, upstream);
            weighted.if_empty = if_empty.unwrap_or(weighted.if_empty);
            all.push(weighted);
        }
        let rule = first.unwrap_or_else(|| profile.rule(path, None, self.context, &mut findings));
        self.take_over(&findings);
        if all.is_empty() && profile.has_ingress_defaults {
            return rule;
        }
        Rule { backends: Arc::new(Split { directory, ..backends::split(all) }), ..rule }
    }

    fn add_steps(
        &mut self,
        rule: &mut Rule,
        matcher: &Matcher,
        spec: &RuleSpec,
    ) -> Result<(), Problem> {
        let mut steps = self.steps(spec.filters.iter().filter(|it| !is_extension(it)), matcher)?;
        if spec.backend_refs.iter().any(|backend| !backend.filters.is_empty())
            && steps.redirect.is_none()
        {
            self.add_steps_of_backends(&spec.backend_refs, matcher, &mut steps)?;
        }
        add_to_response(rule, steps.response);
        // An extension that closes the rule, or redirects all its requests, has the last word.
        let Action::Forward(usual) = &rule.action else { return Ok(()) };
        let forward = forwarding::of_rule(spec, usual)?;
        rule.action = steps.redirect.map_or(Action::Forward(forward), Action::Reply);
        // The backend is chosen last, so that a client that is refused learns nothing about it.
        let guards = std::mem::take(&mut rule.filters)
            .into_iter()
            .filter(|it| !matches!(it, Filter::ChooseBackend));
        let preflight = steps.has_cors.then_some(Filter::AnswerPreflight);
        rule.filters = preflight.into_iter().chain(guards).chain(steps.request).collect();
        // A body can be sent twice only if it is kept. Over HTTP/2 it may be a stream without an end.
        let streams =
            rule.backends.backends.iter().any(|it| matches!(it.upstream.protocol, Protocol::Http2));
        if !rule.body.buffered && (steps.has_mirror || spec.retry.is_some()) {
            (rule.body.buffered, rule.body.max_buffered) = (true, MAX_REPEATED_BODY);
        }
        rule.body.buffered &= !streams;
        Ok(())
    }

    fn add_steps_of_backends(
        &mut self,
        backends: &[BackendSpec],
        matcher: &Matcher,
        steps: &mut Steps,
    ) -> Result<(), Problem> {
        let (mut requests, mut responses) = (Vec::new(), Vec::new());
        for backend in backends {
            let own = match self.steps(backend.filters.iter(), matcher) {
                Ok(own) => own,
                Err(problem) if backend.filters.iter().any(is_guard) => return Err(problem),
                Err(problem) => {
                    problem.report(
                        &mut self.findings,
                        Severity::Warning,
                        "the backend's share of the traffic is refused",
                    );
                    self.compiled.invalid.get_or_insert(problem);
                    Steps { redirect: Some(invalid_rule()), ..Steps::default() }
                }
            };
            let reply = own.redirect.map(|reply| Filter::Reply(Box::default(), reply));
            let preflight = own.has_cors.then_some(Filter::AnswerPreflight);
            requests.push(preflight.into_iter().chain(own.request).chain(reply).collect());
            responses.push(own.response.into());
            steps.has_mirror |= own.has_mirror;
        }
        steps.request.push(Filter::PerBackend(requests.into()));
        steps.response.push(ResponseFilter::PerBackend(responses.into()));
        Ok(())
    }
}

/// `rule` as one that answers 500.
pub(crate) fn invalidated(rule: &Rule) -> Rule {
    refusing(rule.clone(), invalid_rule())
}

fn refusing(rule: Rule, refusal: Arc<Reply>) -> Rule {
    let (filters, locations, action) = (Box::default(), Arc::default(), Action::Reply(refusal));
    Rule { filters, action, locations, on_error: None, is_guarded: true, ..rule }
}

fn invalid_rule() -> Arc<Reply> {
    Arc::new(Reply::Refuse(StatusCode::INTERNAL_SERVER_ERROR, Reason::InvalidRule))
}

/// Adds `filters` after the extension's, but before compression.
fn add_to_response(rule: &mut Rule, filters: Vec<ResponseFilter>) {
    if !filters.is_empty() {
        let response = Arc::make_mut(&mut rule.response);
        let mut all = std::mem::take(&mut response.on_all).into_vec();
        let place = all
            .iter()
            .position(|it| matches!(it, ResponseFilter::Compress { .. }))
            .unwrap_or(all.len());
        all.splice(place..place, filters);
        response.on_all = all.into();
    }
}
