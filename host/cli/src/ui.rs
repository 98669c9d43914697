//! `remand ui`.

use std::net::SocketAddr;
use std::time::Duration;

use clap::Args;
use remand_terminal::command::{Exit, Result, StopSignals};
use remand_terminal::tell;
use remand_web::{Options, Server};
use serde_json::json;

use crate::context::{Context, FleetFlag};
use crate::exit::exit;
use crate::output::Output;

const TOKEN: &str = "REMAND_UI_TOKEN";
/// So many requests read at once, and the others wait.
const READERS: usize = 16;
const LAST_READS: Duration = Duration::from_secs(2);

/// Serve a page on which to see the causes of errors, and mend them
///
/// It prints the address to open, with a token that $REMAND_UI_TOKEN can set.
#[derive(Args)]
#[command(after_help = "Example:\n  remand ui --listen 127.0.0.1:8080 --read-only")]
pub(crate) struct Ui {
    /// The address and port; port 0 is any that is free
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:7263")]
    listen: SocketAddr,
    /// Show everything, and change nothing
    #[arg(long)]
    read_only: bool,
    /// A name by which the page is reached, such as a proxy's; others are refused
    #[arg(long, value_name = "NAME", value_parser = host_name)]
    allow_host: Vec<String>,
    #[command(flatten)]
    fleet: FleetFlag,
}

fn host_name(text: &str) -> std::result::Result<String, &'static str> {
    let is_name =
        !text.is_empty() && text.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it));
    is_name.then(|| text.to_owned()).ok_or("expected a name alone, with no scheme and no port")
}

fn token() -> Result<Option<String>> {
    let Some(token) = std::env::var_os(TOKEN) else { return Ok(None) };
    let is_sound = |it: &String| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_graphic());
    token.into_string().ok().filter(is_sound).map(Some).ok_or_else(|| {
        Exit::Usage(format!(
            "{TOKEN} must be ASCII without spaces, and not empty; unset it for a random token"
        ))
    })
}

impl Ui {
    pub(crate) fn run(self, context: &Context, out: &mut Output) -> Result {
        let service = context.service_of(self.fleet)?.renewed().map_err(exit)?;
        let (address, hosts, is_read_only) = (self.listen, self.allow_host, self.read_only);
        let options = Options { address, token: token()?, hosts, is_read_only };
        let failed = |cause| Exit::failed("the server", cause);
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().max_blocking_threads(READERS).build().map_err(failed)?;
        let served = runtime.block_on(async {
            let mut stops = StopSignals::listen().map_err(failed)?;
            let server = Server::bind(service, options).await.map_err(|cause| {
                Exit::Failed(format!("cannot listen on {address}: {cause}; name another with --listen"))
            })?;
            if !address.ip().is_loopback() {
                tell("note: the token and the records cross the network in the clear; put TLS in front");
            }
            out.report(&json!({ "url": server.url() }), server.url()).and_then(|()| out.flush())?;
            let stop = async move {
                stops.recv().await;
                // A second signal ends it at once, which is as safe as any kill.
                tokio::spawn(async move { std::process::exit(128 + i32::from(stops.recv().await)) });
            };
            server.serve(stop).await.map_err(failed)
        });
        runtime.shutdown_timeout(LAST_READS);
        served
    }
}
