//! The only place that touches the file system. Rules name the paths of ingress-nginx's image, and
//! can read nothing outside a few of its folders.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;

/// Where rules expect the Core Rule Set.
pub const CORE_RULES_FOLDER: &str = "/etc/nginx/owasp-modsecurity-crs";
pub(super) const CORE_RULES: &str = "/etc/nginx/owasp-modsecurity-crs/nginx-modsecurity.conf";
pub(super) const BASE: &str = "/etc/nginx/modsecurity/modsecurity.conf";

const RULE_FOLDERS: [&str; 2] = ["/etc/nginx/modsecurity", CORE_RULES_FOLDER];
const GEOIP_FOLDERS: [&str; 2] = ["/etc/ingress-controller/geoip", "/etc/nginx/geoip"];
const MAX_FILE: u64 = 256 << 20;

/// What a file is read for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Rules,
    GeoIp,
}

/// The path that `name` means in the file at `from`, if rules may read it.
pub(super) fn resolve(name: &str, from: &str, purpose: Purpose) -> Result<String, String> {
    let folder = from.rsplit_once('/').filter(|_| !name.starts_with('/')).map_or("", |it| it.0);
    let mut segments = Vec::new();
    for segment in folder.split('/').chain(name.split('/')) {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop(),
            _ => segments.push(segment),
        }
    }
    let path = format!("/{}", segments.join("/"));
    let more = if purpose == Purpose::GeoIp { &GEOIP_FOLDERS[..] } else { &[] };
    let folders = [more, &RULE_FOLDERS].concat();
    let is_in = |folder: &&str| path.strip_prefix(folder).is_some_and(|it| it.starts_with('/'));
    if folders.iter().any(is_in) && !name.contains("://") {
        Ok(path)
    } else {
        Err(format!("{name:?} is outside {}", folders.join(" and ")))
    }
}

#[derive(Debug)]
pub(super) struct Files {
    /// The folder that stands for [`CORE_RULES_FOLDER`].
    pub(super) core_rules: PathBuf,
}

impl Files {
    fn on_disk(&self, path: &str) -> PathBuf {
        match path.strip_prefix(CORE_RULES_FOLDER) {
            Some(rest) => self.core_rules.join(rest.trim_start_matches('/')),
            None => path.into(),
        }
    }

    /// Reads a [resolved](resolve) path.
    pub(super) fn read(&self, path: &str) -> Result<Vec<u8>, String> {
        let read = |path: &str| {
            let (mut content, path) = (Vec::new(), self.on_disk(path));
            if !fs::metadata(&path).map(|it| it.is_file() && it.len() <= MAX_FILE)? {
                return Err(io::Error::other("it is not a file of at most 256 MiB"));
            }
            File::open(path)?.read_to_end(&mut content).map(|_| content)
        };
        let content = read(path).or_else(|error| match path {
            _ if error.kind() != io::ErrorKind::NotFound => Err(error),
            BASE => Ok(include_bytes!("base.conf").into()),
            CORE_RULES => self.core_rules_index().map(Vec::from).ok_or(error),
            // The name that the file has in a release of the CRS.
            _ if path.ends_with("/crs-setup.conf") => read(&format!("{path}.example")),
            _ => Err(error),
        });
        content.map_err(|error| format!("cannot read {}: {error}", self.on_disk(path).display()))
    }

    /// The list of the CRS's files. ingress-nginx's leaves out the rules on leaks of Ruby code.
    fn core_rules_index(&self) -> Option<String> {
        let mut files = self.expand(&format!("{CORE_RULES_FOLDER}/rules/*.conf")).ok()?;
        files.retain(|path| !path.contains("/RESPONSE-956-"));
        (!files.is_empty()).then(|| {
            format!("Include crs-setup.conf\nInclude \"{}\"", files.join("\"\nInclude \""))
        })
    }

    /// The files that a resolved path means, in order. Its last segment may have one `*`.
    pub(super) fn expand(&self, path: &str) -> Result<Vec<String>, String> {
        let (folder, name) = path.rsplit_once('/').unwrap_or_default();
        let Some((start, end)) = name.split_once('*') else { return Ok(vec![path.to_owned()]) };
        let place = self.on_disk(folder);
        let entries = fs::read_dir(&place)
            .map_err(|error| format!("cannot read {}: {error}", place.display()))?;
        let fits = |name: &String| {
            !name.starts_with('.') && name.strip_prefix(start).is_some_and(|it| it.ends_with(end))
        };
        let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let mut paths: Vec<_> = names.filter(fits).map(|name| format!("{folder}/{name}")).collect();
        if paths.is_empty() && folder != format!("{CORE_RULES_FOLDER}/plugins") {
            return Err(format!("no file matches {path:?}"));
        }
        paths.sort();
        Ok(paths)
    }
}
