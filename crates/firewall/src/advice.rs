//! A dry run of one request: which rules match, and the narrowest exclusion that lets it pass.

use std::sync::Arc;

use crate::bytes::{cut, split_while};
use crate::load::Firewall;
use crate::rule::Phase;
use crate::rule::action::{Engine, Removal, Rules};
use crate::rule::target::Target;
use crate::rule::variable::Scalar;
use crate::transaction::{Denial, DenialCause, Match, Request, Transaction};

/// A request that needs more exclusions than this is no false positive.
const MAX_EXCLUSIONS: usize = 16;

/// What a firewall makes of a request.
#[derive(Debug)]
pub struct Explanation {
    /// Whether the firewall blocks, or only detects.
    pub is_blocking: bool,
    /// The rules of phases 1 and 2 that match.
    pub matches: Vec<Match>,
    /// The CRS's anomaly score, and the score at which it blocks.
    pub score: Option<(i64, i64)>,
    /// The refusal, or the one that there would be if the firewall blocked.
    pub denial: Option<Denial>,
    /// The refusal comes in phase 1, before the body is read.
    pub is_denied_early: bool,
    /// A directive that lets the request pass, if it comes before the rules that it names.
    pub exclusion: Option<String>,
}

/// A rule, and the variable and member that it is not to read. With neither, it does not run.
type Exclusion = (u32, Option<(&'static str, Option<String>)>);

impl Explanation {
    /// Runs the request's phases. Nothing is logged, and persistent collections count as empty.
    pub fn of(
        firewall: &Arc<Firewall>,
        request: &Request<'_>,
        headers: &[(Vec<u8>, &[u8])],
        body: &[u8],
    ) -> Self {
        let run = |must_block: bool, exclusions: &[Exclusion]| {
            let headers = headers.iter().map(|(name, value)| (name, *value));
            let mut transaction =
                Transaction::new(Arc::clone(firewall), request, headers).isolated();
            transaction.state.removals.extend(exclusions.iter().map(removal));
            if must_block {
                transaction.state.engine = Engine::On;
            }
            let denial = transaction.inspect_request_head().or_else(|| {
                let start = cut(body, transaction.request_body_limit().unwrap_or(0));
                transaction.inspect_request_body(start.to_vec(), body.len() as u64)
            });
            (transaction, denial)
        };
        let (actual, denial) = run(false, &[]);
        let is_blocking = actual.is_blocking();
        let must_block = actual.state.engine == Engine::DetectionOnly;
        let exclusions = narrowest(|exclusions| run(must_block, exclusions));
        Self {
            is_blocking,
            is_denied_early: actual
                .matches()
                .iter()
                .any(|it| it.denied_with.is_some() && it.rule.phase == Phase::RequestHead),
            score: actual.score(),
            denial: if must_block { run(true, &[]).1 } else { denial },
            exclusion: exclusions
                .map(|all| directive(firewall, actual.text(Scalar::Filename), &all)),
            matches: actual.state.matches,
        }
    }
}

/// Adds exclusions until the request passes, and then drops each that is not needed.
fn narrowest(
    run: impl Fn(&[Exclusion]) -> (Transaction, Option<Denial>),
) -> Option<Vec<Exclusion>> {
    let mut all = Vec::new();
    while let (transaction, Some(denial)) = run(&all) {
        let DenialCause::Rule(denying) = denial.cause else { return None };
        // A rule that adds up the score comes last, and so only if no other is left.
        let mut candidates = transaction.matches().iter().map(exclusion).chain([(denying, None)]);
        let next = candidates.find(|candidate| !all.contains(candidate))?;
        all.push(Some(next).filter(|_| all.len() < MAX_EXCLUSIONS)?);
    }
    for position in (0..all.len()).rev() {
        let tried = all.remove(position);
        if run(&all).1.is_some() {
            all.insert(position, tried);
        }
    }
    (!all.is_empty()).then_some(all)
}

fn exclusion(found: &Match) -> Exclusion {
    let of_request = found.variable.as_ref().filter(|(variable, _)| *variable != "TX");
    let target = of_request.map(|(variable, name)| {
        // Any other name would need quoting, so the whole collection is excluded.
        let is_plain =
            name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-.[]".contains(byte));
        let is_whole = !name.is_empty() && name.len() < 256;
        (*variable, (is_plain && is_whole).then(|| String::from_utf8_lossy(name).into_owned()))
    });
    (found.id, target)
}

fn removal((id, target): &Exclusion) -> Arc<Removal> {
    let target =
        target.as_ref().and_then(|(variable, name)| Target::plain(variable, name.as_deref()).ok());
    Arc::new(Removal { rules: Rules::Ids(vec![*id..=*id]), targets: target.into_iter().collect() })
}

fn directive(firewall: &Firewall, path: &[u8], exclusions: &[Exclusion]) -> String {
    let (plain, rest) =
        split_while(path, 256, |it| it.is_ascii_alphanumeric() || b"/_-.~".contains(&it));
    let operator = if rest.is_empty() { "streq" } else { "beginsWith" };
    let id = (10_000..u32::MAX).find(|id| firewall.rule_ids().all(|used| used != *id)).unwrap_or(1);
    let controls = exclusions.iter().map(|exclusion| match exclusion {
        (id, None) => format!("ctl:ruleRemoveById={id}"),
        (id, Some((variable, None))) => format!("ctl:ruleRemoveTargetById={id};{variable}"),
        (id, Some((variable, Some(name)))) => {
            format!("ctl:ruleRemoveTargetById={id};{variable}:{name}")
        }
    });
    format!(
        "SecRule REQUEST_FILENAME \"@{operator} {}\" \"id:{id},phase:1,pass,nolog,{}\"",
        plain.escape_ascii(),
        controls.collect::<Vec<_>>().join(",")
    )
}
