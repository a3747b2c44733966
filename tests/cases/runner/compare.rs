//! Compares what happened with a step's `expect`, and words each difference.

use std::collections::HashSet;
use std::fmt::Debug;
use std::io;

use hawsepipe_harness::{Client, Headers, Received, Response};

use crate::exchange::is_silence;
use crate::format::{Expect, ExpectReceived, ExpectSeen};
use crate::placeholders::with_usual_ports;
use crate::scene::Scene;
use crate::value::{Ordered, Pattern};

const LONGEST_SHOWN: usize = 200;

pub(crate) struct Comparison<'a> {
    scene: &'a Scene,
    client: &'a Client,
    differences: Vec<String>,
}

impl<'a> Comparison<'a> {
    pub(crate) fn new(scene: &'a Scene, client: &'a Client) -> Self {
        Self { scene, client, differences: Vec::new() }
    }

    pub(crate) fn verdict(self) -> Result<(), String> {
        if self.differences.is_empty() { Ok(()) } else { Err(self.differences.join("; ")) }
    }

    /// Checks each outcome of a step, up to the first wrong one, and then all of them together.
    /// `implied_status` holds where the step expects none.
    pub(crate) fn outcomes(
        mut self,
        expect: &Expect,
        implied_status: Option<u16>,
        outcomes: &[io::Result<Response>],
    ) -> Self {
        for (earlier, outcome) in outcomes.iter().enumerate() {
            match (outcome, expect.closed) {
                (Ok(response), false) => self.response(expect, implied_status, response),
                (Ok(response), true) => self.note("answer", &"none", &response.status),
                (Err(error), true) if !is_silence(error) => {}
                (Err(error), _) => self.differences.push(format!("no answer: {error}")),
            }
            if !self.differences.is_empty() {
                if earlier > 0 {
                    self.differences.push(format!("the first {earlier} answers were right"));
                }
                return self;
            }
        }
        self.spread(expect, &outcomes.iter().flatten().collect::<Vec<_>>());
        self
    }

    /// Checks the requests that a backend got during a step, or that there are none.
    pub(crate) fn seen(
        mut self,
        backend: &str,
        expect: Option<&ExpectSeen>,
        requests: &[Received],
    ) -> Self {
        let what = format!("seen {backend}");
        if let Some(expect) = expect {
            let pods: HashSet<_> = requests.iter().map(|request| request.pod).collect();
            for (field, pattern, number) in
                [("count", &expect.count, requests.len()), ("pods", &expect.pods, pods.len())]
            {
                self.value(&format!("{what} {field}"), pattern.as_ref(), Some(&number.to_string()));
            }
            self.received(&what, &expect.last, requests.last());
        } else if let Some(request) = requests.last() {
            self.note(&what, &"no request", &request.target);
        }
        self
    }

    fn received(&mut self, what: &str, expect: &ExpectReceived, request: Option<&Received>) {
        let Some(request) = request else {
            return self.differences.push(format!("{what}: got no request"));
        };
        let body = String::from_utf8_lossy(&request.body);
        let body_size = request.body.len().to_string();
        for (field, pattern, value) in [
            ("method", &expect.method, Some(&*request.method)),
            ("target", &expect.target, Some(&request.target)),
            ("version", &expect.version, Some(&request.version)),
            ("body", &expect.body, Some(&body)),
            ("body_size", &expect.body_size, Some(&body_size)),
            ("via", &expect.via, Some(if request.via_service { "service" } else { "pod" })),
            ("sni", &expect.sni, request.sni.as_deref()),
            ("client_cert", &expect.client_cert, request.client_name.as_deref()),
        ] {
            self.value(&format!("{what} {field}"), pattern.as_ref(), value);
        }
        self.headers(&format!("{what} header"), &expect.headers, &request.headers);
    }

    fn response(&mut self, expect: &Expect, implied_status: Option<u16>, response: &Response) {
        let origin = self.scene.origin(response);
        if let (None, Some(implied)) = (&expect.status, implied_status)
            && response.status != implied
        {
            self.note("status", &implied, &response.status);
        }
        for (field, pattern, value) in [
            ("status", &expect.status, &*response.status.to_string()),
            ("version", &expect.version, &response.version),
            ("backend", &expect.backend, origin.as_ref().map_or("none", |(name, _)| name)),
            ("body", &expect.body, &response.text()),
            ("body_size", &expect.body_size, &response.body.len().to_string()),
            (
                "certificate",
                &expect.certificate,
                self.scene.certificate_name(response.certificate.as_ref()),
            ),
        ] {
            self.value(field, pattern.as_ref(), Some(value));
        }
        self.headers("header", &expect.headers, &response.headers);
        if let Some(upstream) = &expect.upstream {
            self.received("upstream", upstream, origin.as_ref().map(|(_, request)| request));
        }
    }

    /// Checks how the answers were spread over pods, backends and statuses.
    fn spread(&mut self, expect: &Expect, responses: &[&Response]) {
        let origins: Vec<_> =
            responses.iter().map(|response| self.scene.origin(response)).collect();
        let pods: HashSet<_> = origins.iter().flatten().map(|(_, request)| request.pod).collect();
        self.value("pods", expect.pods.as_ref(), Some(&pods.len().to_string()));

        for (key, bounds @ [low, high]) in expect.share.iter() {
            let counts = responses.iter().zip(&origins).filter(|(response, origin)| {
                let backend = origin.as_ref().map_or("none", |(name, _)| name);
                key == backend || key == response.status.to_string()
            });
            #[expect(clippy::cast_precision_loss, reason = "the counts are small")]
            let share = counts.count() as f64 / responses.len() as f64;
            if !(*low..=*high).contains(&share) {
                self.note(&format!("share of {key}"), bounds, &share);
            }
        }
    }

    fn headers(&mut self, what: &str, expected: &Ordered<Pattern>, headers: &Headers) {
        let headers = with_usual_ports(headers, self.client);
        for (name, pattern) in expected.iter() {
            let values = headers.all(name);
            let matches = match pattern {
                Pattern::List(patterns) => {
                    let mut pairs = patterns.iter().zip(&values);
                    patterns.len() == values.len()
                        && pairs.all(|(one, value)| one.matches(Some(value)))
                }
                _ if values.is_empty() => pattern.matches(None),
                _ if name.eq_ignore_ascii_case("Set-Cookie") => {
                    values.iter().any(|value| pattern.matches(Some(value)))
                }
                _ => pattern.matches(Some(&values.join(", "))),
            };
            if !matches {
                self.note(&format!("{what} {name}"), pattern, &values);
            }
        }
    }

    fn value(&mut self, what: &str, pattern: Option<&Pattern>, value: Option<&str>) {
        if let Some(pattern) = pattern.filter(|pattern| !pattern.matches(value)) {
            self.note(what, pattern, &value.unwrap_or("nothing"));
        }
    }

    fn note(&mut self, what: &str, expected: &impl Debug, got: &impl Debug) {
        let got: String = format!("{got:?}").chars().take(LONGEST_SHOWN).collect();
        self.differences.push(format!("{what}: expected {expected:?}, got {got}"));
    }
}
