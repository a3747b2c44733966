//! The engine through its public interface.

use std::fs;
use std::sync::Arc;

use super::*;
use crate::budget::Budget;
use crate::load::shortcuts::Shortcut;
use crate::rule::target::Selector;

const JSON: (&str, &str) = ("Content-Type", "application/json");

/// A rule set in the manner of CRS 4: its file names, variables, operators and actions.
const SETUP: &str = r#"SecDefaultAction "phase:1,log,auditlog,pass"
SecDefaultAction "phase:2,log,auditlog,pass"
SecComponentSignature "Rules/4"
SecRule &TX:inbound_anomaly_score_threshold "@eq 0" "id:900001,phase:1,pass,nolog,setvar:'tx.inbound_anomaly_score_threshold=5'"
SecAction "id:900002,phase:1,pass,nolog,initcol:global=global,initcol:ip=%{remote_addr}_%{UNIQUE_ID},\
    setvar:'tx.detection_paranoia_level=1',setvar:'tx.blocking_inbound_anomaly_score=0',ctl:forceRequestBodyVariable=On""#;
const RULES: &str = r#"SecRule ARGS|ARGS_NAMES|REQUEST_COOKIES|!REQUEST_COOKIES:/^_ga(?:_\w+)?$/|XML:/*|XML://@* "@detectSQLi" \
    "id:942100,phase:2,block,capture,t:none,t:utf8toUnicode,t:urlDecodeUni,multiMatch,msg:'SQL',tag:'attack-sqli',\
    logdata:'%{TX.0} in %{MATCHED_VAR_NAME}',severity:'CRITICAL',ver:'Rules/4',setvar:'tx.blocking_inbound_anomaly_score=+5'"
SecRule ARGS "@pmFromFile words.data" "id:932100,phase:2,block,t:cmdLine,msg:'Word',setvar:'tx.blocking_inbound_anomaly_score=+3'"
SecRule TX:DETECTION_PARANOIA_LEVEL "@lt 2" "id:932011,phase:2,pass,nolog,skipAfter:END"
SecRule ARGS "@rx [\x{e2}\s\x0b]" "id:932200,phase:2,block,setvar:'tx.blocking_inbound_anomaly_score=+5'"
SecMarker "END"
SecRule TX:BLOCKING_INBOUND_ANOMALY_SCORE "@ge %{tx.inbound_anomaly_score_threshold}" "id:949110,phase:2,deny,msg:'Score'""#;

fn library() -> (Library, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("rules")).unwrap();
    for (name, content) in [
        ("crs-setup.conf.example", SETUP),
        ("rules/REQUEST-942.conf", RULES),
        ("rules/RESPONSE-956-RUBY.conf", "SecAction id:956100,deny"),
        ("rules/words.data", "\u{feff}# comment\r\n\r\nbin/sh\r\n"),
    ] {
        fs::write(folder.path().join(name), content).unwrap();
    }
    (Library::new(folder.path().into()), folder)
}

fn snippet(text: &str) -> Unit {
    Unit::Snippet(text.into(), Author::Tenant)
}

/// The base and the rule set, after `text`, with the engine on.
fn blocking(text: &str) -> Arc<Firewall> {
    let units = [snippet(&format!("SecRuleEngine On\n{text}")), Unit::Base, Unit::CoreRules];
    let firewall = library().0.load(&units);
    assert_eq!(firewall.problems(), []);
    firewall
}

fn request(target: &str) -> Request<'_> {
    let (client, server) = (([10, 0, 0, 1], 5000).into(), ([10, 0, 0, 2], 80).into());
    Request {
        method: b"POST",
        target: target.as_bytes(),
        protocol: b"HTTP/1.1",
        client,
        server,
        id: b"id-1",
    }
}

fn inspect(
    firewall: &Arc<Firewall>,
    target: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> (Transaction, Option<Denial>) {
    let headers = headers.iter().map(|(name, value)| (name, value.as_bytes()));
    let mut transaction = Transaction::new(Arc::clone(firewall), &request(target), headers);
    let denial = transaction
        .inspect_request_head()
        .or_else(|| transaction.inspect_request_body(body.into(), body.len() as u64));
    transaction.finish(denial.as_ref().map_or(200, |denial| denial.status));
    (transaction, denial)
}

/// The status, and the ids of the logged rules.
fn outcome(
    firewall: &Arc<Firewall>,
    target: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> (u16, Vec<u32>) {
    let (transaction, denial) = inspect(firewall, target, headers, body);
    (denial.map_or(200, |it| it.status), transaction.matches().iter().map(|it| it.id).collect())
}

#[test]
fn scores_add_up_wherever_the_value_is() {
    let (firewall, attack) = (blocking(""), "1' or '1'='1");
    let blocked = (403, vec![942_100, 949_110]);
    assert_eq!(outcome(&firewall, "/?q=a+b", &[], ""), (200, vec![]));
    assert_eq!(outcome(&firewall, "/?q=/BIN/s'h", &[], ""), (200, vec![932_100]));
    assert_eq!(outcome(&firewall, "/?a=bin/sh&b=bin/sh", &[], ""), (403, vec![932_100, 949_110]));
    assert_eq!(outcome(&firewall, "/", &[JSON], &format!("[{{\"a\":\"{attack}\"}}]")), blocked);
    assert_eq!(
        outcome(&firewall, "/", &[("Content-Type", "text/xml")], &format!("<a b=\"{attack}\"/>")),
        blocked
    );
    assert_eq!(outcome(&firewall, "/", &[("Cookie", &format!("a=1; b={attack}"))], ""), blocked);
    assert_eq!(
        outcome(&firewall, "/", &[("Cookie", &format!("_ga_1={attack}"))], ""),
        (200, vec![])
    );
    assert_eq!(outcome(&firewall, "/", &[JSON], "{"), (400, vec![200_002]));
    assert_eq!(
        outcome(&firewall, &format!("/?{}", "a&".repeat(1500)), &[], ""),
        (400, vec![200_007])
    );
}

#[test]
fn arguments_over_a_lowered_limit_do_not_pass_uninspected() {
    let form = [("Content-Type", "application/x-www-form-urlencoded")];
    let cause = |more: &str, target: &str, body: &str| {
        let firewall = blocking(&format!("SecArgumentsLimit 2\n{more}"));
        inspect(&firewall, target, &form, body).1.map(|denial| denial.cause)
    };
    assert_eq!(cause("", "/?a=1", "b=2"), None);
    assert_eq!(cause("", "/?a=1&b=2&c=3", ""), Some(DenialCause::ArgumentsLimit));
    assert_eq!(cause("", "/?a=1", "b=2&c=3"), Some(DenialCause::ArgumentsLimit));
    for exemption in [
        "SecAction id:1,phase:1,nolog,allow",
        "SecAction id:1,phase:1,nolog,ctl:ruleEngine=DetectionOnly",
    ] {
        assert_eq!(cause(exemption, "/?a=1&b=2&c=3", ""), None, "{exemption}");
    }
}

#[test]
fn exclusions_reach_rules_that_are_loaded_later() {
    for text in [
        "SecRuleRemoveById 1 942000-942999",
        "SecRuleRemoveByTag attack-sqli",
        "SecRuleUpdateTargetById 942100 !ARGS:Q",
        "SecRuleUpdateTargetByTag attack-sqli \"!ARGS:/^(q|r)$/\"",
        "SecAction \"id:1,nolog,ctl:ruleRemoveTargetByTag=attack-sqli;ARGS:q\"",
        "SecRule REMOTE_ADDR \"@ipMatch ::1,10.0.0.0/8\" id:1,nolog,allow",
    ] {
        assert_eq!(outcome(&blocking(text), "/?q=1'+or+'1'='1", &[], ""), (200, vec![]), "{text}");
    }
    let narrow = blocking(
        "SecRuleUpdateTargetById 942100 !ARGS:q\nSecRuleUpdateActionById 949110 deny,status:406",
    );
    assert_eq!(outcome(&narrow, "/?other=1'+or+'1'='1", &[], "").0, 406);
}

#[test]
fn the_first_unit_and_its_last_directive_choose_the_engine() {
    let (library, _folder) = library();
    let include = "Include /etc/nginx/modsecurity/modsecurity.conf";
    let load = |units: &[Unit]| {
        let firewall = library.load(units);
        (
            firewall.would_block(),
            firewall.problems().iter().map(|it| it.text.clone()).collect::<String>(),
        )
    };
    assert_eq!(load(&[snippet("SecRuleEngine On"), Unit::Base]), (true, String::new()));
    assert_eq!(load(&[snippet(&format!("{include}\nSecRuleEngine On"))]), (true, String::new()));
    assert_eq!(load(&[snippet("SecRuleEngine DetectionOnly"), Unit::Base]), (false, String::new()));
    let (blocks, warning) = load(&[snippet(&format!("SecRuleEngine On\n{include}"))]);
    assert!(!blocks && warning.contains("nothing is blocked"), "{warning}");
    let (blocks, warning) = load(&[snippet("SecRuleEngine On"), Unit::CoreRules]);
    assert!(blocks && warning.contains("JSON parser"), "{warning}");
}

#[test]
fn what_cannot_be_run_is_an_error() {
    let (library, _folder) = library();
    for (text, cause) in [
        ("SecRemoteRules key https://rules.example/", "no such directive"),
        ("SecRule ARGS a id:1,exec:/bin/true", "\"exec\" is not supported"),
        ("SecRule ARGS \"@inspectFile /bin/true\" id:1", "@inspectFile"),
        ("SecRule REMOTE_ADDR \"@rbl list.example\" id:1", "@rbl"),
        ("SecRule REMOTE_ADDR @geoLookup id:1", "SecGeoLookupDb"),
        ("Include /etc/nginx/modsecurity/../../passwd", "is outside"),
        ("SecRule ARGS \"@pmFromFile /etc/passwd\" id:1", "is outside"),
        ("Include /etc/nginx/owasp-modsecurity-crs/rules/none.conf", "cannot read"),
        ("SecRule ARGS ( id:1", "regular expression"),
        ("SecRule ARGS a deny", "no id"),
        ("SecRule ARGS a id:200002", "used twice"),
        ("SecRule ARGS a id:1,chain", "no rule follows"),
        ("SecAction id:1,skipAfter:NOWHERE", "no marker"),
        ("SecRule XML://a a id:1", "XPath"),
        ("SecDefaultAction phase:2,pass\nSecDefaultAction phase:2,deny", "has one already"),
    ] {
        let firewall = library.load(&[snippet(&format!("SecRuleEngine On\n{text}")), Unit::Base]);
        let problem = &firewall.problems()[0];
        assert!(problem.severity == Severity::Error && problem.text.contains(cause), "{problem:?}");
    }
}

#[test]
fn an_error_that_might_turn_the_engine_on_counts_as_blocking() {
    let (library, _folder) = library();
    let would_block = |text| library.load(&[snippet(text), Unit::Base]).would_block();
    assert!(would_block("SecRuleEngine Onn"));
    assert!(would_block("SecRule NOTHING a id:1,ctl:ruleEngine=On"));
    assert!(would_block("Include /etc/nginx/modsecurity/mine.conf"));
    assert!(!would_block("Include /etc/nginx/modsecurity/mine.conf\nSecRuleEngine DetectionOnly"));
    assert!(!would_block("SecNothing at all"));
}

#[test]
fn an_invalid_link_drops_its_whole_chain() {
    let text =
        "SecRule ARGS a id:1,chain\nSecRule NOTHING b chain\nSecRule ARGS c\nSecRule ARGS a id:2";
    assert_eq!(library().0.load(&[snippet(text)]).rule_ids().collect::<Vec<_>>(), [2]);
}

#[test]
fn rules_are_compiled_once_for_all_firewalls() {
    let (library, folder) = library();
    let first = library.load(&[snippet("SecRuleEngine On"), Unit::CoreRules]);
    drop(folder);
    let include = snippet("Include /etc/nginx/owasp-modsecurity-crs/nginx-modsecurity.conf");
    let second = library.load(&[include, Unit::CoreRules]);
    let rule = |firewall: &Firewall| firewall.programs[1].steps[0].rule.clone().unwrap();
    assert!(Arc::ptr_eq(&rule(&first), &rule(&second)));
    assert_eq!(first.rule_ids().count(), second.rule_ids().count());
    assert!(Arc::ptr_eq(&first.prefilter, &second.prefilter));
}

#[test]
fn the_rule_sets_initialisation_gates_and_searches_have_shortcuts() {
    let firewall = blocking("");
    let shortcut = |id| {
        let mut steps = firewall.programs.iter().flat_map(|program| &program.steps);
        &steps.find(|step| step.rule.as_ref().unwrap().id == id).unwrap().shortcut
    };
    for id in [900_001, 932_011] {
        assert!(matches!(shortcut(id), Shortcut::Arithmetic { updates: Some(_), .. }), "{id}");
    }
    for id in [932_100, 932_200] {
        assert!(matches!(shortcut(id), Shortcut::Screen(it) if it.atoms.is_some()), "{id}");
    }
}

/// A rule of the kinds that have shortcuts, or one that logs or changes what those depend on.
fn random_rule(random: &mut fastrand::Rng, id: usize) -> String {
    let mut any =
        |choices: &'static str| random.choice(choices.split('~').collect::<Vec<_>>()).unwrap();
    let phase = any("1~2~2~4~5");
    let mut condition = || match any("sums~sums~search") {
        "sums" => format!(
            "{} \"{} {}\"",
            any("TX:a~&TX:a~TX:B~&TX:b|TX:c~TX:a|TX:b~TX:/^[aB]/~&TX:/(?-i)B/~TX:0"),
            any("@eq~@ge~!@lt~@le~!@eq"),
            any("0~1~12~x~%{tx.a}~%{TX.C}"),
        ),
        _ => format!(
            "{} \"{}\"",
            any(
                "ARGS~ARGS_NAMES|ARGS:a~REQUEST_URI~REQUEST_HEADERS:cookie~REQUEST_HEADERS:x~RESPONSE_BODY"
            ),
            any(r"<a~(?i)ab\s*\(~^a/b~!b~@pm ab <A~@streq ab~@detectXSS~@validateByteRange 32-126"),
        ),
    };
    let conditions = [condition(), condition()];
    let mut actions = || {
        let transformations = "t:none~t:none~t:none~t:lowercase~t:urlDecode,t:cmdLine~t:base64Decode\
            ~t:urlDecodeUni,t:htmlEntityDecode,t:removeNulls,t:uppercase,multiMatch~capture";
        let changes = "t:none~setvar:tx.a=1~setvar:tx.A=+7~setvar:tx.B=%{tx.a},setvar:tx.c=-%{tx.b}\
            ~setvar:!tx.a~setvar:tx.%{tx.0}=2~setvar:tx.b=12 x";
        format!("{},{}", any(changes), any(transformations))
    };
    let actions = [actions(), actions()];
    let outcome = any(
        "nolog~nolog~nolog~nolog,skip:2~nolog,severity:3~nolog,ctl:ruleRemoveByTag=x~nolog,ctl:ruleRemoveTargetByTag=x;TX:a\
        ~log~msg:'%{tx.a} %{tx.b} %{tx.c} %{MATCHED_VAR_NAME} %{MATCHED_VAR} %{HIGHEST_SEVERITY}'",
    );
    let start = format!("id:{id},phase:{phase},tag:{},{outcome},{}", any("x~y~y"), actions[0]);
    match any("action~rule~rule~rule~chain") {
        "action" => format!("SecAction \"{start}\"\n"),
        "rule" => format!("SecRule {} \"{start}\"\n", conditions[0]),
        _ => format!(
            "SecRule {} \"{start},chain\"\nSecRule {} \"{}\"\n",
            conditions[0], conditions[1], actions[1]
        ),
    }
}

#[test]
fn shortcuts_change_no_result() {
    let pieces =
        ["a", "b", "AB", "=", "&", "%3c", "%253C", "%26lt;", "%00", "+", "(", "/", "'", "YWI%3d"];
    let (random, mut matches) = (&mut fastrand::Rng::with_seed(1), 0);
    for _ in 0..40 {
        let (library, folder) = library();
        let rules: String = (1..60).map(|id| random_rule(random, id)).collect();
        fs::write(folder.path().join("random.conf"), rules).unwrap();
        let text = format!("SecResponseBodyAccess On\nInclude {CORE_RULES_FOLDER}/random.conf");
        let units = [snippet(&text)];
        let (quick, full) = (library.load(&units), library.load_without_shortcuts(&units));
        assert!(
            quick.problems().iter().all(|it| it.severity == Severity::Warning),
            "{:?}",
            quick.problems()
        );
        for _ in 0..25 {
            let text: String =
                (0..random.usize(..8)).map(|_| random.choice(pieces).unwrap()).collect();
            let [one, other] = [&quick, &full].map(|it| properties::run(it, text.as_bytes()));
            properties::assert_same_logs(&one, &other);
            matches += one.matches().len();
        }
    }
    assert!(matches > 1000, "{matches}");
}

#[test]
fn an_edit_shares_its_long_texts_among_all_the_rules_that_it_changes() {
    let long = "a".repeat(10_000);
    let firewall = blocking(&format!(
        "SecRuleUpdateActionById 932100-942100 msg:{long}%{{tx.a}},rev:{long},ver:{long}
        SecRuleUpdateTargetById 932100-942100 ARGS:{long}"
    ));
    let rules = firewall.programs[1].steps.iter().filter_map(|step| step.rule.as_ref());
    let edited = rules.filter(|rule| (932_100..=942_100).contains(&rule.id));
    let shared = edited.map(|rule| {
        let (outcome, message) = (&rule.outcome, rule.outcome.message.as_ref().unwrap());
        assert_eq!((outcome.revision.len(), outcome.version.len()), (200, 200));
        let Selector::Named(key) = &rule.links[0].targets.last().unwrap().selector else {
            panic!("the added target comes last")
        };
        (message.written.as_ptr(), message.parts.as_ptr(), key.lower.as_ptr())
    });
    let shared: Vec<_> = shared.collect();
    assert_eq!(shared, [shared[0]; 3]);
}

#[test]
fn long_lists_of_removed_ids_and_of_tags_count_as_work() {
    let ids = format!("SecAction \"id:1,nolog,ctl:ruleRemoveById={}\"", "9 ".repeat(10_000));
    let tags = format!("SecRuleUpdateActionById 100-999 {}", ["tag:a"; 20].join(","));
    let by_tag = format!("SecAction id:1,nolog{}", ",ctl:ruleRemoveByTag=b".repeat(100));
    let rules =
        (100..300).map(|id| format!("SecAction id:{id},nolog\n")).collect::<Vec<_>>().concat();
    for (removals, is_costly) in [(ids, true), (format!("{by_tag}\n{tags}"), true), (by_tag, false)]
    {
        let firewall = blocking(&format!("{removals}\n{rules}"));
        let mut transaction = Transaction::new(firewall, &request("/"), [("", &b""[..]); 0]);
        transaction.state.budget = Budget::of(1_000_000);
        let cause = transaction.inspect_request_head().map(|denial| denial.cause);
        assert_eq!(cause, is_costly.then_some(DenialCause::Failure(Failure::TooCostly)));
    }
}

#[test]
fn what_an_action_reads_for_each_match_counts_as_work() {
    let target = format!("/?{}", "a=1&".repeat(100));
    let (number, credentials) = ("0".repeat(20_000), format!("Basic {}", "Ojo6".repeat(1000)));
    let deletions =
        (0..3000).map(|name| format!(",setvar:!tx.{name}")).collect::<Vec<_>>().concat();
    for (earlier, action, is_costly) in [
        ("", "setvar:tx.a=+1", false),
        ("", "setvar:tx.a=+%{REQUEST_HEADERS.n}", true),
        ("", "setvar:tx.a=%{REMOTE_USER}", true),
        (",initcol:ip=%{REQUEST_HEADERS.n}", "setvar:ip.a=1", true),
        (deletions.as_str(), "setvar:tx.a=1", false),
        (deletions.as_str(), "setvar:tx.a=%{TX}", true),
    ] {
        let firewall = blocking(&format!(
            "SecAction id:1,nolog{earlier}\nSecRule ARGS \"@eq 1\" id:2,nolog,{action}"
        ));
        let headers = [("N", number.as_bytes()), ("Authorization", credentials.as_bytes())];
        let mut transaction = Transaction::new(firewall, &request(&target), headers);
        transaction.state.budget = Budget::of(1_000_000);
        assert_eq!(transaction.inspect_request_head().is_some(), is_costly, "{action}");
    }
}

#[test]
fn rules_that_grow_a_value_without_end_refuse_the_request() {
    let doubling =
        format!("SecAction id:1,setvar:tx.a=aaaa{}", ",setvar:tx.a=%{tx.a}%{tx.a}".repeat(40));
    for text in [doubling, format!("SecRule REQUEST_URI b id:1{}", ",t:hexEncode".repeat(40))] {
        let denial = inspect(&blocking(&text), "/", &[], "").1.unwrap();
        assert!(matches!(denial, Denial { status: 500, cause: DenialCause::Failure(_), .. }));
    }
}

#[test]
fn a_value_that_would_keep_libinjection_busy_is_refused_unread() {
    let body = format!("[\"{}\"]", "a.".repeat(60_000));
    let denial = inspect(&blocking(""), "/", &[JSON], &body).1.unwrap();
    assert_eq!(denial.cause, DenialCause::Failure(Failure::TooCostly));
}

#[test]
fn an_operators_macro_sees_what_the_value_before_has_set() {
    let firewall = blocking(
        "SecRule ARGS \"@gt %{tx.most}\" id:1,nolog,setvar:tx.most=%{MATCHED_VAR}
        SecRule TX:most \"@eq 9\" id:2,deny",
    );
    assert_eq!(outcome(&firewall, "/?a=9&b=3", &[], ""), (403, vec![2]));
}

#[test]
fn a_counter_outlives_its_request() {
    let firewall = blocking(
        "SecAction id:1,nolog,initcol:ip=%{REQUEST_HEADERS.who},setvar:ip.count=+1,expirevar:ip.count=3600
        SecRule IP:COUNT \"@gt 2\" id:2,deny,status:429",
    );
    let statuses = ["a", "a", "b", "a"].map(|who| outcome(&firewall, "/", &[("Who", who)], "").0);
    assert_eq!(statuses, [200, 200, 200, 429]);
}

#[test]
fn logs_have_libmodsecuritys_fields() {
    let firewall = blocking(
        "SecAuditLog /dev/stdout\nSecAuditLogFormat JSON\nSecDefaultAction phase:2,pass,tag:team",
    );
    let (transaction, _) = inspect(&firewall, "/a%0a?q=1\"+or+\"1\"=\"1", &[("Host", "shop")], "");
    let (line, is_denial) = transaction.error_lines().last().unwrap();
    let expected = "[client 10.0.0.1] ModSecurity: Access denied with code 403 (phase 2). Matched \"Operator `Ge' \
        with parameter `5' against variable `TX:blocking_inbound_anomaly_score' (Value: `5' ) \
        [file \"/etc/nginx/owasp-modsecurity-crs/rules/REQUEST-942.conf\"] [line \"8\"] [id \"949110\"] [rev \"\"] \
        [msg \"Score\"] [data \"\"] [severity \"0\"] [ver \"\"] [maturity \"0\"] [accuracy \"0\"] [tag \"team\"] \
        [hostname \"10.0.0.2\"] [uri \"/a\\x0a\"] [unique_id \"id-1\"] [ref \"\"]";
    assert_eq!((line.as_str(), is_denial), (expected, true));
    let entry: serde_json::Value =
        serde_json::from_str(&transaction.audit_entry().unwrap()).unwrap();
    let entry = &entry["transaction"];
    assert_eq!(entry["request"]["headers"]["Host"], "shop");
    assert_eq!(entry["response"]["http_code"], 403);
    assert_eq!(entry["messages"][0]["details"]["ruleId"], "942100");
    assert_eq!(entry["messages"][0]["details"]["data"], "s&sos in ARGS:q");
    assert_eq!(inspect(&firewall, "/", &[], "").0.audit_entry(), None);

    let native = inspect(&blocking("SecAuditLog /dev/stdout"), "/?q=bin/sh", &[], "")
        .0
        .audit_entry()
        .unwrap();
    let parts: String =
        native.lines().filter_map(|it| it.strip_prefix("---")?.get(11..12)).collect();
    assert_eq!(parts, "ABFHZ");
}

#[test]
fn the_advised_exclusion_is_narrow_and_works() {
    let target = "/search?q=1'+or+'1'='1&tool=bin/sh";
    let explanation = Explanation::of(&blocking(""), &request(target), &[], b"");
    assert_eq!(explanation.score, Some((8, 5)));
    let exclusion = explanation.exclusion.unwrap();
    let expected = "SecRule REQUEST_FILENAME \"@streq /search\" \"id:10000,phase:1,pass,nolog,ctl:ruleRemoveTargetById=942100;ARGS:q\"";
    assert_eq!(exclusion, expected);
    assert_eq!(outcome(&blocking(&exclusion), target, &[], ""), (200, vec![932_100]));
}
