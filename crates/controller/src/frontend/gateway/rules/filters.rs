//! The filters of a rule or of one of its backends.

use std::sync::Arc;

use hawsepipe_routing::fields;
use hawsepipe_routing::filters::{
    BackendMirror, CorsPolicy, Filter, HeaderModifier, PathModifier, RedirectTarget, Reply,
    ResponseFilter, UrlModifier,
};
use hawsepipe_routing::matching::{PathType, normal_path};
use hawsepipe_routing::reason::Reason;
use http::header::{CONNECTION, HOST, TE, UPGRADE};
use http::uri::PathAndQuery;
use http::{HeaderName, HeaderValue, StatusCode};

use super::Compiler;
use super::matches::Matcher;
use crate::finding::Cause;
use crate::frontend::endpoints::Via;
use crate::frontend::gateway::problem::Problem;
use crate::frontend::ingress::prepare::is_host;
use crate::objects::gateway::{
    CorsSpec, FilterSpec, HeaderSpec, HeadersSpec, MirrorSpec, NewPath, RedirectSpec, RewriteSpec,
    Text, choose,
};

/// The filters of a rule or of a backend, in the table's terms.
#[derive(Default)]
pub(super) struct Steps {
    /// Preflights are answered. That comes before any guard, since they carry no credentials.
    pub(super) has_cors: bool,
    pub(super) request: Vec<Filter>,
    pub(super) response: Vec<ResponseFilter>,
    pub(super) redirect: Option<Arc<Reply>>,
    pub(super) has_mirror: bool,
    pub(super) has_rewrite: bool,
}

pub(super) fn is_extension(spec: &FilterSpec) -> bool {
    spec.r#type.eq_ignore_ascii_case("ExtensionRef")
}

/// Whether a filter may be meant to refuse some clients.
pub(super) fn is_guard(spec: &FilterSpec) -> bool {
    is_extension(spec) || spec.r#type.eq_ignore_ascii_case("ExternalAuth")
}

impl Compiler<'_, '_> {
    /// `specs` are applied to the requests of `matcher`. None is an `ExtensionRef`.
    pub(super) fn steps<'s>(
        &mut self,
        specs: impl Iterator<Item = &'s FilterSpec>,
        matcher: &Matcher,
    ) -> Result<Steps, Problem> {
        let mut steps = Steps::default();
        for spec in specs {
            self.add_step(spec, matcher, &mut steps)?;
        }
        if steps.redirect.is_some() && steps.has_rewrite {
            return Err(Problem::new(
                "IncompatibleFilters",
                "filters",
                "RequestRedirect",
                "cannot stand beside URLRewrite",
            ));
        }
        Ok(steps)
    }

    fn add_step(
        &mut self,
        spec: &FilterSpec,
        matcher: &Matcher,
        steps: &mut Steps,
    ) -> Result<(), Problem> {
        let invalid = |cause: &str| Problem::unsupported("filters", &spec.r#type, cause);
        let lacking = || invalid("needs the field of its own type, and no other");
        if field_count(spec) > 1 {
            return Err(lacking());
        }
        match spec.r#type.to_ascii_lowercase().as_str() {
            "requestheadermodifier" => {
                let modifier =
                    self.headers(spec.request_header_modifier.as_ref().ok_or_else(lacking)?)?;
                steps.request.push(Filter::ModifyHeaders(modifier));
            }
            "responseheadermodifier" => {
                let modifier =
                    self.headers(spec.response_header_modifier.as_ref().ok_or_else(lacking)?)?;
                steps.response.push(ResponseFilter::ModifyHeaders(modifier));
            }
            "requestredirect" => {
                steps.redirect = Some(Arc::new(redirect(
                    spec.request_redirect.as_ref().ok_or_else(lacking)?,
                    matcher,
                )?));
            }
            "urlrewrite" => {
                steps
                    .request
                    .extend(rewrite(spec.url_rewrite.as_ref().ok_or_else(lacking)?, matcher)?);
                steps.has_rewrite = true;
            }
            "requestmirror" => {
                let mirror = self.mirror(spec.request_mirror.as_ref().ok_or_else(lacking)?)?;
                steps.has_mirror |= mirror.is_some();
                steps.request.extend(mirror.map(Arc::new).map(Filter::MirrorToBackend));
            }
            "cors" => {
                steps.response.push(ResponseFilter::CorsPolicy(Arc::new(cors(
                    spec.cors.as_ref().ok_or_else(lacking)?,
                )?)));
                steps.has_cors = true;
            }
            "extensionref" => return Err(invalid("is supported on a rule, but not on a backend")),
            "externalauth" => {
                return Err(invalid("is not supported (an ExtensionRef can give auth-url)"));
            }
            _ => return Err(Problem::unsupported("filters", &spec.r#type, Cause::Unsupported)),
        }
        Ok(())
    }

    fn headers(&mut self, spec: &HeadersSpec) -> Result<Arc<HeaderModifier>, Problem> {
        let mut name = |text: &str| {
            let name = HeaderName::try_from(text)
                .map_err(|_| Problem::unsupported("header", text, "is not a name"))?;
            let is_ours =
                fields::frames_the_body(&name) || [CONNECTION, TE, UPGRADE].contains(&name);
            if is_ours {
                self.findings.ignore(
                    "header",
                    text,
                    "describes the connection, so only the proxy sets it",
                );
            }
            Ok((!is_ours).then_some(name))
        };
        let mut pairs = |specs: &[HeaderSpec]| {
            let mut pairs = Vec::<(HeaderName, _)>::new();
            for spec in specs {
                let value = value("header", &spec.value)?;
                // Of several entries for one name, only the first counts.
                let name = name(&spec.name)?
                    .filter(|name| pairs.iter().all(|(earlier, _)| earlier != name));
                pairs.extend(name.map(|name| (name, value)));
            }
            Ok::<_, Problem>(pairs)
        };
        let (mut set, mut add) = (pairs(&spec.set)?, pairs(&spec.add)?);
        let remove: Vec<_> =
            spec.remove.iter().map(|text| name(text)).collect::<Result<_, Problem>>()?;
        // A request has exactly one Host.
        set.extend(add.extract_if(.., |(name, _)| *name == HOST));
        let remove = remove.into_iter().flatten().filter(|name| name != HOST).collect();
        Ok(Arc::new(HeaderModifier { remove, set: set.into(), add: add.into() }))
    }

    /// `None` if its backend cannot be used. The request itself is still served then.
    fn mirror(&mut self, spec: &MirrorSpec) -> Result<Option<BackendMirror>, Problem> {
        let (part, whole) = match (spec.percent, &spec.fraction) {
            (None, Some(fraction)) => (fraction.numerator, fraction.denominator.unwrap_or(100)),
            (percent, None) => (percent.unwrap_or(100), 100),
            (Some(_), Some(_)) => {
                return Err(Problem::unsupported(
                    "requestMirror",
                    "percent",
                    "cannot stand beside fraction",
                ));
            }
        };
        if part > whole || whole == 0 {
            return Err(Problem::unsupported(
                "requestMirror",
                format_args!("{part}/{whole}"),
                "is not a share",
            ));
        }
        let Some(target) = self.target("requestMirror", &spec.backend_ref, Via::Pods) else {
            return Ok(None);
        };
        let backend = self.context.backends.get(&target.port, Via::Pods, self.context.objects);
        let share = f64::from(part) / f64::from(whole);
        Ok(self
            .for_requests(&target, backend.into())
            .map(|upstream| BackendMirror { upstream, share }))
    }
}

/// How many kinds of filters `spec` configures.
pub(super) fn field_count(spec: &FilterSpec) -> usize {
    let given = [
        spec.request_header_modifier.is_some(),
        spec.response_header_modifier.is_some(),
        spec.request_mirror.is_some(),
        spec.request_redirect.is_some(),
        spec.url_rewrite.is_some(),
        spec.cors.is_some(),
        spec.extension_ref.is_some(),
        spec.external_auth.is_some(),
    ];
    given.into_iter().filter(|&is_given| is_given).count()
}

fn value(field: &str, text: &str) -> Result<HeaderValue, Problem> {
    HeaderValue::from_bytes(text.as_bytes())
        .map_err(|_| Problem::unsupported(field, text, "is not a header's value"))
}

fn hostname(text: &str) -> Result<Box<str>, Problem> {
    let name = text.to_ascii_lowercase();
    if name.is_empty() || name.starts_with('*') || !is_host(&name) {
        return Err(Problem::unsupported("hostname", text, "is not a host name"));
    }
    Ok(name.into())
}

fn redirect(spec: &RedirectSpec, matcher: &Matcher) -> Result<Reply, Problem> {
    let code = spec.status_code.unwrap_or(302);
    let status = StatusCode::from_u16(code).ok().filter(|&status| fields::is_redirect(status));
    let status = status.ok_or_else(|| {
        Problem::unsupported("statusCode", code, "is not 301, 302, 303, 307 or 308")
    })?;
    let scheme = |text: &str| {
        choose(Some(text), &[("http", "http"), ("https", "https")])
            .ok_or_else(|| Problem::unsupported("scheme", text, "is not http or https"))
    };
    let modifier = UrlModifier {
        scheme: spec.scheme.as_deref().map(scheme).transpose()?,
        host: spec.hostname.as_deref().map(hostname).transpose()?,
        port: spec.port,
        path: spec.path.as_ref().map(|it| path(it, matcher)).transpose()?,
    };
    Ok(Reply::Redirect(status, RedirectTarget::Modified(modifier), Reason::Redirect))
}

fn rewrite(spec: &RewriteSpec, matcher: &Matcher) -> Result<Vec<Filter>, Problem> {
    let mut filters = Vec::new();
    if let Some(name) = &spec.hostname {
        let set = [(HOST, value("hostname", &hostname(name)?)?)].into();
        filters.push(Filter::ModifyHeaders(Arc::new(HeaderModifier {
            set,
            ..HeaderModifier::default()
        })));
    }
    if let Some(new) = &spec.path {
        filters.push(Filter::ModifyPath(Arc::new(path(new, matcher)?)));
    }
    Ok(filters)
}

fn path(spec: &NewPath, matcher: &Matcher) -> Result<PathModifier, Problem> {
    let checked = |text: &str| {
        let text = format!("{}{text}", if text.starts_with('/') { "" } else { "/" });
        let is_path = text.parse::<PathAndQuery>().is_ok_and(|parsed| parsed.path() == text);
        if !is_path || normal_path::climbs_once_decoded(text.as_bytes()) {
            return Err(Problem::unsupported(
                "path",
                text,
                "is not a percent-encoded path without a query or .. segments",
            ));
        }
        Ok(text)
    };
    let is_prefix = matcher.kind == PathType::Prefix && matcher.pattern.is_none();
    match (
        spec.r#type.to_ascii_lowercase().as_str(),
        &spec.replace_full_path,
        &spec.replace_prefix_match,
    ) {
        ("replacefullpath", Some(full), None) => Ok(PathModifier::Full(checked(full)?.into())),
        ("replaceprefixmatch", None, Some(new)) if is_prefix => Ok(PathModifier::Prefix {
            old: matcher.path.trim_end_matches('/').into(),
            new: checked(new)?.trim_end_matches('/').into(),
        }),
        ("replaceprefixmatch", None, Some(_)) => {
            Err(Problem::unsupported("path.type", &spec.r#type, "needs a PathPrefix match"))
        }
        _ => Err(Problem::unsupported(
            "path.type",
            &spec.r#type,
            "is not ReplaceFullPath or ReplacePrefixMatch, with the field of that name",
        )),
    }
}

fn cors(spec: &CorsSpec) -> Result<CorsPolicy, Problem> {
    let list = |field, items: &[Text]| {
        (!items.is_empty()).then(|| value(field, &items.join(", "))).transpose()
    };
    // A browser leaves out the default port.
    let origin = |text: &Text| {
        let text = text.to_ascii_lowercase();
        let default_port = if text.starts_with("https:") { ":443" } else { ":80" };
        text.strip_suffix(default_port).unwrap_or(&text).to_owned()
    };
    Ok(CorsPolicy {
        origins: spec.allow_origins.iter().map(origin).collect(),
        allows_credentials: spec.allow_credentials,
        methods: list("allowMethods", &spec.allow_methods)?,
        headers: list("allowHeaders", &spec.allow_headers)?,
        // With credentials, a browser would take `*` for the name of a header.
        exposed: list("exposeHeaders", &spec.expose_headers)?
            .filter(|it| it != "*" || !spec.allow_credentials),
        max_age: spec.max_age.unwrap_or(5).into(),
    })
}
