//! A headless Chromium, driven as a person would: by keys and clicks, and by what the page shows.
//!
//! It speaks the Chrome debugging protocol over a pipe, so it opens no port. It resolves no name.

use std::cell::Cell;
use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;
use x509_parser::prelude::{FromDer, X509Certificate};

use crate::{Certificate, HOST, Log, WAIT_LIMIT, holds_within};

/// Chromium reads commands from descriptor 3, and answers on 4.
const LAUNCH: &str = r#"exec chromium "$@" 3<&0 4>&1 </dev/null >&2"#;
const FLAGS: [&str; 9] = [
    "--headless",
    "--remote-debugging-pipe",
    "--window-size=1200,900",
    "--disable-gpu",
    "--disable-sync",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
    "--no-proxy-server",
];
const PLAIN_FLAGS: [&str; 2] =
    ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
/// A start takes long on a starved machine.
const CALL_LIMIT: Duration = Duration::from_mins(2);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// One tab. Dropping it ends the browser, and fails the test if a script of the page has thrown.
pub struct Browser {
    child: Child,
    stderr: Log,
    replies: Receiver<Value>,
    events: Arc<Mutex<Vec<Value>>>,
    calls: Cell<u64>,
    target: Value,
    session: Option<Value>,
    _profile: TempDir,
}

impl Browser {
    /// Starts a browser, and loads `path` from `address`.
    pub fn open(address: SocketAddr, path: &str) -> Self {
        Self::visit(&format!("http://{address}{path}"), &PLAIN_FLAGS.map(String::from))
    }

    /// Starts a browser that trusts `certificate`, and loads `/` of [`HOST`] over HTTP/3.
    pub fn open_http3(address: SocketAddr, certificate: &Certificate) -> Self {
        let (_, parsed) = X509Certificate::from_der(&certificate.der).unwrap();
        let key = STANDARD.encode(digest(&SHA256, parsed.public_key().raw));
        let flags = [
            format!("--host-resolver-rules=MAP {HOST} {address}, MAP * ~NOTFOUND"),
            format!("--origin-to-force-quic-on={HOST}:443"),
            format!("--ignore-certificate-errors-spki-list={key}"),
        ];
        Self::visit(&format!("https://{HOST}/"), &flags)
    }

    fn visit(url: &str, flags: &[String]) -> Self {
        let mut browser = Self::start(flags);
        browser.target = browser.new_tab();
        let attach = json!({"targetId": browser.target, "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Runtime", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Page.navigate", json!({"url": url}));
        browser.wait_until(
            "location.protocol.startsWith('http') && document.readyState == 'complete'",
        );
        browser
    }

    fn start(flags: &[String]) -> Self {
        let profile = TempDir::new().unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", LAUNCH, "sh"]).args(FLAGS).args(flags);
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        // Chromium's sandbox does not start as root.
        command.args(geteuid().is_root().then_some("--no-sandbox"));
        command.env("HOME", profile.path()).env("TMPDIR", profile.path()).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();

        let (output, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        let ((sender, replies), events) = (sync_channel(16), Arc::<Mutex<Vec<_>>>::default());
        let seen = Arc::clone(&events);
        thread::spawn(move || {
            let messages = BufReader::new(output).split(0).map_while(Result::ok);
            for message in messages.map_while(|it| serde_json::from_slice::<Value>(&it).ok()) {
                if message["id"].is_null() {
                    seen.lock().unwrap().push(message);
                } else if sender.send(message).is_err() {
                    return;
                }
            }
        });
        let (stderr, calls) = (Log::collect(stderr), Cell::new(0));
        Self {
            child,
            stderr,
            replies,
            events,
            calls,
            target: Value::Null,
            session: None,
            _profile: profile,
        }
    }

    /// The value of a JavaScript expression in the page.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        value_of(expression, self.try_evaluate(expression))
    }

    /// The same for an expression without side effects. Chromium fails an evaluation that meets a
    /// navigation, so that one is repeated.
    #[track_caller]
    fn observe(&self, expression: &str) -> Value {
        let mut reply = Value::Null;
        holds_within(WAIT_LIMIT, || {
            reply = self.try_evaluate(expression);
            reply["error"].is_null()
        });
        value_of(expression, reply)
    }

    #[track_caller]
    fn try_evaluate(&self, expression: &str) -> Value {
        let parameters =
            json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        self.try_call("Runtime.evaluate", parameters)
    }

    /// The visible text of the first element that `selector` finds, with each run of white space as
    /// one space. It is empty if there is no such element.
    pub fn text(&self, selector: &str) -> String {
        let element = find(selector);
        let text =
            self.observe(&format!("{element}?.checkVisibility() ? {element}.innerText : ''"));
        text.as_str().unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Waits until the [text](Self::text) at `selector` contains `part`.
    #[track_caller]
    pub fn wait_for(&self, selector: &str, part: &str) {
        let what = format!("{selector} shows {part:?}");
        self.wait(WAIT_LIMIT, &what, || self.text(selector).contains(part));
    }

    /// Waits until a JavaScript expression is true.
    #[track_caller]
    pub fn wait_until(&self, expression: &str) {
        self.wait(WAIT_LIMIT, expression, || self.observe(expression) == true);
    }

    /// Waits for `condition`. A failure shows the page's text.
    #[track_caller]
    pub fn wait(&self, limit: Duration, what: &str, mut condition: impl FnMut() -> bool) {
        let holds = holds_within(limit, || {
            condition() || {
                thread::sleep(POLL_INTERVAL);
                false
            }
        });
        assert!(holds, "gave up waiting until {what}. The page shows: {}", self.text("body"));
    }

    /// Replaces the text of a field.
    #[track_caller]
    pub fn type_into(&self, selector: &str, text: &str) {
        self.evaluate(&format!("{0}.focus(), {0}.select()", find(selector)));
        self.call("Input.insertText", json!({"text": text}));
    }

    /// Presses Enter on a button or a link, which unlike a click cannot miss if the layout moves.
    #[track_caller]
    pub fn press(&self, selector: &str) {
        self.wait_until(&format!("{} != null", find(selector)));
        self.evaluate(&format!("{}.focus()", find(selector)));
        for kind in ["keyDown", "keyUp"] {
            let key =
                json!({"type": kind, "key": "Enter", "text": "\r", "windowsVirtualKeyCode": 13});
            self.call("Input.dispatchKeyEvent", key);
        }
    }

    /// Gives the window this width, in CSS pixels.
    pub fn resize(&self, width: u32) {
        let metrics =
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
        self.wait_until(&format!("innerWidth == {width}"));
    }

    /// Runs `work` while another tab is in front.
    pub fn while_hidden(&self, work: impl FnOnce()) {
        let other = self.new_tab();
        self.call("Target.activateTarget", json!({"targetId": other}));
        self.wait_until("document.hidden");
        work();
        self.call("Target.activateTarget", json!({"targetId": self.target}));
        self.wait_until("!document.hidden");
    }

    /// Every URL that the tab has requested, or has had in its address bar.
    pub fn urls(&self) -> Vec<String> {
        let requested = self.events("Network.requestWillBeSent", "/request/url");
        let shown = self.events("Page.navigatedWithinDocument", "/url");
        requested.iter().chain(&shown).map(|url| url.as_str().unwrap().to_owned()).collect()
    }

    fn events(&self, method: &str, pointer: &str) -> Vec<Value> {
        let events = self.events.lock().unwrap();
        let own = events.iter().filter(|event| event["method"] == method);
        own.filter_map(|event| event["params"].pointer(pointer).cloned()).collect()
    }

    fn new_tab(&self) -> Value {
        self.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take()
    }

    #[track_caller]
    fn call(&self, method: &str, parameters: Value) -> Value {
        let mut reply = self.try_call(method, parameters);
        assert!(reply["error"].is_null(), "{method}: {reply}");
        reply["result"].take()
    }

    /// The whole reply, which has either a `result` or an `error`.
    #[track_caller]
    fn try_call(&self, method: &str, parameters: Value) -> Value {
        self.calls.set(self.calls.get() + 1);
        let mut message = json!({"id": self.calls.get(), "method": method});
        message["params"] = parameters;
        if let Some(session) = self.session.as_ref().filter(|_| !method.starts_with("Target.")) {
            message["sessionId"] = session.clone();
        }
        let sent = self.child.stdin.as_ref().unwrap().write_all(format!("{message}\0").as_bytes());
        let reply = sent.ok().and_then(|()| self.replies.recv_timeout(CALL_LIMIT).ok());
        let Some(reply) = reply else { panic!("no reply to {method}:\n{}", self.stderr) };
        reply
    }
}

/// The value in the reply to an evaluation, which must have succeeded.
#[track_caller]
fn value_of(expression: &str, mut reply: Value) -> Value {
    let has_failed = !reply["error"].is_null() || !reply["result"]["exceptionDetails"].is_null();
    assert!(!has_failed, "{expression}: {reply}");
    reply["result"]["result"]["value"].take()
}

fn find(selector: &str) -> String {
    format!("document.querySelector({})", json!(selector))
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
        let thrown = self.events("Runtime.exceptionThrown", "/exceptionDetails");
        assert!(thrown.is_empty() || thread::panicking(), "the page has thrown {thrown:#?}");
    }
}
