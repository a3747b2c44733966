//! The store of shared rate limits, and the names under which limits are counted in it.

use std::sync::Arc;

use hawsepipe_routing::filters::LimitStore;
use http::Uri;

use super::reading::Reading;
use crate::declared::ConfigSettings;
use crate::finding::{Cause, Findings};
use crate::objects::Name;

const STORE: &str = "global-rate-limit-store";
const SECRET: &str = "global-rate-limit-store-secret";
pub(crate) const NEEDS_STORE: &str = "needs a usable global-rate-limit-store in the settings";
pub(crate) const NOT_SHARED: &str = "each replica limits by itself";

/// The name that all replicas give to a limit of the object that `findings` are about. `limit`
/// tells it from that object's other limits.
pub(crate) fn name(findings: &Findings, limit: &str) -> Arc<str> {
    format!("{}/{}/{limit}", findings.kind().name(), findings.object()).into()
}

/// The store that the settings name, if it can be used.
pub(crate) fn store(settings: &ConfigSettings, reading: &mut Reading<'_>) -> Option<LimitStore> {
    let url = &settings.global_rate_limit_store;
    if url.is_empty() {
        if settings.share_rate_limits {
            reading.findings.warn("share-rate-limits", "true", NEEDS_STORE, NOT_SHARED);
        }
        return None;
    }
    // No finding quotes the URL, which may hold a password.
    let Some((address, has_password)) = parse(url) else {
        let cause = "is not redis://[USER@]HOST[:PORT][/DATABASE], or the same with rediss://";
        reading.findings.warn(STORE, "", cause, NOT_SHARED);
        return None;
    };
    if has_password {
        let consequence =
            "whoever can read the settings has it; use global-rate-limit-store-secret";
        reading.findings.warn(STORE, "", "holds a password", consequence);
    }
    let mut store = LimitStore { url: url.clone(), address, password: None, authorities: None };
    let secret = &settings.global_rate_limit_store_secret;
    if !secret.is_empty()
        && let Err(cause) = add_credentials(&mut store, secret, reading)
    {
        reading.findings.warn(SECRET, secret, cause, NOT_SHARED);
        return None;
    }
    Some(store)
}

/// The URL's host and port, and whether it has a password.
fn parse(url: &str) -> Option<(String, bool)> {
    let uri: Uri = url.parse().ok()?;
    let authority = uri.authority()?.as_str();
    let (user, address) = authority.rsplit_once('@').unwrap_or(("", authority));
    let database = uri.path().trim_matches('/');
    let is_valid = matches!(&*uri.scheme_str()?.to_ascii_lowercase(), "redis" | "rediss")
        && !uri.host()?.is_empty()
        && (uri.port().is_some() || uri.host() == Some(address))
        && (database.is_empty() || database.parse::<u16>().is_ok())
        && !url.contains(['?', '#']);
    is_valid.then(|| (address.to_owned(), user.contains(':')))
}

fn add_credentials(
    store: &mut LimitStore,
    reference: &str,
    reading: &mut Reading<'_>,
) -> Result<(), Cause> {
    let name = match reference.split_once('/') {
        Some((namespace, name)) => Name::new(namespace, name),
        None => reading.findings.object().sibling(reference),
    };
    let secret = reading.secret(&name)?;
    let password = secret.get("password").map(str::from_utf8).transpose();
    let password = password.map_err(|_| "has a password that is not UTF-8")?;
    // A password that was read from a file usually ends with a newline.
    store.password = password.map(|it| it.trim_end_matches(['\r', '\n']).to_owned());
    store.authorities = secret.get("ca.crt").map(<[u8]>::to_vec);
    let is_usable = store.password.is_some() || store.authorities.is_some();
    is_usable.then_some(()).ok_or_else(|| "has neither a key called password nor ca.crt".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_url_of_a_server_is_taken_and_its_address_has_no_credentials() {
        assert_eq!(parse("redis://store"), Some(("store".into(), false)));
        assert_eq!(parse("REDISS://me@[::1]:6380/2"), Some(("[::1]:6380".into(), false)));
        assert_eq!(parse("redis://:word@store:1/"), Some(("store:1".into(), true)));
        for bad in ["store:6379", "http://a", "redis://a:x", "redis://a/b", "rediss://a/#insecure"]
        {
            assert_eq!(parse(bad), None, "{bad}");
        }
    }
}
