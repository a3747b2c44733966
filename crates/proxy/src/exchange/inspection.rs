//! A request's transaction in the firewall, and what is logged and counted of it.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use hawsepipe_firewall::{AuditDestination, Firewall, Transaction};
use hawsepipe_routing::table::{LogDestination, Rule};
use tracing::Level;

use super::Exchange;
use super::error_log::text;
use crate::telemetry::allowance::Topic;
use crate::telemetry::firewall::{MatchedRequest, MatchedRule};

/// The exchange shares it with the response's body.
pub(crate) struct Inspection {
    pub(crate) rules: Arc<Firewall>,
    /// The rule whose filter began it.
    pub(crate) rule: Option<Arc<Rule>>,
    /// Taken out while a phase runs, which may be on another thread.
    pub(crate) transaction: Cell<Option<Box<Transaction>>>,
    pub(crate) has_seen_body: Cell<bool>,
}

impl Exchange {
    /// Runs the logging phase of each transaction, and writes its logs.
    #[cold]
    pub(super) fn report_inspections(&self, now: Instant) {
        for inspection in &self.decisions.inspections {
            let Some(mut transaction) = inspection.transaction.take() else { continue };
            transaction.finish(self.record.status_code());
            if let Some((entry, destination)) =
                transaction.audit_entry().zip(inspection.rules.audit_destination())
            {
                let destination = Arc::new(match destination {
                    AuditDestination::Stdout => LogDestination::Stdout,
                    AuditDestination::File(path) => LogDestination::File(path.clone()),
                });
                self.connection
                    .worker
                    .log
                    .append(&destination, |lines| lines.extend(entry.as_bytes()));
            }
            if let Some(rule) = &inspection.rule {
                self.log_matches(&transaction, rule, now);
                self.record_matches(&transaction, rule);
            }
        }
        self.charge(Some(now.elapsed()));
    }

    fn log_matches(&self, transaction: &Transaction, rule: &Rule, now: Instant) {
        let allowances = &self.connection.worker.shared.error_lines;
        for (line, is_grave) in transaction.error_lines() {
            if !(if is_grave {
                tracing::enabled!(Level::WARN)
            } else {
                tracing::enabled!(Level::INFO)
            }) {
                continue;
            }
            let Some(skipped) = allowances.take(Topic::Firewall, &self.host.name, now) else {
                continue;
            };
            let origin = Some(&rule.origin).filter(|origin| !origin.name.is_empty());
            macro_rules! write_at {
                ($level:expr) => {
                    tracing::event!(
                        $level,
                        request_id = self.request_id().map(text),
                        host = text(&*self.host_name()),
                        ingress = origin.map(|it| text(format!("{}/{}", it.namespace, it.name))),
                        skipped = (skipped > 0).then_some(skipped),
                        "{line}"
                    )
                };
            }
            if is_grave { write_at!(Level::WARN) } else { write_at!(Level::INFO) }
        }
    }

    fn record_matches(&self, transaction: &Transaction, rule: &Rule) {
        if transaction.matches().is_empty() {
            return;
        }
        let rules = transaction.matches().iter().map(|found| MatchedRule {
            id: found.id,
            message: text(found.written_message()),
            place: found.place(),
        });
        self.connection.worker.shared.firewall_matches.add(MatchedRequest {
            time: SystemTime::now(),
            id: text(transaction.id()),
            client: self.client.address,
            route: text(format!("{}{}", self.host.name, rule.origin.path)),
            object: (Arc::clone(&rule.origin.namespace), Arc::clone(&rule.origin.name)),
            denied_with: transaction.denied_with(),
            rules: rules.collect(),
        });
    }
}
