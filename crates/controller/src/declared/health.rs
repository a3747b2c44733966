//! The values of the annotations for health checks and backups.

use hawsepipe_routing::backend::{Expected, StatusMatch};
use hawsepipe_routing::matching::{Case, Pattern};
use http::uri::Authority;

use super::syntax::{Checks, Invalid, Syntax, Time, syntax};
use crate::objects::{Name, PortRef};

syntax! {
    /// Statuses and ranges of them.
    StatusRanges, "statuses and ranges", |text, _| -> StatusMatch {
        StatusMatch::parse(text).ok_or_else(|| Invalid::not_a("a list of statuses, such as 200 301-303 or ! 500"))
    }
}

syntax! {
    /// A host with an optional port.
    HostAndPort, "host", |text, _| -> Authority {
        text.trim().parse().ok().filter(|_| !text.contains('@')).ok_or_else(|| Invalid::not_a("a host name"))
    }
}

syntax! {
    /// A time of at least 100 ms.
    Period, "time", |text, checks| -> std::time::Duration {
        let time = Some(Time::parse(text, checks)?).filter(|time| time.as_millis() >= 100);
        time.ok_or_else(|| Invalid::new("is shorter than 100ms"))
    }
}

syntax! {
    /// A number from 1.
    Positive, "int from 1", |text, _| -> u32 {
        text.trim().parse().ok().filter(|&count| count > 0).ok_or_else(|| Invalid::not_a("a whole number from 1"))
    }
}

syntax! {
    /// Short text in which every byte counts, line ends too.
    Verbatim, "up to 4 KiB of text", |text, _| -> String {
        (text.len() <= 4096).then(|| text.to_owned()).ok_or_else(|| Invalid::new("is longer than 4096 bytes"))
    }
}

syntax! {
    /// Text to find, or a pattern after `~` or `~*`.
    Expectation, "text or `~pattern`", |text, _| -> Expected {
        match Pattern::with_tilde(text.trim(), Case::Matters) {
            Some(pattern) => pattern.map(Expected::Pattern).map_err(|fault| Invalid::new(format!("is not a regular expression: {fault}"))),
            None => Ok(Expected::Bytes(text.trim().as_bytes().into())),
        }
    }
}

syntax! {
    /// A Service of the same namespace, and the number or name of its port.
    ServiceAndPort, "`NAME:PORT`", |text, _| -> (String, PortRef) {
        let pair = text.trim().split_once(':').filter(|(name, port)| Name::is_valid(name) && Name::is_valid(port));
        let (name, port) = pair.ok_or_else(|| Invalid::not_a("NAME:PORT"))?;
        Ok((name.to_owned(), port.parse().map_or_else(|_| PortRef::Name(port.into()), PortRef::Number)))
    }
}
