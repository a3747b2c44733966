//! Running a list of response filters.

mod compression;
mod cookie_flags;
mod edits;
mod grpc_status;
mod gunzip;
mod pacing;
mod replacing;
mod substitutions;

use std::mem;

use hawsepipe_routing::filters::ResponseFilter;
use http::Response;
use http::header::STRICT_TRANSPORT_SECURITY;
use http::response::Parts;

use self::pacing::Pace;
use super::cors;
use crate::backend::Content;
use crate::exchange::Exchange;
use crate::headers;

/// A response while its filters run.
pub(crate) struct Filtered {
    pub(crate) head: Parts,
    content: Content,
    /// The proxy made it, and not a backend.
    pub(crate) is_own: bool,
    /// Its rate is limited last, so that the limit counts the bytes that are really sent.
    pace: Option<Pace>,
}

impl Filtered {
    pub(crate) fn new(response: Response<Content>, is_own: bool) -> Self {
        let (head, content) = response.into_parts();
        Self { head, content, is_own, pace: None }
    }

    /// Runs `filters` in order.
    pub(crate) fn run(&mut self, filters: &[ResponseFilter], exchange: &mut Exchange) {
        for filter in filters {
            let Self { head, content, is_own, pace } = self;
            match filter {
                ResponseFilter::Pace(pacing) => {
                    *pace = Pace::of(pacing, head);
                    if let Some(pace) = pace {
                        *content = pace.read_ahead(exchange, mem::take(content));
                    }
                }
                ResponseFilter::Substitute(changes) => {
                    substitutions::apply(exchange, changes, &mut head.headers);
                }
                ResponseFilter::CookieFlags(all) => {
                    cookie_flags::apply(exchange, all, &mut head.headers);
                }
                ResponseFilter::Hide(names) | ResponseFilter::Ignore(names) => {
                    headers::remove_where(&mut head.headers, |name| names.contains(name));
                }
                ResponseFilter::Hsts(value) => {
                    if exchange.connection.tls().is_some() {
                        head.headers.insert(STRICT_TRANSPORT_SECURITY, value.clone());
                    }
                }
                ResponseFilter::SetHeaders(all) => edits::set(exchange, all, &mut head.headers),
                ResponseFilter::SetFixedHeaders(all) => {
                    for (name, value) in all.iter() {
                        _ = head.headers.try_insert(name, value.clone());
                    }
                }
                ResponseFilter::Cors(cors) => cors::set_headers(exchange, cors, &mut head.headers),
                ResponseFilter::Edit(edits) => edits::edit(exchange, edits, head),
                ResponseFilter::EditAsBranch => {
                    if let Some(branch) = exchange.branch() {
                        edits::edit(exchange, branch, head);
                    }
                }
                ResponseFilter::Add(edits) => edits::add(exchange, edits, *is_own, head),
                ResponseFilter::Replace(texts) => {
                    *content = replacing::apply(exchange, texts, head, mem::take(content));
                }
                ResponseFilter::CorsPolicy(policy) => {
                    cors::apply_policy(exchange, policy, &mut head.headers);
                }
                ResponseFilter::ModifyHeaders(modifier) => modifier.apply(&mut head.headers),
                ResponseFilter::PerBackend(lists) => {
                    if let Some(list) =
                        exchange.decisions.backend.and_then(|it| lists.get(it.position))
                    {
                        self.run(list, exchange);
                    }
                }
                ResponseFilter::Gunzip => {
                    *content = gunzip::apply(exchange, head, mem::take(content));
                }
                ResponseFilter::GrpcStatus(exceptions) => {
                    if *is_own && headers::is_grpc(&exchange.head.headers) {
                        grpc_status::apply(exchange, exceptions, head, content);
                    }
                }
                ResponseFilter::Compress { ways, spares_grpc } => {
                    if !(*spares_grpc && headers::is_grpc(&head.headers)) {
                        *content = compression::apply(exchange, ways, head, mem::take(content));
                    }
                }
            }
        }
    }

    pub(crate) fn finish(self, exchange: &mut Exchange) -> Response<Content> {
        let content = match self.pace {
            Some(pace) => pace.limit_rate(exchange, self.content),
            None => self.content,
        };
        Response::from_parts(self.head, content)
    }
}
