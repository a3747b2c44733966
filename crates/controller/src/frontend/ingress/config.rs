//! The first stage of a build: the settings ConfigMap.

use std::collections::BTreeMap;
use std::sync::Arc;

use hawsepipe_routing::filters::ResponseFilters;
use hawsepipe_routing::table::Settings;
use hawsepipe_routing::tls::ServerTls;

use super::features::{self, tls};
use super::listeners::Listening;
use super::policy::{Globals, Policy};
use super::sharing::Sharing;
use super::{lower, snippets, sources};
use crate::declared::syntax::Checks;
use crate::declared::{Annotations, ConfigSettings, Declared, OnInvalid, Spec};
use crate::finding::{Cause, Findings};
use crate::frontend::delegations::Delegations;
use crate::frontend::f5;
use crate::frontend::reading::{Reading, Reads};
use crate::objects::certificate::Certificate;
use crate::objects::{Kind, Objects};
use crate::{Finding, Options, SafeDefault, Severity, extensions};

/// The content of the ConfigMap.
type Data = BTreeMap<String, String>;
/// Annotation defaults that come from settings, as text, by [`Spec::field`].
type Inherited = BTreeMap<&'static str, String>;

/// The parsed settings, and what the later stages derive from them.
#[derive(Debug)]
pub(crate) struct Config {
    pub(crate) serial: u64,
    pub(crate) data: Data,
    pub(crate) values: ConfigSettings,
    /// The annotations of an Ingress that has none.
    pub(crate) defaults: Annotations,
    /// The settings' text for each of `defaults` that comes from a setting.
    inherited: Inherited,
    pub(crate) settings: Arc<Settings>,
    /// The policy of requests that no Ingress claims.
    pub(crate) unclaimed: Arc<Policy>,
    pub(crate) default_certificate: Arc<Certificate>,
    pub(crate) snippets: snippets::Global,
    pub(crate) globals: Globals,
    /// The TLS configuration of a host whose Ingresses have no TLS annotations.
    pub(crate) server_tls: Arc<ServerTls>,
    /// The response filters of a host without a snippet.
    pub(crate) bare_response: Arc<ResponseFilters>,
    pub(crate) listening: Listening,
    pub(crate) health_path: String,
    pub(crate) delegations: Delegations,
    pub(crate) f5: f5::settings::Settings,
    pub(super) sharing: Sharing,
}

impl Config {
    /// The value that applies if an Ingress lacks this annotation, as a user would write it.
    pub(crate) fn default_text(&self, spec: &Spec) -> &str {
        self.inherited.get(spec.field).map_or(spec.default, String::as_str)
    }
}

/// Reads the settings. They are rejected as a whole if they ask for a guard that cannot be applied:
/// closing every route would be an outage, and going on without it could open the whole cluster.
///
/// `stand_in` is read in place of the ConfigMap that is there now. `earlier` is the last accepted version.
pub(crate) fn read(
    stand_in: Option<&Data>,
    earlier: Option<&Config>,
    objects: &Objects,
    options: &Options,
    self_signed: &Arc<Certificate>,
    serial: u64,
) -> (Option<Config>, Reads, Vec<Finding>) {
    let name = options.settings_name();
    let mut reading = Reading::of(Kind::ConfigMap, &name, objects);
    let config_map = options.settings.as_ref().and_then(|name| reading.config_map(name).ok());
    let data = stand_in.or(config_map.map(|map| &map.data)).cloned().unwrap_or_default();
    let read_f5 = || f5::settings::Settings::read(&data, options, &mut reading.findings);
    let (f5, restated) = options.f5.is_replaced.then(read_f5).unzip();
    let (mut values, defaults, inherited) =
        parse(restated.as_ref().unwrap_or(&data), &mut reading.findings);
    let variables = if values.use_geoip2 {
        options.geoip.variables(&mut reading.findings)
    } else {
        BTreeMap::new()
    };
    let mut snippets = snippets::Global::of(
        &values,
        variables,
        earlier.map(|it| &it.snippets),
        &mut reading.findings,
    );
    if let Some(f5) = &f5 {
        f5.trust_proxies(&mut snippets.outer);
    }
    if let Err(invalid) = snippets.check_key(&values.limit_conn_zone_variable) {
        let text = data.get("limit-conn-zone-variable").map_or("", String::as_str);
        reading.findings.fall_back(
            "limit-conn-zone-variable",
            text,
            invalid,
            "$binary_remote_addr",
        );
        values.limit_conn_zone_variable = ConfigSettings::defaults().limit_conn_zone_variable;
    }
    if config_map.is_none() && options.settings.is_some() && !data.is_empty() {
        reading.findings.warn(
            "ConfigMap",
            "",
            "is gone",
            "its settings stay in force until a restart",
        );
    }
    note_extensions(&values, &mut reading.findings);
    if values.use_http3 && values.use_proxy_protocol {
        let cause = "cannot be combined with use-proxy-protocol";
        reading.findings.warn("use-http3", "true", cause, "HTTP/3 stays off");
    }
    let default_certificate = options.default_certificate.as_ref().and_then(|secret| {
        let complain = |findings: &mut Findings, fault| {
            let consequence = "a self-signed certificate is the default";
            findings.warn("--default-ssl-certificate", secret.as_str(), fault, consequence);
        };
        reading.certificate(secret).map_err(|fault| complain(&mut reading.findings, fault)).ok()
    });
    let sources = sources::of_settings(&data, &reading.findings);
    let globals = features::globals::for_routes(&values, &snippets, sources, options, &mut reading);
    let mut offer = tls::usual_offer(&values, &mut reading.findings);
    offer.own_order = f5.as_ref().map_or(offer.own_order, |it| it.values.ssl_prefer_server_ciphers);
    let config = Config {
        serial,
        data,
        settings: Arc::new(features::globals::for_process(
            &values,
            &snippets,
            &globals,
            options,
            &mut reading,
        )),
        unclaimed: Arc::new(Policy::unclaimed(&defaults, &values, &globals, options, &mut reading)),
        server_tls: Arc::new(ServerTls {
            offer,
            certificate_request: None,
            is_refused: false,
            certificates: Box::default(),
        }),
        bare_response: Arc::new(lower::of_bare_host(&globals)),
        listening: Listening::read(&values, &snippets, options, &mut reading),
        health_path: options.health_path.clone(),
        delegations: Delegations::of(&values.hostname_delegations),
        f5: f5.unwrap_or_default(),
        sharing: Sharing::default(),
        snippets,
        globals,
        default_certificate: default_certificate.unwrap_or_else(|| Arc::clone(self_signed)),
        values,
        defaults,
        inherited,
    };
    let config = (!reading.findings.has(Severity::Rejected)).then_some(config);
    (config, reading.reads, reading.findings.into_list())
}

fn parse(data: &Data, findings: &mut Findings) -> (ConfigSettings, Annotations, Inherited) {
    let mut values = ConfigSettings::defaults();
    let mut accepted = BTreeMap::new();
    for (key, text) in data {
        let text = text.trim();
        let Some(spec) = ConfigSettings::spec(key) else {
            findings.ignore(key, "", Cause::unknown::<ConfigSettings>(key));
            continue;
        };
        // ingress-nginx's manifest for AWS has this where the VPC's range belongs.
        let is_placeholder = spec.field == "proxy_real_ip_cidr" && text == "XXX.XXX.XXX/XX";
        if is_placeholder {
            findings.warn(
                key,
                text,
                "is a placeholder",
                "no proxy in front is trusted to name the client",
            );
        }
        let text = if is_placeholder { "" } else { text };
        // An empty text is a valid list. Where it is invalid, as for a number, it counts as unset.
        match values.set(spec, text, Checks::Off) {
            Err(_) if text.is_empty() => {}
            Ok(()) if text.is_empty() => _ = accepted.insert(spec.field, text),
            Err(invalid) if spec.on_invalid == OnInvalid::Rejected => {
                reject(findings, key, text, invalid);
            }
            Err(invalid) => findings.fall_back(key, text, invalid, spec.default),
            Ok(()) => {
                findings.note_support(spec, text);
                accepted.insert(spec.field, text);
            }
        }
    }
    let mut defaults = Annotations::defaults();
    let mut inherited = Inherited::new();
    for spec in Annotations::SPECS.iter().filter(|spec| spec.inherits) {
        let declared = ConfigSettings::spec(&spec.name()).map(|setting| setting.default);
        for text in declared.iter().chain(accepted.get(spec.field)).filter(|text| !text.is_empty())
        {
            match defaults.set(spec, text, Checks::Off) {
                Ok(()) => _ = inherited.insert(spec.field, (*text).to_owned()),
                Err(invalid) => findings.ignore(&spec.name(), text, invalid),
            }
        }
    }
    (values, defaults, inherited)
}

fn note_extensions(values: &ConfigSettings, findings: &mut Findings) {
    findings.by_rule(SafeDefault::NginxExtension, |findings| {
        if !values.plugins.is_empty() {
            findings.warn(
                "plugins",
                &values.plugins,
                extensions::not_run("Lua plugins"),
                extensions::CONSEQUENCE,
            );
        }
        if values.main_snippet.contains("load_module") {
            findings.warn(
                "main-snippet",
                &values.main_snippet,
                extensions::not_run("a module"),
                extensions::CONSEQUENCE,
            );
        }
    });
}

pub(crate) fn reject(findings: &mut Findings, key: &str, value: &str, cause: impl Into<Cause>) {
    let consequence =
        "the last good settings stay in force, and a controller without any does not become ready";
    findings.add(Severity::Rejected, key, value, cause, consequence);
}
