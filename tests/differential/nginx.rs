//! Debian's nginx, run as one process on a loopback port.

use std::fs;
use std::net::TcpStream;
use std::process::Command;

use hawsepipe_harness::{Client, FreePort, Process, eventually};
use tempfile::TempDir;

const BINARY: &str = "/usr/sbin/nginx";
/// What the `http` block declares, for nginx and as the setting `http-snippet`.
pub(crate) const DECLARATIONS: &str = include_str!("declarations.conf");

pub(crate) struct Nginx {
    _process: Process,
    port: FreePort,
    _folder: TempDir,
}

impl Nginx {
    /// Each of `servers` is the inside of a `server` block.
    pub(crate) fn start(servers: &[String]) -> Self {
        Self::with_modules(&[], servers)
    }

    /// The same with further dynamic modules.
    pub(crate) fn with_modules(modules: &[&str], servers: &[String]) -> Self {
        let load =
            |name| format!("load_module /usr/lib/nginx/modules/ngx_http_{name}_module.so;\n");
        let modules: String = modules.iter().map(load).collect();
        let (port, folder) = (FreePort::reserve(), TempDir::new().unwrap());
        let address = port.address();
        let servers: Vec<_> =
            servers.iter().map(|text| format!("server {{\nlisten {address};\n{text}}}")).collect();
        let config = include_str!("nginx.conf").replace("# servers", &servers.join("\n"));
        fs::write(folder.path().join("nginx.conf"), modules + &config).unwrap();
        fs::write(folder.path().join("declarations.conf"), DECLARATIONS).unwrap();
        let mut command = Command::new(BINARY);
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
        let mut process = Process::spawn(&mut command);
        eventually("nginx listens", || {
            assert!(process.is_running(), "nginx refused its configuration");
            TcpStream::connect(address).is_ok()
        });
        Self { _process: process, port, _folder: folder }
    }

    pub(crate) fn client(&self) -> Client {
        Client::at(self.port.address())
    }
}
