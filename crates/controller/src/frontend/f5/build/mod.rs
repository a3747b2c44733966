//! The second stage of a build: one host or listener, from all the objects that name it.

mod backends;
mod budget;
mod claims;
mod extras;
mod frame;
mod guards;
mod host;
mod limits;
mod listeners;
mod readiness;
mod route;
mod rule;
mod secrets;
mod streams;
mod tokens;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};

use foldhash::{HashMap, HashSet};
use hawsepipe_routing::backend::Upstream;
use hawsepipe_routing::credentials::OidcGuard;
use hawsepipe_routing::filters::{AddressSet, LimitCounters};
use hawsepipe_routing::matching::HostPattern;
use hawsepipe_routing::table::{Listener, ListenerId, Location, TlsServer, VirtualHost};

pub(super) use self::readiness::{any_pods, pods_of};
use super::model::{self, Content, CustomListener, Document, Host};
use super::views::MeasuredUpstream;
use crate::fault::PANICKED;
use crate::finding::{Cause, Findings, Unit};
use crate::frontend::Context;
use crate::frontend::backends::Held;
use crate::frontend::contribution::HostIndex;
use crate::frontend::ingress::profile::Profile;
use crate::frontend::ingress::route::Route;
use crate::frontend::multimap::MultiMap;
use crate::frontend::reading::Reading;
use crate::objects::certificate::Certificate;
use crate::objects::{Kind, Name, ObjectRef, Secret};
use crate::{Finding, Options, Severity};

/// A unit, and what it was made of.
#[derive(Debug)]
pub(super) struct Built {
    pub(super) served: Served,
    /// The object that has the host.
    pub(super) owner: Option<ObjectRef>,
    pub(super) outcomes: HashMap<ObjectRef, Outcome>,
    /// The objects that were looked up, missing ones included.
    pub(super) used: Box<[ObjectRef]>,
    pub(super) services: Held,
    pub(super) certificates: Vec<Presented>,
    /// Empty unless upstreams are measured.
    pub(super) upstreams: Vec<MeasuredUpstream>,
    pub(super) outline: Option<Box<Outline>>,
}

/// What a host was built from. It is kept only for a conversion.
#[derive(Debug)]
pub(crate) struct Outline {
    pub(crate) host: Host,
    /// Its routes in F5's order, each with the object that declares it.
    pub(crate) routes: Vec<(ObjectRef, model::Route)>,
}

/// A certificate that an object shows to the clients of a host.
#[derive(Debug)]
pub(super) struct Presented {
    pub(super) owner: ObjectRef,
    pub(super) host: Arc<str>,
    pub(super) certificate: Arc<Certificate>,
}

#[derive(Debug)]
pub(super) enum Served {
    Nothing,
    /// A name on these listeners. It has no virtual host if its TLS is passed through.
    Host {
        host: Option<Arc<VirtualHost>>,
        server: TlsServer,
        listeners: Vec<ListenerId>,
    },
    Stream(Box<Listener>),
}

/// What became of a valid object in one unit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Served,
    /// Another object has its host or listener, that listener does not exist, or its routes would
    /// take too much memory.
    Lost,
    NoMaster,
    NoVirtualServer,
    /// The VirtualServer of its host does not take it.
    Ignored,
}

/// What all units share.
#[derive(Debug, Default)]
pub(super) struct Shared {
    /// Each host keeps its [`Outline`].
    pub(super) keeps_outlines: bool,
    /// A route that has only what the settings give every route.
    plain: Option<Route>,
    /// What answers unknown names where there is no default server.
    pub(super) unknown: Option<(Arc<VirtualHost>, TlsServer)>,
    /// The counters of each limit, by the object whose routes share them and by the Policy.
    counters: HashMap<(ObjectRef, Name), Weak<LimitCounters>>,
}

impl Shared {
    /// Forgets what was made from the last settings.
    pub(super) fn renew(&mut self) {
        self.plain = None;
    }

    pub(super) fn sweep(&mut self) {
        self.counters.retain(|_, counters| counters.strong_count() > 0);
    }
}

#[derive(Clone, Copy)]
pub(super) struct Inputs<'a> {
    pub(super) unit: &'a Unit,
    /// The objects that name the unit, oldest first.
    pub(super) members: &'a [&'a Document],
    pub(super) documents: &'a HashMap<ObjectRef, Document>,
    /// The Ingresses that ask for each further port, without and with TLS.
    pub(super) port_users: &'a MultiMap<(u16, bool), ObjectRef>,
    /// The hosts of the Ingress front end.
    pub(super) ingresses: &'a HostIndex,
}

/// Builds one unit, and keeps its findings.
struct Assembly<'a, 'c> {
    inputs: Inputs<'a>,
    context: &'a mut Context<'c>,
    plain: &'a Route,
    counters: &'a mut HashMap<(ObjectRef, Name), Weak<LimitCounters>>,
    used: HashSet<ObjectRef>,
    findings: Vec<Finding>,
    reported: HashSet<Finding>,
    outcomes: HashMap<ObjectRef, Outcome>,
    owner: Option<ObjectRef>,
    certificates: Vec<Presented>,
    upstreams: Vec<MeasuredUpstream>,
    keeps_outline: bool,
    outline: Option<Box<Outline>>,
    /// The Secret of the host's certificate.
    tls_secret: Option<Arc<Secret>>,
    /// The host's one OIDC Policy.
    oidc: Option<(Name, Arc<OidcGuard>)>,
    /// The prefixes that lead to auth services, for signing in.
    sign_ins: Vec<(String, Upstream)>,
    /// The locations of the host's error pages.
    error_pages: Vec<Location>,
    /// The joined ranges of each list of `accessControl` Policies.
    address_sets: HashMap<Vec<Name>, AddressSet>,
}

/// Builds a unit, unless there is nothing in it.
pub(super) fn unit(
    inputs: Inputs<'_>,
    shared: &mut Shared,
    context: &mut Context<'_>,
) -> Option<(Built, Vec<Finding>)> {
    let is_default_server =
        context.options.f5.is_replaced && *inputs.unit == Unit::Host(Arc::default());
    if inputs.members.is_empty() && !is_default_server {
        return None;
    }
    let is_first = shared.plain.is_none();
    let plain = &*shared.plain.get_or_insert_with(|| {
        let mut reading = Reading::of(Kind::ConfigMap, &Name::default(), context.objects);
        Profile::of(Vec::new(), false, None, (context.config, context.options), &mut reading)
            .bare_route(context)
    });
    let mut assembly = Assembly {
        inputs,
        context,
        plain,
        counters: &mut shared.counters,
        used: HashSet::default(),
        findings: Vec::new(),
        reported: HashSet::default(),
        outcomes: HashMap::default(),
        owner: None,
        certificates: Vec::new(),
        upstreams: Vec::new(),
        keeps_outline: shared.keeps_outlines,
        outline: None,
        tls_secret: None,
        oidc: None,
        sign_ins: Vec::new(),
        error_pages: Vec::new(),
        address_sets: HashMap::default(),
    };
    if is_first {
        shared.unknown = Some((assembly.empty_host(""), assembly.default_handshake()));
    }
    let build = AssertUnwindSafe(|| match inputs.unit {
        Unit::Host(name) => assembly.contest(name),
        Unit::Listener(name) => assembly.listener(name),
    });
    // A panic closes only this unit. Otherwise one tenant could block every build.
    let served = catch_unwind(build).unwrap_or_else(|_| assembly.after_panic());
    let Assembly {
        context, used, findings, outcomes, owner, certificates, upstreams, outline, ..
    } = assembly;
    Some((
        Built {
            served,
            owner,
            outcomes,
            used: used.into_iter().collect(),
            services: context.backends.hold(),
            certificates,
            upstreams,
            outline,
        },
        findings,
    ))
}

/// How a name or a wildcard is matched. A wildcard covers any number of labels.
pub(super) fn host_pattern(name: &Arc<str>) -> HostPattern {
    name.strip_prefix("*.").map_or_else(
        || HostPattern::Exact(Arc::clone(name)),
        |domain| HostPattern::Under(domain.into()),
    )
}

/// The listeners of the GlobalConfiguration.
pub(super) fn listeners<'a>(
    documents: &'a HashMap<ObjectRef, Document>,
    options: &Options,
) -> &'a [CustomListener] {
    let object = options
        .f5
        .global_configuration
        .as_ref()
        .map(|name| ObjectRef::new(Kind::GlobalConfiguration, name));
    match object.and_then(|object| documents.get(&object)).map(|it| &it.content) {
        Some(Content::Listeners(all)) => all,
        _ => &[],
    }
}

impl<'a> Assembly<'a, '_> {
    /// Adds findings about an object, each only once however many routes cause it.
    fn report(&mut self, about: &ObjectRef, add: impl FnOnce(&mut Findings)) {
        let mut findings = Findings::about(about.kind, &about.name);
        add(&mut findings);
        self.findings
            .extend(findings.into_list().into_iter().filter(|it| self.reported.insert(it.clone())));
    }

    fn custom_listener(&mut self, name: &str) -> Option<&'a CustomListener> {
        let options = self.context.options;
        self.used.extend(
            options
                .f5
                .global_configuration
                .iter()
                .map(|it| ObjectRef::new(Kind::GlobalConfiguration, it)),
        );
        listeners(self.inputs.documents, options).iter().find(|it| it.name == name)
    }

    /// Notes that nothing of a valid object is served here.
    fn leave_out(
        &mut self,
        document: &Document,
        outcome: Outcome,
        (field, value): (&str, &str),
        cause: impl Into<Cause>,
    ) {
        if document.is_rejected {
            return;
        }
        self.outcomes.insert(document.object.clone(), outcome);
        let has_more = matches!(&document.content, Content::Hosts(_, hosts) if hosts.len() > 1);
        let severity = if has_more { Severity::Warning } else { Severity::Rejected };
        self.report(&document.object, |findings| {
            findings.add(severity, field, value, cause, "it is not served");
        });
    }

    fn after_panic(&mut self) -> Served {
        // The empty host must not get the login paths and error pages of the unfinished one.
        self.oidc = None;
        self.sign_ins.clear();
        self.error_pages.clear();
        for member in self.inputs.members {
            self.leave_out(member, Outcome::Lost, ("spec", ""), PANICKED);
        }
        match self.inputs.unit {
            Unit::Host(name) => {
                let listeners = self.usual_listeners().into();
                Served::Host {
                    host: Some(self.empty_host(name)),
                    server: self.default_handshake(),
                    listeners,
                }
            }
            Unit::Listener(_) => Served::Nothing,
        }
    }
}
