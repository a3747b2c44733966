//! The `$geoip2_*` variables, with databases from a folder and from a mirror.

use std::fs;

use flate2::Compression;
use flate2::write::GzEncoder;
use hawsepipe_harness::{Backend, Launcher, Proxy, Request, Scripted};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::wire::site;

const BLOCKED: &str = "map $geoip2_city_country_code $is_blocked { default 0; AQ 1; }";

/// Appends a value in the encoding of the `MaxMind` DB format. Sizes must be below 29.
fn encode(value: &Value, out: &mut Vec<u8>) {
    let mut start = |kind: u8, size: usize| {
        let size = u8::try_from(size).unwrap();
        if kind < 8 { out.push(kind << 5 | size) } else { out.extend([size, kind - 7]) }
    };
    match value {
        Value::String(text) => {
            start(2, text.len());
            out.extend(text.as_bytes());
        }
        Value::Number(number) if number.is_f64() => {
            start(3, 8);
            out.extend(number.as_f64().unwrap().to_be_bytes());
        }
        Value::Array(items) => {
            start(11, items.len());
            for item in items {
                encode(item, out);
            }
        }
        // An unsigned integer is written as `{"bytes": 2, 4 or 8, "is": N}`.
        Value::Object(fields) if fields.contains_key("bytes") => {
            let bytes = usize::try_from(fields["bytes"].as_u64().unwrap()).unwrap();
            start([5, 6, 9][bytes / 4], bytes);
            out.extend(&fields["is"].as_u64().unwrap().to_be_bytes()[8 - bytes..]);
        }
        Value::Object(fields) => {
            start(7, fields.len());
            for (key, value) in fields {
                encode(&json!(key), out);
                encode(value, out);
            }
        }
        other => panic!("{other} has no encoding here"),
    }
}

/// A database with one node: 128.0.0.0/1 has a city in `country`, and the other half is unknown.
fn database(country: &str) -> Vec<u8> {
    let whole = |bytes: u8, is: u64| json!({"bytes": bytes, "is": is});
    let mut file = [&[0, 0, 1, 0, 0, 17][..], &[0; 16]].concat();
    let city = json!({
        "city": {"geoname_id": whole(4, 42), "names": {"en": "Port Town"}},
        "country": {"iso_code": country},
        "location": {"latitude": -77.85},
        "subdivisions": [{"iso_code": "R1"}],
    });
    encode(&city, &mut file);
    file.extend(b"\xab\xcd\xefMaxMind.com");
    let metadata = json!({
        "binary_format_major_version": whole(2, 2), "binary_format_minor_version": whole(2, 0),
        "build_epoch": whole(8, 1), "database_type": "GeoLite2-City", "description": {"en": "test"},
        "ip_version": whole(2, 4), "languages": ["en"], "node_count": whole(4, 1),
        "record_size": whole(2, 24),
    });
    encode(&metadata, &mut file);
    file
}

fn launcher(folder: &TempDir, snippet: &str) -> Launcher {
    let settings = [
        ("use-geoip2", "true"),
        ("enable-real-ip", "true"),
        ("http-snippet", BLOCKED),
        ("location-snippet", snippet),
    ];
    let directory = format!("--maxmind-directory={}", folder.path().display());
    site(&settings).flag(&directory).flag("--maxmind-edition-ids=GeoLite2-City")
}

fn get_from(proxy: &Proxy, address: &str) -> (u16, String) {
    let response = proxy.send(&Request::get("/").header("X-Forwarded-For", address));
    (response.status, response.text().to_string())
}

#[test]
fn variables_describe_the_clients_address() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("GeoLite2-City.mmdb"), database("AQ")).unwrap();
    let text = "return 200 $is_blocked,$geoip2_city,$geoip2_city_geoname_id,$geoip2_latitude,$geoip2_region_code,$geoip2_subregion_code;";
    let proxy = launcher(&folder, text).start();
    assert_eq!(get_from(&proxy, "192.0.2.1"), (200, "1,Port Town,42,-77.85000,R1,".into()));
    assert_eq!(get_from(&proxy, "10.0.0.1"), (200, "0,,,,,".into()));
    assert_eq!(get_from(&proxy, "2001:db8::1"), (200, "0,,,,,".into()));
}

#[test]
fn a_guard_by_country_is_not_dropped_for_want_of_its_database() {
    let folder = TempDir::new().unwrap();
    let unready = launcher(&folder, "if ($is_blocked) { return 403; }").start_unready();
    unready.process.stderr.wait_for("GeoLite2-City.mmdb: No such file");
    unready.process.stderr.wait_for("a controller without any does not become ready");
}

#[test]
fn a_database_is_downloaded_past_a_failure_and_a_redirect() {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    let (file, mut header) = (database("AQ"), tar::Header::new_gnu());
    header.set_size(file.len().try_into().unwrap());
    archive.append_data(&mut header, "GeoLite2-City_20260101/GeoLite2-City.mmdb", &*file).unwrap();
    let archive = archive.into_inner().unwrap().finish().unwrap();

    let (folder, mirror, app) =
        (TempDir::new().unwrap(), Scripted::new("mirror"), Backend::echo("app"));
    let flags = [
        format!("--maxmind-mirror=http://{}/db/", mirror.address()),
        "--maxmind-retries-count=2".into(),
    ];
    let launcher = launcher(&folder, "if ($is_blocked) { return 403; }").flags(&flags).with(&app);
    let serving = std::thread::spawn(move || {
        let answers =
            [("503 Busy", &[][..]), ("302 Found\r\nLocation: /moved", &[]), ("200 OK", &archive)];
        answers.map(|(start, body)| {
            let mut connection = mirror.accept();
            let target = connection.read_request().target;
            let head = format!(
                "HTTP/1.1 {start}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                body.len()
            );
            connection.send([head.as_bytes(), body].concat());
            target
        })
    });
    let proxy = launcher.start();
    assert_eq!(
        serving.join().unwrap(),
        ["/db/GeoLite2-City.tar.gz", "/db/GeoLite2-City.tar.gz", "/moved"]
    );
    assert_eq!(get_from(&proxy, "192.0.2.1").0, 403);
    assert_eq!(get_from(&proxy, "10.0.0.1").0, 200);
}

#[test]
fn a_firewall_rule_looks_the_client_up() {
    let (folder, app) = (TempDir::new().unwrap(), Backend::echo("app"));
    fs::write(folder.path().join("city.mmdb"), database("AQ")).unwrap();
    let rules = "SecRuleEngine On
        SecGeoLookupDb /etc/nginx/owasp-modsecurity-crs/city.mmdb
        SecRule REMOTE_ADDR @geoLookup id:1,deny,chain
        SecRule GEO:COUNTRY_CODE \"@pm AQ\"";
    let settings = [
        ("enable-modsecurity", "true"),
        ("modsecurity-snippet", rules),
        ("enable-real-ip", "true"),
    ];
    let flag = format!("--owasp-crs-directory={}", folder.path().display());
    let proxy = site(&settings).flag(&flag).with(&app).start();
    assert_eq!(["198.51.100.1", "10.0.0.1"].map(|address| get_from(&proxy, address).0), [403, 200]);
}
