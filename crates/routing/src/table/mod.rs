//! The routing table: listeners, their virtual hosts, and each host's rules.

mod host;
mod listener;
mod locations;
mod rule;
mod settings;
mod sources;
mod streams;

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashMap;

use crate::filters::AddressSet;

pub use self::host::*;
pub use self::listener::*;
pub use self::locations::*;
pub use self::rule::*;
pub use self::settings::*;
pub use self::sources::*;
pub use self::streams::*;

/// Everything the proxy needs to serve.
#[derive(Debug)]
pub struct Table {
    /// The ports, and what is served on each.
    pub listeners: Vec<Listener>,
    /// What holds for the whole process.
    pub settings: Arc<Settings>,
    /// The local addresses on which only a listener with that [`Listener::own_address`] serves.
    reserved_addresses: Option<AddressSet>,
    /// The position of each listener.
    positions: HashMap<(SocketId, Option<IpAddr>), usize>,
}

impl Table {
    /// Of several `listeners` for one socket and address, only the first is kept.
    pub fn new(
        mut listeners: Vec<Listener>,
        settings: Arc<Settings>,
        reserved_addresses: Option<AddressSet>,
    ) -> Self {
        let mut positions = HashMap::default();
        listeners.retain(|listener| {
            let next = positions.len();
            *positions.entry((listener.id().socket(), listener.own_address)).or_insert(next) == next
        });
        Self { listeners, settings, reserved_addresses, positions }
    }

    /// The listener with this id, unless it has been removed.
    pub fn listener(&self, id: ListenerId) -> Option<&Listener> {
        self.on(id.socket(), id.own_address).filter(|listener| listener.id() == id)
    }

    /// The listener of a client that has reached `socket` at the address `local`.
    pub fn accepting(&self, socket: SocketId, local: IpAddr) -> Option<&Listener> {
        let is_reserved = self.reserved_addresses.as_ref().is_some_and(|it| it.contains(local));
        self.on(socket, Some(local)).or_else(|| self.on(socket, None).filter(|_| !is_reserved))
    }

    fn on(&self, socket: SocketId, address: Option<IpAddr>) -> Option<&Listener> {
        self.listeners.get(*self.positions.get(&(socket, address))?)
    }

    /// The first listener of a kind.
    pub fn first_listener(&self, kind: ListenerKind) -> Option<&Listener> {
        self.listeners.iter().find(|listener| listener.id().kind == kind)
    }
}
