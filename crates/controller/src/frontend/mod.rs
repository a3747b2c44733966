//! Front ends. Each turns some kinds of objects into a part of a [`Contribution`], and
//! [`merge`](contribution::merge) makes the table.

pub(crate) mod backends;
pub(crate) mod contribution;
pub(crate) mod credentials;
pub(crate) mod delegations;
pub(crate) mod endpoints;
pub(crate) mod external_names;
pub(crate) mod f5;
pub(crate) mod gateway;
mod guests;
pub(crate) mod hostnames;
pub(crate) mod ingress;
mod multimap;
pub mod nginx;
pub(crate) mod reading;
mod shared_limits;

use std::sync::Arc;
use std::time::SystemTime;

use self::backends::Backends;
use self::contribution::{Contribution, Routing};
use self::ingress::config::Config;
use self::ingress::diagnosis::Shown;
use crate::Options;
use crate::finding::Ledger;
use crate::objects::certificate::NoDefaultCertificate;
use crate::objects::{Changes, Objects};

/// All front ends. That of Ingresses comes first: it reads the settings, opens the usual ports, and
/// keeps the backends and the findings that all of them share.
#[derive(Debug)]
pub struct FrontEnds {
    pub(crate) ingress: ingress::Builder,
    pub(crate) gateway: gateway::Builder,
    /// The options of the Gateway API front end, if they are not those of the Ingresses.
    pub(crate) gateway_options: Option<Options>,
    pub(crate) f5: f5::Builder,
    /// What the Ingress front end gave last.
    of_ingresses: Option<Routing>,
}

/// What the Ingress front end lends to the others for one build.
pub(crate) struct Context<'a> {
    pub(crate) objects: &'a Objects,
    pub(crate) options: &'a Options,
    pub(crate) config: &'a Config,
    pub(crate) backends: &'a mut Backends,
    pub(crate) ledger: &'a mut Ledger,
}

impl FrontEnds {
    /// Front ends for tables that no client connects to.
    pub fn new(options: Arc<Options>) -> Result<Self, NoDefaultCertificate> {
        Ok(Self::around(ingress::Builder::new(options)?))
    }

    pub(crate) fn around(ingress: ingress::Builder) -> Self {
        Self {
            ingress,
            gateway: gateway::Builder::default(),
            gateway_options: None,
            f5: f5::Builder::default(),
            of_ingresses: None,
        }
    }

    /// Builds from whatever `objects` holds now, and gives all findings.
    pub(crate) fn build(&mut self, objects: &Objects) -> Contribution {
        self.of_ingresses = self.ingress.build(objects);
        self.advance_others(objects, &Changes { selection: true, ..Changes::default() }, true);
        self.ingress.diagnose(objects, &Changes::default(), SystemTime::now());
        let findings = self.ingress.findings().into_iter().cloned().collect();
        Contribution { routing: self.routing(), findings }
    }

    /// Catches up with `changes`: swaps endpoints in place, and builds if the table would differ.
    /// It gives only those findings that the build before did not have.
    pub fn advance(&mut self, objects: &Objects, changes: &Changes) -> Option<Contribution> {
        let of_ingresses = self.ingress.advance(objects, changes);
        let has_new_ingresses = of_ingresses.is_some();
        let mut findings = Vec::new();
        if let Some(contribution) = of_ingresses {
            (self.of_ingresses, findings) = (contribution.routing, contribution.findings);
        }
        let has_changed = self.advance_others(objects, changes, has_new_ingresses);
        self.ingress.backends.end_build();
        (has_new_ingresses || has_changed).then(|| {
            findings.extend(self.ingress.ledger.take_new());
            Contribution { routing: self.routing(), findings }
        })
    }

    /// Advances the F5 and Gateway API front ends, and says whether their part of the table changed.
    fn advance_others(
        &mut self,
        objects: &Objects,
        changes: &Changes,
        has_new_ingresses: bool,
    ) -> bool {
        let ingress::Builder { options, config, backends, ledger, .. } = &mut self.ingress;
        let Some((config, routing)) = config.as_deref().zip(self.of_ingresses.as_ref()) else {
            return false;
        };
        let mut context = Context { objects, options, config, backends, ledger };
        let has_f5_changed = self.f5.advance(&mut context, changes, routing, has_new_ingresses);
        context.options = self.gateway_options.as_ref().unwrap_or(context.options);
        let has_changed =
            self.gateway.advance(&mut context, changes, routing, has_new_ingresses, &self.f5);
        for (owner, listeners) in self.gateway.revised_owners().filter(|_| has_changed) {
            let shown = listeners.map(|it| Shown {
                field: "certificateRefs",
                host: Arc::clone(&it.hostname),
                certificates: it.certificates.clone(),
            });
            self.ingress.diagnosis.set_certificates(owner, shown.collect());
        }
        for (owner, shown) in self.f5.revised_certificates() {
            self.ingress.diagnosis.set_certificates(owner, shown);
        }
        has_changed || has_f5_changed
    }

    fn routing(&self) -> Option<Routing> {
        let mut routing = self.of_ingresses.clone()?;
        let (config, options) = (self.ingress.config.as_deref()?, &self.ingress.options);
        self.gateway.contribute(&mut routing, config, options);
        self.f5.contribute(&mut routing, config, options);
        Some(routing)
    }
}
