//! Logging, counting and tracing a request that has ended.

use std::time::{Duration, Instant};

use hawsepipe_routing::matching::{SearchBudget, ValueSet};
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::{AccessLog, Listener};
use hawsepipe_routing::template::Variable;
use http::header::{HOST, USER_AGENT};

use super::Exchange;
use super::record::Record;
use crate::counters::Counter;
use crate::metrics::{MEASURES, MetricOptions, Sample};
use crate::system::unix_time;
use crate::telemetry::otlp::{self, Attribute};
use crate::telemetry::spans::{Span, TRACESTATE};

/// The longest value of a span's attribute.
const MAX_VALUE: usize = 2048;

impl Exchange {
    /// To be called once, when the response has been sent or the client has left.
    pub(crate) fn report(&mut self, now: Instant) {
        self.record.attempts.record_duration(now);
        let (worker, record) = (&self.connection.worker, &self.record);
        worker.counters.add_ended(record.status_code(), now - record.started);
        if let Some(reason) = record.reason {
            worker.counters.add_own_response(reason);
        }
        self.write_access_logs(|variable, out| self.write_value(variable, out));
        if let Some(options) = &worker.shared.options.metrics {
            count(self, options, now);
        }
        if !self.decisions.inspections.is_empty() {
            self.report_inspections(now);
        }
        if let Some(span) = &record.span {
            export_span(span, self, now);
        }
    }

    /// Writes a line to each access log that takes this request. `value` appends a variable's value.
    pub(crate) fn write_access_logs(&self, value: impl Fn(&Variable, &mut Vec<u8>) -> Option<()>) {
        let Some(first) = &self.settings().access_log else { return };
        for log in [first].into_iter().chain(&self.settings().more_access_logs) {
            if is_logged(self, log) {
                self.connection.worker.log.write(log, &value);
            }
        }
    }
}

fn is_logged(exchange: &Exchange, log: &AccessLog) -> bool {
    // With the request's own budget, a client could keep a request out of the log by spending it.
    let is_skipped = |targets: &ValueSet| {
        targets.contains(&exchange.value(&Variable::RequestUri), &SearchBudget::default())
    };
    // A malformed request may have been meant for any host.
    let is_logged_without_rule =
        || !exchange.host.is_catch_all() || exchange.record.reason == Some(Reason::BadRequest);
    exchange.rule.as_ref().map_or_else(is_logged_without_rule, |rule| rule.access_log)
        && !log.skipped.as_ref().is_some_and(is_skipped)
        && !log
            .condition
            .as_ref()
            .is_some_and(|it| matches!(exchange.expand(it).as_deref(), Ok([] | [b'0'])))
}

fn count(exchange: &Exchange, options: &MetricOptions, now: Instant) {
    let Some(rule) = &exchange.rule else { return };
    let (connection, name) = (&exchange.connection, exchange.host_name());
    let is_alias = || {
        let table = connection.worker.shared.table.load();
        table
            .listener(connection.listener)
            .and_then(Listener::router)
            .is_some_and(|it| it.has_exact(&name))
    };
    let is_defined = *name == *exchange.host.name || is_alias();
    if options.per_host && !is_defined && !options.undefined_hosts {
        return;
    }
    let sample = Sample {
        listener: connection.listener,
        name: &name,
        is_defined,
        virtual_host: &exchange.host.name,
        origin: &rule.origin,
        method: exchange.head.method.as_str(),
        status: exchange.record.status_code(),
        canary: exchange.canary_name(),
        values: measure(&exchange.record, now),
    };
    connection.worker.counters.series().count(&sample, options);
}

/// The values of the histograms. The backend's times count only if there was one attempt.
#[expect(clippy::cast_precision_loss, reason = "a metric is a float")]
fn measure(record: &Record, now: Instant) -> [Option<f64>; MEASURES] {
    let attempt = record.attempts.last.as_ref().filter(|_| record.attempts.iter().nth(1).is_none());
    let sent = record.bytes_sent() as f64;
    [
        Some((now - record.started).as_secs_f64()),
        attempt.and_then(|attempt| attempt.connected).map(|time| time.as_secs_f64()),
        attempt.and_then(|attempt| attempt.answered).map(|time| time.as_secs_f64()),
        attempt.map(|attempt| (now - attempt.started).as_secs_f64()),
        Some(record.request_length() as f64),
        Some(sent),
        Some(sent),
    ]
}

fn export_span(span: &Span, exchange: &Exchange, now: Instant) {
    let Some(rule) = exchange.rule.as_ref().filter(|_| span.is_sampled) else { return };
    let text = |bytes: Vec<u8>| {
        String::from_utf8_lossy(bytes.get(..MAX_VALUE).unwrap_or(&bytes)).into_owned()
    };
    let value = |variable| text(exchange.value(&variable));
    let name = rule.tracing.as_ref().and_then(|policy| exchange.expand(policy.name.as_ref()?).ok());
    let status = exchange.record.status_code();
    let texts = [
        ("http.method", value(Variable::Method)),
        ("http.target", value(Variable::RequestUri)),
        ("http.flavor", value(Variable::Protocol).replace("HTTP/", "")),
        ("http.scheme", value(Variable::Scheme)),
        ("http.host", value(Variable::Header(HOST))),
        ("http.server_name", value(Variable::ServerName)),
        ("http.user_agent", value(Variable::Header(USER_AGENT))),
        ("net.peer.ip", value(Variable::RemoteAddress)),
    ];
    let numbers = [
        ("http.status_code", Some(status)),
        ("net.host.port", Some(exchange.connection.local.port())),
        ("net.peer.port", exchange.client.source_port),
    ];
    let texts = texts
        .into_iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(key, text)| Attribute::text(key, text));
    let numbers = numbers
        .into_iter()
        .filter_map(|(key, number)| Some(Attribute::number(key, number?.into())));
    let end = unix_time();
    let nanos = |time: Duration| u64::try_from(time.as_nanos()).unwrap_or_default();
    let message = otlp::Span {
        trace_id: span.trace.into(),
        id: span.id.into(),
        trace_state: value(Variable::Header(TRACESTATE)),
        parent_id: span.parent.map(Vec::from).unwrap_or_default(),
        name: name.map_or_else(|| rule.origin.path.to_string(), text),
        kind: otlp::SERVER,
        start: nanos(end.saturating_sub(now - exchange.record.started)),
        end: nanos(end),
        attributes: texts.chain(numbers).collect(),
        status: (status >= 500).then_some(otlp::Status::ERROR),
    };
    let worker = &exchange.connection.worker;
    if !worker.shared.exporter.queue(message, &exchange.settings().tracing) {
        worker.counters.add(Counter::DroppedSpans, 1);
    }
}
