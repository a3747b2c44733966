//! The interface between a client's protocol and the pipeline.
//!
//! A protocol hands over a head and a [`ClientBody`], and gets a head and a [`Content`] back. All
//! else that is particular to it, such as framing, keep-alive and upgrades, stays on its side.

use std::pin::Pin;
use std::rc::Rc;
use std::time::Instant;

use hawsepipe_routing::fields;
use http::{StatusCode, Version, request, response};
use hyper::ext::ReasonPhrase;

use super::activity::Activity;
use crate::backend::Content;
use crate::body::{ClientBody, Inbound};
use crate::exchange::Exchange;
use crate::pipeline;
use crate::repair::Original;
use crate::spelling::Spelling;
use crate::system::tasks;

/// `HTTP/1.1 200 `, a line end, and the `Date` line that hyper adds.
const HEAD_EXTRA: usize = 13 + 2 + 37;

/// Makes the protocol close the connection, or reset the stream.
#[derive(Debug, thiserror::Error)]
#[error("the request gets no response")]
pub(super) struct HungUp;

/// What HTTP/1 knows of a head beyond its parsed form.
#[derive(Default)]
pub(super) struct Received {
    /// Present if the parsed head is not the one that the client sent.
    pub(super) original: Option<Box<Original>>,
    pub(super) spelling: Option<Rc<Spelling>>,
}

/// A request in progress. It is logged when this is dropped, so one whose client leaves is too.
pub(super) struct InFlight {
    pub(super) exchange: Box<Exchange>,
    pub(super) activity: Rc<Activity>,
}

/// Serves a request, which counts as in progress from this call on. `respond` turns the response
/// into the protocol's own, and keeps the [`InFlight`] until that has been sent.
pub(super) fn serve<T, F>(
    activity: &Rc<Activity>,
    head: request::Parts,
    received: Received,
    body: Option<ClientBody>,
    respond: F,
) -> Pin<Box<impl Future<Output = Result<T, HungUp>> + use<T, F>>>
where
    F: FnOnce(InFlight, response::Parts, Content) -> T,
{
    let is_pipelined = head.version < Version::HTTP_2 && activity.is_head_early();
    let admission =
        pipeline::admit(&activity.connection, head, received.original, activity.head_started());
    let admission = admission.map(|(mut exchange, admitted)| {
        (exchange.record.is_pipelined, exchange.spelling) = (is_pipelined, received.spelling);

        activity.begin_request();
        (InFlight { exchange, activity: Rc::clone(activity) }, admitted)
    });
    Box::pin(async move {
        let (mut request, admitted) = admission.ok_or(HungUp)?;
        let mut body = Inbound::new(body);
        let response = pipeline::serve(&mut request.exchange, admitted, &mut body).await;
        let (mut head, content) = response.ok_or(HungUp)?.into_parts();
        if request.activity.limits().http3 {
            super::http3::advertise(&request.exchange, &mut head.headers);
        }
        Ok(respond(request, head, content))
    })
}

impl InFlight {
    /// Notes the size of the response's head, once the protocol has finished it.
    pub(super) fn record_head(&mut self, head: &response::Parts) {
        let exchange = &mut *self.exchange;
        let has_metrics = exchange.connection.worker.shared.options.metrics.is_some();
        if has_metrics || exchange.settings().access_log.is_some() {
            let own = exchange.record.reason.and_then(|_| head.extensions.get::<ReasonPhrase>());
            let usual = head.status.canonical_reason().unwrap_or_default().as_bytes();
            let reason = own.map_or(usual, ReasonPhrase::as_bytes);
            exchange.record.response_head_length =
                HEAD_EXTRA + reason.len() + fields::wire_length(&head.headers);
        }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        let (now, record) = (Instant::now(), &mut self.exchange.record);
        self.activity.end_request(now);
        // A stream that is reset during its body shows as a 400 of the proxy's own.
        let was_answered = record.status.is_some_and(|status| status != StatusCode::BAD_REQUEST)
            || record.attempts.last.as_ref().is_some_and(|last| last.answered.is_some());
        self.activity.budget.note_request(was_answered, || now - record.started);
        if std::thread::panicking() {
            record.status.get_or_insert(StatusCode::INTERNAL_SERVER_ERROR);
        }
        tasks::contain(|| self.exchange.report(now));
    }
}
