//! Events, so that `kubectl describe` explains what became of an object.
//!
//! An Event's name is a digest of what it says. Whichever pod writes it, and however often it is
//! found again, the API server therefore keeps one.

use std::sync::Arc;
use std::time::Duration;

use hawsepipe_routing::backend::md5_hex;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::sync::watch;

use super::board::Board;
use super::{F5Status, State, Subject, call, has_code};
use crate::objects::{Definition, Kind, Object, ObjectRef};
use crate::{Finding, Severity};

const COMPONENT: &str = "nginx-ingress-controller";
/// The pause between the writes of two Events.
const WRITE_INTERVAL: Duration = Duration::from_millis(20);
const RETRY: Duration = Duration::from_secs(5);
/// One object cannot flood the cluster with more Warnings.
const MAX_PER_OBJECT: usize = 25;

pub(super) async fn keep_up(
    client: Client,
    board: Arc<Board>,
    mut leading: Option<watch::Receiver<Option<bool>>>,
) {
    loop {
        if let Some(leading) = &mut leading
            && leading.wait_for(|leads| *leads == Some(true)).await.is_err()
        {
            return;
        }
        let Some((object, events)) = board.take_events(due) else {
            board.has_events.notified().await;
            continue;
        };
        let api = Api::<Event>::namespaced(client.clone(), object.name.namespace());
        for (key, event) in events {
            match call(api.create(&PostParams::default(), &event)).await {
                // These codes mean that the Event exists already, or will never be accepted.
                Err(error) if ![403, 404, 409, 422].iter().any(|&code| has_code(&error, code)) => {
                    tracing::debug!("cannot write an Event: {error}");
                    board.retry_events(object);
                    tokio::time::sleep(RETRY).await;
                    break;
                }
                _ => board.note_written(&object, key),
            }
            tokio::time::sleep(WRITE_INTERVAL).await;
        }
        // After a change of the settings, many objects in a row may have nothing new to say.
        tokio::task::coop::consume_budget().await;
    }
}

/// What an Event says.
#[derive(Clone, Copy, Hash)]
enum Content<'a> {
    Finding(&'a Finding),
    /// The object is at this version.
    Version(Option<&'a str>),
    /// What F5's front end says of the object, at this version or generation.
    F5(&'a F5Status, Option<&'a str>),
}

/// An object's Events that are not yet written, Warnings first. Forgets those that no longer hold.
fn due(object: &ObjectRef, subject: &Subject, written: &mut Vec<u64>) -> Vec<(u64, Event)> {
    let (uid, version) = match &subject.object {
        Object::Ingress(it) => (it.uid.as_deref(), it.version.0.as_deref()),
        Object::ConfigMap(it) => (it.uid.as_deref(), it.version.0.as_deref()),
        Object::Resource(it) => (it.meta().uid.as_deref(), None),
        _ => return Vec::new(),
    };
    let warnings = subject.findings.iter().take(MAX_PER_OBJECT).map(Content::Finding);
    let (earlier, mut due) = (std::mem::take(written), Vec::new());
    let generation = if let Object::Resource(it) = &subject.object {
        Some(it.meta().generation.to_string())
    } else {
        None
    };
    let synced = match &subject.f5 {
        Some(status) => Some(Content::F5(status, version.or(generation.as_deref()))),
        None => (!subject.is_foreign).then_some(Content::Version(version)),
    };
    for content in warnings.chain(synced) {
        let key = std::hash::BuildHasher::hash_one(
            &foldhash::quality::FixedState::default(),
            (uid, content),
        );
        if earlier.contains(&key) {
            written.push(key);
        } else {
            due.push((key, event(object, uid, content, earlier.is_empty())));
        }
    }
    due
}

fn event(object: &ObjectRef, uid: Option<&str>, content: Content<'_>, is_first: bool) -> Event {
    let (is_config_map, name) = (object.kind == Kind::ConfigMap, &object.name);
    let (kind, reason, message) = match content {
        Content::Finding(finding) => {
            let reason = match finding.severity {
                Severity::Rejected => "Rejected",
                Severity::Closed if object.kind.is_custom() => "Closed",
                Severity::Closed => "AnnotationParsingFailed",
                Severity::Warning | Severity::Note => {
                    finding.cause.code().map_or("NotHonoured", |code| code.event)
                }
            };
            ("Warning", reason, finding.without_object())
        }
        Content::F5(status, _) => (
            if status.state == State::Valid { "Normal" } else { "Warning" },
            status.reason,
            status.message.clone(),
        ),
        Content::Version(_) if is_config_map => {
            ("Normal", if is_first { "CREATE" } else { "UPDATE" }, format!("ConfigMap {name}"))
        }
        Content::Version(_) => ("Normal", "Sync", "Scheduled for sync".to_owned()),
    };
    let version = if let Content::Version(version) | Content::F5(_, version) = content {
        version
    } else {
        None
    };
    let digest = md5_hex(&format!("{uid:?} {version:?} {message}"));
    let (namespace, now) = (Some(name.namespace().to_owned()), Some(Time(Timestamp::now())));
    let stem = name.name().get(..200).unwrap_or(name.name()).trim_end_matches(['.', '-']);
    Event {
        metadata: ObjectMeta {
            name: Some(format!("{stem}.{digest}")),
            namespace: namespace.clone(),
            ..ObjectMeta::default()
        },
        involved_object: ObjectReference {
            api_version: Some(match Definition::of(object.kind) {
                Some(definition) => definition.api_version(),
                None if is_config_map => "v1".into(),
                None => "networking.k8s.io/v1".into(),
            }),
            kind: Some(object.kind.name().into()),
            name: Some(name.name().to_owned()),
            namespace,
            uid: uid.map(str::to_owned),
            ..ObjectReference::default()
        },
        type_: Some(kind.into()),
        reason: Some(reason.into()),
        message: Some(message),
        source: Some(EventSource { component: Some(COMPONENT.into()), host: None }),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..Event::default()
    }
}
