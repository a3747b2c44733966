//! Generated rules over the operators, transformations, variables and actions, and requests whose
//! values are made of the same pieces as the rules' arguments.

use std::fmt::Write;

use fastrand::Rng;

use super::BASE;
use super::probe::{Probe, xml};
use crate::differential::pick;

const RULES: u32 = 40;

/// Something for each transformation to work on, whole and broken.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "a", "b", "AB", "or", "1", "42", "-7", " ", "  ", "\t", "\n", "/", "//", ".", "..", "/../", "/./", "\\", "%", "%41",
    "%4", "%u0041", "%uff21", "%u2019", "%u00e9", "+", "&", "&lt;", "&#65;", "&#x41", "&amp", "&#", "\\x41", "\\101",
    "\\u0041", "\\n", "\\41 ", "/*", "*/", "--", "#", "<!--", "-->", "'", "\"", "^", ",", ";", "(", "=", "<b>", "é", "€",
    "\u{a0}", "YWJj", "YQ==", "4142", "10.0.0.1",
];
const WORDS: &[&str] = &["a", "b", "ab", "or", "1", "42", "A", "/", ".", "lt"];
const NAMES: &[&str] = &["a", "b", "id", "x1"];

/// Left out are `removeComments` and `sqlHexDecode`, where libmodsecurity adds or loses a last byte.
#[rustfmt::skip]
const TRANSFORMATIONS: &[&str] = &[
    "base64Decode", "base64Encode", "cmdLine", "compressWhitespace", "escapeSeqDecode", "hexDecode", "hexEncode",
    "htmlEntityDecode", "jsDecode", "length", "lowercase", "md5", "normalizePath", "normalizePathWin",
    "removeCommentsChar", "removeNulls", "removeWhitespace", "replaceComments", "replaceNulls", "sha1", "trim",
    "trimLeft", "trimRight", "uppercase", "urlDecode", "urlDecodeUni", "urlEncode", "utf8toUnicode",
];

/// These have at most one value, so the order of a collection cannot matter.
#[rustfmt::skip]
const SINGLE: &[&str] = &[
    "ARGS_GET:one", "ARGS_GET:one", "ARGS_GET:one", "ARGS_GET:one", "REQUEST_HEADERS:X-Note", "REQUEST_URI",
    "REQUEST_URI_RAW", "REQUEST_FILENAME", "REQUEST_BASENAME", "REQUEST_LINE", "REQUEST_METHOD", "REQUEST_PROTOCOL",
    "QUERY_STRING", "REQUEST_BODY", "REQUEST_BODY_LENGTH", "REQBODY_PROCESSOR",
    "FILES_COMBINED_SIZE", "REMOTE_ADDR", "SERVER_NAME", "UNIQUE_ID", "XML:/*", "XML://@*", "TX:n", "TX:text",
    "&ARGS", "&ARGS:a", "&FILES", "&REQUEST_COOKIES", "&TX:n", "MULTIPART_STRICT_ERROR",
];
#[rustfmt::skip]
const COLLECTIONS: &[&str] = &[
    "ARGS", "ARGS:a", "ARGS:/^(?:json.)?[ab]$/", "ARGS|!ARGS:a", "ARGS|!ARGS:/d/", "ARGS_NAMES", "ARGS_GET", "ARGS_GET_NAMES",
    "ARGS_POST", "ARGS_POST_NAMES", "REQUEST_COOKIES", "REQUEST_COOKIES:B", "REQUEST_COOKIES_NAMES", "REQUEST_HEADERS",
    "REQUEST_HEADERS_NAMES", "FILES", "FILES_NAMES", "FILES_SIZES", "MULTIPART_NAME", "MULTIPART_FILENAME",
];
const OF_RESPONSES: &[&str] =
    &["RESPONSE_BODY", "RESPONSE_STATUS", "RESPONSE_HEADERS:Content-Type", "RESPONSE_CONTENT_TYPE"];
#[rustfmt::skip]
const PATTERNS: &[&str] = &[
    "^a", "b$", "(?i)ab", r"\d{2}", r"[\s.]\w", r"[^\x00-\x7f]", r"a.b", r"\bor\b", r"(a|b)\1", r"a(?!b)", r"(?<=/)\.",
    r"^[\w-]+$", r"\\", r"[[:punct:]]{3}", r"\xc3\xa9", r"a++b", r"^.{8,}$",
];

pub(super) fn generate(random: &mut Rng) -> String {
    let engine = pick(random, &["On", "On", "DetectionOnly"]);
    let mut text = format!("{BASE}\nSecRuleEngine {engine}\n");
    if random.u8(..4) == 0 {
        let default = pick(random, &["pass", "deny,status:406", "pass,t:lowercase"]);
        writeln!(text, "SecDefaultAction \"phase:2,log,{default}\"").unwrap();
    }
    // nginx runs the phases of a response on its own refusals too, so a host has one or the other.
    let refuses = random.u8(..3) == 0;
    for id in 1..=RULES {
        let phase = pick(random, if refuses { &[1, 2, 2, 5] } else { &[1, 2, 2, 2, 2, 3, 4, 5] });
        let mut rule = rule(id, phase, refuses, random);
        // libmodsecurity's `normalizePathWin` leaves a backslash after `/./` or `//`, which no
        // generated path has.
        if !rule.starts_with("SecRule REQUEST_FILENAME") {
            rule = rule.replace("normalizePathWin", "normalizePath");
        }
        writeln!(text, "{rule}").unwrap();
    }
    let (id, other) = (random.u32(1..=RULES), random.u32(1..=RULES));
    let edit = pick(
        random,
        &[
            "SecRuleRemoveByTag t1",
            "SecRuleUpdateTargetByTag t2 \"!ARGS:a\"",
            "SecRuleUpdateTargetByTag t2 \"!REQUEST_COOKIES:b\"",
        ],
    );
    format!(
        "{text}SecMarker END\n{edit}\nSecRuleRemoveById {id}\nSecRuleUpdateTargetById {other} \"!ARGS:id\""
    )
}

fn rule(id: u32, phase: u8, refuses: bool, random: &mut Rng) -> String {
    let helper = |operator| {
        format!("SecRule REQUEST_METHOD \"{operator}\" \"id:{},phase:{phase},pass\"", 100 + id)
    };
    let start = format!("id:{id},phase:{phase},msg:'m',tag:t{}", random.u8(..8));
    let single =
        if phase == 4 && random.bool() { pick(random, OF_RESPONSES) } else { pick(random, SINGLE) };
    let steps = transformations(random);
    match random.u8(..11) {
        // One bit of a digest tells whether two transformed values are the same.
        0..=3 => {
            format!("SecRule {single} \"@rx ^[0-7]\" \"{start},pass{steps},t:sha1,t:hexEncode\"")
        }
        4 => {
            let next = pick(
                random,
                &["TX:1", "MATCHED_VAR", "MATCHED_VARS", "MATCHED_VAR_NAME", "MATCHED_VARS_NAMES"],
            );
            let first = format!(
                "SecRule {single} \"@rx ([a-z0-9]+)\" \"{start},pass,capture,setvar:tx.text=%{{TX.1}}{steps},chain\""
            );
            // libmodsecurity keeps what earlier rules have matched until one does not.
            let reset = helper("@streq -");
            format!("{reset}\n{first}\nSecRule {next} \"{}\" \"t:none\"", operator(random))
        }
        // libmodsecurity writes this size with decimals, so it is only compared as a number.
        6 if random.bool() => {
            let skipped = helper("@unconditionalMatch");
            format!(
                "SecRule ARGS_COMBINED_SIZE \"@gt {}\" \"{start},pass,skip:1,t:none\"\n{skipped}",
                random.u8(..50)
            )
        }
        5 => {
            format!("SecRule {single} \"{}\" \"{start},pass,multiMatch{steps}\"", operator(random))
        }
        _ => {
            let variable = if random.bool() { single } else { pick(random, COLLECTIONS) };
            format!(
                "SecRule {variable} \"{}\" \"{start},{}{steps}\"",
                operator(random),
                action(phase, refuses, random)
            )
        }
    }
}

fn transformations(random: &mut Rng) -> String {
    // It comes first, since libmodsecurity's drops all that follows a zero byte.
    let first =
        pick(random, &["", ",t:none", ",t:none", ",t:none", ",t:none", ",t:none,t:cssDecode"]);
    (0..random.u8(..3))
        .fold(first.to_owned(), |all, _| format!("{all},t:{}", pick(random, TRANSFORMATIONS)))
}

fn operator(random: &mut Rng) -> String {
    let (word, other) = (pick(random, WORDS), pick(random, WORDS));
    let test = match random.u8(..8) {
        0..=2 => format!("@rx {}", pick(random, PATTERNS)),
        3 | 4 => format!(
            "@{} {word}",
            pick(random, &["contains", "containsWord", "beginsWith", "endsWith", "streq"])
        ),
        5 => format!(
            "@{} {}",
            pick(random, &["eq", "ge", "gt", "le", "lt"]),
            pick(random, &["0", "1", "2", "42", "%{tx.n}"])
        ),
        6 => format!("@{} {word} {other}x", pick(random, &["pm", "within"])),
        _ => pick(
            random,
            &[
                "@detectSQLi",
                "@detectXSS",
                "@validateUrlEncoding",
                "@validateUtf8Encoding",
                "@validateByteRange 32-64,97-122",
                "@ipMatch 127.0.0.0/8,10.0.0.1",
                "@unconditionalMatch",
                "@contains %{ARGS_GET.one}",
            ],
        )
        .to_owned(),
    };
    if random.u8(..5) == 0 { format!("!{test}") } else { test }
}

fn action(phase: u8, refuses: bool, random: &mut Rng) -> String {
    let id = random.u32(1..=RULES);
    match random.u8(..40) {
        0 | 3 | 22 if refuses && phase < 3 => {
            pick(random, &["deny", "deny,status:418", "drop", "block", "redirect:/away"]).to_owned()
        }
        // hawsepipe does not read the body of a request that phase 1 has allowed.
        1 if phase == 1 => "allow:phase".to_owned(),
        1 if phase == 2 => pick(random, &["allow", "allow:phase", "allow:request"]).to_owned(),
        2 => "pass,skipAfter:END".to_owned(),
        4 | 5 => format!("pass,ctl:ruleRemoveById={id}"),
        6 => format!("pass,ctl:ruleRemoveByTag=t{}", id % 8),
        7 | 8 => format!("pass,ctl:ruleRemoveTargetById={id};ARGS:a"),
        9 => format!("pass,ctl:ruleRemoveTargetByTag=t{};ARGS", id % 8),
        10 => format!("pass,ctl:ruleEngine={}", pick(random, &["On", "DetectionOnly"])),
        11..=20 => format!(
            "pass,setvar:{}",
            pick(random, &["tx.n=+1", "tx.n=+1", "TX.N=-2", "tx.n=42", "!tx.n", "tx.n"])
        ),
        21 => "pass,nolog".to_owned(),
        _ => "pass".to_owned(),
    }
}

pub(super) fn probe(random: &mut Rng, host: &str) -> Probe {
    fn value(random: &mut Rng) -> Vec<u8> {
        (0..random.usize(..7)).flat_map(|_| pick(random, PIECES).bytes()).collect()
    }
    fn pairs(random: &mut Rng, most: usize) -> Vec<(Vec<u8>, Vec<u8>)> {
        (0..random.usize(..=most)).map(|_| (pick(random, NAMES).into(), value(random))).collect()
    }
    let mut probe = Probe::new(host);
    probe.path = pick(random, &["/", "/a/b.php", "/A b/é", "/a//b/", "/1/x\\42"]).into();
    probe.query = [vec![(b"one".into(), value(random))], pairs(random, 1)].concat();
    probe.raw_query = pick(random, &["", "", "&", "&&b", "&a=%zz+b", "&=1", "&a=b=c"]).into();
    probe.header("X-Note", Some(&value(random)));
    (probe.cookies, probe.fields) = (pairs(random, 2), pairs(random, 3));
    probe.choose_encoding(random);
    match random.u8(..8) {
        0 => probe.body = Some(xml(&value(random), random.bool())),
        1 => probe.files = pairs(random, 2),
        2 => {
            probe.reply =
                Some((pick(random, &[200, 404, 500]), [b"x", &value(random)[..]].concat()));
        }
        _ => {}
    }
    probe
}
