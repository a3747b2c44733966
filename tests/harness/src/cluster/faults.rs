//! Fault injection for the control plane: freezes, throttling, restores and lost permissions.

use std::fs;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{ACCOUNT_TOKEN, Cluster, Relay, rbac};
use crate::{Client, Process, Request, eventually, manifest};

/// Runs `work` while `process` is stopped.
pub fn while_frozen<T>(process: &Process, work: impl FnOnce() -> T) -> T {
    let pid = Pid::from_raw(process.id().cast_signed()).unwrap();
    kill_process(pid, Signal::STOP).unwrap();
    let outcome = work();
    kill_process(pid, Signal::CONT).unwrap();
    outcome
}

impl Cluster {
    /// Starts a relay to the API server, for network faults.
    pub fn relay(&self) -> Relay {
        Relay::to(self.api.address)
    }

    /// Runs `work` while the API server accepts connections and answers nothing.
    pub fn while_frozen<T>(&self, work: impl FnOnce() -> T) -> T {
        while_frozen(self.api_server.as_ref().unwrap(), work)
    }

    /// Makes etcd forget its history, and restarts the API server, which forgets its own.
    pub fn forget_history(&mut self) {
        self.stop_api_server();
        let call = |path, body: Value| {
            let response = Client::at(self.api.etcd).send(&Request::post(path, body.to_string()));
            assert_eq!(response.status, 200, "{}", response.text());
            serde_json::from_slice::<Value>(&response.body).unwrap()
        };
        let revision = &call("/v3/kv/range", json!({"key": "AA=="}))["header"]["revision"];
        call("/v3/kv/compaction", json!({"revision": revision, "physical": true}));
        self.start_api_server();
    }

    /// Copies etcd's files.
    pub fn back_up(&self) {
        let mut copy = Command::new("cp");
        copy.current_dir(&self.folder).args(["-r", "etcd", "backup"]);
        assert!(while_frozen(self.etcd.as_ref().unwrap(), || copy.status().unwrap()).success());
    }

    /// Starts the control plane anew from a copy of etcd's files, with the versions that it had then.
    pub fn restore(&mut self) {
        (self.api_server, self.etcd) = (None, None);
        let data = self.folder.path().join("etcd");
        fs::remove_dir_all(&data).unwrap();
        fs::rename(self.folder.path().join("backup"), data).unwrap();
        self.start_etcd();
        self.start_api_server();
    }

    /// Gives the ServiceAccount a new token, and restarts the API server without the old one.
    pub fn rotate_token(&mut self) {
        self.stop_api_server();
        self.write_tokens(&format!("{ACCOUNT_TOKEN}-rotated"));
        self.start_api_server();
    }

    /// Whether the ServiceAccount may do that to `resource`, such as `pods` or `leases.coordination.k8s.io`.
    /// A change of its roles takes a moment to show.
    #[track_caller]
    pub fn account_may(&self, verb: &str, resource: &str) -> bool {
        self.api.allows(&rbac::user(), verb, resource)
    }

    /// Gives the ServiceAccount its roles, less what they allow cluster-wide on `withheld`.
    #[track_caller]
    pub fn grant_all_but(&self, withheld: &[&str]) {
        self.apply(&rbac::objects(Self::LEASE, withheld));
        let is_allowed = |verb, resource| self.account_may(verb, resource);
        eventually("both roles are in force", || {
            let is_right = |resource| is_allowed("list", resource) != withheld.contains(&resource);
            is_allowed("get", "pods") && ["nodes", "secrets", "services"].into_iter().all(is_right)
        });
        assert!(!is_allowed("delete", "pods"), "the API server does not enforce RBAC");
    }

    /// Runs `work` while the API server's flow control answers the ServiceAccount with 429.
    pub fn while_throttled<T>(&self, work: impl FnOnce() -> T) -> T {
        let object = |kind, spec| {
            let mut object = manifest::named(kind, "throttled");
            (object["apiVersion"], object["spec"]) =
                ("flowcontrol.apiserver.k8s.io/v1".into(), spec);
            object
        };
        let limited = json!({
            "nominalConcurrencyShares": 0,
            "borrowingLimitPercent": 0,
            "limitResponse": {"type": "Reject"},
        });
        let all = json!({
            "verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"], "clusterScope": true,
        });
        let schema = json!({
            "matchingPrecedence": 2,
            "priorityLevelConfiguration": {"name": "throttled"},
            "rules": [{"subjects": [{"kind": "User", "user": {"name": rbac::user()}}], "resourceRules": [all]}],
        });
        let objects = vec![
            object("PriorityLevelConfiguration", json!({"type": "Limited", "limited": limited})),
            object("FlowSchema", schema),
        ];
        self.apply(&objects);
        // Even a level without a share has one seat. A request that is never finished takes it.
        let mut seats = Vec::new();
        eventually("the account is throttled", || {
            seats.push(self.api.begin_event(ACCOUNT_TOKEN));
            (0..5).all(|_| self.api.status_for(ACCOUNT_TOKEN) == 429)
        });
        let outcome = work();
        self.delete(&objects);
        drop(seats);
        outcome
    }
}
