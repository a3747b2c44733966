//! The objects of one host.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use hawsepipe_routing::table::{Listener, ListenerKind};
use rustls::sign::CertifiedKey;
use serde_json::{Value, json};

use super::listeners::{self, Parent};
use super::manifests::{name_of_host, sparse};
use super::paths::{self, Entry, PathMatch};
use super::routes::{MAX_ITEMS, Rules, passthrough, routes};
use super::{Converter, Dialect, HostDraft, backends, extension, portable};
use crate::frontend::hostnames::is_wide;
use crate::frontend::ingress::host::BuiltHost;
use crate::frontend::ingress::names::{Alias, twin_of};
use crate::frontend::ingress::policy::ToHttps;
use crate::frontend::ingress::prepare::{Prepared, VersionState};
use crate::frontend::ingress::shared_guards;
use crate::objects::{Ingress, Name};

/// Annotations for other programs, by the start of their keys, and what their users must do.
const FOREIGN: [(&str, &str); 3] = [
    ("cert-manager.io/", RENEWAL),
    ("kubernetes.io/tls-acme", RENEWAL),
    (
        "external-dns.",
        "ExternalDNS has annotations on its Ingress. Give them to the route, and add the source gateway-httproute.",
    ),
];
const RENEWAL: &str = "cert-manager's Certificate belongs to its Ingress, and is deleted with it. Write a Certificate of your own first.";

/// A host of the built table.
pub(super) struct Host<'a> {
    pub(super) converter: &'a Converter,
    pub(super) dialect: Dialect,
    pub(super) name: &'a str,
    pub(super) built: &'a BuiltHost,
    /// Its Ingresses, oldest first.
    pub(super) members: Vec<&'a Prepared>,
}

/// What has to be done by hand for the programs that read the annotations of `ingress`.
pub(super) fn foreign_notes(ingress: &Ingress) -> impl Iterator<Item = String> {
    let has = |start: &str| ingress.annotations.iter().any(|(key, _)| key.starts_with(start));
    FOREIGN.iter().filter(move |(start, _)| has(start)).map(|(_, note)| (*note).to_owned())
}

pub(super) fn draft(
    converter: &Converter,
    name: &str,
    ingresses: &BTreeSet<&Name>,
    dialect: Dialect,
) -> HostDraft {
    let builder = &converter.front_ends.ingress;
    let members = builder.uses.of_host(name);
    let built = builder.hosts.get(name).filter(|_| !members.is_empty());
    let host = built.map(|built| Host { converter, dialect, name, built, members });
    let served = host.as_ref().filter(|it| it.is_open());
    let objects = match served {
        Some(host) => host.objects(),
        None if host.is_some() => {
            Err("some of its paths are closed; `hawsepipe check` says why".into())
        }
        None => Err("no Ingress serves it; `hawsepipe check` says why".into()),
    };
    let mut notes = BTreeSet::new();
    for entry in ingresses.iter().filter_map(|it| builder.ingresses.get(*it)) {
        notes.extend(foreign_notes(&entry.latest));
        notes.extend(
            entry.served.is_none().then(|| {
                format!("The Ingress {} is rejected, and is left out.", entry.latest.name)
            }),
        );
    }
    HostDraft {
        name: name.to_owned(),
        names: served.map_or_else(|| vec![name.to_owned()], Host::all_names),
        ingresses: ingresses.iter().copied().cloned().collect(),
        resources: Vec::new(),
        is_served: served.is_some(),
        notes: notes.into_iter().filter(|_| objects.is_ok()).collect(),
        objects,
    }
}

impl<'a> Host<'a> {
    fn is_open(&self) -> bool {
        let host = &self.built.host;
        self.members.iter().all(|it| it.state == VersionState::Served)
            && !host.paths.all().any(|rule| host.closes(rule))
    }

    fn listener(&self, kind: ListenerKind) -> Option<&'a Listener> {
        self.converter.before.table.first_listener(kind)
    }

    /// The name of the host that serves `name`, or any name under it if it is a wildcard.
    fn server_of(&self, name: &str) -> Option<&'a str> {
        Some(&self.listener(ListenerKind::Http)?.router()?.find(&name.replace('*', "_")).host.name)
    }

    /// The certificate that an Ingress has given to `name`.
    pub(super) fn certificate(&self, name: &str) -> Option<&'a Arc<CertifiedKey>> {
        self.listener(ListenerKind::Https)?.tls()?.certificates.entry(name)
    }

    /// Its own name, and the aliases that it has got.
    fn hostnames(&self) -> Vec<String> {
        let aliases = self.built.aliases.iter().flat_map(|(_, all)| all).map(Alias::reach);
        let aliases: BTreeSet<_> =
            aliases.filter(|it| it != self.name && self.server_of(it) == Some(self.name)).collect();
        [self.name.to_owned()].into_iter().chain(aliases).collect()
    }

    /// The name that `from-to-www-redirect` redirects to it.
    fn twin(&self) -> Option<String> {
        let twin = twin_of(self.built)
            .filter(|it| !self.converter.front_ends.ingress.hosts.contains_key(it));
        twin.map(|it| it.to_string())
    }

    fn all_names(&self) -> Vec<String> {
        self.hostnames().into_iter().chain(self.twin()).collect()
    }

    /// The name of an object for `hostname`, in the namespace of the oldest Ingress.
    pub(super) fn object_name(&self, hostname: &str) -> Name {
        Name::new(self.namespace_of(None), &name_of_host(hostname))
    }

    fn namespace_of(&self, owner: Option<&'a Prepared>) -> &'a str {
        owner.or(self.members.first().copied()).map_or("", |it| it.ingress.name.namespace())
    }

    pub(super) fn annotation(&self, ingress: &'a Prepared, name: &str) -> Option<&'a str> {
        self.converter.options.annotation(&ingress.ingress, name).filter(|it| !it.trim().is_empty())
    }

    /// The `server-snippet` that applies.
    pub(super) fn snippet(&self) -> Option<&'a str> {
        self.annotation(
            self.members.iter().find(|it| it.snippets.host.is_some())?,
            "server-snippet",
        )
    }

    /// The `app-root` that applies, which is that of the longest path.
    pub(super) fn app_root(&self) -> Option<&'a str> {
        let longest = |it: &&&Prepared| {
            Reverse(it.paths_of(self.name).iter().map(|path| path.text.len()).max())
        };
        let owner = self
            .members
            .iter()
            .filter(|it| it.host_overrides.app_root.is_some())
            .min_by_key(longest)?;
        self.annotation(owner, "app-root")
    }

    pub(super) fn redirects_to_https(&self, entry: &Entry<'_>) -> bool {
        let owner = entry.owner.filter(|_| !(entry.is_fallback && self.name.is_empty()));
        owner.is_some_and(|it| match it.policy.redirects.to_https {
            ToHttps::Never => false,
            ToHttps::WithCertificate => self.certificate(self.name).is_some(),
            ToHttps::Always => true,
        })
    }

    /// Fails if the host has something that no route can say.
    fn check(&self) -> Result<(), String> {
        let mut aliases = self.built.aliases.iter().flat_map(|(_, all)| all);
        let hostnames = self.hostnames();
        if shared_guards::demands(&self.members).next().is_some() {
            Err("it checks client certificates, which a Gateway does only for a whole port".into())
        } else if let Some(alias) = aliases.find(|it| it.is_open_ended()) {
            Err(format!("its alias {:?} is neither a name nor a wildcard", alias.text))
        } else if hostnames.len() > MAX_ITEMS {
            Err(format!("it has more than the {MAX_ITEMS} names that a route admits"))
        } else if self.snippet().is_some() && hostnames.iter().any(|it| is_wide(it)) {
            Err("it has a server-snippet, which a route can have only for names without a wildcard"
                .into())
        } else if self.dialect == Dialect::Portable {
            portable::check(&self.built.host)
        } else {
            Ok(())
        }
    }

    fn objects(&self) -> Result<Vec<Value>, String> {
        self.check()?;
        let mut entries = paths::entries(self.name, &self.built.host, &self.members)?;
        let mut objects = Vec::new();
        let parent = listeners::parent(self, &self.all_names(), &mut objects);
        let hostnames = self.hostnames();
        let variants = if self.dialect == Dialect::Portable {
            portable::adapt(self, &mut entries);
            let [plain, secure] =
                [false, true].map(|is_https| self.rules(&entries, is_https, &mut objects));
            let (plain, secure) = (plain?, secure?);
            if plain == secure {
                vec![(None, plain)]
            } else {
                vec![(Some("http"), plain), (Some("https"), secure)]
            }
        } else {
            vec![(None, self.rules(&entries, true, &mut objects)?)]
        };
        for (scheme, rules) in variants {
            objects.extend(routes(&parent, &hostnames, scheme, rules));
        }
        if let Some(twin) = self.twin() {
            let status = self.converter.config.values.http_redirect_code.as_u16();
            let rule = json!({"filters": [portable::redirect(json!({"hostname": self.name, "statusCode": status}))]});
            objects.extend(routes(
                &parent,
                &[twin],
                None,
                Rules::from([(self.namespace_of(None), vec![vec![rule]])]),
            ));
        }
        if self.built.passthrough.is_some() {
            let route = self.passthrough(&entries, &parent, &mut objects)?;
            objects.push(route);
        }
        Ok(objects)
    }

    /// What the rules refer to is added to `objects`. Only portable rules depend on `is_https`.
    fn rules(
        &self,
        entries: &[Entry<'a>],
        is_https: bool,
        objects: &mut Vec<Value>,
    ) -> Result<Rules<'a>, String> {
        let (mut rules, is_extended) = (Rules::new(), self.dialect == Dialect::Extended);
        if let Some(rule) = self.app_root().filter(|_| !is_extended).map(portable::app_root) {
            rules.entry(self.namespace_of(None)).or_default().push(vec![rule?]);
        }
        for entry in entries {
            let namespace = self.namespace_of(entry.owner);
            let (filters, forwards) = if is_extended {
                (extension::filters(self, entry, namespace, objects), true)
            } else {
                portable::filters(self, entry, is_https)?
            };
            let (path, mut group) = (entry.path.to_json()?, Vec::new());
            for branch in
                backends::branches(self.converter, self.name, entry, is_extended, objects)?
            {
                if forwards || branch.header.is_none() {
                    let matched =
                        sparse(json!({"path": path, "headers": Vec::from_iter(branch.header)}));
                    let backends = forwards.then_some(branch.backends);
                    group.push(sparse(
                        json!({"matches": [matched], "filters": filters, "backendRefs": backends}),
                    ));
                }
            }
            rules.entry(namespace).or_default().push(group);
        }
        Ok(rules)
    }

    fn passthrough(
        &self,
        entries: &[Entry<'a>],
        parent: &Parent,
        grants: &mut Vec<Value>,
    ) -> Result<Value, String> {
        let root = entries
            .iter()
            .find(|it| it.path == PathMatch::Prefix("/".into()))
            .and_then(|it| it.backend);
        let root = root.ok_or("its TLS passthrough has no backend for /")?;
        let name = root.service.sibling(&name_of_host(self.name));
        let backend = backends::reference(self.converter, root, name.namespace(), None, grants)?;
        Ok(passthrough(parent, &name, self.name, &backend))
    }
}
