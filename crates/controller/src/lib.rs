//! Turns Kubernetes objects into a routing table.
//!
//! A [`Source`] reports objects, the [`FrontEnds`] make a table and findings of them, and [`run`]
//! joins the two. This is the only crate that knows Kubernetes and the names of annotations.

mod control;
pub mod convert;
pub mod declared;
pub mod extensions;
mod fault;
mod finding;
mod frontend;
pub mod geoip;
mod inspect;
pub mod objects;
mod options;
pub mod sources;
mod status;
mod webhook;

pub use self::control::{Error, run};
pub use self::finding::{Cause, Finding, SafeDefault, Severity};
pub use self::frontend::FrontEnds;
pub use self::frontend::contribution::{Built, Contribution, merge};
pub use self::frontend::f5::views::MeasuredUpstream;
pub use self::frontend::nginx;
pub use self::inspect::audit;
pub use self::inspect::draft::{BadDraft, Draft};
pub use self::inspect::inspection::{CertificateFacts, Inspection, ShadowedRule};
pub use self::inspect::overview::OverviewRequest;
pub use self::inspect::queries::{
    ControllerMetrics, History, QueryReceiver, QuerySender, SourceHealth,
};
pub use self::inspect::resources::entrance::{Destination, Entrance, GatewayFacts, NoEntrance};
pub use self::inspect::resources::rules::{LosingRule, ResourceRule, RuleLimit};
pub use self::objects::certificate::{CertificateDetails, NoDefaultCertificate};
pub use self::options::{
    AddressRange, F5Options, GatewayOptions, Options, Publishing, ServiceType, StatusOptions,
    WebhookOptions,
};
pub use self::sources::Source;
