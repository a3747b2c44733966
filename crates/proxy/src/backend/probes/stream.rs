//! TCP and UDP probes.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use hawsepipe_routing::backend::{Dialogue, Expected, Timeouts};
use hawsepipe_routing::matching::SearchBudget;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::{MAX_ANSWER, Miss};
use crate::backend::{Failure, connect};
use crate::net::datagrams;

pub(super) async fn tcp(
    address: SocketAddr,
    dialogue: &Dialogue,
    limits: Timeouts,
    headroom: u32,
) -> Result<(), Miss> {
    let mut stream = connect::tcp(address, limits.connect, headroom).await?;
    let sending = timeout(limits.send, stream.write_all(&dialogue.send));
    sending.await.or(Err(Failure::SendTimeout))?.map_err(broken)?;
    let Some(expected) = &dialogue.expect else { return Ok(()) };
    // One budget for all searches, however the answer is cut into pieces.
    let (mut stream, budget) = (stream.take(MAX_ANSWER as u64), SearchBudget::default());
    let mut answer = Vec::with_capacity(1024);
    let reading = async {
        while stream.read_buf(&mut answer).await.map_err(broken)? > 0 {
            if has(expected, &answer, &budget) {
                return Ok(());
            }
        }
        Err(unexpected())
    };
    timeout(limits.read, reading).await.map_err(|_| unexpected())?
}

pub(super) async fn udp(
    address: SocketAddr,
    dialogue: &Dialogue,
    wait: Duration,
) -> Result<(), Miss> {
    let socket = connect::udp(address).await.map_err(Failure::Connect)?;
    socket.send(&dialogue.send).await.map_err(Failure::Connect)?;
    let received = timeout(wait, datagrams::receive(&socket)).await.ok();
    match (received.transpose().map_err(broken)?, &dialogue.expect) {
        (_, None) => Ok(()),
        (Some((answer, _)), Some(expected)) if has(expected, &answer, &SearchBudget::default()) => {
            Ok(())
        }
        _ => Err(unexpected()),
    }
}

fn has(expected: &Expected, answer: &[u8], budget: &SearchBudget) -> bool {
    match expected {
        Expected::Bytes(bytes) => memchr::memmem::find(answer, bytes).is_some(),
        Expected::Pattern(pattern) => pattern.is_match(answer, budget) == Ok(true),
    }
}

fn unexpected() -> Miss {
    Miss::Unexpected("it did not answer what is expected".into())
}

fn broken(error: io::Error) -> Miss {
    Failure::Broken(error.into()).into()
}
