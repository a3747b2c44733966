//! Reading a cluster's custom resources once, for an audit. A cluster may lack any of their kinds.

use kube::Client;
use kube::api::ListParams;

use super::collection::Keep;
use super::optional::{AnyKind, Labels};
use super::survey::{SurveyError, pages};
use crate::Options;
use crate::inspect::audit::Snapshot;
use crate::objects::{Definition, Kind, Name};

/// The outcome of listing a kind.
#[derive(PartialEq)]
enum Listing {
    Read,
    Absent,
    Forbidden,
}

pub(super) async fn read(
    client: &Client,
    options: &Options,
    snapshot: &mut Snapshot,
) -> Result<(), SurveyError> {
    let (mut groups, mut forbidden) = (foldhash::HashMap::default(), Vec::new());
    for definition in Definition::all() {
        // RBAC refuses a list before the API server notices that the kind does not exist.
        if !groups.contains_key(definition.group) {
            groups.insert(definition.group, has_group(client, definition.group).await?);
        }
        for version in
            definition.versions.iter().filter(|_| groups.get(definition.group) == Some(&true))
        {
            let path = definition.path(version, options.namespace.as_deref());
            match list::<AnyKind>(client, &path, definition.plural, snapshot).await? {
                Listing::Absent => continue,
                Listing::Forbidden => forbidden.push((definition.kind, definition.plural)),
                Listing::Read => {}
            }
            break;
        }
    }
    if snapshot.objects.names(Kind::Gateway).next().is_some()
        && list::<Labels>(client, "/api/v1/namespaces", "namespaces", snapshot).await?
            == Listing::Forbidden
    {
        forbidden.push((Kind::NamespaceLabels, "namespaces"));
    }
    let (kinds, plurals): (Vec<_>, Vec<_>) = forbidden.into_iter().unzip();
    if !plurals.is_empty() {
        snapshot.notes.push(format!(
            "Listing {} is forbidden, so those are not checked.",
            plurals.join(", ")
        ));
    }
    if kinds.contains(&Kind::GatewayClass) {
        snapshot.assume_usual_class(options);
    }
    snapshot.partial_kinds.extend(kinds);
    Ok(())
}

async fn has_group(client: &Client, group: &str) -> Result<bool, SurveyError> {
    let request = http::Request::get(format!("/apis/{group}")).body(Vec::new());
    let answer = async { client.request_text(request.map_err(kube::Error::HttpError)?).await };
    match answer.await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(false),
        Err(kube::Error::Api(status)) if status.code == 403 => Ok(true),
        outcome => {
            outcome.map(|_| true).map_err(|error| SurveyError::Api(group.to_owned(), error.into()))
        }
    }
}

async fn list<K: Keep>(
    client: &Client,
    path: &str,
    plural: &str,
    snapshot: &mut Snapshot,
) -> Result<Listing, SurveyError> {
    let all = ListParams::default();
    let listed = pages(client, path, &all, |object| {
        let name = Name::new(object.metadata("namespace"), object.metadata("name"));
        if let Some(object) = K::keep(object, &name) {
            snapshot.insert(name, object);
        }
    });
    match listed.await {
        Ok(()) => Ok(Listing::Read),
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(Listing::Absent),
        Err(kube::Error::Api(status)) if status.code == 403 => Ok(Listing::Forbidden),
        Err(error) => Err(SurveyError::Api(plural.to_owned(), error.into())),
    }
}
