//! Choosing among a rule's backends, and what happens if the chosen one has no endpoints.

use std::borrow::Cow;
use std::sync::Arc;

use hawsepipe_routing::backend::{Balance, Choice, ChosenBy, IfEmpty, Split, Upstream};
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::template::Variable;
use http::header::ACCEPT;
use http::{HeaderName, HeaderValue, StatusCode};

use crate::exchange::Exchange;
use crate::exchange::answer::Answer;

/// Chooses the backend of a request that is being served.
pub(crate) fn for_request(exchange: &mut Exchange) -> Result<(), Answer> {
    choose(exchange, Split::draw)
}

/// Notes the request's backend in its decisions. `draw(split, n)` is a number below `n`.
pub(crate) fn choose(
    exchange: &mut Exchange,
    draw: impl FnOnce(&Split, u64) -> u64,
) -> Result<(), Answer> {
    let Some(split) = exchange.rule.as_ref().map(|rule| &*rule.backends) else { return Ok(()) };
    let named = exchange.values.script_state.as_ref().and_then(|state| state.backend.as_deref());
    if let Some(name) =
        named.filter(|name| split.primary().is_none_or(|it| it.backend.name().as_bytes() != *name))
    {
        let backend = split.directory.as_ref().and_then(|directory| directory.get(name));
        exchange.decisions.backend = Some(Choice { position: 0, by: ChosenBy::Weight });
        exchange.decisions.named_backend =
            Some(backend.filter(|it| it.has_endpoints()).ok_or_else(no_endpoints)?);
        return Ok(());
    }
    let choice = split.choose(
        &exchange.head.headers,
        |condition| exchange.holds(condition),
        |total| draw(split, total),
    );
    exchange.decisions.backend = Some(choice);
    let chosen = split.backends.get(choice.position).ok_or_else(no_endpoints)?;
    match &chosen.if_empty {
        _ if chosen.upstream.backend.has_endpoints() => Ok(()),
        IfEmpty::Refuse(status, reason) => Err(Answer::new(*status, *reason)),
        IfEmpty::StandIn(stand_in) if stand_in.backend.has_endpoints() => {
            exchange.decisions.uses_stand_in = true;
            describe_error(exchange, StatusCode::SERVICE_UNAVAILABLE);
            Ok(())
        }
        IfEmpty::StandIn(_) | IfEmpty::Sibling(_) => Err(no_endpoints()),
    }
}

/// The upstream that [`choose`] has decided on.
pub(crate) fn chosen<'a>(exchange: &Exchange, split: &'a Split) -> Option<Cow<'a, Upstream>> {
    let chosen = split.backends.get(exchange.decisions.backend?.position)?;
    Some(match (&exchange.decisions.named_backend, &chosen.if_empty) {
        (Some(named), _) => Cow::Owned(Upstream {
            backend: Arc::clone(named),
            balance: Balance::RoundRobin,
            ..chosen.upstream.clone()
        }),
        (None, IfEmpty::StandIn(stand_in)) if exchange.decisions.uses_stand_in => {
            Cow::Borrowed(stand_in)
        }
        (None, _) => Cow::Borrowed(&chosen.upstream),
    })
}

pub(crate) fn no_endpoints() -> Answer {
    Answer::new(StatusCode::SERVICE_UNAVAILABLE, Reason::NoEndpoints)
}

/// Sets the headers that tell an error page or fallback backend the status and the failing Service.
pub(crate) fn describe_error(exchange: &mut Exchange, status: StatusCode) {
    exchange
        .decisions
        .for_backend
        .push((HeaderName::from_static("x-code"), status.as_u16().into()));
    pass_variable(exchange, "x-format", &Variable::Header(ACCEPT));
    pass_variable(exchange, "x-namespace", &Variable::Namespace);
    pass_variable(exchange, "x-ingress-name", &Variable::IngressName);
    pass_variable(exchange, "x-service-name", &Variable::ServiceName);
    pass_variable(exchange, "x-service-port", &Variable::ServicePort);
}

/// Gives the backend the value of `variable` in the header `name`.
pub(crate) fn pass_variable(exchange: &mut Exchange, name: &'static str, variable: &Variable) {
    let value =
        HeaderValue::try_from(exchange.value(variable)).unwrap_or(HeaderValue::from_static(""));
    exchange.decisions.for_backend.push((HeaderName::from_static(name), value));
}
