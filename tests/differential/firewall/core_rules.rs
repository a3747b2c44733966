//! Debian's Core Rule Set, and requests that are made from its rules to match them.

use std::fs;
use std::path::Path;

use fancy_regex::Expr;
use fastrand::Rng;

use super::irregular::IRREGULAR;
use super::probe::{Encoding, Probe, xml};
use super::sample::Sampler;
use super::{BASE, FOLDER, Site};
use crate::differential::pick;

const RULES: &str = "/usr/share/modsecurity-crs/rules";
const SETUP: &str = "/etc/modsecurity/crs/crs-setup.conf";

/// The unchanged rules at paranoia level 1, blocking.
const BLOCKING: &str = "blocking.test";
/// A copy in which every rule logs. Headers choose the paranoia level and the optional checks.
const LOUD: &str = "loud.test";

/// What `X-Options` turns on.
const OPTIONS: [(&str, &str); 7] = [
    (
        "limits",
        "max_num_args=3 arg_name_length=8 arg_length=20 total_arg_length=40 max_file_size=10 combined_file_sizes=10 allowed_http_versions=HTTP/2",
    ),
    ("checks", "crs_validate_utf8_encoding=1 enforce_bodyproc_urlencoded=1"),
    ("reputation", "do_reput_block=1"),
    (
        "apps",
        "crs_exclusions_drupal=1 crs_exclusions_wordpress=1 crs_exclusions_nextcloud=1 crs_exclusions_dokuwiki=1 crs_exclusions_cpanel=1 crs_exclusions_xenforo=1",
    ),
    ("odd", "executing_paranoia_level=0 sampling_percentage=101"),
    (
        "monitor",
        "monitor_anomaly_score=2 inbound_anomaly_score_threshold=99 outbound_anomaly_score_threshold=99",
    ),
    ("flood", "dos_burst_time_slice=3600 dos_counter_threshold=3 dos_block_timeout=3600"),
];

const SQL: &[&str] = &[
    "1", "'", "\"", " or ", " and ", "=", "'a'", " union ", "select ", "*", " from t", "--", "#",
    "/*c*/", "(", ")", "sleep(1)", ";", ",", "@v", " like ", "null", "-", " ",
];
const HTML: &[&str] = &[
    "<",
    ">",
    "a",
    "script",
    " ",
    "href=",
    "onload=",
    "'",
    "\"",
    "javascript:",
    "/",
    "<!--",
    "style=",
    "svg",
    "x",
];
const WORDS: &[&str] = &[
    "blue",
    "shoes",
    " ",
    " ",
    "and",
    "it's",
    "42",
    "3.14",
    "é",
    "’",
    "日本",
    "@",
    "example.com",
    "https://",
    "/",
    "-",
    "order",
    "select",
    "(a)",
    "!",
    "&",
    "50%",
    "Or",
];

struct Link {
    variables: Vec<String>,
    operator: String,
    argument: String,
    pattern: Option<Expr>,
}

pub(super) struct CoreRules {
    /// Each rule's id, whether it excludes others for an application, and its chain.
    rules: Vec<(u32, bool, Vec<Link>)>,
    sampler: Sampler,
}

pub(super) fn sites() -> Vec<Site> {
    let option = |((name, variables), id): (&(&str, &str), u32)| {
        let actions = variables.replace(' ', ",setvar:tx.");
        format!(
            "SecRule REQUEST_HEADERS:X-Options \"@streq {name}\" \"id:{id},phase:1,pass,nolog,setvar:tx.{actions}\""
        )
    };
    let options: Vec<_> = OPTIONS.iter().zip(2..).map(option).collect();
    let level = "SecRule REQUEST_HEADERS:X-Level \"@rx .\" \"id:1,phase:1,pass,nolog,setvar:tx.paranoia_level=%{MATCHED_VAR}\"";
    let include =
        |rules| format!("Include {FOLDER}/crs-setup.conf\nInclude {FOLDER}/{rules}/*.conf");
    vec![
        (BLOCKING.into(), format!("{BASE}\n{}\nSecRuleEngine On", include("rules"))),
        (LOUD.into(), format!("{BASE}\n{level}\n{}\n{}", options.join("\n"), include("loud"))),
    ]
}

impl CoreRules {
    /// Lays the rules out in `folder` as ingress-nginx's image has them, beside their loud copy.
    pub(super) fn install(folder: &Path) -> Self {
        fs::copy(SETUP, folder.join("crs-setup.conf")).unwrap();
        std::os::unix::fs::symlink(RULES, folder.join("rules")).unwrap();
        fs::create_dir(folder.join("loud")).unwrap();
        let mut paths: Vec<_> =
            fs::read_dir(RULES).unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        let mut rules = Vec::new();
        for path in paths {
            let (mut text, name) =
                (fs::read_to_string(&path).unwrap(), path.file_name().unwrap().to_str().unwrap());
            if path.extension().is_some_and(|it| it == "conf") {
                rules.extend(parse(&text).map(|(id, links)| (id, name.contains("-903."), links)));
                text =
                    text.replace("noauditlog,", "auditlog,").replace("nolog,", "log,msg:'loud',");
                // libmodsecurity 3.0.9 lets nothing expire, and the outcome must not depend on time.
                text = text
                    .replace("flag=60'", "flag=3600'")
                    .replace("duration=300'", "duration=3600'");
            }
            fs::write(folder.join("loud").join(name), text).unwrap();
        }
        Self { rules, sampler: Sampler::default() }
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = u32> {
        self.rules.iter().map(|(id, ..)| *id)
    }

    /// A request for each rule that reads one, and irregular and ordinary requests.
    pub(super) fn probes(&self, random: &mut Rng) -> Vec<Probe> {
        let mut all = Vec::new();
        for (_, is_for_app, links) in &self.rules {
            let mut probe = loud(random, if *is_for_app { "apps" } else { "" });
            probe.choose_encoding(random);
            let placed = links.iter().filter(|link| self.satisfy(link, &mut probe, random)).count();
            all.extend((placed > 0).then_some(probe));
        }
        for change in IRREGULAR {
            // The counters of "flood" would make later requests depend on this one.
            let options = pick(random, &OPTIONS[..6]).0;
            all.extend(
                [loud(random, "limits"), loud(random, "checks"), loud(random, options)].map(
                    |mut probe| {
                        change(&mut probe);
                        probe
                    },
                ),
            );
        }
        for pieces in [SQL, HTML, WORDS].repeat(25) {
            let mut probe = loud(random, "");
            probe.choose_encoding(random);
            for name in ["q", "note", "user[name]"].into_iter().take(random.usize(1..4)) {
                probe.fields.push((name.into(), text(pieces, random)));
            }
            // Above level 1, a chain reads the last of several matches, and libmodsecurity has them
            // in the order of a hash table.
            if probe.fields.len() > 1 {
                probe.header("X-Level", Some(b"1"));
            }
            all.push(probe);
        }
        // nginx cannot change a status once a response's body has matched.
        let blocked: Vec<_> =
            all.iter().filter(|it| it.reply.is_none() && random.u8(..4) == 0).cloned().collect();
        all.extend(blocked.into_iter().map(|mut probe| {
            probe.header("Host", Some(BLOCKING.as_bytes()));
            probe.host = BLOCKING.into();
            probe
        }));
        all
    }

    /// Puts a value into `probe` that passes the link's test, if its variable is one of a message.
    fn satisfy(&self, link: &Link, probe: &mut Probe, random: &mut Rng) -> bool {
        let variable = &link.variables[random.usize(..link.variables.len())];
        let words = |text: &str| {
            text.lines()
                .filter(|it| !it.is_empty() && !it.starts_with('#'))
                .map(Vec::from)
                .collect::<Vec<_>>()
        };
        let value = match (link.operator.as_str(), &link.pattern) {
            ("@rx", Some(pattern)) => self.sampler.sample(pattern, random),
            ("@pm", _) => random.choice(words(&link.argument.replace(' ', "\n"))).unwrap(),
            ("@pmFromFile", _) => random
                .choice(words(&fs::read_to_string(Path::new(RULES).join(&link.argument)).unwrap()))
                .unwrap(),
            ("@streq" | "@contains" | "@beginsWith" | "@endsWith", _) => {
                link.argument.clone().into_bytes()
            }
            ("@detectSQLi", _) => [b"1' or ", &text(SQL, random)[..]].concat(),
            ("@detectXSS", _) => [b"<svg ", &text(HTML, random)[..]].concat(),
            ("@eq" | "@ge" | "@gt", _) if variable.starts_with('&') && link.argument == "1" => {
                b"1".into()
            }
            ("@ipMatch", _) => return true,
            ("@validateByteRange", _) => b"a\x01\xe9$".into(),
            _ => return false,
        };
        // Some phrases count only in an assignment or a call.
        let ending: &[u8] =
            if link.operator == "@pmFromFile" && random.bool() { b"=(a)" } else { b"" };
        place(variable, [&value, ending].concat(), probe, random)
    }
}

fn loud(random: &mut Rng, options: &str) -> Probe {
    let mut probe = Probe::new(LOUD);
    probe.header(
        "X-Level",
        Some(pick(random, &[b"1", b"2", b"3", b"4", b"4", b"4", b"4", b"4", b"4", b"4"])),
    );
    probe.header("X-Options", Some(options.as_bytes()).filter(|it| !it.is_empty()));
    probe
}

fn text(pieces: &[&str], random: &mut Rng) -> Vec<u8> {
    (0..random.usize(1..8)).flat_map(|_| pick(random, pieces).bytes()).collect()
}

fn place(variable: &str, value: Vec<u8>, probe: &mut Probe, random: &mut Rng) -> bool {
    let (collection, key) =
        variable.trim_start_matches('&').split_once(':').unwrap_or((variable, ""));
    let name = Vec::from(if key.is_empty() {
        "v"
    } else if key.starts_with('/') {
        "DW1"
    } else {
        key
    });
    if !key.is_empty() && probe.encoding == Encoding::Json {
        probe.encoding = Encoding::Form;
    }
    match collection {
        "ARGS"
            if variable.starts_with('&')
                && probe.fields.iter().any(|(known, _)| *known == name) => {}
        "ARGS" => probe.fields.push((name, value)),
        "ARGS_NAMES" => probe.fields.push((value, name)),
        "ARGS_GET" | "QUERY_STRING" => probe.query.push((name, value)),
        "ARGS_GET_NAMES" => probe.query.push((value, name)),
        "REQUEST_COOKIES" if variable.starts_with('&') && !probe.cookies.is_empty() => {}
        "REQUEST_COOKIES" => probe.cookies.push((name, value)),
        "REQUEST_COOKIES_NAMES" => probe.cookies.push((value, name)),
        "FILES" => probe.files.push((name, value)),
        "FILES_NAMES" => probe.files.push((value, name)),
        "MULTIPART_PART_HEADERS" if value.contains(&b':') => {
            (probe.part_header, probe.files) = (value, vec![(name.clone(), name)]);
        }
        "XML" => probe.body = Some(xml(&value, key != "/*")),
        "REQUEST_BODY" => {
            probe.body =
                Some((pick(random, &["application/x-www-form-urlencoded", "text/plain"]), value));
        }
        // libmodsecurity's `@pm` misses the phrase `PostgreSQL` in this start of a longer one.
        "RESPONSE_BODY" if value.starts_with(b"Supplied argument is not a valid Post") => {
            return false;
        }
        "RESPONSE_BODY" => probe.reply = Some((200, [&value[..], b" and more"].concat())),
        "REQUEST_METHOD"
            if ["GET", "POST", "PUT", "MOVE", "OPTIONS"]
                .iter()
                .any(|it| it.as_bytes() == value) =>
        {
            probe.method = String::from_utf8(value).unwrap();
        }
        // These decide where a request goes and where it ends.
        "REQUEST_HEADERS"
            if ["host", "content-length", "transfer-encoding"].contains(&&*key.to_lowercase()) =>
        {
            return false;
        }
        "REQUEST_HEADERS" => {
            probe.header(if key.is_empty() { "X-Note" } else { key }, Some(&value));
        }
        // libmodsecurity 3.0.9 ends the path at an escaped question mark.
        "REQUEST_FILENAME" | "REQUEST_BASENAME" | "REQUEST_URI" | "REQUEST_URI_RAW"
        | "REQUEST_LINE" => {
            // hawsepipe refuses a path with `..;` or `..\`, so dots go into the query.
            let has_dots = value.windows(2).any(|pair| pair == b"..");
            let value = if has_dots { [b"?", &value[..]].concat() } else { value };
            let mut parts = value.splitn(2, |byte| *byte == b'?');
            let path = parts.next().unwrap();
            probe.path = [if path.starts_with(b"/") { &b""[..] } else { b"/" }, path].concat();
            probe.raw_query = parts
                .flatten()
                .filter(|it| it.is_ascii_graphic() && **it != b'#')
                .map(|it| char::from(*it))
                .collect();
        }
        _ => return false,
    }
    true
}

/// The rules of a file, each with the links that have an operator.
fn parse(text: &str) -> impl Iterator<Item = (u32, Vec<Link>)> {
    let mut rules: Vec<(u32, Vec<Link>)> = Vec::new();
    let code: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
    for line in code.join("\n").replace("\\\n", "").lines().map(str::trim) {
        let id =
            line.split_once("\"id:").and_then(|(_, rest)| rest.split(',').next()?.parse().ok());
        rules.extend(id.map(|id| (id, Vec::new())));
        let Some((variables, rest)) =
            line.strip_prefix("SecRule ").and_then(|it| it.split_once(" \""))
        else {
            continue;
        };
        let end = rest
            .match_indices("\" ")
            .map(|(at, _)| at)
            .find(|at| !rest[..*at].ends_with('\\') || rest[..*at].ends_with("\\\\"));
        let whole = &rest[..end.unwrap_or(rest.len() - 1)];
        let (operator, argument) = whole.split_once(' ').unwrap_or((whole, ""));
        rules.last_mut().unwrap().1.push(Link {
            variables: variables
                .split('|')
                .filter(|it| !it.starts_with('!'))
                .map(String::from)
                .collect(),
            operator: operator.into(),
            argument: argument.into(),
            pattern: Expr::parse_tree(&argument.replace("\\<", "<").replace("\\>", ">"))
                .ok()
                .map(|tree| tree.expr),
        });
    }
    rules.into_iter()
}
