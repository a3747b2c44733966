//! The objects of one host of F5's front end.
//!
//! They are written from what the host was built from, in which Ingresses and VirtualServers look
//! alike. Whatever might protect something and has no counterpart refuses the host.

mod guards;
mod matches;
pub(super) mod references;
mod rules;
mod upstreams;

use std::collections::{BTreeMap, BTreeSet};

use hawsepipe_routing::table::VirtualHost;
use serde_json::{Value, json};

use self::rules::Writer;
use super::listeners::{self, Protocol, listener_set};
use super::manifests::name_of_host;
use super::routes::{Rules, passthrough, routes};
use super::{
    Converter, Dialect, HostDraft, backends, host, hosts_of, is_solver, portable, without,
};
use crate::finding::Unit;
use crate::frontend::FrontEnds;
use crate::frontend::f5::Outline;
use crate::frontend::f5::model::{Content, Host, Ports, Role, Transport};
use crate::objects::f5::VirtualServerSpec;
use crate::objects::{Event, Kind, ObjectRef};

/// Hosts and listeners, each with the objects that name it.
pub(super) type Units = BTreeMap<Unit, BTreeSet<ObjectRef>>;

const NOT_SERVED: &str = "none of F5's objects serves it; `hawsepipe check` says why";
const OWN_PORT: &str = "it has a port of its own, which a Gateway cannot take over in place";

/// The units that are F5's to give up. A host that an Ingress of ingress-nginx's class names is not.
pub(super) fn units(front_ends: &FrontEnds) -> Units {
    let ingresses = front_ends.ingress.ingresses.values().map(|it| &*it.latest);
    let taken: BTreeSet<_> = ingresses.filter(|it| !is_solver(it)).flat_map(hosts_of).collect();
    let mut all = Units::new();
    for document in front_ends.f5.documents() {
        let is_solver = matches!(document.content, Content::Hosts(Role::Solver, _));
        for unit in document.units().into_iter().filter(|_| !is_solver) {
            if !matches!(&unit, Unit::Host(name) if taken.contains(&**name)) {
                all.entry(unit).or_default().insert(document.object.clone());
            }
        }
    }
    all
}

/// The changes after which none of F5's objects names those of the `moved` hosts that are F5's.
pub(super) fn removals(converter: &Converter, moved: &BTreeSet<&str>) -> Vec<Event> {
    let (mut own, mut members) = (BTreeSet::new(), BTreeSet::new());
    for (unit, objects) in &converter.f5_units {
        if let Unit::Host(name) = unit
            && moved.contains(&**name)
        {
            own.insert(&**name);
            members.extend(objects);
        }
    }
    let removal = |ObjectRef { kind, name }: &ObjectRef| match converter.objects.ingress(name) {
        Some(ingress) if *kind == Kind::Ingress => without(ingress, &own),
        _ => Event::Delete(*kind, name.clone()),
    };
    members.into_iter().map(removal).collect()
}

pub(super) fn draft(
    converter: &Converter,
    unit: &Unit,
    members: &BTreeSet<ObjectRef>,
    dialect: Dialect,
) -> HostDraft {
    let builder = &converter.front_ends.f5;
    let (ingresses, resources): (Vec<_>, _) =
        members.iter().cloned().partition(|it| it.kind == Kind::Ingress);
    let mut draft = HostDraft {
        name: String::new(),
        names: Vec::new(),
        ingresses: ingresses.into_iter().map(|it| it.name).collect(),
        resources,
        is_served: members.iter().any(|it| builder.is_served(it)),
        objects: Err(OWN_PORT.into()),
        notes: Vec::new(),
    };
    let name = match unit {
        Unit::Host(name) => &**name,
        Unit::Listener(name) => return HostDraft { name: format!("listener/{name}"), ..draft },
    };
    (draft.name, draft.names) = (name.to_owned(), vec![name.to_owned()]);
    let owner =
        builder.owner(name).and_then(|it| builder.document(it)).filter(|it| !it.is_rejected);
    let objects = match (owner.map(|it| (&it.object, &it.content)), builder.outline(name)) {
        (Some((owner, Content::Transport(transport))), _) => {
            of_passthrough(converter, owner, transport)
        }
        (Some(_), Some((_, outline))) if !has_usual_ports(&outline.host) => {
            return HostDraft { names: Vec::new(), ..draft };
        }
        (Some((owner, _)), Some((table, outline))) if is_open(table, outline) => {
            of_host(&Writer { converter, dialect, owner, outline }, table)
        }
        (Some(_), Some(_)) => {
            draft.is_served = false;
            Err("some of its paths are closed; `hawsepipe check` says why".into())
        }
        _ => {
            draft.is_served = false;
            Err(NOT_SERVED.into())
        }
    };
    let notes = members.iter().flat_map(|it| notes(converter, it)).filter(|_| objects.is_ok());
    HostDraft { notes: Vec::from_iter(notes.collect::<BTreeSet<_>>()), objects, ..draft }
}

fn has_usual_ports(host: &Host) -> bool {
    matches!(&host.ports, Ports::Numbered([plain, secure]) if matches!(**plain, [] | [80]) && *secure == [443])
}

fn is_open(table: &VirtualHost, outline: &Outline) -> bool {
    outline.routes.iter().all(|(_, route)| !route.choices.is_empty())
        && !table.paths.all().any(|rule| table.closes(rule))
}

/// What has to be done by hand about one object of a host.
fn notes(converter: &Converter, object: &ObjectRef) -> Vec<String> {
    let ObjectRef { kind, name } = object;
    let ingress = converter.objects.ingress(name).filter(|_| *kind == Kind::Ingress);
    let mut notes: Vec<_> = ingress.into_iter().flat_map(|it| host::foreign_notes(it)).collect();
    if let Some(server) = converter.objects.resource::<VirtualServerSpec>(*kind, name) {
        if server.spec.tls.as_ref().is_some_and(|it| it.cert_manager.is_some()) {
            notes.push("cert-manager's Certificate belongs to its VirtualServer, and is deleted with it. Write a Certificate of your own first.".into());
        }
        if server.spec.external_dns.enable {
            notes.push("Its DNSEndpoint belongs to its VirtualServer, and is deleted with it. Give ExternalDNS the source gateway-httproute first.".into());
        }
    }
    if !converter.front_ends.f5.is_served(object) {
        notes.push(format!(
            "The {} {name} is not served, and is left out. Delete it first.",
            kind.name()
        ));
    }
    notes
}

fn of_passthrough(
    converter: &Converter,
    owner: &ObjectRef,
    transport: &Transport,
) -> Result<Vec<Value>, String> {
    let endpoints = transport.endpoints.as_ref().filter(|_| transport.addresses.0.is_empty());
    let endpoints =
        endpoints.ok_or("its TransportServer has access control, which a TLSRoute cannot")?;
    let (name, mut objects) = (owner.name.sibling(&name_of_host(&transport.host)), Vec::new());
    let listeners = vec![(&*transport.host, vec![Protocol::Passthrough])];
    let namespaces = BTreeSet::from([name.namespace()]);
    let parent =
        listener_set(&converter.gateway, name.clone(), &namespaces, listeners, &mut objects);
    let target = upstreams::target(converter, endpoints);
    let backend = backends::reference(converter, &target, name.namespace(), None, &mut objects)?;
    objects.push(passthrough(&parent, &name, &transport.host, &backend));
    Ok(objects)
}

/// Fails if the host itself has something that no route can say.
fn check(host: &Host) -> Result<(), &'static str> {
    let faults = [
        (host.name.is_empty(), "it is F5's default server, which answers before a Gateway does"),
        (
            host.redirects_forwarded.is_some(),
            "it redirects by X-Forwarded-Proto, which a route does not test before its guards",
        ),
        (
            matches!(host.hsts, Some((_, true))),
            "it has hsts-behind-proxy, and a filter cannot depend on a header",
        ),
    ];
    faults.into_iter().find(|(is_so, _)| *is_so).map_or(Ok(()), |(_, reason)| Err(reason))
}

fn of_host(writer: &Writer<'_>, table: &VirtualHost) -> Result<Vec<Value>, String> {
    let Writer { converter, owner, outline: Outline { host, .. }, .. } = *writer;
    check(host)?;
    if writer.dialect == Dialect::Portable {
        portable::check(table)?;
    }
    let (name, mut objects) = (owner.name.sibling(&name_of_host(&host.name)), Vec::new());
    let secure = host.tls.secret(&converter.options).map(|secret| {
        let references = listeners::certificate(secret, name.namespace(), &mut objects);
        Protocol::Https(json!({"certificateRefs": references}))
    });
    let has_tls = secure.is_some();
    let declaring = writer.routes().map(|(it, _)| it).chain([owner]);
    let namespaces = declaring.map(|it| it.name.namespace()).collect();
    let listeners = vec![(&*host.name, [Protocol::Http].into_iter().chain(secure).collect())];
    let parent = listener_set(&converter.gateway, name, &namespaces, listeners, &mut objects);

    let mut variants = Vec::new();
    if let Some((status, _)) = host.redirects_plain {
        let filter = portable::redirect(json!({"scheme": "https", "statusCode": status.as_u16()}));
        let rules =
            Rules::from([(owner.name.namespace(), vec![vec![json!({"filters": [filter]})]])]);
        variants.push((Some("http"), rules));
    } else {
        let scheme = (has_tls && host.hsts.is_some()).then_some("http");
        variants.push((scheme, writer.rules(false, &mut objects)?));
    }
    if has_tls && variants.iter().all(|(scheme, _)| scheme.is_some()) {
        variants.push((Some("https"), writer.rules(true, &mut objects)?));
    }
    for (scheme, rules) in variants {
        objects.extend(routes(&parent, &[host.name.to_string()], scheme, rules));
    }
    Ok(objects)
}
