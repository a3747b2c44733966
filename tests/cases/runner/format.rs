//! The case format as types. An unknown key is an error, so that a typo cannot disable a check.

use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroUsize;

use serde::Deserialize;
use serde_json::Value;

use crate::value::{Ordered, Pattern, Text, Values, given};

pub(crate) fn parse(text: &str) -> Result<Vec<Case>, String> {
    let options = serde_saphyr::options! { strict_booleans: true };
    let mut cases: Vec<Case> =
        serde_saphyr::from_str_with_options(text, options).map_err(|error| error.to_string())?;
    for case in &mut cases {
        let app = || Ordered(vec![("app".into(), Some(BackendSpec::default()))]);
        case.start.backends.get_or_insert_with(app);
        case.validate().map_err(|problem| format!("{}: {problem}", case.name))?;
    }
    Ok(cases)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Case {
    pub(crate) name: String,
    pub(crate) why: String,
    /// Why the case cannot hold on loopback.
    pub(crate) needs_cluster: Option<String>,
    /// It is about what HTTP/3 leaves to TCP, so it is not run over that.
    #[serde(default)]
    pub(crate) tcp_only: bool,
    #[serde(default)]
    pub(crate) flags: Vec<String>,
    #[serde(flatten)]
    pub(crate) start: Change,
    pub(crate) steps: Vec<Step>,
}

impl Case {
    /// Every backend that the case has at any time.
    pub(crate) fn backend_names(&self) -> Vec<&str> {
        let changes = self.steps.iter().filter_map(|step| match step {
            Step::Change(change) => Some(change),
            _ => None,
        });
        let backends = changes.chain([&self.start]).flat_map(|change| &change.backends);
        backends.flat_map(Ordered::iter).map(|(name, _)| name).collect()
    }

    /// Refuses a case that would pass without checking what it means to.
    fn validate(&self) -> Result<(), String> {
        let backends = self.backend_names();
        let mut checks = 0;
        for step in &self.steps {
            match step {
                Step::Exchange(_, expect) => {
                    let shares = expect.share.iter().map(|(name, _)| name);
                    let shares = shares.filter(|name| name.parse::<u16>().is_err());
                    let mut named = expect.seen.iter().map(|(name, _)| name).chain(shares);
                    if let Some(name) =
                        named.find(|name| *name != "none" && !backends.contains(name))
                    {
                        return Err(format!("there is no backend {name}"));
                    }
                }
                Step::Published(_) if self.needs_cluster.is_none() => {
                    return Err("`published` needs `needs_cluster`".into());
                }
                Step::Published(_) => {}
                Step::Wait(_) | Step::Change(_) => continue,
            }
            checks += 1;
        }
        if checks == 0 { Err("no step expects anything".into()) } else { Ok(()) }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "StepKeys")]
pub(crate) enum Step {
    Exchange(Stimulus, Box<Expect>),
    Wait(f64),
    Published(Ordered<bool>),
    Change(Change),
}

pub(crate) enum Stimulus {
    Request(Box<RequestSpec>),
    Raw(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StepKeys {
    request: Option<Box<RequestSpec>>,
    raw: Option<String>,
    expect: Option<Box<Expect>>,
    wait: Option<f64>,
    published: Option<Ordered<bool>>,
    #[serde(flatten)]
    change: Change,
}

impl TryFrom<StepKeys> for Step {
    type Error = &'static str;

    fn try_from(keys: StepKeys) -> Result<Self, Self::Error> {
        let StepKeys { request, raw, mut expect, wait, published, change } = keys;
        let mut steps = Vec::new();
        for stimulus in request.map(Stimulus::Request).into_iter().chain(raw.map(Stimulus::Raw)) {
            steps.push(Self::Exchange(stimulus, expect.take().ok_or("`expect` is missing")?));
        }
        steps.extend(wait.map(Self::Wait));
        steps.extend(published.map(Self::Published));
        steps.extend((!change.is_empty()).then_some(Self::Change(change)));
        match (steps.pop(), steps.is_empty(), expect) {
            (Some(step), true, None) => Ok(step),
            _ => Err("a step is one of request, raw, wait, published, or a change of objects"),
        }
    }
}

/// Objects to create or replace. Null deletes.
#[derive(Deserialize)]
pub(crate) struct Change {
    pub(crate) settings: Option<Ordered<Text>>,
    pub(crate) backends: Option<Ordered<Option<BackendSpec>>>,
    #[serde(default)]
    pub(crate) secrets: Ordered<Option<SecretSpec>>,
    #[serde(default)]
    pub(crate) ingresses: Ordered<Option<IngressSpec>>,
    #[serde(default)]
    pub(crate) objects: Vec<Value>,
    /// The specs of F5's resources, by `KIND/NAME`. A case that starts with this key has F5's command line.
    pub(crate) f5: Option<Ordered<Option<Value>>>,
}

impl Change {
    fn is_empty(&self) -> bool {
        self.settings.is_none()
            && self.backends.is_none()
            && self.secrets.is_empty()
            && self.ingresses.is_empty()
            && self.objects.is_empty()
            && self.f5.is_none()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct BackendSpec {
    pub(crate) protocol: ProtocolName,
    pub(crate) port: Option<u16>,
    pub(crate) pods: Option<usize>,
    pub(crate) dead: usize,
    pub(crate) status: Option<u16>,
    pub(crate) headers: Ordered<Values>,
    pub(crate) body: Option<Text>,
    pub(crate) body_size: Option<usize>,
    pub(crate) delay: f64,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ProtocolName {
    #[default]
    Http,
    Https,
    H2c,
    Grpc,
    Grpcs,
    Websocket,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SecretSpec {
    pub(crate) tls: Option<Vec<String>>,
    #[serde(rename = "type")]
    pub(crate) kind: Option<String>,
    pub(crate) ca: bool,
    pub(crate) data: Ordered<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct IngressSpec {
    /// Left out for the case's own class; null for none.
    #[serde(deserialize_with = "given")]
    pub(crate) class: Option<Values>,
    pub(crate) annotations: Ordered<Text>,
    pub(crate) tls: Ordered<Vec<String>>,
    pub(crate) default: Option<String>,
    pub(crate) rules: Vec<RuleSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RuleSpec {
    pub(crate) host: Option<String>,
    pub(crate) path: Option<String>,
    #[serde(rename = "type")]
    pub(crate) path_type: Option<String>,
    pub(crate) backend: Option<String>,
    pub(crate) port: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[expect(clippy::struct_excessive_bools, reason = "each is an independent key of the format")]
pub(crate) struct RequestSpec {
    pub(crate) url: String,
    pub(crate) method: Option<String>,
    pub(crate) headers: Ordered<Values>,
    pub(crate) body: Option<Text>,
    pub(crate) body_size: Option<usize>,
    pub(crate) chunked: bool,
    pub(crate) from: Option<Ipv4Addr>,
    pub(crate) client_cert: Option<String>,
    pub(crate) http2: bool,
    pub(crate) grpc: bool,
    pub(crate) websocket: Option<String>,
    pub(crate) proxy_protocol: Option<IpAddr>,
    pub(crate) cookies: bool,
    pub(crate) follow: bool,
    pub(crate) repeat: Option<NonZeroUsize>,
    pub(crate) parallel: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Expect {
    pub(crate) status: Option<Pattern>,
    pub(crate) version: Option<Pattern>,
    pub(crate) backend: Option<Pattern>,
    pub(crate) headers: Ordered<Pattern>,
    pub(crate) body: Option<Pattern>,
    pub(crate) body_size: Option<Pattern>,
    pub(crate) certificate: Option<Pattern>,
    pub(crate) closed: bool,
    pub(crate) upstream: Option<ExpectReceived>,
    pub(crate) seen: Ordered<Option<ExpectSeen>>,
    pub(crate) pods: Option<Pattern>,
    pub(crate) share: Ordered<[f64; 2]>,
}

/// What one backend got during a step.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExpectSeen {
    pub(crate) count: Option<Pattern>,
    pub(crate) pods: Option<Pattern>,
    #[serde(flatten)]
    pub(crate) last: ExpectReceived,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ExpectReceived {
    pub(crate) method: Option<Pattern>,
    pub(crate) target: Option<Pattern>,
    pub(crate) version: Option<Pattern>,
    pub(crate) headers: Ordered<Pattern>,
    pub(crate) body: Option<Pattern>,
    pub(crate) body_size: Option<Pattern>,
    pub(crate) via: Option<Pattern>,
    #[serde(deserialize_with = "given")]
    pub(crate) sni: Option<Pattern>,
    #[serde(deserialize_with = "given")]
    pub(crate) client_cert: Option<Pattern>,
}

/// The bytes that the keys `body` and `body_size` stand for.
pub(crate) fn body(text: Option<&Text>, size: Option<usize>) -> Option<Vec<u8>> {
    size.map(|size| vec![b'x'; size]).or_else(|| text.map(|text| text.as_bytes().into()))
}
