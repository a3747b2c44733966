//! The networking that the controller and the proxy share: a DNS [`Resolver`], an HTTP [`Server`],
//! and TCP ports that one process can hand to another without losing a connection.
//!
//! A [`Port`] is bound first and listens later, so that a process learns of a conflict at its start
//! and yet is sent no client before it can serve one.

mod dns;
mod handover;
mod listener;
mod server;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use socket2::{Domain, Socket, Type};

pub use dns::{Resolver, ResolverOptions};
pub use listener::Listener;
pub use server::{Accept, Server};

/// Whether other processes may listen on a port too.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Sharing {
    /// A port that is taken is an error.
    #[default]
    Exclusive,
    /// `SO_REUSEPORT`: the kernel spreads clients over the same user's sockets that ask for it.
    Shared,
}

/// A TCP socket that is bound and does not listen yet.
#[derive(Debug)]
pub struct Port(Socket);

impl Port {
    /// Binds `address`. The wildcard of IPv6 takes IPv4 too.
    pub fn bind(address: SocketAddr, sharing: Sharing) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        socket.set_reuse_address(true)?;
        socket.set_reuse_port(sharing == Sharing::Shared)?;
        socket.bind(&address.into())?;
        Ok(Self(socket))
    }

    /// Binds `port` on all addresses of both families, or of IPv4 if the kernel lacks IPv6.
    pub fn bind_everywhere(port: u16, sharing: Sharing) -> io::Result<Self> {
        match Self::bind((Ipv6Addr::UNSPECIFIED, port).into(), sharing) {
            Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
                Self::bind((Ipv4Addr::UNSPECIFIED, port).into(), sharing)
            }
            both_families => both_families,
        }
    }
}

impl From<Socket> for Port {
    /// Takes a socket that is bound already. It is shared if it has `SO_REUSEPORT`.
    fn from(bound: Socket) -> Self {
        Self(bound)
    }
}

fn local_address(socket: &Socket) -> io::Result<SocketAddr> {
    socket.local_addr()?.as_socket().ok_or_else(|| io::ErrorKind::InvalidInput.into())
}

#[cfg(test)]
mod tests;
