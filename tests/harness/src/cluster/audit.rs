//! The API server's own record of what the ServiceAccount asked of it.

use serde_json::{Value, json};

/// A request that the API server has answered, or has begun to.
#[derive(Clone, Debug)]
pub struct ApiCall {
    /// `get`, `watch`, `update` and so on.
    pub verb: String,
    /// The path, without the query.
    pub path: String,
    /// The status of the answer.
    pub status: u64,
}

pub(super) fn policy(user: &str) -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [{"level": "Metadata", "users": [user]}],
    })
}

/// The calls in an audit log, whose last line may be unfinished.
pub(super) fn calls(log: &str) -> Vec<ApiCall> {
    let call = |line: &str| {
        let entry: Value = serde_json::from_str(line).unwrap();
        ApiCall {
            verb: entry["verb"].as_str().unwrap().into(),
            path: entry["requestURI"].as_str().unwrap().split('?').next().unwrap().into(),
            status: entry["responseStatus"]["code"].as_u64().unwrap_or_default(),
        }
    };
    log.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(call).collect()
}
