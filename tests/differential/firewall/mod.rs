//! Property: libmodsecurity in nginx and hawsepipe's firewall give generated requests the same
//! status, and log the same rules, under the Core Rule Set and under generated rules.

mod core_rules;
mod irregular;
mod probe;
mod rules;
mod sample;

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use fastrand::Rng;
use hawsepipe_harness::{Backend, Behaviour, Client, Ingress, Launcher, Rule, eventually};
use tempfile::TempDir;

use self::core_rules::CoreRules;
use self::probe::Probe;
use super::nginx::Nginx;
use super::{SHOWN, number};

const FOLDER: &str = "/etc/nginx/owasp-modsecurity-crs";
const BASE: &str = "Include /etc/nginx/modsecurity/modsecurity.conf";
const AUDIT: &str =
    "SecAuditEngine On\nSecAuditLogParts AHZ\nSecAuditLogFormat JSON\nSecAuditLog /dev/stdout";
/// The hosts with generated rules in one round, and the requests to each.
const SITES: usize = 30;
const REQUESTS_PER_SITE: usize = 60;
/// The rounds that one pair of processes serves.
const ROUNDS_PER_START: usize = 3;

/// A host's name, and its `modsecurity-snippet`.
type Site = (String, String);

#[test]
#[ignore = "needs nginx with ModSecurity, and the Core Rule Set"]
fn rules_match_as_in_libmodsecurity() {
    let (first, rounds) = (number("HAWSEPIPE_SEED", 1), number("HAWSEPIPE_ROUNDS", 1));
    let folder = TempDir::new().unwrap();
    let core_rules = CoreRules::install(folder.path());
    let (mut requests, mut matched, mut differences) = (0, BTreeSet::<u32>::new(), Vec::new());
    for seeds in (first..first + rounds).collect::<Vec<_>>().chunks(ROUNDS_PER_START) {
        let (sites, probes) = generate(seeds, &core_rules);
        let (theirs, ours) = outcomes(&sites, &probes, folder.path());
        requests += probes.len();
        matched.extend(theirs.iter().flat_map(|(_, ids)| ids));
        let pairs = probes
            .iter()
            .zip(theirs.iter().zip(&ours))
            .filter(|(_, (theirs, ours))| theirs != ours);
        differences
            .extend(pairs.map(|(probe, (theirs, ours))| describe(probe, &sites, theirs, ours)));
    }

    let missed: Vec<_> = core_rules.ids().filter(|id| !matched.contains(id)).collect();
    let total = core_rules.ids().count();
    println!(
        "{requests} requests; {} of the CRS's {total} rules matched, but not {missed:?}",
        total - missed.len()
    );
    differences.sort_by_key(String::len);
    let count = differences.len();
    differences.truncate(usize::try_from(number("HAWSEPIPE_SHOWN", SHOWN as u64)).unwrap());
    assert!(count == 0, "{count} requests differ:\n\n{}", differences.join("\n\n"));
    assert!(missed.len() < total / 5, "too few of the CRS's rules were made to match");
}

fn generate(seeds: &[u64], core_rules: &CoreRules) -> (Vec<Site>, Vec<Probe>) {
    let (mut sites, mut probes) = (core_rules::sites(), Vec::new());
    for &seed in seeds {
        let random = &mut Rng::with_seed(seed);
        probes.extend(core_rules.probes(random));
        for number in 0..SITES {
            let host = format!("seed-{seed}-{number}.test");
            sites.push((host.clone(), rules::generate(random)));
            probes.extend((0..REQUESTS_PER_SITE).map(|_| rules::probe(random, &host)));
        }
    }
    (sites, probes)
}

/// A status, and the ids in the audit log.
type Outcome = (u16, BTreeSet<u32>);

fn describe(probe: &Probe, sites: &[Site], theirs: &Outcome, ours: &Outcome) -> String {
    let only = |one: &Outcome, other: &Outcome| Vec::from_iter(&one.1 - &other.1);
    let snippet = sites.iter().find(|(host, _)| *host == probe.host).map_or("", |(_, text)| text);
    let differs =
        |line: &&str| (&theirs.1 ^ &ours.1).iter().any(|id| line.contains(&format!("id:{id},")));
    format!(
        "{}\nreply: {:?}\n{}\nnginx: {}, alone {:?}; hawsepipe: {}, alone {:?}",
        probe.to_bytes(0).escape_ascii(),
        probe.reply.as_ref().map(|(status, body)| (status, body.escape_ascii().to_string())),
        snippet.lines().filter(differs).take(3).collect::<Vec<_>>().join("\n"),
        theirs.0,
        only(theirs, ours),
        ours.0,
        only(ours, theirs),
    )
}

/// What nginx and hawsepipe make of each probe.
fn outcomes(sites: &[Site], probes: &[Probe], folder: &Path) -> (Vec<Outcome>, Vec<Outcome>) {
    let mut app = Backend::start("app", replying(None));
    let log = folder.join("audit.log");
    fs::write(&log, "").unwrap();
    let nginx = start_nginx(sites, &app, folder, &log);
    let mut launcher = Launcher::new(env!("CARGO_BIN_EXE_hawsepipe"))
        .flag(&format!("--owasp-crs-directory={}", folder.display()))
        .setting("allow-snippet-annotations", "true")
        .setting("annotations-risk-level", "Critical")
        .setting("disable-access-log", "true")
        .setting("worker-processes", "1")
        .setting("error-log-level", "error")
        .with(&app);
    for (number, (host, snippet)) in sites.iter().enumerate() {
        let ingress = Ingress::new(&format!("site-{number}"))
            .rule(Rule { host: host.clone(), ..Rule::default() })
            .annotation("enable-modsecurity", "true")
            .annotation("modsecurity-transaction-id", "case-$http_x_case-")
            .annotation(
                "modsecurity-snippet",
                &format!("{snippet}\n{AUDIT}").replace('\\', "\\\\"),
            );
        launcher = launcher.with(&ingress);
    }
    let proxy = launcher.start();
    assert_eq!(proxy.process.stderr.matching("has an error"), [""; 0]);

    let clients = [nginx.client(), proxy.client()];
    let last = Probe::new(&sites[0].0);
    let mut statuses = Vec::new();
    for (case, probe) in probes.iter().chain([&last]).enumerate() {
        app.configure(replying(probe.reply.as_ref()));
        statuses.push(clients.each_ref().map(|client| status(client, probe, case)));
    }
    let end = format!("case-{}-", probes.len());
    proxy.process.stdout.wait_for(&end);
    let read = || String::from_utf8_lossy(&fs::read(&log).unwrap()).into_owned();
    eventually("nginx has logged the last request", || read().contains(&end));
    let of_side = |side: usize, text: &str| {
        let mut logged = logged_ids(text);
        let all = statuses.iter().take(probes.len()).enumerate();
        all.map(|(case, status)| (status[side], logged.remove(&case).unwrap_or_default())).collect()
    };
    (of_side(0, &read()), of_side(1, &proxy.process.stdout.matching("case-").join("\n")))
}

fn replying(reply: Option<&(u16, Vec<u8>)>) -> Behaviour {
    let (status, body) = reply.cloned().unwrap_or((200, b"ok".into()));
    let headers = vec![("Content-Type".into(), vec!["text/html; charset=utf-8".into()])];
    Behaviour { status, headers, body: Some(body), ..Behaviour::default() }
}

/// Zero if there is no response.
fn status(client: &Client, probe: &Probe, case: usize) -> u16 {
    let mut connection = client.connect();
    connection.send(probe.to_bytes(case));
    connection.try_read_response_to(&probe.method).map_or(0, |response| response.status)
}

/// The rules of each case. libmodsecurity's JSON may have bytes that are not UTF-8, so it is not parsed.
fn logged_ids(log: &str) -> HashMap<usize, BTreeSet<u32>> {
    let number = |text: &str| text.split(['-', '"']).next()?.parse::<u32>().ok();
    let entry = |line: &str| {
        let case = number(line.split_once("\"unique_id\":\"case-")?.1)?;
        Some((case as usize, line.split("\"ruleId\":\"").skip(1).filter_map(number).collect()))
    };
    log.lines().filter_map(entry).collect()
}

/// nginx gets the base of Debian's package, and hawsepipe its own.
fn start_nginx(sites: &[Site], app: &Backend, folder: &Path, log: &Path) -> Nginx {
    let base = fs::read_to_string("/etc/nginx/modsecurity.conf").unwrap();
    let is_kept =
        |line: &&str| !line.starts_with("SecAuditLog ") && !line.starts_with("SecStatusEngine");
    let base = base.lines().filter(is_kept).collect::<Vec<_>>().join("\n");
    fs::write(
        folder.join("base.conf"),
        base.replace("unicode.mapping", "/etc/nginx/unicode.mapping"),
    )
    .unwrap();
    let server = |(host, snippet): &Site| {
        let text = format!("{snippet}\n{AUDIT}\n")
            .replace(BASE, &format!("Include {FOLDER}/base.conf"))
            .replace(FOLDER, folder.to_str().unwrap())
            .replace("/dev/stdout", log.to_str().unwrap());
        let file = folder.join(host);
        fs::write(&file, text).unwrap();
        format!(
            "server_name {host}; modsecurity on; modsecurity_rules_file {}; modsecurity_transaction_id case-$http_x_case-;
            location / {{ proxy_pass http://{}; }}\n",
            file.display(),
            app.pods()[0],
        )
    };
    Nginx::with_modules(&["modsecurity"], &sites.iter().map(server).collect::<Vec<_>>())
}
