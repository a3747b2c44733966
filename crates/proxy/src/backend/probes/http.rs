//! HTTP and gRPC probes. Each has a connection of its own, so that it also shows whether the
//! endpoint accepts one.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use hawsepipe_routing::backend::{ActiveCheck, Probe};
use hawsepipe_routing::fields;
use hawsepipe_routing::table::Pooling;
use http::header::{CONNECTION, CONTENT_TYPE, HOST, TE, USER_AGENT};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, Request, Response, Uri, Version};
use http_body_util::{BodyExt, Limited};
use prost::Message;

use super::{MAX_ANSWER, Miss};
use crate::backend::attempt::{self, Attempt, AttemptOptions};
use crate::backend::{Client, Content, Destination};
use crate::body::{Payload, Upload, grpc};
use crate::headers::is_hop_by_hop;
use crate::spelling::Case;
use crate::tls::backend::Tls;

const NO_POOLING: Pooling =
    Pooling { max_idle: 0, max_requests: 1, max_age: Duration::ZERO, idle_timeout: Duration::ZERO };
const CHECK_METHOD: &str = "/grpc.health.v1.Health/Check";
const SERVING: i32 = 1;

#[derive(Message)]
struct HealthCheckRequest {
    #[prost(string, tag = "1")]
    service: String,
}

#[derive(Message)]
struct HealthCheckResponse {
    #[prost(int32, tag = "1")]
    status: i32,
}

pub(super) async fn probe(
    client: &Client,
    address: SocketAddr,
    check: &ActiveCheck,
    headroom: u32,
) -> Result<(), Miss> {
    let request = request(address, check).await;
    let request = request.ok_or_else(|| Miss::Unexpected("its Host is not valid".into()))?;
    let tls = check.tls.as_ref().map(|tls| match &tls.profile {
        Some(profile) => Tls::of(profile, tls.server_name.as_bytes()),
        None => Tls::named(&tls.server_name),
    });
    let options = AttemptOptions {
        client,
        destination: &Destination { address, tls, http2: request.version() == Version::HTTP_2 },
        timeouts: check.timeouts,
        pooling: &NO_POOLING,
        may_reuse: false,
        headroom,
        case: &Case::Capitalised,
    };
    let response =
        attempt::make(options, request, &mut Attempt::new(address, Instant::now())).await?;
    match &check.probe {
        Probe::Http { statuses, .. } if statuses.contains(response.status()) => Ok(()),
        Probe::Grpc { passing_status, .. } if response.status().is_success() => {
            judge_call(response, *passing_status).await.map_err(Miss::Unexpected)
        }
        _ => Err(Miss::Unexpected(format!("it answered {}", response.status()))),
    }
}

async fn request(address: SocketAddr, check: &ActiveCheck) -> Option<Request<Upload>> {
    let text = HeaderValue::from_static;
    let mut headers = HeaderMap::from_iter([(USER_AGENT, text("hawsepipe-health-check"))]);
    let (target, host, more, is_http2, payload) = match &check.probe {
        Probe::Http { target, host, headers, is_http2, .. } => {
            (target.clone(), host, headers, *is_http2, Payload::default())
        }
        Probe::Grpc { service, host, headers: more, .. } => {
            headers.extend([(CONTENT_TYPE, text("application/grpc")), (TE, text("trailers"))]);
            let message = HealthCheckRequest { service: service.to_string() };
            let payload = Payload::of(&grpc::encode(&message)?).await;
            (PathAndQuery::from_static(CHECK_METHOD), host, more, true, payload)
        }
        Probe::Tcp(_) | Probe::Udp(_) => return None,
    };
    let host = host.as_ref().map_or_else(|| address.to_string(), ToString::to_string);
    headers.insert(HOST, host.try_into().ok()?);
    for (name, value) in more {
        if !is_hop_by_hop(name.as_str()) && fields::has_room(&headers) {
            headers.insert(name, value.clone());
        }
    }
    let mut request = Request::new(Upload::of(&payload));
    *request.method_mut() = if payload.is_present() { Method::POST } else { Method::GET };
    if is_http2 {
        let uri = Uri::builder().scheme(if check.tls.is_some() { "https" } else { "http" });
        let uri = uri.authority(headers.remove(HOST)?.as_bytes()).path_and_query(target);
        (*request.uri_mut(), *request.version_mut()) = (uri.build().ok()?, Version::HTTP_2);
    } else {
        headers.insert(CONNECTION, text("close"));
        *request.uri_mut() = target.into();
    }
    *request.headers_mut() = headers;
    Some(request)
}

async fn judge_call(
    response: Response<Content>,
    passing_status: Option<u32>,
) -> Result<(), String> {
    let (head, body) = response.into_parts();
    let body = Limited::new(body, MAX_ANSWER).collect().await.map_err(|error| error.to_string())?;
    // A call that fails at once has its status in the head.
    let status = body.trailers().unwrap_or(&head.headers).get("grpc-status");
    match status.and_then(|status| status.to_str().ok()?.parse().ok()) {
        None => Err("its answer has no gRPC status".into()),
        Some(0) => {
            let message = grpc::decode::<HealthCheckResponse>(&body.to_bytes());
            let is_serving = message.is_some_and(|message| message.status == SERVING);
            is_serving.then_some(()).ok_or_else(|| "it does not answer SERVING".into())
        }
        status if status == passing_status => Ok(()),
        Some(status) => Err(format!("it answered the gRPC status {status}")),
    }
}
