//! Cross-origin resource sharing (CORS).

use http::{HeaderMap, HeaderName, HeaderValue};

/// What other origins may do.
#[derive(Debug)]
pub struct Cors {
    /// The allowed origins, in which `*` matches one DNS label; `None` allows all.
    pub origins: Option<Vec<String>>,
    /// The headers beside `Access-Control-Allow-Origin`.
    pub headers: Vec<(HeaderName, HeaderValue)>,
}

impl Cors {
    /// `Access-Control-Allow-Origin` for a request, if its origin is allowed.
    pub fn allow_origin(&self, headers: &HeaderMap) -> Option<HeaderValue> {
        let Some(allowed) = &self.origins else { return Some(HeaderValue::from_static("*")) };
        let value = headers.get(http::header::ORIGIN)?;
        let origin = value.to_str().ok()?.to_ascii_lowercase();
        allowed.iter().any(|it| covers(it, &origin, b"-")).then(|| value.clone())
    }
}

/// CORS as the Fetch standard has it: only a real preflight is answered, and always by the proxy.
#[derive(Debug)]
pub struct CorsPolicy {
    /// The allowed origins, in lower case and without a default port. `*` matches any labels, and
    /// by itself any origin.
    pub origins: Box<[String]>,
    /// `Access-Control-Allow-Credentials` is set.
    pub allows_credentials: bool,
    /// `Access-Control-Allow-Methods`; for `*`, the method that the preflight asks for is named.
    pub methods: Option<HeaderValue>,
    /// `Access-Control-Allow-Headers`; for `*`, those that the preflight asks for are named.
    pub headers: Option<HeaderValue>,
    /// `Access-Control-Expose-Headers`.
    pub exposed: Option<HeaderValue>,
    /// `Access-Control-Max-Age`.
    pub max_age: HeaderValue,
}

impl CorsPolicy {
    /// Whether requests from `origin` are allowed.
    pub fn allows(&self, origin: &HeaderValue) -> bool {
        let Ok(origin) = origin.to_str().map(str::to_ascii_lowercase) else { return false };
        self.origins.iter().any(|it| it == "*" || covers(it, &origin, b"-._"))
    }
}

/// Whether `origin` is `allowed`, in which a `*` stands for one or more letters, digits and bytes of
/// `punctuation`.
fn covers(allowed: &str, origin: &str, punctuation: &[u8]) -> bool {
    let Some((start, end)) = allowed.split_once('*') else { return allowed == origin };
    let matched = origin.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || punctuation.contains(&byte);
    matched.is_some_and(|text| !text.is_empty() && text.bytes().all(is_allowed))
}
