//! The network between one UDP client and its server, with the faults of a real one.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::net::UdpSocket;
use tokio::task::JoinHandle;

use super::http2::RUNTIME;

/// Passes datagrams between a server and whoever last sent one to [`address`](Self::address).
pub struct UdpPath {
    /// What the client takes for the server's address.
    pub address: SocketAddr,
    faults: Arc<Mutex<Faults>>,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct Faults {
    loss: f64,
    lost: usize,
    /// The bytes that the client may send before its address changes.
    until_move: Option<usize>,
    has_moved: bool,
}

impl UdpPath {
    /// A path without faults.
    pub fn to(server: SocketAddr) -> Self {
        let (front, faults) = (RUNTIME.block_on(bind(Ipv4Addr::LOCALHOST)), Arc::default());
        let address = front.local_addr().unwrap();
        Self { address, task: RUNTIME.spawn(carry(front, server, Arc::clone(&faults))), faults }
    }

    /// Loses this share of the datagrams in each direction.
    pub fn lose(&self, share: f64) {
        self.faults().loss = share;
    }

    /// How many datagrams it has lost.
    pub fn lost(&self) -> usize {
        self.faults().lost
    }

    /// Changes the address that the server sees, as a NAT may, once the client has sent `bytes`
    /// more. Nothing reaches the client through the old one.
    pub fn move_after(&self, bytes: usize) {
        self.faults().until_move = Some(bytes);
    }

    /// Whether that has happened.
    pub fn has_moved(&self) -> bool {
        self.faults().has_moved
    }

    fn faults(&self) -> MutexGuard<'_, Faults> {
        self.faults.lock().unwrap()
    }
}

impl Drop for UdpPath {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Faults {
    fn passes(&mut self, random: &mut fastrand::Rng) -> bool {
        let is_lost = random.f64() < self.loss;
        self.lost += usize::from(is_lost);
        !is_lost
    }

    fn moves_at(&mut self, bytes: usize) -> bool {
        let Some(left) = self.until_move else { return false };
        self.until_move = left.checked_sub(bytes);
        self.has_moved = self.until_move.is_none();
        self.has_moved
    }
}

async fn bind(address: Ipv4Addr) -> UdpSocket {
    UdpSocket::bind((address, 0)).await.unwrap()
}

async fn carry(front: UdpSocket, server: SocketAddr, faults: Arc<Mutex<Faults>>) {
    let (mut back, mut client) = (bind(Ipv4Addr::LOCALHOST).await, None);
    let (mut up, mut down, mut random) =
        (vec![0; 1 << 16], vec![0; 1 << 16], fastrand::Rng::with_seed(1));
    loop {
        tokio::select! {
            Ok((length, from)) = front.recv_from(&mut up) => {
                client = Some(from);
                if faults.lock().unwrap().moves_at(length) {
                    back = bind(Ipv4Addr::new(127, 0, 0, 2)).await;
                }
                if faults.lock().unwrap().passes(&mut random) {
                    _ = back.send_to(&up[..length], server).await;
                }
            }
            Ok(length) = back.recv(&mut down) => {
                if let Some(client) = client.filter(|_| faults.lock().unwrap().passes(&mut random)) {
                    _ = front.send_to(&down[..length], client).await;
                }
            }
        }
    }
}
