//! Telemetry: access logs, metrics and traces. None of it can delay a request.

pub(crate) mod access_log;
pub(crate) mod allowance;
pub mod counters;
pub mod firewall;
mod log_writer;
pub mod metrics;
pub(crate) mod otlp;
pub(crate) mod refusal_log;
pub(crate) mod spans;
pub(crate) mod values;

pub(crate) use self::log_writer::LogWriter;
pub(crate) use self::otlp::Exporter;
