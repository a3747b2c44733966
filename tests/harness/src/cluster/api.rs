//! The few calls to the API server that tests make. They take milliseconds, unlike kubectl.

use std::io;
use std::net::SocketAddr;

use serde_json::{Value, json};

use super::TOKEN;
use crate::{Client, Connection, Request, Response, manifest};

#[derive(Clone, Copy)]
pub(super) struct Api {
    pub(super) address: SocketAddr,
    pub(super) etcd: SocketAddr,
}

impl Api {
    pub(super) fn is_ready(&self) -> bool {
        self.call("GET", "/readyz", None).is_ok_and(|response| response.status == 200)
    }

    /// A server-side apply, which also removes the fields that an earlier one set and this lacks.
    #[track_caller]
    pub(super) fn apply(&self, object: &Value) {
        let status = object.get("status").map(|_| "/status");
        for part in [""].into_iter().chain(status) {
            let target = format!("{}{part}?fieldManager=tests&force=true", path(object));
            let applied = outcome(self.call("PATCH", &target, Some(object)));
            assert!(applied.is_some(), "the API server has no {target}");
        }
    }

    #[track_caller]
    pub(super) fn delete(&self, object: &Value) {
        // No kubelet would ever finish the deletion of a Pod.
        outcome(self.call("DELETE", &format!("{}?gracePeriodSeconds=0", path(object)), None));
    }

    #[track_caller]
    pub(super) fn get(&self, object: &Value) -> Option<Value> {
        outcome(self.call("GET", &path(object), None))
    }

    #[track_caller]
    pub(super) fn events(&self) -> Vec<Value> {
        let list = outcome(self.call("GET", "/api/v1/events", None)).unwrap();
        list["items"].as_array().cloned().unwrap_or_default()
    }

    /// Whether `user` may do that in the controller's namespace. Outside the core group, `resource`
    /// is written as `NAME.GROUP`.
    #[track_caller]
    pub(super) fn allows(&self, user: &str, verb: &str, resource: &str) -> bool {
        let namespace = manifest::SYSTEM_NAMESPACE;
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        let attributes =
            json!({"namespace": namespace, "verb": verb, "group": group, "resource": resource});
        let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
        let target = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        outcome(self.call("POST", target, Some(&review))).unwrap()["status"]["allowed"] == true
    }

    #[track_caller]
    pub(super) fn text_of(&self, object: &Value) -> String {
        self.call("GET", &path(object), None).unwrap().text().into_owned()
    }

    /// POSTs or PUTs the objects, on one connection.
    #[track_caller]
    pub(super) fn write_many(&self, method: &str, objects: impl Iterator<Item = Value>) {
        let opening = self.request(TOKEN, "GET", "/", None);
        let mut connection = Client::at(self.address).connect_for(&opening).unwrap();
        for object in objects {
            let path = path(&object);
            let target = if method == "POST" { path.rsplit_once('/').unwrap().0 } else { &path };
            let response = connection.exchange(&self.request(TOKEN, method, target, Some(&object)));
            assert!(response.status < 300, "{target}: {}", response.text());
        }
    }

    /// The status of a list by the bearer of `token`.
    pub(super) fn status_for(&self, token: &str) -> u16 {
        Client::at(self.address).send(&self.request(token, "GET", "/api/v1/nodes", None)).status
    }

    /// Sends the head of a request that would create an Event, and holds back its body.
    pub(super) fn begin_event(&self, token: &str) -> Connection {
        let target = "/api/v1/namespaces/default/events";
        let request = self.request(token, "POST", target, Some(&json!({})));
        let mut connection = Client::at(self.address).connect_for(&request).unwrap();
        connection.send(request.head());
        connection
    }

    fn call(&self, method: &str, target: &str, body: Option<&Value>) -> io::Result<Response> {
        Client::at(self.address).try_send(&self.request(TOKEN, method, target, body))
    }

    fn request(&self, token: &str, method: &str, target: &str, body: Option<&Value>) -> Request {
        let media_type =
            if method == "PATCH" { "application/apply-patch+yaml" } else { "application/json" };
        Request::new(method, &format!("https://{}{target}", self.address))
            .header("Authorization", &format!("Bearer {token}"))
            .header("Content-Type", media_type)
            .body(body.map(Value::to_string).unwrap_or_default())
    }
}

/// The object in an answer; none for a 404.
#[track_caller]
fn outcome(response: io::Result<Response>) -> Option<Value> {
    let response = response.expect("an answer from the API server");
    match response.status {
        200..300 => Some(serde_json::from_slice(&response.body).unwrap()),
        404 => None,
        status => panic!("the API server answered {status}: {}", response.text()),
    }
}

fn path(object: &Value) -> String {
    let version = object["apiVersion"].as_str().unwrap();
    let plural = manifest::plural(object["kind"].as_str().unwrap());
    let name = object["metadata"]["name"].as_str().unwrap();
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");

    let root = if version.contains('/') { "apis" } else { "api" };
    let scope = manifest::is_namespaced(object).then(|| format!("/namespaces/{namespace}"));

    format!("/{root}/{version}{}/{plural}/{name}", scope.unwrap_or_default())
}
