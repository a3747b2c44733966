//! Property: however a guard's annotations or the objects they name are broken, a request without
//! credentials never reaches the backend. Each trial has a host and a namespace of its own.

use fastrand::Rng;
use hawsepipe_harness::{
    Authority, Backend, Behaviour, Manifest, Request, Rule, manifest, pick, seeded,
};
use serde_json::Value;

use crate::{Pairs, annotated, hawsepipe};

const TRIALS: usize = 600;
const NONSENSE: &[&str] = &[
    "",
    " ",
    "\n",
    ",",
    "off",
    "false",
    "0",
    "-1",
    "null",
    "*",
    "/",
    "a/b/c",
    "$nothing",
    "\"",
    "{",
    "é",
    "missing",
    "vault/users",
];
const INSERTED: &[char] = &[' ', ',', ';', '"', '\n', '\0', '#', '$', '%', '\\', '{', '(', 'é'];

/// Each guard, with `{ns}` for the namespace and `{auth}` for a service that refuses everybody.
const GUARDS: &[Pairs<'static>] = &[
    &[("allowlist-source-range", "192.0.2.0/24, 2001:db8::1"), ("satisfy", "all")],
    &[
        ("auth-type", "basic"),
        ("auth-secret", "users"),
        ("auth-secret-type", "auth-file"),
        ("auth-realm", "staff"),
        ("satisfy", "any"),
    ],
    &[("auth-type", "digest"), ("auth-secret", "{ns}/users"), ("auth-realm", "staff")],
    &[
        ("auth-url", "{auth}/check"),
        ("auth-method", "GET"),
        ("auth-signin", "/sign-in"),
        ("auth-response-headers", "X-User"),
        ("auth-request-redirect", "/back"),
        ("auth-proxy-set-headers", "{ns}/headers"),
        ("auth-always-set-cookie", "true"),
        ("auth-cache-key", "$http_authorization"),
        ("auth-cache-duration", "200 401 5m"),
        ("satisfy", "any"),
    ],
    &[
        ("auth-tls-secret", "{ns}/clients"),
        ("auth-tls-verify-client", "on"),
        ("auth-tls-verify-depth", "1"),
        ("auth-tls-match-cn", "CN=ada"),
        ("auth-tls-pass-certificate-to-upstream", "true"),
    ],
    &[("auth-tls-secret", "{ns}/clients")],
];

/// `text`, spoilt. The origin of the auth service is dropped or kept whole, so that no trial makes
/// the proxy connect to anything else.
fn spoil(random: &mut Rng, text: &str) -> String {
    let origin = if text.starts_with("{auth}/") { "{auth}/" } else { "" };
    let rest = &text[origin.len()..];
    let (head, tail) = rest.split_at(random.usize(..=rest.len()));
    match random.u8(..5) {
        0 => format!("{origin}{head}"),
        1 => format!("{origin}{head}{}{tail}", pick(random, INSERTED)),
        2 => format!("{origin}{}", rest.to_uppercase()),
        _ => pick(random, NONSENSE).into(),
    }
}

/// The objects that guards name. Each may be missing, empty, under another key or spoilt.
fn referents(random: &mut Rng, may_break: bool) -> Vec<Value> {
    let authority = Authority::shared().pem();
    let mut objects = Vec::new();
    for (name, key, value) in [
        ("users", "auth", "ada:{PLAIN}lovelace"),
        ("clients", "ca.crt", &*authority),
        ("headers", "X-Tenant", "blue"),
    ] {
        let entry = match if may_break { random.u8(..5) } else { u8::MAX } {
            0 => continue,
            1 => None,
            2 => Some(("other key", value.to_owned())),
            3 | 4 => Some((key, spoil(&mut random.fork(), value))),
            _ => Some((key, value.to_owned())),
        };
        let entries = entry.iter().map(|(key, value)| (*key, &**value));
        objects.push(match name {
            "headers" => manifest::config_map(name, entries),
            _ => manifest::secret(name, entries),
        });
    }
    objects
}

/// One guard's annotations, with any number of them spoilt.
fn annotations(random: &mut Rng, namespace: &str, auth: &str) -> Vec<(&'static str, String)> {
    let guard = pick(random, GUARDS);
    let mut annotations: Vec<_> =
        guard.iter().map(|(key, value)| (*key, value.replace("{ns}", namespace))).collect();
    for _ in 0..random.u8(..3) {
        let (key, value) = &mut annotations[random.usize(..guard.len())];
        let spoilt = spoil(random, &value.replace(|c: char| !c.is_ascii(), "?"));
        // This is a way to turn the guard off, and no way to break it.
        if (*key, spoilt.trim()) != ("auth-tls-verify-client", "off") {
            *value = spoilt;
        }
    }
    annotations.into_iter().map(|(key, value)| (key, value.replace("{auth}", auth))).collect()
}

fn check(flag: &str) {
    let app = Backend::echo("app");
    let auth = Backend::start("auth", Behaviour { status: 401, ..Behaviour::default() });
    let origin = format!("http://{}", auth.pods()[0]);
    let mut random = seeded();
    let mut launcher = hawsepipe(&[]).flag(flag);
    let mut trials = Vec::new();
    for trial in 0..=TRIALS {
        let (namespace, host) = (format!("trial-{trial}"), format!("trial-{trial}.example.test"));
        // The first has no guard, and shows that the backend can be reached.
        let written =
            if trial == 0 { Vec::new() } else { annotations(&mut random, &namespace, &origin) };
        let pairs: Vec<_> = written.iter().map(|(key, value)| (*key, &**value)).collect();
        let ingress = annotated("web", &pairs).rule(Rule { host: host.clone(), ..Rule::default() });
        let may_break = random.bool();
        let objects = [app.objects(), referents(&mut random, may_break), ingress.objects()];
        launcher = launcher.with(&manifest::in_namespace(&namespace, &objects.concat()));
        trials.push((host, written));
    }

    let proxy = launcher.start();
    trials.retain(|(host, _)| {
        let earlier = app.requests().len();
        proxy.send(&Request::get(&format!("https://{host}/")));
        app.requests().len() > earlier
    });
    let open: Vec<_> = trials.iter().map(|(_, written)| format!("{written:?}")).collect();
    assert_eq!(open, ["[]"], "these let a request through:\n{}", open.join("\n"));
}

#[test]
fn with_values_checked() {
    check("--enable-annotation-validation=true");
}

#[test]
fn with_values_unchecked() {
    check("--enable-annotation-validation=false");
}
