//! The web application firewall.

use std::sync::Arc;

use hawsepipe_firewall::Firewall;

use crate::template::Template;

/// Which rules inspect a request and its response.
#[derive(Debug, Clone)]
pub struct FirewallPolicy {
    /// The rules and their settings.
    pub rules: Arc<Firewall>,
    /// The request's name in the firewall's logs, if that is not a generated id.
    pub transaction_id: Option<Template>,
}
