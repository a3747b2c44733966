//! The engine's CPU time for a request, with the base and the Core Rule Set at paranoia level 1.
//!
//! `HAWSEPIPE_CRS` names the rules' folder. `benches/firewall` measures the whole proxy.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use hawsepipe_firewall::{Author, Firewall, Library, Request, Transaction, Unit};
use rustix::time::{ClockId, clock_gettime};

const HEADERS: [(&str, &str); 3] = [
    ("Host", "bench.example"),
    ("User-Agent", "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"),
    ("Accept", "*/*"),
];

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// Takes a request through all phases, and says whether it passed without a match.
fn passes(firewall: &Arc<Firewall>, target: &str, body: &str) -> bool {
    let (address, length) = (([10, 0, 0, 1], 80).into(), body.len().to_string());
    let method: &[u8] = if body.is_empty() { b"GET" } else { b"POST" };
    let target = target.as_bytes();
    let request = Request {
        method,
        target,
        protocol: b"HTTP/1.1",
        client: address,
        server: address,
        id: b"1",
    };
    let of_body = [("Content-Type", "application/json"), ("Content-Length", &length)];
    let headers = HEADERS.iter().chain(of_body.iter().filter(|_| !body.is_empty()));
    let mut transaction = Transaction::new(
        Arc::clone(firewall),
        &request,
        headers.map(|(name, value)| (name, value.as_bytes())),
    );
    let denial = transaction
        .inspect_request_head()
        .or_else(|| transaction.inspect_request_body(body.into(), body.len() as u64))
        .or_else(|| transaction.inspect_response_head(200, [("Content-Type", &b"text/plain"[..])]))
        .or_else(|| transaction.inspect_response_body(b"ok\n".into(), true));
    transaction.finish(200);
    denial.is_none() && transaction.matches().is_empty()
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder =
        std::env::var_os("HAWSEPIPE_CRS").ok_or("set HAWSEPIPE_CRS to the folder of the rules")?;
    let began = cpu_time();
    let units =
        [Unit::Snippet("SecRuleEngine On".into(), Author::Operator), Unit::Base, Unit::CoreRules];
    let firewall = Library::new(folder.into()).load(&units);
    if !firewall.problems().is_empty() {
        return Err(format!("{:#?}", firewall.problems()).into());
    }
    println!(
        "compiling {} rules: {:.0?}",
        firewall.rule_ids().count(),
        cpu_time().saturating_sub(began)
    );
    let workloads = [
        (
            "GET with three arguments",
            "/search?q=blue+running+shoes&page=2&sort=price_asc",
            "",
            20_000,
        ),
        ("4 KB of JSON", "/orders", include_str!("order.json"), 1000),
    ];
    for (name, target, body, count) in workloads {
        let began = cpu_time();
        if !(0..count).all(|_| passes(&firewall, target, body)) {
            return Err(format!("{name}: a rule matched").into());
        }
        println!("{name}: {:.1?}", cpu_time().saturating_sub(began) / count);
    }
    Ok(())
}
