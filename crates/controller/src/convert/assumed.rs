//! Stand-ins for the Services, Secrets and ConfigMaps that are not in the input, or not readable.
//!
//! Without them a guarded route is closed and a backend is invalid, and there would be nothing to
//! compare. They are never written out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::ConvertError;
use super::f5::references;
use super::manifests::metadata;
use crate::finding::listed;
use crate::frontend::FrontEnds;
use crate::inspect::audit::Snapshot;
use crate::objects::certificate::NoDefaultCertificate;
use crate::objects::{
    Changes, ConfigMap, Event, Ingress, Kind, Name, Object, Objects, PortRef, ServicePortRef,
    Version,
};
use crate::sources::manifest;

/// The snapshot's objects with the audit's settings and the stand-ins, and notes on the latter.
pub(super) fn complete(
    snapshot: &Snapshot,
    FrontEnds { ingress: audited, f5: of_f5, .. }: &FrontEnds,
) -> Result<(Objects, Vec<String>), ConvertError> {
    let is_unknown =
        |kind, name: &Name| !snapshot.has(kind, name) && snapshot.may_exist(kind, name);
    let ingresses = || audited.ingresses.values().map(|entry| &*entry.latest);
    let mut stand_ins = BTreeMap::new();
    let backends = ingresses().flat_map(backends).chain(references::backends(of_f5));
    for (name, ports) in ports(backends).into_iter().filter(|(it, _)| is_unknown(Kind::Service, it))
    {
        let ports: Vec<_> =
            ports.iter().map(|port| json!({"name": format!("p{port}"), "port": port})).collect();
        stand_ins.insert((Kind::Service, name.clone()), json!({"spec": {"ports": ports}}));
    }
    let mut hosts = certificate_hosts(ingresses());
    for (kind, name) in audited.absent().into_iter().filter(|(kind, name)| is_unknown(*kind, name))
    {
        let content = if kind == Kind::Secret {
            secret("Opaque", hosts.remove(&name).unwrap_or_default())?
        } else {
            json!({})
        };
        stand_ins.insert((kind, name), content);
    }

    for (name, (kind, hosts)) in references::secrets(of_f5, &audited.options) {
        if is_unknown(Kind::Secret, &name) {
            stand_ins.insert((Kind::Secret, name), secret(kind, hosts)?);
        }
    }

    let mut objects = snapshot.objects.clone();
    let mut insert =
        |name, object| objects.apply(Event::Apply(name, object), &mut Changes::default());
    let mut assumed = BTreeMap::<_, Vec<_>>::new();
    for ((kind, name), mut content) in stand_ins {
        if let Some(fields) = content.as_object_mut() {
            fields.extend([
                ("kind".into(), kind.name().into()),
                ("metadata".into(), metadata(&name)),
            ]);
        }
        // One whose name is not valid stays absent.
        for (name, object) in manifest::parse(content.to_string().as_bytes()).unwrap_or_default() {
            assumed.entry(kind).or_default().push(name.to_string());
            insert(name, object);
        }
    }
    if let Some((name, config)) = audited.options.settings.clone().zip(audited.config.as_ref()) {
        let data = config.data.clone();
        let map =
            ConfigMap { uid: None, version: Version(None), data, annotations: BTreeMap::new() };
        insert(name, Object::ConfigMap(Arc::new(map)));
    }
    let note = |(kind, names): (Kind, Vec<String>)| {
        format!(
            "These {}s were not read, and are assumed to exist and fit: {}.",
            kind.name(),
            listed(&names)
        )
    };
    Ok((objects, assumed.into_iter().map(note).collect()))
}

/// The ports of each Service that are named by their numbers.
fn ports<'a>(
    backends: impl Iterator<Item = &'a ServicePortRef>,
) -> BTreeMap<&'a Name, BTreeSet<u16>> {
    let mut all = BTreeMap::<_, BTreeSet<_>>::new();
    for backend in backends {
        if let PortRef::Number(number) = backend.port {
            all.entry(&backend.service).or_default().insert(number);
        }
    }
    all
}

fn backends(ingress: &Ingress) -> impl Iterator<Item = &ServicePortRef> {
    let paths = ingress.rules.iter().flat_map(|rule| &rule.paths);
    paths.filter_map(|path| path.backend.as_ref()).chain(ingress.default_service())
}

/// The hosts that each TLS Secret is meant for.
fn certificate_hosts<'a>(
    ingresses: impl Iterator<Item = &'a Ingress>,
) -> BTreeMap<&'a Name, Vec<String>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for ingress in ingresses {
        for item in &ingress.tls {
            let Some(secret) = &item.secret else { continue };
            let of_rules = ingress.rules.iter().filter(|_| item.hosts.is_empty());
            let hosts =
                item.hosts.iter().cloned().chain(of_rules.map(|rule| rule.host.to_string()));
            all.entry(secret)
                .or_default()
                .extend(hosts.filter(|it| !it.is_empty() && it.is_ascii()));
        }
    }
    all
}

/// A Secret of type `kind` that can serve as a key pair for `hosts`, as a CA, as a file of users, as a
/// set of JWKs and as a list of API keys.
fn secret(kind: &str, hosts: Vec<String>) -> Result<Value, NoDefaultCertificate> {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    let certificate = rcgen::CertificateParams::new(hosts)?.self_signed(&key)?.pem();
    Ok(json!({"type": kind, "stringData": {
        "tls.crt": certificate,
        "tls.key": key.serialize_pem(),
        "ca.crt": certificate,
        "auth": "nobody:{SHA}",
        "htpasswd": "nobody:{SHA}",
        "jwk": json!({"keys": [{"kty": "oct", "k": "A".repeat(86)}]}).to_string(),
    }}))
}
