//! Listening.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::middleware::from_fn_with_state;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use remand_service::Service;
use tokio::net::TcpListener;

use crate::app::App;
use crate::guard::{self, Guard};
use crate::{assets, routes};

const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// How to serve.
#[derive(Debug)]
pub struct Options {
    /// Where to listen.
    pub address: SocketAddr,
    /// What a request must know. By default, it is a random one.
    pub token: Option<String>,
    /// The names by which the server is reached, beside `localhost` and its address.
    pub hosts: Vec<String>,
    /// Refuse whatever would change a row or touch a sink.
    pub is_read_only: bool,
}

/// A server that has its port.
pub struct Server {
    listener: TcpListener,
    guard: Arc<Guard>,
    app: Arc<App>,
}

impl Server {
    /// Takes the port.
    pub async fn bind(service: Service, options: Options) -> io::Result<Server> {
        let Options { address, token, hosts, is_read_only } = options;
        let listener = TcpListener::bind(address).await?;
        let token = token.map_or_else(random_token, Ok)?;
        let guard = Arc::new(Guard { token, address: listener.local_addr()?, hosts });
        let app = Arc::new(App { service, plans: Default::default(), is_read_only });
        Ok(Server { listener, guard, app })
    }

    /// What to open in a browser on this machine.
    pub fn url(&self) -> String {
        let Guard { token, address, .. } = &*self.guard;
        let ip =
            if address.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { address.ip() };
        let token = utf8_percent_encode(token, IN_QUERY);
        format!("http://{}/?token={token}", SocketAddr::new(ip, address.port()))
    }

    /// Serves until `stop`. Replays that are under way then end at their next checkpoint.
    pub async fn serve(self, stop: impl Future<Output = ()>) -> io::Result<()> {
        let Server { listener, guard, app } = self;
        let api = routes::routes(Arc::clone(&app))
            .layer(from_fn_with_state(Arc::clone(&guard), guard::with_token));
        let all = assets::routes().merge(api).layer(from_fn_with_state(guard, guard::same_site));
        tokio::select! {
            served = axum::serve(listener, all) => served?,
            () = stop => {}
        }
        Ok(tokio::task::spawn_blocking(move || app.plans.stop()).await?)
    }
}

fn random_token() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}
