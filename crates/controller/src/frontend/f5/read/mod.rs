//! The first stage of a build: each object by itself.
//!
//! An invalid value rejects its object, as it does for F5. Reading goes on, so that all faults are
//! reported, and so that the hosts and paths of a rejected object are known.

mod actions;
mod annotations;
mod health_checks;
mod ingress;
mod listeners;
mod policy;
mod snippets;
mod text;
mod tokens;
mod transport;
mod upstreams;
mod virtual_server;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use hawsepipe_routing::matching::{Case, Pattern};

pub(super) use self::ingress::minion_routes;
use super::class;
use super::model::{Content, Document};
use crate::declared::syntax::{Checks, Syntax};
use crate::fault::{PANICKED, panic_if_asked};
use crate::finding::{Cause, Findings};
use crate::frontend::Context;
use crate::frontend::ingress::config::Config;
use crate::frontend::ingress::prepare::{MAX_PARTS, MAX_PATTERNS, is_host};
use crate::frontend::nginx::Declarations;
use crate::objects::f5::{
    GlobalConfigurationSpec, PolicySpec, TransportServerSpec, VirtualServerRouteSpec,
    VirtualServerSpec,
};
use crate::objects::{Kind, Name, Object, ObjectRef, Objects};
use crate::{Finding, Options, SafeDefault, Severity};

/// What a finding says of a protection that cannot be applied.
pub(super) const CLOSED: &str = "the routes are closed and answer 500";

/// Reads one object, and keeps its findings.
struct Reader<'a> {
    config: &'a Config,
    options: &'a Options,
    findings: Findings,
    is_guarded: bool,
    /// The number of the object's routes, actions and other parts.
    parts: usize,
    /// The number of its regular expressions so far.
    patterns: usize,
    /// The bytes that each of its routes copies from the annotations so far.
    copied: usize,
    /// What its `http-snippets` declare.
    declarations: Option<Declarations>,
    /// The variables that its snippets have set so far.
    declared: BTreeSet<String>,
}

/// Reads `object`, whose last version is `earlier`. It gives no document if the object is gone or
/// is not ours.
pub(super) fn document(
    object: &ObjectRef,
    earlier: Option<&Document>,
    context: &Context<'_>,
) -> (Option<Document>, Vec<Finding>) {
    let Context { objects, options, config, .. } = *context;
    let (created, uid) = match objects.get(object.kind, &object.name) {
        Some(Object::Ingress(it)) => (it.created, it.uid.as_deref().map(Box::from)),
        Some(Object::Resource(it)) => (it.meta().created, it.meta().uid.clone()),
        _ => return (None, Vec::new()),
    };
    let mut reader = Reader::new(object, config, options);
    if object.kind.is_custom() && !options.f5.custom_resources {
        reader.findings.ignore("kind", object.kind.name(), "needs --enable-custom-resources");
        return (None, reader.findings.into_list());
    }
    let attempt = AssertUnwindSafe(|| reader.content(object, earlier, objects));
    let parsed = match catch_unwind(attempt) {
        Ok(Some(parsed)) => parsed,
        Ok(None) => return (None, Vec::new()),
        Err(_) => {
            reader.findings.reject("spec", "", PANICKED);
            Content::Unknown
        }
    };
    let Reader { mut findings, is_guarded, declarations, parts, .. } = reader;
    let is_rejected = findings.has(Severity::Rejected);
    let is_guarded =
        is_guarded || (is_rejected && earlier.is_some_and(|it| it.is_guarded && it.uid == uid));
    if is_rejected && is_guarded && matches!(parsed, Content::Hosts(..) | Content::Subroutes(..)) {
        findings.by_rule(SafeDefault::RejectedGuard, |findings| {
            findings.note(
                "spec",
                "",
                "has access control, so its hosts and paths answer 404 and pass to no other object",
            );
        });
    }
    let copied = match &parsed {
        Content::Policy(Some(policy)) => policy.copied(),
        _ => 0,
    };
    let document = Document {
        object: object.clone(),
        created,
        uid,
        is_rejected,
        is_guarded,
        content: parsed,
        declarations,
        parts,
        copied,
    };
    (Some(document), findings.into_list())
}

impl<'a> Reader<'a> {
    fn new(object: &ObjectRef, config: &'a Config, options: &'a Options) -> Self {
        Self {
            config,
            options,
            findings: Findings::about(object.kind, &object.name),
            is_guarded: false,
            parts: 0,
            patterns: 0,
            copied: 0,
            declarations: None,
            declared: BTreeSet::new(),
        }
    }

    fn content(
        &mut self,
        object: &ObjectRef,
        earlier: Option<&Document>,
        objects: &Objects,
    ) -> Option<Content> {
        let (ObjectRef { kind, name }, options) = (object, self.options);
        let is_ours = |class: &str| {
            class::takes_resource(name, class, objects, options)
                .then(|| panic_if_asked(name.as_str()))
        };
        Some(match kind {
            Kind::Ingress => {
                self.ingress(objects.ingress(name).filter(|it| class::takes(it, objects, options))?)
            }
            Kind::VirtualServer => {
                let resource = objects.resource::<VirtualServerSpec>(*kind, name)?;
                is_ours(&resource.spec.ingress_class_name)?;
                self.virtual_server(&resource.spec, earlier)
            }
            Kind::VirtualServerRoute => {
                let resource = objects.resource::<VirtualServerRouteSpec>(*kind, name)?;
                is_ours(&resource.spec.ingress_class_name)?;
                self.virtual_server_route(&resource)
            }
            Kind::Policy => {
                let resource = objects.resource::<PolicySpec>(*kind, name)?;
                is_ours(&resource.spec.ingress_class_name)?;
                Content::Policy(self.policy(&resource.spec).map(Arc::new))
            }
            Kind::TransportServer => {
                let resource = objects.resource::<TransportServerSpec>(*kind, name)?;
                is_ours(&resource.spec.ingress_class_name)?;
                Content::Transport(Box::new(self.transport_server(&resource.spec)))
            }
            _ if options.f5.global_configuration.as_ref() == Some(name) => Content::Listeners(
                self.listeners(&objects.resource::<GlobalConfigurationSpec>(*kind, name)?.spec),
            ),
            _ => return None,
        })
    }

    fn own_name(&self) -> &Name {
        self.findings.object()
    }

    /// The value, unless it has a fault, which rejects the object.
    fn check<T>(
        &mut self,
        field: &str,
        text: &str,
        value: Result<T, impl Into<Cause>>,
    ) -> Option<T> {
        value.map_err(|cause| self.findings.reject(field, text, cause)).ok()
    }

    /// Rejects the object with `cause`, unless `holds`.
    fn require(&mut self, holds: bool, field: &str, text: &str, cause: &str) -> Option<()> {
        self.check(field, text, holds.then_some(()).ok_or(cause))
    }

    /// The value of a field that may be absent.
    fn optional<S: Syntax>(&mut self, field: &str, text: &str) -> Option<S::Value> {
        (!text.is_empty()).then(|| self.check(field, text, S::parse(text, Checks::Off)))?
    }

    fn required<S: Syntax>(&mut self, field: &str, text: &str) -> Option<S::Value> {
        self.require(!text.is_empty(), field, "", "is missing")?;
        self.optional::<S>(field, text)
    }

    fn number<S: Syntax>(&mut self, field: &str, number: i64) -> Option<S::Value> {
        self.optional::<S>(field, &number.to_string())
    }

    /// Reports a protection that cannot be applied.
    fn close(&mut self, field: &str, text: &str, cause: impl Into<Cause>) {
        self.is_guarded = true;
        self.findings.add(Severity::Closed, field, text, cause, CLOSED);
    }

    /// Notes the object's size, and says whether that is within the limit.
    fn admit_size(&mut self, parts: usize) -> bool {
        self.parts = parts;
        let cause = format!("has more than {MAX_PARTS} parts");
        self.require(parts <= MAX_PARTS, "spec", "", &cause).is_some()
    }

    /// Counts a regular expression, and says whether it is within the limit.
    fn admit_pattern(&mut self) -> bool {
        self.patterns += 1;
        if self.patterns == MAX_PATTERNS + 1 {
            self.findings.reject(
                "spec",
                "",
                format!("has more than {MAX_PATTERNS} regular expressions and conditions"),
            );
        }
        self.patterns <= MAX_PATTERNS
    }

    fn pattern(&mut self, field: &str, text: &str, case: Case) -> Option<Pattern> {
        let pattern = self.admit_pattern().then(|| Pattern::new(text, case))?;
        self.check(
            field,
            text,
            pattern.map_err(|fault| format!("is not a regular expression: {fault}")),
        )
    }

    /// A host name or a wildcard, in lower case.
    fn host_name(&mut self, text: &str) -> Option<Arc<str>> {
        let name = text.to_ascii_lowercase();
        self.require(!name.is_empty() && is_host(&name), "host", text, "is not a host name")?;
        Some(name.into())
    }

    /// The object that `[NAMESPACE/]NAME` stands for.
    fn reference(&mut self, field: &str, text: &str) -> Option<Name> {
        let (namespace, name) = text.split_once('/').unwrap_or((self.own_name().namespace(), text));
        let (is_valid, name) =
            (Name::is_valid(namespace) && Name::is_valid(name), Name::new(namespace, name));
        self.require(is_valid, field, text, "is not [NAMESPACE/]NAME").map(|()| name)
    }

    /// A Secret, which must be in the object's own namespace.
    fn secret(&mut self, field: &str, text: &str) -> Option<Name> {
        let name = crate::objects::f5::secret_name(self.own_name(), text);
        self.require(
            Name::is_valid(name.name()),
            field,
            text,
            "is not the name of a Secret in this namespace",
        )?;
        Some(name)
    }

    fn optional_secret(&mut self, field: &str, text: &str) -> Option<Name> {
        (!text.is_empty()).then(|| self.secret(field, text))?
    }
}
