//! Request bodies. One is received as a [`Payload`], of which each attempt sends an [`Upload`].
//! [`Spool`] and [`Throttle`] serve the bodies of responses too.

pub(crate) mod grpc;
mod payload;
mod spool;
mod tee;
mod throttle;
mod upload;

pub(crate) use self::payload::{BodyFault, ClientBody, Inbound, Payload};
pub(crate) use self::spool::{Reader, Spool};
pub(crate) use self::throttle::Throttle;
pub(crate) use self::upload::{Progress, Stage, Upload};
