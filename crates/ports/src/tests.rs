//! A listener works only while it is polled, so these tests can hold it in the midst of a handover.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::timeout;

use super::*;

/// Hashing gives one of three listeners none of these once in 10^11 times.
const CLIENTS: usize = 64;
/// The kernel completes a connection on loopback as it is made.
const MOMENT: Duration = Duration::from_millis(200);

struct Member {
    listener: Listener,
    stop: oneshot::Sender<()>,
}

impl Member {
    fn first() -> Self {
        Self::join((Ipv4Addr::LOCALHOST, 0).into())
    }

    fn join(address: SocketAddr) -> Self {
        let (stop, stopped) = oneshot::channel();
        let port = Port::bind(address, Sharing::Shared).unwrap();
        Self { listener: Listener::open(port, stopped).unwrap(), stop }
    }

    /// Hands the port over, and checks that no client comes to this listener meanwhile.
    async fn leave(mut self) {
        self.stop.send(()).unwrap();
        queued(&mut self.listener).await;
        let _clients = connect(self.listener.address());
        assert!(self.listener.accept().await.is_none(), "a client came to the leaver");
    }
}

fn connect(address: SocketAddr) -> Vec<TcpStream> {
    (0..CLIENTS).map(|_| TcpStream::connect(address).unwrap()).collect()
}

async fn queued(listener: &mut Listener) -> usize {
    let mut count = 0;
    while let Ok(Some(_)) = timeout(MOMENT, listener.accept()).await {
        count += 1;
    }
    count
}

#[tokio::test]
async fn leaver_gets_no_new_client_whatever_its_place() {
    let leave_in_order = async |order: [usize; 2]| {
        let first = Member::first();
        let address = first.listener.address();
        let mut members = [first, Member::join(address), Member::join(address)].map(Some);
        for index in order {
            members[index].take().unwrap().leave().await;
        }
    };
    // When the first leaves, the third takes its place, ahead of the second.
    tokio::join!(leave_in_order([0, 1]), leave_in_order([0, 2]), leave_in_order([2, 0]));
}

#[tokio::test]
async fn joiner_shares_the_clients_after_an_earlier_handover() {
    let mut old = Member::first();
    let address = old.listener.address();
    Member::join(address).leave().await;
    queued(&mut old.listener).await;

    let mut new = Member::join(address);
    let _clients = connect(address);
    let shares = [queued(&mut old.listener).await, queued(&mut new.listener).await];
    assert!(!shares.contains(&0), "{shares:?}");
}

#[tokio::test]
async fn last_listener_accepts_its_whole_queue_and_then_closes() {
    let Member { mut listener, stop } = Member::first();
    let _clients = connect(listener.address());
    stop.send(()).unwrap();
    let mut accepted = 0;
    while listener.accept().await.is_some() {
        accepted += 1;
    }
    assert_eq!(accepted, CLIENTS);
}

#[tokio::test]
async fn port_is_shared_only_if_both_ask() {
    for (first, second) in
        [(Sharing::Shared, Sharing::Exclusive), (Sharing::Exclusive, Sharing::Shared)]
    {
        let (_stop, stopped) = oneshot::channel();
        let port = Port::bind((Ipv4Addr::LOCALHOST, 0).into(), first).unwrap();
        let listener = Listener::open(port, stopped).unwrap();
        let error = Port::bind(listener.address(), second).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::AddrInUse);
    }
}
