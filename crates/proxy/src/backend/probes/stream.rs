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

#[cfg(test)]
mod tests {
    use tokio::net::UdpSocket;

    use super::*;

    fn expecting(answer: Option<&str>) -> Dialogue {
        let expect = answer.map(|text| Expected::Bytes(text.as_bytes().into()));
        Dialogue { send: (*b"ping").into(), expect }
    }

    #[tokio::test]
    async fn a_udp_endpoint_must_answer_what_is_expected_and_may_otherwise_be_silent() {
        let pod = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let (address, wait) = (pod.local_addr().unwrap(), Duration::from_mins(1));
        for (expected, passes) in [("pong", true), ("ready", false)] {
            let answering = async {
                let mut received = [0; 4];
                let (_, prober) = pod.recv_from(&mut received).await.unwrap();
                assert_eq!(&received, b"ping");
                pod.send_to(b"+pong", prober).await.unwrap();
            };
            let dialogue = expecting(Some(expected));
            let (outcome, ()) = tokio::join!(udp(address, &dialogue, wait), answering);
            assert_eq!(outcome.is_ok(), passes, "{expected}");
        }
        assert!(udp(address, &expecting(None), Duration::ZERO).await.is_ok());
        assert!(udp(address, &expecting(Some("pong")), Duration::ZERO).await.is_err());
        // Connected to itself, it keeps its port, and the kernel refuses all others' datagrams.
        pod.connect(address).await.unwrap();
        assert!(udp(address, &expecting(None), wait).await.is_err());
    }
}
