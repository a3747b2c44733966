//! What operators look at a cluster with.

pub(crate) mod audit;
mod prometheus;
mod status_page;
