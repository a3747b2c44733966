//! Opening a connection to an endpoint.

use std::io;
use std::time::Duration;

use tokio::net::TcpStream;

use super::link::{Destination, Link};
use super::{Connector, Failure};
use crate::stream::Stream;

pub(super) async fn open(
    connector: &Connector,
    destination: Destination,
    timeout: Duration,
) -> Result<Box<Link>, Failure> {
    let opening = async {
        let tcp = TcpStream::connect(destination.address).await?;
        tcp.set_nodelay(true)?;
        let stream: Stream =
            if destination.tls { connector.secure(tcp, destination).await? } else { Box::new(tcp) };
        Link::over(stream, destination).await.map_err(io::Error::other)
    };
    tokio::time::timeout(timeout, opening)
        .await
        .or(Err(Failure::ConnectTimeout))?
        .map_err(Failure::Connect)
}
