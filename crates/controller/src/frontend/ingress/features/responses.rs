//! From annotations and settings to what is done to responses.

use hawsepipe_routing::filters::{
    Coding, Compression, MediaTypes, Pacing, Substitution, SubstitutionPattern, Substitutions,
};
use hawsepipe_routing::matching::{Case, Pattern};
use hawsepipe_routing::template::Template;

use crate::declared::{Annotations, ConfigSettings};
use crate::finding::Findings;

pub(crate) fn pacing(annotations: &Annotations) -> Pacing {
    let kibibytes = |count: u64| count.saturating_mul(1024);
    Pacing {
        buffered: annotations.proxy_buffering && !annotations.backend_protocol.is_http2(),
        max_ahead: annotations.proxy_max_temp_file_size,
        rate: kibibytes(annotations.limit_rate),
        rate_after: kibibytes(annotations.limit_rate_after),
    }
}

/// The rewriting of `Location` and `Set-Cookie` in responses; `None` if there is none. As in nginx,
/// it does not apply to gRPC.
pub(crate) fn substitutions(
    annotations: &Annotations,
    findings: &mut Findings,
) -> Option<Substitutions> {
    let location =
        location(&annotations.proxy_redirect_from, &annotations.proxy_redirect_to, findings);
    let domain =
        pair("proxy-cookie-domain", &annotations.proxy_cookie_domain, Case::Ignored, findings);
    let path = pair("proxy-cookie-path", &annotations.proxy_cookie_path, Case::Matters, findings);
    let [location, cookie_domain, cookie_path] = [location, domain, path].map(Vec::from_iter);
    let all = Substitutions { location, cookie_domain, cookie_path };
    (!all.is_empty() && !annotations.backend_protocol.is_http2()).then_some(all)
}

pub(crate) fn location(from: &str, to: &str, findings: &mut Findings) -> Option<Substitution> {
    match (from, to) {
        ("" | "off" | "default", _) => None,
        (_, "" | "off") => {
            findings.ignore("proxy-redirect-from", from, "needs proxy-redirect-to");
            None
        }
        _ => substitution("proxy-redirect-from", from, to, Case::Matters, findings),
    }
}

fn pair(field: &str, text: &str, case: Case, findings: &mut Findings) -> Option<Substitution> {
    match *text.split_whitespace().collect::<Vec<_>>() {
        [] | ["off"] => None,
        [from, to] => substitution(field, from, to, case, findings),
        _ => {
            findings.ignore(field, text, "is not FROM TO or off");
            None
        }
    }
}

fn substitution(
    field: &str,
    from: &str,
    to: &str,
    case: Case,
    findings: &mut Findings,
) -> Option<Substitution> {
    let from = match Pattern::with_tilde(from, case).transpose() {
        Ok(pattern) => pattern.map_or_else(
            || SubstitutionPattern::Text(Template::parse(from)),
            SubstitutionPattern::Pattern,
        ),
        Err(fault) => {
            findings.ignore(field, from, format!("is not a regular expression: {fault}"));
            return None;
        }
    };
    Some(Substitution { from, to: Template::parse(to.trim_matches('"')) })
}

/// The enabled compression codings, in order of preference.
pub(crate) fn compression(values: &ConfigSettings, findings: &mut Findings) -> Vec<Compression> {
    let level = |level: u64, least, most| u32::try_from(level).unwrap_or(most).clamp(least, most);
    let mut codings = Vec::new();
    if values.enable_brotli {
        let usual = || [&values.gzip_types[..], &["application/xml+rss".to_owned()]].concat();
        codings.push(Compression {
            coding: Coding::Brotli,
            level: level(values.brotli_level, 0, 11),
            min_length: values.brotli_min_length,
            types: MediaTypes::html_and(&values.brotli_types.clone().unwrap_or_else(usual)),
            except_agents: None,
        });
    }
    if values.use_gzip {
        let except_agents =
            values.gzip_disable.as_deref().filter(|text| !text.is_empty()).and_then(|text| {
                let pattern = Pattern::new(
                    if text == "msie6" { r"MSIE [4-6]\." } else { text },
                    Case::Ignored,
                );
                let complain = |fault| {
                    findings.ignore(
                        "gzip-disable",
                        text,
                        format!("is not a regular expression: {fault}"),
                    );
                };
                pattern.map_err(complain).ok()
            });
        codings.push(Compression {
            coding: Coding::Gzip,
            level: level(values.gzip_level, 1, 9),
            min_length: values.gzip_min_length,
            types: MediaTypes::html_and(&values.gzip_types),
            except_agents,
        });
    }
    codings
}
