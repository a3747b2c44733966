//! Addresses for pods and Services that no other test, in any process, has at the same time.
//!
//! The pods of an EndpointSlice share one port. A backend gets that port from the kernel, by
//! binding an address that all backends bind and none serves on, and holds it for life. The port
//! then makes its pods unique, and its two bytes make its cluster IP unique.

use std::net::{Ipv4Addr, SocketAddr};

use socket2::{Domain, Socket, Type};

/// Where pods and Services have their addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    /// 127.244.0.0/16 and 127.96.0.0/16, which on Linux need no privileges.
    Loopback,
    /// 10.244.0.0/16 and 10.96.0.0/16, in the network namespace that `tests/cluster/run` makes.
    Cluster,
}

impl Network {
    /// The address that ends in `rest`.
    pub fn address(self, [second, third, fourth]: [u8; 3]) -> Ipv4Addr {
        let first = match self {
            Self::Loopback => 127,
            Self::Cluster => 10,
        };
        Ipv4Addr::new(first, second, third, fourth)
    }
}

pub(crate) struct Addresses {
    network: Network,
    port: u16,
    _reservation: Socket,
}

impl Addresses {
    pub(crate) fn reserve(network: Network) -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from((network.address([244, 0, 1]), 0)).into()).unwrap();
        let port = socket.local_addr().unwrap().as_socket().unwrap().port();
        Self { network, port, _reservation: socket }
    }

    pub(crate) fn pods(&self, count: usize) -> Vec<SocketAddr> {
        let count = u8::try_from(count).expect("at most 255 pods");
        (1..=count).map(|pod| (self.network.address([244, 1, pod]), self.port).into()).collect()
    }

    pub(crate) fn service(&self) -> SocketAddr {
        let [high, low] = self.port.to_be_bytes();
        (self.network.address([96, high, low]), self.port).into()
    }

    /// Where a Service with `port` listens. On loopback a privileged port is left out even for
    /// root, so that a test does not depend on who runs it.
    pub(crate) fn service_sockets(&self, port: u16) -> Vec<SocketAddr> {
        let mut sockets = vec![self.service()];
        if self.network == Network::Cluster || port >= 1024 {
            sockets.push((self.service().ip(), port).into());
        }
        sockets
    }
}
