//! The name server of the cluster tier: A records over UDP (RFC 1035), and nothing more.

use std::collections::HashMap;
use std::net::{IpAddr, UdpSocket};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;

use crate::Cluster;

/// Named by the `resolv.conf` that `tests/cluster/run` mounts.
const ADDRESS: &str = "10.244.255.53:53";
const HEADER_LENGTH: usize = 12;
const TYPE_A: [u8; 2] = [0, 1];
const NO_SUCH_NAME: u8 = 3;
/// An answer up to its address: a pointer to the question's name, A, IN, a TTL of 1 s, four bytes.
const RECORD: [u8; 12] = [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 1, 0, 4];

type Records = HashMap<String, [u8; 4]>;

/// The one name server that all tests of a process share, so each needs names of its own.
pub struct Dns(Arc<Mutex<Records>>);

impl Dns {
    /// The server, which starts on first use.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Dns> = LazyLock::new(Dns::start);
        &SHARED
    }

    /// Makes `name`, in lower case and without a final dot, resolve to the IPv4 `address`.
    pub fn set(&self, name: &str, address: IpAddr) {
        let IpAddr::V4(address) = address else { panic!("{address} does not fit an A record") };
        self.0.lock().unwrap().insert(name.into(), address.octets());
    }

    /// Makes `name` unknown.
    pub fn remove(&self, name: &str) {
        self.0.lock().unwrap().remove(name);
    }

    fn start() -> Self {
        assert!(Cluster::is_available(), "run this test with tests/cluster/run");
        let socket = UdpSocket::bind(ADDRESS).unwrap();
        let records = Arc::new(Mutex::new(Records::new()));
        let served = Arc::clone(&records);
        thread::spawn(move || {
            let mut query = [0; 1500];
            while let Ok((length, peer)) = socket.recv_from(&mut query) {
                if let Some(reply) = reply(&query[..length], &served.lock().unwrap()) {
                    let _ = socket.send_to(&reply, peer);
                }
            }
        });
        Self(records)
    }
}

fn reply(query: &[u8], records: &Records) -> Option<Vec<u8>> {
    let mut labels = Vec::new();
    let mut end = HEADER_LENGTH;
    while let length @ 1.. = usize::from(*query.get(end)?) {
        labels.push(String::from_utf8_lossy(query.get(end + 1..=end + length)?).to_lowercase());
        end += 1 + length;
    }
    // The name's empty last label is followed by a type and a class.
    let question = query.get(HEADER_LENGTH..end + 5)?;
    let known = records.get(&labels.join("."));
    let address = known.filter(|_| query[end + 1..end + 3] == TYPE_A);

    let code = if known.is_some() { 0 } else { NO_SUCH_NAME };
    let answers = u8::from(address.is_some());
    let mut reply = vec![query[0], query[1], 0x85, 0x80 | code, 0, 1, 0, answers, 0, 0, 0, 0];
    reply.extend(question);
    if let Some(address) = address {
        reply.extend(RECORD.iter().chain(address));
    }
    Some(reply)
}
