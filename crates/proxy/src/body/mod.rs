//! Bodies. A request's is received as a [`Payload`], of which each attempt sends an [`Upload`]. A
//! response's [`Content`] goes out piece by piece, as fast as the client takes it.

mod outgoing;
mod payload;
mod spool;
mod upload;

pub(crate) use self::outgoing::{Content, Outgoing};
pub(crate) use self::payload::{BodyFault, Inbound, Payload};
pub(crate) use self::spool::{Reader, Spool};
pub(crate) use self::upload::{Progress, Stage, Upload};
