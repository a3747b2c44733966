//! Plays the steps of one case, and stops at the first that goes wrong.

use std::thread;
use std::time::Duration;

use hawsepipe_harness::{Cluster, Network, WAIT_LIMIT, holds_within};

use crate::compare::Comparison;
use crate::exchange::Sender;
use crate::format::{self, Expect, Step, Stimulus};
use crate::scene::Scene;
use crate::stage::{PUBLISHED_ADDRESS, Stage};
use crate::{Entry, placeholders};

/// How long something that must not happen is watched for. Too short a time can only miss a fault.
const QUIET_PERIOD: Duration = Duration::from_millis(200);
const UNPUBLISHED_PERIOD: Duration = Duration::from_secs(3);

pub(crate) fn play(
    entry: &Entry,
    namespace: &str,
    cluster: Option<&Cluster>,
) -> Result<(), String> {
    let network = if cluster.is_some() { Network::Cluster } else { Network::Loopback };
    let mut scene = Scene::new(network, namespace, &entry.case.backend_names());
    let text = placeholders::fill(&entry.file_text, &scene);
    let case = format::parse(&text)?.swap_remove(entry.position);

    let stage = Stage::start(&case, &mut scene, cluster, entry.over_http3);
    let sender = Sender::new(stage.client(), network, entry.over_http3);
    let mut player = Player { stage, scene, sender, settling: cluster.is_some() };
    for (step, number) in case.steps.iter().zip(1..) {
        player.step(step).map_err(|difference| {
            let log = &player.stage.process().stderr;
            format!("{}\nstep {number}{}: {difference}\n{log}", case.why, title(step))
        })?;
    }
    Ok(())
}

fn title(step: &Step) -> String {
    match step {
        Step::Exchange(Stimulus::Request(request), _) => format!(" ({:.80})", request.url),
        Step::Exchange(Stimulus::Raw(text), _) => {
            format!(" ({:.80})", text.escape_debug().to_string())
        }
        _ => String::new(),
    }
}

struct Player<'a> {
    stage: Stage<'a>,
    scene: Scene,
    sender: Sender,
    /// Whether a change may still be on its way. Only then is a failed exchange tried again.
    settling: bool,
}

impl Player<'_> {
    fn step(&mut self, step: &Step) -> Result<(), String> {
        match step {
            Step::Exchange(stimulus, expect) => {
                let limit = if self.settling { WAIT_LIMIT } else { Duration::ZERO };
                self.settling = false;
                succeeds_within(limit, || self.exchange(stimulus, expect))
            }
            Step::Published(ingresses) => {
                ingresses.iter().try_for_each(|(name, &wanted)| self.published(name, wanted))
            }
            Step::Change(change) => {
                self.stage.change(self.scene.change(change), change.settings.as_ref());
                self.settling = self.scene.network == Network::Cluster;
                Ok(())
            }
            Step::Wait(seconds) => {
                thread::sleep(Duration::from_secs_f64(*seconds));
                Ok(())
            }
        }
    }

    fn exchange(&self, stimulus: &Stimulus, expect: &Expect) -> Result<(), String> {
        let count = |(name, _)| self.scene.backends[name].requests().len();
        let earlier: Vec<_> = expect.seen.iter().map(count).collect();
        let (outcomes, implied_status, _connection) = match stimulus {
            Stimulus::Raw(text) => {
                let (outcome, connection) = self.sender.send_raw(text);
                (vec![outcome], None, Some(connection))
            }
            Stimulus::Request(spec) => {
                let status = spec.websocket.as_ref().map(|_| 101).or(spec.grpc.then_some(200));
                (self.sender.send_all(spec), status, None)
            }
        };
        self.comparison().outcomes(expect, implied_status, &outcomes).verdict()?;

        // A request to another backend, such as a mirror, can come after the answer.
        for ((name, wanted), earlier) in expect.seen.iter().zip(earlier) {
            let check = || {
                let requests = self.scene.backends[name].requests();
                self.comparison().seen(name, wanted.as_ref(), &requests[earlier..]).verdict()
            };
            match wanted {
                Some(_) => succeeds_within(WAIT_LIMIT, check)?,
                None => holds_for(QUIET_PERIOD, check)?,
            }
        }
        Ok(())
    }

    fn published(&self, ingress: &str, wanted: bool) -> Result<(), String> {
        let expected = if wanted { &[PUBLISHED_ADDRESS][..] } else { &[] };
        let check = || match self.stage.published(ingress) {
            got if got == expected => Ok(()),
            got => Err(format!("status of {ingress}: expected {expected:?}, got {got:?}")),
        };
        if wanted {
            succeeds_within(WAIT_LIMIT, check)
        } else {
            holds_for(UNPUBLISHED_PERIOD, check)
        }
    }

    fn comparison(&self) -> Comparison<'_> {
        Comparison::new(&self.scene, &self.sender.client)
    }
}

fn succeeds_within(limit: Duration, check: impl Fn() -> Result<(), String>) -> Result<(), String> {
    let mut last = Ok(());
    holds_within(limit, || {
        last = check();
        last.is_ok()
    });
    last
}

fn holds_for(period: Duration, check: impl Fn() -> Result<(), String>) -> Result<(), String> {
    holds_within(period, || check().is_err());
    check()
}
