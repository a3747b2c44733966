//! Builders of Kubernetes objects.

pub mod gateway;
pub(crate) mod ingress;
pub mod manifest;
