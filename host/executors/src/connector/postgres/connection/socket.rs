//! From a host's name to an open socket.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::sync::oneshot;

use super::parameters::Parameters;

/// Where builds of libpq look for a socket: that of most distributions, and PostgreSQL's own.
const DEFAULT_DIRECTORIES: [&str; 2] = ["/var/run/postgresql", "/tmp"];
const DEFAULT_PORT: u16 = 5432;

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// One entry of the lists `host`, `hostaddr` and `port`.
#[derive(Clone)]
pub(super) struct Host {
    /// A name, an address, or a socket's directory.
    pub(super) name: String,
    pub(super) port: u16,
    hostaddr: Option<IpAddr>,
    /// Whether `host` gave the name.
    pub(super) is_named: bool,
}

#[derive(Clone)]
pub(super) enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

pub(super) struct TcpOptions {
    keepalive: Option<TcpKeepalive>,
    user_timeout: Option<Duration>,
}

impl Host {
    pub(super) fn all(parameters: &Parameters) -> Result<Vec<Host>, String> {
        let (names, addresses) = (parameters.list("host")?, parameters.list("hostaddr")?);
        let (ports, count) = (parameters.list("port")?, names.len().max(addresses.len()).max(1));
        if !names.is_empty() && !addresses.is_empty() && names.len() != addresses.len() {
            return Err(parameters.invalid("hostaddr", "one address for each host"));
        }
        if ports.len() > 1 && ports.len() != count {
            return Err(parameters.invalid("port", "one port, or one for each host"));
        }
        let host = |index: usize| {
            let [name, hostaddr, port] =
                [names.get(index), addresses.get(index), ports.get(index).or(ports.first())]
                    .map(|entry| entry.copied().filter(|it| !it.is_empty()));
            if name.is_some_and(|name| name.starts_with('@')) {
                return Err(parameters.unsupported("host", "use a socket that is not abstract"));
            }
            let port = port.map_or(Ok(DEFAULT_PORT), |port| port.trim().parse());
            let port = port.map_err(|_| parameters.invalid("port", "a number up to 65535"))?;
            Ok(Host {
                name: name.or(hostaddr).unwrap_or_else(default_directory).to_owned(),
                port,
                hostaddr: (hostaddr.map(str::parse).transpose())
                    .map_err(|_| parameters.invalid("hostaddr", "an IP address"))?,
                is_named: name.is_some(),
            })
        };
        (0..count).map(host).collect()
    }

    pub(super) fn is_socket(&self) -> bool {
        self.hostaddr.is_none() && self.name.starts_with('/')
    }

    pub(super) fn name_in_password_file(&self) -> &str {
        if self.name == default_directory() { "localhost" } else { &self.name }
    }

    pub(super) async fn resolve(&self) -> io::Result<Vec<Address>> {
        if self.is_socket() {
            let socket = Path::new(&self.name).join(format!(".s.PGSQL.{}", self.port));
            return Ok(vec![Address::Unix(socket)]);
        }
        if let Some(address) = self.hostaddr.or_else(|| self.name.parse().ok()) {
            return Ok(vec![Address::Tcp((address, self.port).into())]);
        }
        // In the runtime's own pool, a lookup that hangs would keep the runtime from being dropped.
        let (wanted, (answer, answered)) = ((self.name.clone(), self.port), oneshot::channel());
        let look_up = move || _ = answer.send(wanted.to_socket_addrs());
        std::thread::Builder::new().name("remand-resolve".into()).spawn(look_up)?;
        Ok(answered.await.map_err(io::Error::other)??.map(Address::Tcp).collect())
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} port {}", self.name, self.port)
    }
}

fn default_directory<'a>() -> &'a str {
    let [usual, original] = DEFAULT_DIRECTORIES;
    if Path::new(usual).is_dir() { usual } else { original }
}

impl TcpOptions {
    pub(super) fn new(parameters: &Parameters) -> Result<TcpOptions, String> {
        let seconds = |name, default| {
            let given = parameters.positive(name);
            given.map(|it| Duration::from_secs(it.unwrap_or(default).into()))
        };
        // With the system's defaults, a server that vanishes is noticed after hours.
        let mut keepalive = TcpKeepalive::new()
            .with_time(seconds("keepalives_idle", 30)?)
            .with_interval(seconds("keepalives_interval", 10)?);
        let count = parameters.positive("keepalives_count")?;
        if let Some(count) = count.or(parameters.positive("keepalives_retries")?) {
            keepalive = keepalive.with_retries(count);
        }
        let user_timeout = parameters.positive("tcp_user_timeout")?;
        Ok(TcpOptions {
            keepalive: (parameters.integer("keepalives")? != Some(0)).then_some(keepalive),
            user_timeout: user_timeout.map(|it| Duration::from_millis(it.into())),
        })
    }

    pub(super) async fn open(&self, address: &Address) -> io::Result<Box<dyn Stream>> {
        let stream = match address {
            Address::Unix(path) => return Ok(Box::new(UnixStream::connect(path).await?)),
            Address::Tcp(address) => TcpStream::connect(address).await?,
        };
        stream.set_nodelay(true)?;
        let socket = SockRef::from(&stream);
        if let Some(keepalive) = &self.keepalive {
            socket.set_tcp_keepalive(keepalive)?;
        }
        #[cfg(target_os = "linux")]
        if self.user_timeout.is_some() {
            socket.set_tcp_user_timeout(self.user_timeout)?;
        }
        Ok(Box::new(stream))
    }
}
