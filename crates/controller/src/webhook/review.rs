//! Reading an `AdmissionReview`, and answering it.

use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use k8s_openapi::api::networking::v1::Ingress;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::frontend::ingress::review::Verdict;
use crate::inspect::queries::QuerySender;
use crate::objects::{Lean, Object, Reduce};

/// The API server waits no longer than this for a response.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REVIEW_BYTES: usize = 9 << 20;
/// Two bytes of JSON can take hundreds in memory, so its brackets and commas are limited too. Two
/// versions of the largest Ingress that is served have fewer.
const MAX_VALUES: usize = 200_000;
/// The memory budget for the bodies of all reviews in progress.
pub(super) const MAX_BUFFERED_BYTES: usize = 4 * MAX_REVIEW_BYTES;
/// The API server cuts warnings off at about this many.
const MAX_MESSAGES: usize = 16;

#[derive(Deserialize)]
struct Review<T> {
    request: T,
}

#[derive(Deserialize)]
struct Envelope {
    uid: String,
    kind: Kind,
    namespace: Option<String>,
}

#[derive(Deserialize)]
struct Kind {
    kind: String,
}

#[derive(Deserialize)]
struct Content {
    object: Option<Lean>,
}

pub(super) async fn answer(
    request: Request<Incoming>,
    queries: &QuerySender,
    budget: &Semaphore,
) -> Response<Full<Bytes>> {
    let outcome =
        tokio::time::timeout(TIMEOUT, validate(request.into_body(), queries, budget)).await;
    let (status, kind, body) = match outcome.unwrap_or(Err(StatusCode::REQUEST_TIMEOUT)) {
        Ok(review) => (StatusCode::OK, "application/json", review),
        Err(status) => (status, "text/plain", format!("{status}\n")),
    };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}

async fn validate(
    body: Incoming,
    queries: &QuerySender,
    budget: &Semaphore,
) -> Result<String, StatusCode> {
    let (bytes, _permit) = read(body, budget).await?;
    if bytes.iter().filter(|byte| b"{[,".contains(byte)).count() > MAX_VALUES {
        return Err(StatusCode::PAYLOAD_TOO_LARGE);
    }
    let Review { request: Envelope { uid, kind, namespace } } =
        serde_json::from_slice(&bytes).or(Err(StatusCode::BAD_REQUEST))?;
    if kind.kind != "Ingress" {
        return Err(StatusCode::INTERNAL_SERVER_ERROR);
    }
    let Review { request: Content { object } } =
        serde_json::from_slice(&bytes).or(Err(StatusCode::BAD_REQUEST))?;
    let object =
        object.map(Lean::decode::<Ingress>).transpose().or(Err(StatusCode::BAD_REQUEST))?;
    let mut verdict = Verdict::default();
    if let Some(mut ingress) =
        object.filter(|ingress| ingress.metadata.deletion_timestamp.is_none())
    {
        ingress.metadata.namespace = ingress.metadata.namespace.or(namespace);
        if let (_, Object::Ingress(ingress)) = ingress.into_entry() {
            verdict = queries
                .review(ingress, bytes.len())
                .await
                .ok_or(StatusCode::SERVICE_UNAVAILABLE)?;
        }
    }
    let Verdict { mut refusals, mut warnings } = verdict;
    refusals.truncate(MAX_MESSAGES);
    warnings.truncate(MAX_MESSAGES);
    let mut response = serde_json::Map::from_iter([
        ("uid".into(), uid.into()),
        ("allowed".into(), refusals.is_empty().into()),
    ]);
    if !warnings.is_empty() {
        response.insert("warnings".into(), warnings.into());
    }
    if !refusals.is_empty() {
        let status = json!({"status": "Failure", "code": 400, "reason": "BadRequest", "message": refusals.join("\n")});
        response.insert("status".into(), status);
    }
    Ok(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}).to_string())
}

/// Takes from `budget` as bytes arrive, so a caller that sends nothing holds none of it.
async fn read(
    mut body: Incoming,
    budget: &Semaphore,
) -> Result<(Vec<u8>, SemaphorePermit<'_>), StatusCode> {
    let take = |count: usize| {
        budget
            .try_acquire_many(count.try_into().unwrap_or(u32::MAX))
            .or(Err(StatusCode::SERVICE_UNAVAILABLE))
    };
    let (mut bytes, mut permit) = (Vec::new(), take(0)?);
    while let Some(frame) = body.frame().await {
        let data = frame.or(Err(StatusCode::BAD_REQUEST))?.into_data().unwrap_or_default();
        if bytes.len() + data.len() >= MAX_REVIEW_BYTES {
            return Err(StatusCode::PAYLOAD_TOO_LARGE);
        }
        permit.merge(take(data.len())?);
        bytes.extend_from_slice(&data);
    }
    Ok((bytes, permit))
}
