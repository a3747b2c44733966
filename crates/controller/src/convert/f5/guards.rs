//! Policies as the annotations of an `ExtensionRef`.

use std::fmt::Write;

use hawsepipe_routing::filters::Verdict;
use hawsepipe_routing::template::{Part, Variable};
use http::header;
use serde_json::{Value, json};

use crate::convert::Converter;
use crate::convert::extension::Data;
use crate::convert::manifests::sparse;
use crate::frontend::f5::model::{Content, Scope};
use crate::frontend::f5::policy::{CorsHeaders, Jwt, Keys, Policy, RateLimit};
use crate::objects::{Kind, Name, ObjectRef};

/// The guards of a rule in `namespace`, and its CORS filter. Of the `scopes`, the inner comes first,
/// and its Policies replace the other's of their kinds.
pub(super) fn of_rule(
    converter: &Converter,
    scopes: [&Scope; 2],
    namespace: &str,
) -> Result<(Data, Option<Value>), String> {
    let [inner, outer] = scopes.map(|scope| policies(converter, scope));
    let is_replaced = |it: &&Policy| {
        inner.iter().any(|own| std::mem::discriminant(*own) == std::mem::discriminant(*it))
    };
    let all: Vec<_> =
        inner.iter().copied().chain(outer.into_iter().filter(|it| !is_replaced(it))).collect();
    let name = |secret: &Name| {
        if secret.namespace() == namespace { secret.name() } else { secret.as_str() }.to_owned()
    };
    let (mut data, mut cors) = (addresses(&all), None);
    let lacks = |what: &str| Err(format!("it has {what}"));
    for policy in all {
        let entries = match policy {
            Policy::RateLimit(_) if data.contains_key("limit-req") => {
                return lacks("several rate limits on one path, and a rule can have one");
            }
            Policy::RateLimit(limit) => vec![("limit-req", limit_req(limit).ok_or("it has a rate limit with tiers, or by a token or an API key, which a rule cannot have")?)],
            Policy::BasicAuth { secret, realm } if !data.contains_key("auth-type") => {
                vec![("auth-type", "basic".into()), ("auth-secret", name(secret)), ("auth-realm", realm.clone())]
            }
            Policy::ApiKey { secret, key } => {
                let places: Vec<_> = key.parts().iter().filter_map(|part| match part {
                    Part::Variable(variable) => place(variable),
                    Part::Text(_) => None,
                }).collect();
                vec![("api-key-secret", name(secret)), ("api-key-from", places.join(" + "))]
            }
            Policy::Jwt(token) if !data.contains_key("jwt-require-expiry") => jwt(token, name),
            Policy::Cors(headers) => {
                cors = Some(cors_filter(headers));
                continue;
            }
            Policy::Oidc(_) => return lacks("an oidc Policy, and hawsepipe.io/oidc-issuer needs the provider's issuer and another redirect URI"),
            Policy::ExternalAuth(_) => return lacks("an externalAuth Policy, and auth-url asks its Service in another way"),
            Policy::IngressMtls { .. } => return lacks("client certificates, which a Gateway checks only for a whole port"),
            Policy::EgressMtls(_) => return lacks("an egressMTLS Policy, which needs a BackendTLSPolicy or proxy-ssl-secret"),
            Policy::Closed => return lacks("a Policy that cannot be applied"),
            // In one list, the first of a kind counts.
            Policy::BasicAuth { .. } | Policy::Jwt(_) | Policy::AccessControl(..) | Policy::Idle => continue,
        };
        data.extend(
            entries
                .into_iter()
                .filter(|(_, text)| !text.is_empty())
                .map(|(key, text)| (key.to_owned(), text)),
        );
    }
    Ok((data, cors))
}

/// The Policies of a scope. A missing one has closed the scope, so its host is not converted.
fn policies<'a>(converter: &'a Converter, scope: &'a Scope) -> Vec<&'a Policy> {
    let named = scope.policies.iter().map(|name| {
        let document = converter.front_ends.f5.document(&ObjectRef::new(Kind::Policy, name));
        match document.map(|it| &it.content) {
            Some(Content::Policy(Some(policy))) => &**policy,
            _ => &Policy::Closed,
        }
    });
    scope.own_policies.iter().map(|it| &**it).chain(named).collect()
}

/// All lists of one verdict are joined, and any that allows makes those that deny void.
fn addresses(policies: &[&Policy]) -> Data {
    let list = |(wanted, key): (Verdict, &str)| {
        let lists = policies.iter().filter_map(|it| match it {
            Policy::AccessControl(verdict, ranges) if *verdict == wanted => Some(ranges),
            _ => None,
        });
        let ranges: Vec<_> = lists.clone().flatten().map(ToString::to_string).collect();
        lists.clone().next().map(|_| (key.to_owned(), ranges.join(", ")))
    };
    let kinds =
        [(Verdict::Allow, "allowlist-source-range"), (Verdict::Deny, "denylist-source-range")];
    kinds.into_iter().find_map(list).into_iter().collect()
}

fn limit_req(limit: &RateLimit) -> Option<String> {
    let RateLimit { key, rate, status, is_dry_run, is_shared, tier, log_level: _ } = limit;
    if tier.is_some() || key.custom_names().next().is_some() {
        return None;
    }
    let mut text = match rate.per_second {
        whole if whole.fract() == 0.0 => format!("{whole}r/s"),
        other => format!("{}r/m", (other * 60.0).round()),
    };
    let key = key.text().filter(|it| !it.contains(char::is_whitespace))?;
    let delay = rate.delay_after.map_or("nodelay".into(), |count| format!("delay={count}"));
    write!(text, " burst={} {delay} key={key} status={}", rate.burst, status.as_u16()).ok()?;
    text.extend(is_dry_run.then_some(" dry_run").into_iter().chain(is_shared.then_some(" shared")));
    Some(text)
}

/// A variable as an item of `api-key-from` or `jwt-from`.
fn place(variable: &Variable) -> Option<String> {
    match variable {
        Variable::Header(name) => Some(format!("header {name}")),
        Variable::Cookie(name) => Some(format!("cookie {name}")),
        Variable::Parameter(name) => Some(format!("query {name}")),
        _ => None,
    }
}

fn jwt(jwt: &Jwt, name: impl Fn(&Name) -> String) -> Vec<(&'static str, String)> {
    let mut entries = vec![
        ("jwt-require-expiry", "false".into()),
        ("jwt-realm", jwt.realm.clone()),
        ("jwt-from", jwt.token.as_ref().and_then(place).unwrap_or_default()),
        ("jwt-login-url", jwt.login_url.clone().unwrap_or_default()),
    ];
    match &jwt.keys {
        Keys::Secret(secret) => entries.push(("jwt-secret", name(secret))),
        Keys::Url(url, max_age, peer) => entries.extend([
            ("jwt-keys-url", url.uri().to_string()),
            ("jwt-keys-max-age", format!("{}s", max_age.as_secs())),
            ("jwt-ca-secret", peer.authorities.as_ref().map(name).unwrap_or_default()),
        ]),
    }
    entries
}

fn cors_filter(cors: &CorsHeaders) -> Value {
    let text = |name| {
        let found = cors.fixed.set.iter().find(|(own, _)| *own == name);
        found.and_then(|(_, value)| value.to_str().ok()).unwrap_or_default()
    };
    let list =
        |name| text(name).split(',').map(str::trim).filter(|it| !it.is_empty()).collect::<Vec<_>>();
    let echoed = cors.echoed.as_ref().and_then(|it| it.origins.as_ref());
    let fields = json!({
        "allowOrigins": echoed.map_or_else(|| json!(list(header::ACCESS_CONTROL_ALLOW_ORIGIN)), |it| json!(it)),
        "allowMethods": list(header::ACCESS_CONTROL_ALLOW_METHODS),
        "allowHeaders": list(header::ACCESS_CONTROL_ALLOW_HEADERS),
        "exposeHeaders": list(header::ACCESS_CONTROL_EXPOSE_HEADERS),
        "allowCredentials": text(header::ACCESS_CONTROL_ALLOW_CREDENTIALS) == "true",
        "maxAge": text(header::ACCESS_CONTROL_MAX_AGE).parse::<i32>().ok().filter(|&seconds| seconds > 0),
    });
    json!({"type": "CORS", "cors": sparse(fields)})
}
