//! The objects that a VirtualServer asks for: cert-manager's Certificate and ExternalDNS's DNSEndpoint.
//! The VirtualServer owns them, so they are deleted with it.

use std::any::Any;

use kube::Client;
use kube::api::PostParams;
use kube::core::Request;
use serde_json::{Value, json};

use super::{call, get};
use crate::objects::f5::{CertManager, ExternalDns, GROUP, VirtualServerSpec, secret_name};
use crate::objects::{AnyResource, Meta, Resource, StatusEntry};

/// The `apiVersion`, kind and plural of each.
type Class = (&'static str, &'static str, &'static str);
const CERTIFICATE: Class = ("cert-manager.io/v1", "Certificate", "certificates");
const DNS_ENDPOINT: Class = ("externaldns.nginx.org/v1", "DNSEndpoint", "dnsendpoints");

pub(super) async fn keep(
    client: &Client,
    resource: &dyn AnyResource,
    addresses: &[StatusEntry],
) -> kube::Result<()> {
    let Some(Resource::<VirtualServerSpec> { meta, spec }) = (resource as &dyn Any).downcast_ref()
    else {
        return Ok(());
    };
    if let Some((secret, asked)) =
        spec.tls.as_ref().and_then(|tls| Some((&tls.secret, tls.cert_manager.as_ref()?)))
    {
        // The Secret may be written as NAMESPACE/NAME, and a Certificate takes only the name.
        let secret = secret_name(&meta.object.name, secret);
        let annotations = asked
            .issue_temp_cert
            .then(|| json!({"cert-manager.io/issue-temporary-certificate": "true"}));
        ensure(
            client,
            meta,
            CERTIFICATE,
            secret.name(),
            certificate(&spec.host, secret.name(), asked),
            annotations,
        )
        .await?;
    }
    if spec.external_dns.enable && !addresses.is_empty() {
        ensure(
            client,
            meta,
            DNS_ENDPOINT,
            meta.object.name.name(),
            record(&spec.host, &spec.external_dns, addresses),
            None,
        )
        .await?;
    }
    Ok(())
}

/// An object of those `fields` that are not empty.
fn given<const N: usize>(fields: [(&str, Value); N]) -> Value {
    let is_empty = |value: &Value| [json!(""), json!(0), json!([]), json!({})].contains(value);
    fields.into_iter().filter(|(_, value)| !is_empty(value)).collect()
}

fn certificate(host: &str, secret: &str, asked: &CertManager) -> Value {
    let (name, kind) = match (&*asked.cluster_issuer, &*asked.issuer_kind) {
        ("", "") => (&*asked.issuer, "Issuer"),
        ("", kind) => (&*asked.issuer, kind),
        (name, _) => (name, "ClusterIssuer"),
    };
    let usages =
        if asked.usages.is_empty() { "digital signature,key encipherment" } else { &asked.usages };
    given([
        ("dnsNames", json!([host])),
        ("secretName", json!(secret)),
        (
            "issuerRef",
            given([
                ("name", json!(name)),
                ("kind", json!(kind)),
                ("group", json!(asked.issuer_group)),
            ]),
        ),
        ("usages", usages.split(',').map(str::trim).collect()),
        ("commonName", json!(asked.common_name)),
        ("duration", json!(asked.duration)),
        ("renewBefore", json!(asked.renew_before)),
    ])
}

/// The record has those of `addresses` that are of the first one's type.
fn record(host: &str, asked: &ExternalDns, addresses: &[StatusEntry]) -> Value {
    let kind_of = |it: &StatusEntry| {
        it.ip.as_ref().map_or("CNAME", |ip| if ip.contains(':') { "AAAA" } else { "A" })
    };
    let kind = addresses.first().map(kind_of);
    let targets = addresses
        .iter()
        .filter(|it| Some(kind_of(it)) == kind)
        .map(|it| it.ip.clone().or(it.hostname.clone()));
    json!({"endpoints": [given([
        ("dnsName", json!(host)),
        ("targets", targets.collect()),
        ("recordType", if asked.record_type.is_empty() { json!(kind) } else { json!(asked.record_type) }),
        ("recordTTL", json!(asked.record_ttl)),
        ("labels", json!(asked.labels)),
        ("providerSpecific", json!(asked.provider_specific)),
    ])]})
}

/// Creates the object, or updates it if `owner` owns it.
async fn ensure(
    client: &Client,
    owner: &Meta,
    class: Class,
    name: &str,
    spec: Value,
    annotations: Option<Value>,
) -> kube::Result<()> {
    let ((version, kind, plural), own) = (class, &owner.object.name);
    let requests = Request::new(format!("/apis/{version}/namespaces/{}/{plural}", own.namespace()));
    let request = if let Some(mut found) = get(client, &requests, name).await? {
        let is_ours = found.pointer("/metadata/ownerReferences/0/uid").and_then(Value::as_str)
            == owner.uid.as_deref();
        let Some(theirs) = found.get_mut("spec").filter(|theirs| is_ours && **theirs != spec)
        else {
            return Ok(());
        };
        *theirs = spec;
        requests.replace(name, &PostParams::default(), found.to_string().into())
    } else {
        let reference = json!({
            "apiVersion": format!("{GROUP}/v1"), "kind": "VirtualServer", "name": own.name(), "uid": owner.uid, "controller": true,
        });
        let metadata =
            json!({"name": name, "annotations": annotations, "ownerReferences": [reference]});
        let object =
            json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec});
        requests.create(&PostParams::default(), object.to_string().into())
    };
    call(client.request_text(request.map_err(kube::Error::BuildRequest)?)).await.map(drop)
}
