//! A real etcd and kube-apiserver, with no kubelet and no controllers.
//!
//! They run only in the namespaces that `tests/cluster/run` makes, because the API server refuses
//! loopback addresses in an EndpointSlice, and pods need a range of their own.

mod api;
mod audit;
mod dns;
mod faults;
mod rbac;
mod relay;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;
use std::{env, fs};

use serde_json::{Value, json};
use tempfile::TempDir;

use self::api::Api;
pub use self::audit::ApiCall;
pub use self::dns::Dns;
pub use self::faults::while_frozen;
pub use self::relay::Relay;
use crate::backend::Addresses;
use crate::manifest::{self, Manifest, SYSTEM_NAMESPACE};
use crate::proxy::ISOLATING_FLAGS;
use crate::{Authority, Log, Network, Process, holds_within};

const API_SERVER_START_TIMEOUT: Duration = Duration::from_secs(90);
const POD_NAME: &str = "hawsepipe";
const TOKEN: &str = "tests";
const ACCOUNT_TOKEN: &str = Cluster::ACCOUNT_TOKEN;

/// A control plane that belongs to one test.
pub struct Cluster {
    api: Api,
    api_server: Option<Process>,
    etcd: Option<Process>,
    folder: TempDir,
    addresses: Addresses,
}

impl Cluster {
    /// The node of hawsepipe's Pod. A test that needs the Node itself creates it.
    pub const NODE: &str = "worker";

    /// The token with which the ServiceAccount starts.
    pub const ACCOUNT_TOKEN: &str = "account";
    /// The Lease that the ServiceAccount may use.
    pub const LEASE: &str = "ingress-nginx-leader";

    /// Whether this process was started by `tests/cluster/run`.
    pub fn is_available() -> bool {
        env::var_os("HAWSEPIPE_CLUSTER_TIER").is_some()
    }

    /// Starts a cluster that holds the default [settings](manifest::settings) and hawsepipe's Pod.
    pub fn start() -> Self {
        assert!(Self::is_available(), "run this test with tests/cluster/run");
        let addresses = Addresses::reserve(Network::Cluster);
        let [address, etcd] = addresses.pods(2).try_into().unwrap();
        let (api, folder) = (Api { address, etcd }, TempDir::new().unwrap());
        let mut cluster = Self { api, api_server: None, etcd: None, folder, addresses };
        cluster.start_etcd();
        cluster.write_credentials();
        cluster.start_api_server();

        let mut pod = manifest::named("Pod", POD_NAME);
        pod["spec"] = json!({"nodeName": Self::NODE, "containers": [{"name": "controller", "image": "hawsepipe"}]});
        cluster.apply(&manifest::in_namespace(SYSTEM_NAMESPACE, &pod));
        cluster.apply(&manifest::settings::<&str>([]));
        cluster
    }

    /// Kills the API server. etcd keeps its data.
    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    /// Starts the API server, at the address that it had before, and waits until it is ready.
    pub fn start_api_server(&mut self) {
        let Api { address, etcd } = self.api;
        let mut command = Command::new("kube-apiserver");
        command.current_dir(&self.folder).args([
            &format!("--etcd-servers=http://{etcd}"),
            &format!("--bind-address={}", address.ip()),
            &format!("--advertise-address={}", address.ip()),
            &format!("--secure-port={}", address.port()),
            "--permit-address-sharing",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--audit-policy-file=audit-policy.json",
            "--audit-log-path=audit.log",
            "--service-account-key-file=tls.crt",
            "--service-account-signing-key-file=tls.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--endpoint-reconciler-type=none",
            "--disable-admission-plugins=ServiceAccount",
        ]);
        let server = self.api_server.insert(Process::spawn(&mut command));
        let ready = holds_within(API_SERVER_START_TIMEOUT, || {
            assert!(server.is_running(), "kube-apiserver exited");
            self.api.is_ready()
        });
        assert!(ready, "kube-apiserver did not become ready");
    }

    /// Starts the hawsepipe at `binary` for this cluster. [`Client::of`](crate::Client::of) waits
    /// until it serves.
    pub fn launch(&self, binary: impl AsRef<Path>, flags: &[&str]) -> Process {
        Process::spawn(self.command(binary).args(flags))
    }

    /// The command that [`launch`](Self::launch) runs.
    pub fn command(&self, binary: impl AsRef<Path>) -> Command {
        self.controller(binary.as_ref(), POD_NAME, TOKEN)
    }

    /// Starts hawsepipe as `pod`, which the test creates, with a ServiceAccount that may do exactly
    /// what ingress-nginx's Helm chart allows.
    pub fn launch_confined(&self, binary: impl AsRef<Path>, pod: &str, flags: &[&str]) -> Process {
        self.grant_all_but(&[]);
        self.launch_as_account(binary, pod, flags)
    }

    /// Starts hawsepipe as `pod`, with only the roles that the test has granted the ServiceAccount.
    pub fn launch_as_account(
        &self,
        binary: impl AsRef<Path>,
        pod: &str,
        flags: &[&str],
    ) -> Process {
        let mut command = self.controller(binary.as_ref(), pod, ACCOUNT_TOKEN);
        Process::spawn(command.arg(format!("--election-id={}", Self::LEASE)).args(flags))
    }

    /// A kubeconfig that may do anything.
    pub fn admin_kubeconfig(&self) -> PathBuf {
        self.kubeconfig(TOKEN)
    }

    /// Creates hawsepipe's ServiceAccount, and gives its kubeconfig.
    pub fn confined_kubeconfig(&self) -> PathBuf {
        self.grant_all_but(&[]);
        self.kubeconfig(ACCOUNT_TOKEN)
    }

    /// What the API server has answered to hawsepipe's ServiceAccount so far.
    pub fn confined_calls(&self) -> Vec<ApiCall> {
        audit::calls(&fs::read_to_string(self.folder.path().join("audit.log")).unwrap())
    }

    /// The Events about objects of this kind and name.
    #[track_caller]
    pub fn events(&self, kind: &str, name: &str) -> Vec<Value> {
        let mut events = self.api.events();
        events.retain(|event| {
            event["involvedObject"]["kind"] == kind && event["involvedObject"]["name"] == name
        });
        events
    }

    /// Creates or replaces objects, with their namespaces and any `status` that they have.
    #[track_caller]
    pub fn apply(&self, manifest: &impl Manifest) {
        for object in manifest.objects() {
            if let Some(namespace) = object["metadata"]["namespace"].as_str() {
                self.api.apply(&manifest::named("Namespace", namespace));
            }
            self.api.apply(&object);
        }
    }

    /// Installs CRDs, and waits until they are served.
    #[track_caller]
    pub fn install(&self, definitions: &[Value]) {
        self.apply(&definitions.to_vec());
        let is_established = |it: &Value| it["type"] == "Established" && it["status"] == "True";
        for definition in definitions {
            crate::eventually("a CRD is established", || {
                let stored = self.get(definition).unwrap();
                stored["status"]["conditions"]
                    .as_array()
                    .is_some_and(|all| all.iter().any(is_established))
            });
        }
    }

    /// Creates objects in the namespace `default`, much faster than [`apply`](Self::apply).
    #[track_caller]
    pub fn create_many(&self, objects: impl Iterator<Item = Value>) {
        self.api.write_many("POST", objects);
    }

    /// Replaces existing objects in the namespace `default`, much faster than `apply`.
    #[track_caller]
    pub fn replace_many(&self, objects: impl Iterator<Item = Value>) {
        self.api.write_many("PUT", objects);
    }

    /// The stored object with the kind and name of `object`, unparsed.
    #[track_caller]
    pub fn text_of(&self, object: &Value) -> String {
        self.api.text_of(object)
    }

    /// Deletes the objects with the same kinds and names.
    #[track_caller]
    pub fn delete(&self, manifest: &impl Manifest) {
        for object in manifest.objects() {
            self.api.delete(&object);
        }
    }

    /// The stored object with the kind and name of `object`, if there is one.
    #[track_caller]
    pub fn get(&self, object: &Value) -> Option<Value> {
        self.api.get(object)
    }

    /// Runs `kubectl apply` on a file with these objects.
    #[track_caller]
    pub fn kubectl_apply(&self, manifest: &impl Manifest) {
        let (status, stderr) = self.try_kubectl_apply(manifest, &[]);
        assert!(status.success(), "kubectl apply failed:\n{stderr}");
    }

    /// Runs `kubectl apply` with further `arguments`, and gives its stderr. It may fail.
    #[track_caller]
    pub fn try_kubectl_apply(
        &self,
        manifest: &impl Manifest,
        arguments: &[&str],
    ) -> (ExitStatus, Log) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": manifest.objects()});
        self.write("applied.json", &list.to_string());
        let mut command = Command::new("kubectl");
        command.current_dir(&self.folder).env("KUBECONFIG", self.kubeconfig(TOKEN));
        command.args(["apply", "--cache-dir=cache", "--filename=applied.json"]);
        let mut kubectl = Process::spawn(command.args(arguments));
        (kubectl.wait_for_exit(), kubectl.stderr.clone())
    }

    fn start_etcd(&mut self) {
        let (clients, peers) = (self.api.etcd, self.addresses.pods(3)[2]);
        self.etcd = Some(Process::spawn(Command::new("etcd").current_dir(&self.folder).args([
            "--data-dir=etcd",
            &format!("--listen-client-urls=http://{clients}"),
            &format!("--advertise-client-urls=http://{clients}"),
            &format!("--listen-peer-urls=http://{peers}"),
            "--heartbeat-interval=10",
            "--election-timeout=100",
            "--unsafe-no-fsync",
        ])));
    }

    fn controller(&self, binary: &Path, pod: &str, token: &str) -> Command {
        let mut command = Process::command(binary);
        command.env("POD_NAME", pod).env("POD_NAMESPACE", SYSTEM_NAMESPACE);
        command.arg("--kubeconfig").arg(self.kubeconfig(token)).arg(manifest::settings_flag());
        command.args(ISOLATING_FLAGS);
        command
    }

    fn kubeconfig(&self, token: &str) -> PathBuf {
        self.folder.path().join(format!("{token}.kubeconfig"))
    }

    fn write_credentials(&self) {
        let address = self.api.address;
        let certificate = Authority::shared().issue("kube-apiserver", &[address.ip().to_string()]);
        let server = json!({
            "server": format!("https://{address}"),
            "certificate-authority": self.folder.path().join("ca.crt"),
        });
        let in_file = json!({"tokenFile": self.folder.path().join("token")});
        for (token, user) in [(TOKEN, json!({"token": TOKEN})), (ACCOUNT_TOKEN, in_file)] {
            let kubeconfig = json!({
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "tests", "cluster": server}],
                "users": [{"name": "tests", "user": user}],
                "contexts": [{"name": "tests", "context": {"cluster": "tests", "user": "tests"}}],
                "current-context": "tests",
            });
            fs::write(self.kubeconfig(token), kubeconfig.to_string()).unwrap();
        }
        self.write("ca.crt", &Authority::shared().pem());
        self.write("tls.crt", &certificate.pem);
        self.write("tls.key", &certificate.key);
        self.write("audit-policy.json", &audit::policy(&rbac::user()).to_string());
        self.write_tokens(ACCOUNT_TOKEN);
    }

    fn write_tokens(&self, of_account: &str) {
        let account = rbac::user();
        let users = format!("{TOKEN},admin,admin,system:masters\n{of_account},{account},1\n");
        self.write("tokens.csv", &users);
        self.write("token", of_account);
    }

    fn write(&self, name: &str, content: &str) {
        fs::write(self.folder.path().join(name), content).unwrap();
    }
}
