//! What `explain` and the status page say of a custom resource's rules.

use std::fmt::Write;
use std::sync::Arc;

use hawsepipe_routing::matching::{Condition, SearchBudget, Test};
use hawsepipe_routing::table::{Aspect, Rule, VirtualHost};
use hawsepipe_routing::template::{Part, Variable};
use serde::Serialize;

use super::entrance::Entrance;
use super::{declaring, host_names};
use crate::frontend::hostnames::{covering, covers};
use crate::inspect::inspection::Inspection;
use crate::inspect::report::Remark;
use crate::objects::gateway::RouteSpec;
use crate::objects::{Kind, ObjectRef};
use crate::{Finding, Severity};

/// The most rules that are listed as losing a request.
const MAX_LOSING: usize = 50;

/// Where a custom resource declares a rule.
#[derive(Debug, Serialize)]
pub struct ResourceRule {
    /// The resource's kind.
    pub kind: &'static str,
    /// Its `namespace/name`.
    pub name: String,
    /// The rule's name or position; `None` for TLS, where all rules share the connections.
    pub rule: Option<String>,
    /// What a request must have, besides its host and path.
    pub conditions: Vec<String>,
}

/// A rule of a custom resource that matches a request's host and path, but does not get it.
#[derive(Debug, Serialize)]
pub struct LosingRule {
    /// Where it is declared.
    #[serde(flatten)]
    pub declared: ResourceRule,
    /// Its path.
    pub path: String,
    /// Why it lost.
    pub reason: &'static str,
}

/// A timeout or a retry that a rule sets in a field of its own.
#[derive(Debug)]
pub struct RuleLimit {
    /// The field.
    pub name: &'static str,
    /// Its value.
    pub value: String,
    /// The settings and annotations that it replaces.
    pub replaces: &'static [Aspect],
}

impl ResourceRule {
    /// `None` if no custom resource declares `rule`.
    pub fn of(rule: &Rule) -> Option<Self> {
        let resource = rule.origin.resource.as_ref()?;
        Some(Self {
            kind: resource.kind,
            name: format!("{}/{}", rule.origin.namespace, rule.origin.name),
            rule: Some(resource.rule.to_string()),
            conditions: rule.conditions.iter().map(in_words).collect(),
        })
    }

    /// Names a whole object, for traffic that is not told apart by a rule's name.
    pub(in crate::inspect) fn of_object(object: &ObjectRef) -> Self {
        let (kind, name) = (object.kind.name(), object.name.as_str().to_owned());
        Self { kind, name, rule: None, conditions: Vec::new() }
    }
}

fn in_words(condition: &Condition) -> String {
    let mut words = match &condition.variable {
        Variable::Method => "the method".to_owned(),
        Variable::Uri => "the path".to_owned(),
        Variable::Host => "the host".to_owned(),
        Variable::Header(name) => format!("the header {name}"),
        Variable::Cookie(name) => format!("the cookie {name}"),
        Variable::Parameter(name) | Variable::DecodedParameter(name) => {
            format!("the query parameter {name}")
        }
        _ => "a variable".to_owned(),
    };
    let verb = |plain, negated| if condition.negated { negated } else { plain };
    _ = match &condition.test {
        Test::Exists | Test::IsTrue => write!(words, " {} set", verb("is", "is not")),
        Test::Equals(template) => {
            let parts = template.parts().iter();
            let text: String =
                parts.map(|it| if let Part::Text(text) = it { &**text } else { "…" }).collect();
            write!(words, " {} {text:?}", verb("is", "is not"))
        }
        Test::BelowPercentile(share) => write!(
            words,
            " {} within the first {share}% of a split",
            verb("falls", "does not fall")
        ),
        Test::StartsWith(text) => {
            write!(words, " {} with {text:?}", verb("starts", "does not start"))
        }
        Test::Matches(pattern) => {
            let written =
                pattern.as_str().strip_prefix("^(?:").and_then(|it| it.strip_suffix(r")\z"));
            write!(
                words,
                " {} {}",
                verb("matches", "does not match"),
                written.unwrap_or(pattern.as_str())
            )
        }
    };
    words
}

impl Entrance<'_> {
    /// The TLSRoute that gets the connections for a server name.
    pub fn tls_route(&self, name: &str) -> Option<ResourceRule> {
        self.stream_route(name).as_ref().map(ResourceRule::of_object)
    }

    fn stream_route(&self, name: &str) -> Option<ObjectRef> {
        let listener = self.port?.listener_for(name)?;
        covering(name).find_map(|wider| Some(listener.stream_of(&wider)?.0))
    }

    /// The rules of custom resources that were tried for `path` on the host `name` before or beside
    /// `winner`, which is a rule of `host`.
    pub fn losing_rules(
        &self,
        name: &str,
        host: &VirtualHost,
        path: &[u8],
        winner: &Rule,
    ) -> Vec<LosingRule> {
        let waiting = self.port.filter(|port| port.is_shared && host.scope.is_none());
        let (host, mut reason) = match waiting {
            Some(port) if winner.origin.resource.is_some() => {
                (&**port.router.find(name).host, "F5's resources still serve the host")
            }
            Some(port) => (&**port.router.find(name).host, "Ingresses still serve the host"),
            None => (host, "its conditions do not hold"),
        };
        let mut losing = Vec::new();
        for host in host.with_wider() {
            let note = |rule: &Arc<Rule>| {
                if std::ptr::eq(Arc::as_ptr(rule), winner) {
                    reason = "a rule of higher precedence matches";
                } else if let Some(declared) = ResourceRule::of(rule) {
                    losing.push(LosingRule {
                        declared,
                        path: rule.origin.path.to_string(),
                        reason,
                    });
                }
                Ok(losing.len() >= MAX_LOSING)
            };
            _ = host.paths.find(path, &SearchBudget::default(), note, &mut Vec::new());
        }
        losing.truncate(MAX_LOSING);
        losing
    }
}

impl Inspection<'_> {
    /// The TransportServer that gets the TLS connections for a server name undecrypted.
    pub fn transport_server(&self, name: &str) -> Option<ResourceRule> {
        let object =
            self.front_ends.f5.owner(name).filter(|it| it.kind == Kind::TransportServer)?;
        Some(ResourceRule::of_object(object))
    }

    /// The timeouts and retries that a custom resource gives `rule` in fields of its own.
    pub fn rule_limits(&self, rule: &Rule) -> Vec<RuleLimit> {
        const PAUSES: &[Aspect] = &[Aspect::SendTimeout, Aspect::ReadTimeout];
        let object = declaring(&rule.origin);
        let route = self.objects.resource::<RouteSpec>(object.kind, &object.name);
        let (Some(route), Some(origin)) = (route, &rule.origin.resource) else { return Vec::new() };
        let rules = &route.spec.rules;
        let named = rules.iter().find(|it| it.name.as_ref() == Some(&origin.rule));
        let Some(spec) = named.or_else(|| rules.get(origin.rule.parse::<usize>().ok()?)) else {
            return Vec::new();
        };
        let mut limits = Vec::new();
        let mut add = |name, value: Option<String>, replaces| {
            limits.extend(value.map(|value| RuleLimit { name, value, replaces }));
        };
        if let Some(timeouts) = &spec.timeouts {
            add("timeouts.request", timeouts.request.as_deref().map(String::from), PAUSES);
            add(
                "timeouts.backendRequest",
                timeouts.backend_request.as_deref().map(String::from),
                PAUSES,
            );
        }
        if let Some(retry) = &spec.retry {
            let codes: Vec<_> = retry.codes.iter().map(u16::to_string).collect();
            add("retry.attempts", Some(retry.attempts.unwrap_or(1).to_string()), &[Aspect::Tries]);
            add("retry.codes", (!codes.is_empty()).then(|| codes.join(", ")), &[]);
            add("retry.backoff", retry.backoff.as_deref().map(String::from), &[]);
        }
        limits
    }

    /// The findings about custom resources that bear on a request for the host `name`: those about
    /// the resource of its `rule` and about its Gateway. If no resource gets the request, they include
    /// why those that name the host are not served.
    pub fn resource_remarks(
        &self,
        entrance: &Entrance<'_>,
        (name, host): (&str, &VirtualHost),
        rule: Option<&Rule>,
    ) -> Vec<Remark> {
        let port = entrance.port.filter(|port| !port.is_shared || host.scope.is_some());
        let declared = rule.map(|it| declaring(&it.origin));
        let rule = rule.filter(|rule| rule.origin.resource.is_some());
        let serving =
            rule.map(|it| declaring(&it.origin)).or_else(|| port.and(entrance.stream_route(name)));
        let gateway = port.map(|port| &port.gateway.resource.meta.object);
        let owner = port.and_then(|port| Some(&port.listener_for(name)?.owner));
        let is_relevant = |it: &&&Finding| {
            let names_host =
                || host_names(self.objects, &it.object).iter().any(|own| covers(own, name));
            [serving.as_ref(), gateway, owner].contains(&Some(&it.object))
                || (declared.as_ref() != Some(&it.object)
                    && self.front_ends.f5.bears_on(&it.object, name, host))
                || (serving.is_none() && it.severity == Severity::Rejected && names_host())
        };
        let remark = |finding: &&Finding| {
            let remark = match self.snapshot {
                Some(snapshot) => snapshot.resource_remark(finding, self.front_ends)?,
                None => Remark::of(finding),
            };
            let ObjectRef { kind, name } = &finding.object;
            let remark = remark.for_dialect(self.front_ends.f5.has(&finding.object));
            Some(Remark { object: Some(format!("{} {}", kind.name(), name.as_str())), ..remark })
        };
        let mut remarks: Vec<_> =
            self.findings.iter().filter(is_relevant).filter_map(remark).collect();
        remarks.sort_by(|a, b| b.cmp(a));
        remarks.dedup();
        remarks
    }
}
