//! A listener that gives each connection a thread, and that dies as a pod does.

use std::collections::HashMap;
use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use socket2::SockRef;

/// Once this is dropped, its connections have ended and new ones are refused.
pub(crate) struct Listener {
    socket: TcpListener,
    open: Arc<Mutex<HashMap<usize, TcpStream>>>,
    acceptor: Option<JoinHandle<()>>,
}

impl Listener {
    pub(crate) fn start(
        address: SocketAddr,
        serve: impl Fn(TcpStream) -> io::Result<()> + Clone + Send + 'static,
    ) -> Self {
        let socket =
            TcpListener::bind(address).unwrap_or_else(|error| panic!("{address}: {error}"));
        SockRef::from(&socket).listen(1024).unwrap();
        let open = Arc::new(Mutex::new(HashMap::new()));
        let (incoming, registry) = (socket.try_clone().unwrap(), Arc::clone(&open));
        let acceptor = thread::spawn(move || {
            for (id, connection) in incoming.incoming().map_while(Result::ok).enumerate() {
                registry.lock().unwrap().insert(id, connection.try_clone().unwrap());
                let (registry, serve) = (Arc::clone(&registry), serve.clone());
                thread::spawn(move || {
                    // The proxy may leave at any moment, so an error is just the end.
                    let _ = serve(connection);
                    registry.lock().unwrap().remove(&id);
                });
            }
        });
        Self { socket, open, acceptor: Some(acceptor) }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // On Linux this stops the listening and fails the pending `accept`.
        let _ = SockRef::from(&self.socket).shutdown(Shutdown::Both);
        let _ = self.acceptor.take().map(JoinHandle::join);
        for connection in self.open.lock().unwrap().values() {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }
}
