//! Sharing a QUIC port between processes, so that one can take over from another.
//!
//! The kernel spreads a shared port's packets by their addresses, and spreads them anew whenever a
//! process joins or leaves. So each process takes a numbered slot, writes the number into its
//! connection IDs, and passes the packets of other slots on to their owners. One that is leaving
//! passes on new connections too. Replies go straight to the client.
//!
//! A slot is a Unix socket with an abstract name. Those belong to the network namespace, as the port
//! does, and vanish with their process. Whoever can write to one can forge a packet's source, but no
//! more than on any network: the handshake still has to prove the address.

use std::io::{self, IoSliceMut};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr as UnixAddress, UnixDatagram};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, BufMut};
use quinn::udp::{EcnCodepoint, RecvMeta, Transmit};
use quinn::{AsyncUdpSocket, ConnectionId, ConnectionIdGenerator, UdpPoller};
use tokio::io::ReadBuf;

/// The most processes on one port.
const SLOTS: u8 = 8;
/// A connection ID is this mark, the slot, and random bytes. The mark tells it from the ID that a
/// client makes up for its first packets.
const MARK: [u8; 2] = *b"hp";
const ID_LENGTH: u8 = 12;
const LONG_HEADER: u8 = 0x80;

/// A shared socket, from which only this process's packets are received.
#[derive(Debug)]
pub(super) struct Relay {
    socket: Arc<dyn AsyncUdpSocket>,
    slot: u8,
    slots: Vec<UnixAddress>,
    inbox: tokio::net::UnixDatagram,
    outbox: UnixDatagram,
    pub(super) is_leaving: AtomicBool,
}

impl Relay {
    /// Takes the first free slot of the socket's port.
    pub(super) fn join(socket: Arc<dyn AsyncUdpSocket>) -> io::Result<Self> {
        let address = socket.local_addr()?;
        let name =
            |slot| UnixAddress::from_abstract_name(format!("hawsepipe/quic/{address}/{slot}"));
        let slots = (0..SLOTS).map(name).collect::<io::Result<Vec<_>>>()?;
        let (slot, outbox) = (0..SLOTS)
            .zip(&slots)
            .find_map(|(slot, name)| Some((slot, UnixDatagram::bind_addr(name).ok()?)))
            .ok_or_else(|| io::Error::other(format!("{SLOTS} processes share it already")))?;
        outbox.set_nonblocking(true)?;
        let inbox = tokio::net::UnixDatagram::from_std(outbox.try_clone()?)?;
        Ok(Self { socket, slot, slots, inbox, outbox, is_leaving: false.into() })
    }

    pub(super) fn connection_ids(&self) -> SlotIds {
        SlotIds(self.slot)
    }

    /// Passes `packets` on unless they are for this process, and says whether it did. `visited` has
    /// a bit for each slot that has passed them on before.
    fn pass_on(&self, packets: &[u8], meta: &RecvMeta, visited: u8) -> bool {
        let owner = owner(packets);
        if owner.map_or(!self.is_leaving.load(Relaxed), |owner| owner == self.slot) {
            return false;
        }
        let visited = visited | (1 << self.slot);
        let message = wrap(packets, meta, visited);
        // A full queue loses the packet, as a network would.
        let takes = |name| match self.outbox.send_to_addr(&message, name) {
            Ok(_) => true,
            Err(error) => error.kind() == io::ErrorKind::WouldBlock,
        };
        (0..SLOTS)
            .zip(&self.slots)
            .filter(|(slot, _)| visited & (1 << slot) == 0 && owner.is_none_or(|it| it == *slot))
            .any(|(_, name)| takes(name))
    }

    /// Receives what another process has passed on. A length of zero makes quinn skip it.
    fn poll_inbox(&self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<RecvMeta> {
        let mut message = ReadBuf::new(buffer);
        let received = ready!(self.inbox.poll_recv(cx, &mut message));
        let Some((packets, meta, visited)) = received.ok().and_then(|()| unwrap(message.filled()))
        else {
            return Poll::Ready(RecvMeta::default());
        };
        if self.pass_on(packets, &meta, visited) {
            return Poll::Ready(RecvMeta::default());
        }
        let end = message.filled().len();
        buffer.copy_within(end - meta.len..end, 0);
        Poll::Ready(meta)
    }
}

impl AsyncUdpSocket for Relay {
    fn poll_recv(
        &self,
        cx: &mut Context<'_>,
        buffers: &mut [IoSliceMut<'_>],
        metas: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        if let (Some(buffer), Some(meta)) = (buffers.first_mut(), metas.first_mut())
            && let Poll::Ready(passed) = self.poll_inbox(cx, buffer)
        {
            *meta = passed;
            return Poll::Ready(Ok(1));
        }
        let count = ready!(self.socket.poll_recv(cx, buffers, metas))?;
        for (buffer, meta) in buffers.iter().zip(metas).take(count) {
            if self.pass_on(buffer.get(..meta.len).unwrap_or_default(), meta, 0) {
                meta.len = 0;
            }
        }
        Poll::Ready(Ok(count))
    }

    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Arc::clone(&self.socket).create_io_poller()
    }

    fn try_send(&self, transmit: &Transmit<'_>) -> io::Result<()> {
        self.socket.try_send(transmit)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    fn max_transmit_segments(&self) -> usize {
        self.socket.max_transmit_segments()
    }

    fn max_receive_segments(&self) -> usize {
        self.socket.max_receive_segments()
    }

    fn may_fragment(&self) -> bool {
        self.socket.may_fragment()
    }
}

/// The slot in a packet's destination connection ID; `None` if the client made that up.
fn owner(packet: &[u8]) -> Option<u8> {
    let id = match packet {
        [first, id @ ..] if first & LONG_HEADER == 0 => id,
        [_, _, _, _, _, ID_LENGTH, id @ ..] => id,
        _ => return None,
    };
    id.strip_prefix(&MARK)?.first().copied()
}

/// Puts what the kernel said of `packets` in front of them.
fn wrap(packets: &[u8], meta: &RecvMeta, visited: u8) -> Vec<u8> {
    let bits = |ip| match ip {
        IpAddr::V4(ip) => ip.to_ipv6_mapped().to_bits(),
        IpAddr::V6(ip) => ip.to_bits(),
    };
    let mut message = vec![visited, meta.ecn.map_or(0, |ecn| ecn as u8)];
    message.put_u16(u16::try_from(meta.stride).unwrap_or(u16::MAX));
    message.put_u16(meta.addr.port());
    message.put_u128(bits(meta.addr.ip()));
    message.put_u128(meta.dst_ip.map_or(0, bits));
    message.put_slice(packets);
    message
}

fn unwrap(mut message: &[u8]) -> Option<(&[u8], RecvMeta, u8)> {
    let ip = |bits| Ipv6Addr::from_bits(bits).to_canonical();
    let (visited, ecn) = (message.try_get_u8().ok()?, message.try_get_u8().ok()?);
    let (stride, port) = (message.try_get_u16().ok()?, message.try_get_u16().ok()?);
    let (source, destination) = (message.try_get_u128().ok()?, message.try_get_u128().ok()?);
    let meta = RecvMeta {
        addr: SocketAddr::new(ip(source), port),
        len: message.len(),
        stride: stride.into(),
        ecn: EcnCodepoint::from_bits(ecn),
        dst_ip: (destination != 0).then(|| ip(destination)),
    };
    // quinn would never get to the end of packets whose stride is zero.
    (stride > 0).then_some((message, meta, visited))
}

/// Makes the connection IDs of a slot.
#[derive(Clone, Copy)]
pub(super) struct SlotIds(u8);

impl ConnectionIdGenerator for SlotIds {
    fn generate_cid(&mut self) -> ConnectionId {
        let mut id: [u8; ID_LENGTH as usize] = crate::system::random::bytes();
        let [first, second, slot, ..] = &mut id;
        ([*first, *second], *slot) = (MARK, self.0);
        ConnectionId::new(&id)
    }

    fn cid_len(&self) -> usize {
        ID_LENGTH.into()
    }

    fn cid_lifetime(&self) -> Option<Duration> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slot_is_read_from_both_kinds_of_header_and_only_from_own_ids() {
        let id = SlotIds(5).generate_cid();
        let long = |id: &[u8]| [&[0xc0, 0, 0, 0, 1, id.len().try_into().unwrap()], id].concat();
        assert_eq!(owner(&[&[0x40], &id[..]].concat()), Some(5));
        assert_eq!(owner(&long(&id)), Some(5));
        assert_eq!([owner(&long(&id[..8])), owner(&long(&[7; 12])), owner(&[])], [None; 3]);
    }

    #[test]
    fn message_keeps_the_addresses_and_a_damaged_one_is_dropped() {
        for (source, local) in [("192.0.2.1:5", "192.0.2.2"), ("[2001:db8::1]:5", "2001:db8::2")] {
            let (addr, dst_ip) = (source.parse().unwrap(), local.parse().ok());
            let meta = RecvMeta { addr, len: 3, stride: 2, ecn: Some(EcnCodepoint::Ce), dst_ip };
            let message = wrap(b"abc", &meta, 6);
            let (packets, read, visited) = unwrap(&message).unwrap();
            assert_eq!(
                (packets, format!("{read:?}"), visited),
                (&b"abc"[..], format!("{meta:?}"), 6)
            );
            assert!(unwrap(&message[..20]).is_none());
            assert!(unwrap(&wrap(b"abc", &RecvMeta { stride: 0, ..meta }, 0)).is_none());
        }
    }
}
