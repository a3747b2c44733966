//! A port number that a test can give to the proxy, and that nothing else can take meanwhile.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};

use socket2::{Domain, Socket, Type};

use crate::Network;

const ATTEMPTS: usize = 100;

/// A port at [`ADDRESS`](Self::ADDRESS) that is kept for the proxy, in TCP and in UDP.
///
/// For TCP this binds the port without listening. The kernel then offers it to nobody, refuses
/// connections, and still lets a listener with `SO_REUSEADDR` have it. For UDP it binds the number
/// on another address, which keeps away wildcard sockets and other values of this type.
pub struct FreePort {
    address: Ipv4Addr,
    number: u16,
    _tcp: Socket,
    _udp: UdpSocket,
}

impl FreePort {
    /// The `bind-address` for a proxy that is to use such ports.
    pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 97, 0, 1);

    /// Keeps a port until the result is dropped.
    pub fn reserve() -> Self {
        Self::reserve_at(Self::ADDRESS)
    }

    /// The same for a listener at another address, such as the status port.
    pub fn reserve_at(address: Ipv4Addr) -> Self {
        (0..ATTEMPTS)
            .find_map(|_| Self::try_reserve(address))
            .expect("a port that is free in UDP too")
    }

    /// Its number.
    pub fn number(&self) -> u16 {
        self.number
    }

    /// Where the proxy listens, once it does.
    pub fn address(&self) -> SocketAddr {
        (self.address, self.number).into()
    }

    fn try_reserve(address: Ipv4Addr) -> Option<Self> {
        let tcp = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        tcp.set_reuse_address(true).unwrap();
        tcp.bind(&SocketAddr::from((address, 0)).into()).unwrap();
        let number = tcp.local_addr().unwrap().as_socket().unwrap().port();
        let udp = UdpSocket::bind((Network::Loopback.address([244, 0, 1]), number)).ok()?;
        Some(Self { address, number, _tcp: tcp, _udp: udp })
    }
}
