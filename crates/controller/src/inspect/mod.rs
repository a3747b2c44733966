//! Looking at what a build has made, without serving it: for `check`, `explain`, metrics and the
//! status page.

pub(crate) mod advice;
pub mod audit;
pub(crate) mod backends_json;
pub(crate) mod draft;
pub(crate) mod hazards;
pub(crate) mod inspection;
mod metrics;
pub(crate) mod overview;
pub(crate) mod queries;
pub(crate) mod report;
pub(crate) mod resources;
mod updates;
