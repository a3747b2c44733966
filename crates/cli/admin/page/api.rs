//! The JSON behind the status page.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use anyhow::Context;
use bytes::Bytes;
use hawsepipe_controller::OverviewRequest;
use hawsepipe_proxy::Proxy;
use http::StatusCode;
use serde_json::{Value, json};

use crate::admin::State;
use crate::args::options::own_pod;
use crate::explanation::{DEFAULT_CLIENT, ExplainRequest};
use crate::local_server::{Response, text, typed};

/// The fields of a query or of a form's body.
pub(super) struct Parameters(pub(super) Bytes);

impl Parameters {
    /// The non-empty lines of every value of the field `name`.
    fn all(&self, name: &str) -> Vec<String> {
        let fields = form_urlencoded::parse(&self.0).filter(|(key, _)| key == name);
        let values: Vec<_> = fields.map(|(_, value)| value).collect();
        let lines = values.iter().flat_map(|value| value.lines()).map(str::trim);
        lines.filter(|line| !line.is_empty()).map(String::from).collect()
    }

    fn last(&self, name: &str) -> Option<String> {
        self.all(name).pop()
    }

    /// The field `name` as it is, unless it is empty.
    fn whole(&self, name: &str) -> Option<String> {
        let field =
            form_urlencoded::parse(&self.0).find(|(key, value)| key == name && !value.is_empty());
        field.map(|(_, value)| value.into_owned())
    }
}

/// Which process this is, and its traffic. It does not depend on the controller's thread.
pub(super) fn traffic(state: &State) -> Response {
    static POD: LazyLock<Option<String>> = LazyLock::new(|| own_pod().map(|it| it.to_string()));
    let totals = state.proxy.get().map(Proxy::totals).cloned().unwrap_or_default();
    let started = state.started.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    json(&json!({
        "version": env!("CARGO_PKG_VERSION"),
        "pod": *POD,
        "started": started.as_secs_f64(),
        "is_stopping": state.is_stopping(),
        "connections": totals.connections().first(),
        "history": state.traffic.to_json(),
        "firewall": state.proxy.get().map(firewall_matches).unwrap_or_default(),
    }))
}

fn firewall_matches(proxy: &Proxy) -> Vec<Value> {
    let recent = proxy.firewall_matches(|matches| matches.recent.clone());
    let requests = recent.into_iter().map(|request| {
        let (namespace, name) = &request.object;
        let rules = request.rules.iter().map(|it| json!({"id": it.id, "message": it.message, "variable": it.place}));
        json!({
            "time": request.time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs(),
            "id": request.id,
            "client": request.client,
            "route": request.route,
            "ingress": (!name.is_empty()).then(|| format!("{namespace}/{name}")),
            "denied_with": request.denied_with,
            "rules": rules.collect::<Value>(),
        })
    });
    requests.collect()
}

/// What keeps the table from being current, and the table's lists once there is one.
pub(super) async fn overview(parameters: &Parameters, state: &Arc<State>) -> Response {
    let Some(source) = state.queries.source_health().await else { return unavailable(state) };
    let (search, expanded) = (parameters.all("search").join(" "), parameters.all("expand"));
    let own = Arc::clone(state);
    let table = state.queries.inspect(move |inspection| {
        // The control loop opens the ports too, so read here they belong to the same table.
        let open_listeners = own.proxy.get().map(Proxy::open_listeners).unwrap_or_default();
        inspection.overview(&OverviewRequest { search, expanded, open_listeners })
    });
    match table.await {
        None if state.has_table() => unavailable(state),
        table => json(&json!({"source": source, "table": table})),
    }
}

pub(super) async fn explain(parameters: &Parameters, state: &State) -> Response {
    match explanation(parameters, state).await {
        Ok(Some(explanation)) => json(&explanation),
        Ok(None) => unavailable(state),
        Err(error) => text(StatusCode::BAD_REQUEST, format!("{error:#}\n")),
    }
}

async fn explanation(parameters: &Parameters, state: &State) -> anyhow::Result<Option<Value>> {
    let client = parameters.last("client").map_or(Ok(DEFAULT_CLIENT), |text| {
        text.parse::<IpAddr>().ok().with_context(|| format!("{text:?} is not an IP address"))
    })?;
    let body = parameters.whole("body");
    let usual_method = if body.is_some() { "POST" } else { "GET" };
    let request = ExplainRequest::new(
        &parameters.last("url").unwrap_or_default(),
        &parameters.last("method").unwrap_or_else(|| usual_method.to_owned()),
        &parameters.all("header"),
        client,
    )?;
    let request = request.through(parameters.last("gateway")).with_body(body)?;
    let explained = state.queries.inspect(move |inspection| request.explain(inspection)).await;
    Ok(explained.transpose()?.map(|it| json!({"lines": it.lines(), "explanation": it})))
}

fn json(value: &Value) -> Response {
    typed(StatusCode::OK, "application/json", value.to_string())
}

/// The response when the control loop gives no answer.
fn unavailable(state: &State) -> Response {
    let why = if state.is_stopping() {
        "the process is shutting down\n"
    } else if state.has_table() {
        "the controller's thread does not answer\n"
    } else {
        "waiting for the first configuration\n"
    };
    text(StatusCode::SERVICE_UNAVAILABLE, why)
}
