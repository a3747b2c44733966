//! The directives that only the settings may have: those for the whole process, `listen`, and
//! further `server` blocks.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use hawsepipe_routing::matching::HostPattern;
use hawsepipe_routing::table::LogDestination;
use hawsepipe_routing::template::Template;
use http::HeaderName;
use ipnet::IpNet;

use super::compiler::{Compiler, Context, value};
use super::cosmetic::is_dispensable;
use super::syntax::{Directive, Fault};
use super::tolerated::is_among;
use super::{Level, Problem, WRONG_ARGUMENTS, host_patterns};
use crate::declared::syntax::{Header, Range, Switch};

/// The directives that apply to all requests.
#[derive(Debug, Default)]
pub(crate) struct ProcessDirectives {
    pub(crate) trusted: Vec<IpNet>,
    /// `real_ip_header`, whose value may also be `proxy_protocol`.
    pub(crate) address_header: Option<HeaderName>,
    pub(crate) is_recursive: Option<bool>,
    pub(crate) merges_slashes: Option<bool>,
    pub(crate) allows_underscores: Option<bool>,
    pub(crate) ignores_invalid_headers: Option<bool>,
    pub(crate) logs: Vec<LogDirective>,
    pub(crate) listens: Vec<Listen>,
}

impl ProcessDirectives {
    pub(crate) fn within(self, outer: Self) -> Self {
        Self {
            trusted: if self.trusted.is_empty() { outer.trusted } else { self.trusted },
            address_header: self.address_header.or(outer.address_header),
            is_recursive: self.is_recursive.or(outer.is_recursive),
            merges_slashes: self.merges_slashes.or(outer.merges_slashes),
            allows_underscores: self.allows_underscores.or(outer.allows_underscores),
            ignores_invalid_headers: self.ignores_invalid_headers.or(outer.ignores_invalid_headers),
            logs: if self.logs.is_empty() { outer.logs } else { self.logs },
            listens: outer.listens,
        }
    }
}

/// An `access_log`.
#[derive(Debug)]
pub(crate) struct LogDirective {
    pub(crate) destination: Arc<LogDestination>,
    /// `combined`, `upstreaminfo`, or the name of a `log_format`.
    pub(crate) format: String,
    pub(crate) condition: Option<Template>,
}

/// A `listen`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Listen {
    pub(crate) address: SocketAddr,
    pub(crate) is_tls: bool,
    pub(crate) expects_proxy_header: bool,
    pub(crate) is_default: bool,
}

/// A `server` block.
#[derive(Debug)]
pub(crate) struct Server {
    pub(crate) listens: Vec<Listen>,
    /// Each with its spelling.
    pub(crate) names: Vec<(Arc<str>, HostPattern)>,
    /// `None` if it has a fault, and answers 503.
    pub(crate) level: Option<Level>,
}

impl<'a> Compiler<'a> {
    /// Records the directive if it applies to all requests, and returns whether it does.
    pub(super) fn for_process(
        &mut self,
        name: &str,
        words: &[&str],
        context: Context,
    ) -> Result<bool, Problem> {
        let switch = |word| value::<Switch>(word).map(Some);
        let process = &mut self.out.process;
        match (name, words) {
            ("set_real_ip_from", [range]) => process.trusted.push(value::<Range>(range)?),
            ("real_ip_header", [name]) => process.address_header = Some(value::<Header>(name)?),
            ("real_ip_recursive", [word]) => process.is_recursive = switch(word)?,
            ("merge_slashes", [word]) => process.merges_slashes = switch(word)?,
            ("underscores_in_headers", [word]) => process.allows_underscores = switch(word)?,
            ("ignore_invalid_headers", [word]) => process.ignores_invalid_headers = switch(word)?,
            ("listen", _) if context == Context::Host => process.listens.push(listen(words)?),
            ("access_log", [path, rest @ ..]) if *path != "off" => {
                let log = self.access_log(path, rest)?;
                self.out.process.logs.push(log);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn access_log(&mut self, path: &str, words: &[&str]) -> Result<LogDirective, Problem> {
        let (format, options) =
            words.split_first().map_or(("combined", words), |(first, rest)| (first, rest));
        if !matches!(format, "combined" | "upstreaminfo")
            && !self.environment.declarations.log_formats.contains_key(format)
        {
            return Err(format!("names the format {format:?}, which no log_format declares").into());
        }
        let mut condition = None;
        for option in options {
            match option.split_once('=') {
                Some(("if", text)) => condition = Some(self.template(text)),
                Some(("buffer" | "flush", _)) => {}
                _ => return Err(format!("has {option:?}, which is not supported").into()),
            }
        }
        let destination = match path.strip_prefix("syslog:") {
            Some(options) => syslog(options).ok_or("names no syslog server by host and port")?,
            None if path.starts_with('/') && !path.contains('$') => log_destination(path),
            None => return Err("has no absolute path without variables".into()),
        };
        Ok(LogDirective {
            destination: Arc::new(destination),
            format: format.to_owned(),
            condition,
        })
    }

    /// Compiles a `server` block. A fault in it closes that server alone.
    pub(super) fn server(&mut self, block: &'a [Directive]) {
        let mut server = Server { listens: Vec::new(), names: Vec::new(), level: None };
        let is_address = |it: &&Directive| matches!(&*it.name, "listen" | "server_name");
        for directive in block.iter().filter(is_address) {
            let words = self.turn_to(directive);
            if let Err(cause) = server.add_address(&directive.name, &words) {
                self.warn(format!("{cause}; it is ignored"));
            }
        }
        if !block.iter().any(|it| it.name == "listen") {
            server.listens.extend(listen(&["80"]));
        }
        // The real-IP directives apply to the whole process or not at all. A server that tells no
        // clients apart can do without them.
        let is_real_ip = |it: &&Directive| is_among(&it.name, &["set_real_ip_from", "real_ip_*"]);
        let is_plain = block.iter().all(|it| {
            is_address(&it) || is_real_ip(&it) || it.name == "return" || is_dispensable(it)
        });
        let is_skipped = |it: &&Directive| is_plain && is_real_ip(it);
        let skipped = block.iter().filter(is_skipped);
        self.out.warnings.extend(
            skipped.map(|it| it.fault("applies only outside a server block; it is ignored")),
        );
        let level = self
            .nested(block.iter().filter(|it| !is_address(it) && !is_skipped(it)), Context::Host);
        server.level = level.map_err(|fault: Fault| self.out.closed_blocks.push(fault)).ok();
        self.out.servers.push(server);
    }
}

impl Server {
    fn add_address(&mut self, directive: &str, words: &[&str]) -> Result<(), Problem> {
        if directive == "listen" {
            self.listens.push(listen(words)?);
            return Ok(());
        }
        for word in words {
            self.names.extend(
                host_patterns(word)
                    .map_err(|fault| format!("has no valid regular expression: {fault}"))?,
            );
        }
        Ok(())
    }
}

fn listen(words: &[&str]) -> Result<Listen, Problem> {
    let (place, options) = words.split_first().ok_or(WRONG_ARGUMENTS)?;
    let with_port =
        |address: IpAddr, port: &str| port.parse().ok().map(|port| SocketAddr::new(address, port));
    let address = match place.strip_prefix("localhost:") {
        Some(port) => with_port(Ipv4Addr::LOCALHOST.into(), port),
        None => with_port(Ipv4Addr::UNSPECIFIED.into(), place.trim_start_matches("*:"))
            .or_else(|| place.parse().ok()),
    };
    let address = address.filter(|address| address.port() != 0);
    let address =
        address.ok_or_else(|| format!("has {place:?}, which is not PORT or ADDRESS:PORT"))?;
    if options.contains(&"quic") {
        return Err("asks for QUIC, which only the setting use-http3 turns on".into());
    }
    // The other options tune the socket.
    Ok(Listen {
        address,
        is_tls: options.contains(&"ssl"),
        expects_proxy_header: options.contains(&"proxy_protocol"),
        is_default: options.contains(&"default_server") || options.contains(&"default"),
    })
}

fn syslog(options: &str) -> Option<LogDestination> {
    let server = options.split(',').find_map(|option| option.strip_prefix("server="))?;
    let has_port = server.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let address = if has_port { server.to_owned() } else { format!("{server}:514") };
    (!server.starts_with("unix:")).then_some(LogDestination::Syslog(address))
}

/// Where a log with this path goes.
pub(crate) fn log_destination(path: &str) -> LogDestination {
    match path {
        // In ingress-nginx's image the default is a link to standard output.
        "" | "/var/log/nginx/access.log" | "/dev/stdout" => LogDestination::Stdout,
        path => LogDestination::File(path.into()),
    }
}
