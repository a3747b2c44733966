//! Property: nginx and hawsepipe treat generated requests alike under generated snippets.

mod certificates;
mod firewall;
mod nginx;
mod outcome;
mod requests;
mod site;
mod snippets;
mod wire;

use fastrand::Rng;
use hawsepipe_harness::{Backend, Behaviour, Launcher};

use self::nginx::Nginx;
use self::outcome::Outcome;
use self::site::Site;

/// The hosts that one pair of processes serves.
const SITES: usize = 50;
const REQUESTS_PER_SITE: usize = 20;
/// How many of the differences are shown, shortest snippets first.
const SHOWN: usize = 8;

#[test]
#[ignore = "needs nginx with headers-more"]
fn snippets_act_as_in_nginx() {
    let (first, rounds) = (number("HAWSEPIPE_SEED", 1), number("HAWSEPIPE_ROUNDS", 4));
    let mut differences: Vec<_> = (first..first + rounds).flat_map(differences).collect();
    differences.sort_by_key(String::len);
    let count = differences.len();
    differences.truncate(SHOWN);
    assert!(count == 0, "{count} sites differ:\n\n{}", differences.join("\n\n"));
}

/// The first difference of each site that `seed` gives.
fn differences(seed: u64) -> Vec<String> {
    let random = &mut Rng::with_seed(seed);
    let sites: Vec<_> = (0..SITES).map(|number| Site::generate(random, number)).collect();
    let backends = [("app", 200), ("gone", 404)].map(|(name, status)| backend(name, status));
    let nginx = Nginx::start(&sites.iter().map(|site| site.server(&backends)).collect::<Vec<_>>());
    let launcher = Launcher::new(env!("CARGO_BIN_EXE_hawsepipe"))
        .setting("allow-snippet-annotations", "true")
        .setting("annotations-risk-level", "Critical")
        .setting("http-snippet", nginx::DECLARATIONS)
        .with(&backends[0])
        .with(&backends[1]);
    let proxy = sites.iter().flat_map(Site::ingresses).fold(launcher, |all, one| all.with(&one));
    let proxy = proxy.start();

    let mut proxied = 0;
    let differences = sites.iter().filter_map(|site| {
        let calls: Vec<_> =
            (0..REQUESTS_PER_SITE).map(|_| requests::generate(random, &site.host)).collect();
        calls.into_iter().find_map(|(source, request)| {
            let [theirs, ours] = [nginx.client(), proxy.client()]
                .map(|client| Outcome::of(&client.source(source), &request, &backends));
            proxied += usize::from(theirs.was_proxied());
            let (difference, head) = (theirs.difference(&ours)?, request.head());
            let head = String::from_utf8_lossy(&head);
            Some(format!("HAWSEPIPE_SEED={seed}\n{site}from {source}: {head}{difference}"))
        })
    });
    let differences = differences.collect();
    assert!(proxied >= SITES, "only {proxied} requests got as far as a backend");
    differences
}

fn backend(name: &str, status: u16) -> Backend {
    let headers = [
        ("Content-Type", &["text/html; charset=utf-8"][..]),
        ("Cache-Control", &["private"]),
        ("ETag", &["\"v1\""]),
        ("Out-A", &["first", "second"]),
        ("Out-B", &[name]),
        ("Set-Cookie", &["id=1; Path=/a/b; Secure", "theme=2; SameSite=Lax"]),
    ];
    let headers = headers
        .map(|(name, values)| (name.into(), values.iter().map(|&value| value.into()).collect()));
    let body = Some(b"<head></HEAD><p>one One oone two</p></head>on".into());
    Backend::start(
        name,
        Behaviour { status, headers: headers.into(), body, ..Behaviour::default() },
    )
}

fn number(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().expect("a number"))
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}
