//! The formats of F5's values that ingress-nginx does not have.

use std::sync::Arc;
use std::time::Duration;

use hawsepipe_routing::backend::{Balance, Cookie, HashBy};
use hawsepipe_routing::fields;
use hawsepipe_routing::log_level::LogLevel;
use hawsepipe_routing::template::{Template, Variable};
use http::{HeaderName, HeaderValue, StatusCode};

use crate::declared::choices::choice;
use crate::declared::syntax::{Checks, Header, Invalid, Line, Port, Status, Syntax, Time, syntax};

/// A response header: its name, its value, and whether errors get it too.
pub type Added = (HeaderName, Template, bool);

/// Whether a level has the added headers of the level around it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Inheritance {
    /// If it adds none itself.
    #[default]
    On,
    /// Never.
    Off,
    /// Beside its own.
    Merge,
}

impl Inheritance {
    /// The added headers of a level that has `own`, inside one that has `outer`.
    pub(crate) fn apply(self, mut own: Vec<Added>, outer: &[Added]) -> Vec<Added> {
        if self == Self::Merge || (self == Self::On && own.is_empty()) {
            own.extend_from_slice(outer);
        }
        own
    }
}

/// An Ingress's part in a host that several share.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// It has the host, and no paths.
    Master,
    /// It has paths for a master's host.
    Minion,
}

/// How `path-regex` has paths matched.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PathMode {
    /// As regular expressions.
    CaseSensitive,
    /// As regular expressions, in any case.
    CaseInsensitive,
    /// As whole paths.
    Exact,
}

choice! {
    Inherit -> Inheritance, str::trim {
        "on" => Inheritance::On, "off" => Inheritance::Off, "merge" => Inheritance::Merge,
    }
    Mergeable -> Part, str::trim { "master" => Part::Master, "minion" => Part::Minion }
    PathRegex -> PathMode, str::trim {
        "case_sensitive" => PathMode::CaseSensitive,
        "case_insensitive" => PathMode::CaseInsensitive,
        "exact" => PathMode::Exact,
    }
    // As in `error-log-level`, what is an error to nginx is a warning here.
    LimitLogLevel -> LogLevel, str::trim {
        "info" => LogLevel::Info, "notice" => LogLevel::Info,
        "warn" => LogLevel::Warn, "error" => LogLevel::Warn,
    }
    Escaping -> &'static str, str::trim { "default" => "default", "json" => "json", "none" => "none" }
}

syntax! {
    /// One of nginx's load balancing methods.
    LbMethod, "method", |text, _| -> Balance {
        let hash = |key| Ok(Balance::Hash(Arc::new(HashBy::new(key, None))));
        match *text.split_whitespace().collect::<Vec<_>>() {
            ["round_robin"] => Ok(Balance::RoundRobin),
            ["least_conn"] => Ok(Balance::LeastConnections),
            ["random"] => Ok(Balance::Random),
            ["random", "two"] | ["random", "two", "least_conn"] => Ok(Balance::RandomTwo),
            ["random", "two", time] if time.starts_with("least_time=") => Ok(Balance::Ewma),
            ["least_time", "header" | "last_byte" | "connect" | "first_byte"]
            | ["least_time", "header" | "last_byte", "inflight"] => Ok(Balance::Ewma),
            ["ip_hash"] => hash("$remote_addr"),
            ["hash", key] | ["hash", key, "consistent"] => hash(key),
            _ => Err(Invalid::not_a("round_robin, least_conn, random, random two, ip_hash, hash KEY or least_time")),
        }
    }
}

syntax! {
    /// Comma-separated ports.
    Ports, "ports", |text, checks| -> Vec<u16> {
        let ports: Vec<_> = text.split(',').map(|it| Port::parse(it.trim(), checks)).collect::<Result<_, _>>()?;
        Some(ports).filter(|it| it.len() <= 16 && !it.contains(&0)).ok_or_else(|| Invalid::not_a("up to 16 ports from 1"))
    }
}

syntax! {
    /// One line without variables.
    Literal, "text", |text, checks| -> String {
        Some(Line::parse(text, checks)?).filter(|it| !it.contains('$')).ok_or_else(|| Invalid::new("has a $"))
    }
}

syntax! {
    /// A path of the same host.
    LocalPath, "path", |text, _| -> String {
        let is_odd = |c: char| c.is_whitespace() || c.is_control() || "{};\\".contains(c);
        let is_path = text.starts_with('/') && !text.starts_with("//") && !text.contains(is_odd);
        is_path.then(|| text.to_owned()).ok_or_else(|| Invalid::not_a("a path that starts with one / and has no blank, brace, ; or \\"))
    }
}

syntax! {
    /// The name of a header that configuration may set.
    SettableHeader, "header name", |text, checks| -> HeaderName {
        let name = Some(Header::parse(text, checks)?).filter(|name| !fields::frames_the_body(name));
        name.ok_or_else(|| Invalid::new("is a header that cannot be set"))
    }
}

syntax! {
    /// Response headers.
    AddedHeaders, "`NAME:VALUE[:always]`, ...", |text, checks| -> Vec<Added> {
        let item = |item: &str| match *item.split(':').map(str::trim).collect::<Vec<_>>() {
            [name, value, ref flag @ ..] if matches!(flag, [] | ["always"]) => {
                let value = Template::literal(&Literal::parse(value, checks)?);
                Ok((SettableHeader::parse(name, checks)?, value, !flag.is_empty()))
            }
            _ => Err(Invalid::new(format!("has {item:?}, which is not NAME:VALUE[:always]"))),
        };
        text.split(',').filter(|it| !it.trim().is_empty()).map(item).collect()
    }
}

syntax! {
    /// Request headers. A bare name stands for the client's value.
    SentHeaders, "`NAME[: VALUE]`, ...", |text, checks| -> Vec<(HeaderName, Template)> {
        let item = |item: &str| {
            let (name, value) = item.split_once(':').map_or((item, None), |(name, value)| (name, Some(value)));
            let name = SettableHeader::parse(name, checks)?;
            let value = match value {
                Some(value) => Template::literal(&Literal::parse(value, checks)?),
                None => Template::parse(&format!("$http_{}", name.as_str().replace('-', "_"))),
            };
            Ok((name, value))
        };
        text.split(',').filter(|it| !it.trim().is_empty()).map(item).collect()
    }
}

/// The entries of `serviceName=NAME REST;...`.
fn by_service<T>(
    text: &str,
    parse: impl Fn(&str) -> Result<T, Invalid>,
) -> Result<Vec<(String, T)>, Invalid> {
    let item = |item: &str| {
        let parts =
            item.strip_prefix("serviceName=").and_then(|it| it.split_once(char::is_whitespace));
        let (service, rest) = parts.ok_or_else(|| {
            Invalid::new(format!("has {item:?}, which is not serviceName=NAME and more"))
        })?;
        Ok((service.to_owned(), parse(rest.trim())?))
    };
    text.split(';').map(str::trim).filter(|it| !it.is_empty()).map(item).collect()
}

syntax! {
    /// The new prefix for each Service.
    Rewrites, "`serviceName=NAME rewrite=/PATH`; ...", |text, checks| -> Vec<(String, String)> {
        by_service(text, |rest| {
            let path = rest.strip_prefix("rewrite=").ok_or_else(|| Invalid::new("lacks rewrite="))?;
            LocalPath::parse(&Literal::parse(path, checks)?, checks)
        })
    }
}

syntax! {
    /// The session cookie of each Service.
    StickyCookies, "`serviceName=NAME COOKIE [ATTRIBUTES]`; ...", |text, _| -> Vec<(String, Arc<Cookie>)> {
        by_service(text, |rest| {
            let mut words = rest.split_whitespace();
            let name = words.next().unwrap_or_default();
            sticky_cookie(name, words.map(|word| word.split_once('=').unwrap_or((word, ""))))
        })
    }
}

/// The cookie of nginx's `sticky cookie`, from its parameters and their values.
pub(crate) fn sticky_cookie<'a>(
    name: &str,
    parameters: impl Iterator<Item = (&'a str, &'a str)>,
) -> Result<Arc<Cookie>, Invalid> {
    const MAX_LIFE: Duration = Duration::from_hours(24 * 3650);
    if name.is_empty() || !name.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-.".contains(&it))
    {
        return Err(Invalid::new(format!("has {name:?}, which is no name for a cookie")));
    }
    let (mut attributes, mut expires) = (Vec::new(), None);
    for (key, value) in parameters {
        match (key, &*value.to_ascii_lowercase()) {
            ("expires", "max") => expires = Some(MAX_LIFE),
            ("expires", _) => expires = Some(Time::parse(value, Checks::On)?.min(MAX_LIFE)),
            ("domain" | "path", _)
                if !value.contains(';') && HeaderValue::try_from(value).is_ok() =>
            {
                attributes.push(format!("; {key}={value}"));
            }
            ("samesite", mode @ ("strict" | "lax" | "none")) => {
                attributes.push(format!("; samesite={mode}"));
            }
            ("httponly" | "secure", "") => attributes.push(format!("; {key}")),
            _ => return Err(Invalid::new(format!("has an invalid attribute {key:?}"))),
        }
    }
    Ok(Arc::new(Cookie::of_address(name, expires, &attributes.concat())))
}

syntax! {
    /// The one header, cookie or query parameter that holds a token.
    TokenVariable, "`$http_NAME`, `$cookie_NAME`, `$arg_NAME`", |text, _| -> Variable {
        let is_name = |name: &&str| name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
        match text.trim().strip_prefix('$').filter(is_name).map(Variable::named) {
            Some(variable @ (Variable::Header(_) | Variable::Cookie(_) | Variable::Parameter(_))) => Ok(variable),
            _ => Err(Invalid::not_a("one $http_, $cookie_ or $arg_ variable")),
        }
    }
}

syntax! {
    /// The arguments of nginx's `return`.
    Return, "`STATUS [TEXT or URL]`", |text, checks| -> (StatusCode, Option<Template>) {
        let text = text.trim();
        let (status, rest) = text.split_once(char::is_whitespace).map_or((text, None), |(a, b)| (a, Some(b)));
        let rest = rest.map(|rest| Template::parse(rest.trim().trim_matches(['"', '\''])));
        Ok((Status::<200, 599>::parse(status, checks)?, rest))
    }
}
