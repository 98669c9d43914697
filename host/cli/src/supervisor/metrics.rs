//! `--metrics-listen`. An escalation ends the process, so the endpoint stays until Prometheus has
//! seen it. The exporter's own listener cannot say when that is.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::SeqCst};
use std::time::Duration;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use remand_terminal::command::StopSignals;
use remand_terminal::tell;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle};
use tokio::sync::watch;
use tokio::time::{interval, sleep, timeout};

const DECISION_SECONDS: [f64; 6] = [1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1];
/// Enough for a scrape interval of 30 s.
const LAST_SCRAPE_PATIENCE: Duration = Duration::from_secs(35);
const REQUEST_PATIENCE: Duration = Duration::from_secs(30);
/// The recorder holds each decision's time until it is swept into the histogram.
const UPKEEP_EVERY: Duration = Duration::from_secs(5);
/// After a failed accept, as when the process is out of files.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Endpoint {
    served: Served,
    runtime: Handle,
    /// The signal that asked us to stop, or 0.
    signal: Arc<AtomicU8>,
}

#[derive(Clone)]
struct Served {
    metrics: PrometheusHandle,
    escalation_was_scraped: watch::Sender<bool>,
}

impl Endpoint {
    /// Installs the process's recorder, and serves it until the process ends.
    pub(super) fn open(address: SocketAddr, signal: Arc<AtomicU8>) -> io::Result<Endpoint> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind(address))?;
        let recorder = PrometheusBuilder::new().set_buckets(&DECISION_SECONDS);
        let metrics =
            recorder.and_then(PrometheusBuilder::install_recorder).map_err(io::Error::other)?;
        let served = Served { metrics, escalation_was_scraped: watch::Sender::new(false) };
        let (handle, serve) = (runtime.handle().clone(), served.clone().serve(listener));
        std::thread::Builder::new()
            .name("remand-metrics".into())
            .spawn(move || runtime.block_on(serve))?;
        Ok(Endpoint { served, runtime: handle, signal })
    }

    async fn last_scrape(&self) -> io::Result<()> {
        let mut stops = StopSignals::listen()?;
        let mut was_scraped = self.served.escalation_was_scraped.subscribe();
        tell(format_args!(
            "note: the job has escalated; waiting up to {} s for /metrics to be scraped",
            LAST_SCRAPE_PATIENCE.as_secs()
        ));
        tokio::select! {
            _ = was_scraped.wait_for(|was| *was) => {}
            _ = stops.recv() => {}
            () = sleep(LAST_SCRAPE_PATIENCE) => {}
        }
        Ok(())
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        let Served { metrics, escalation_was_scraped } = &self.served;
        let is_unseen = !*escalation_was_scraped.borrow() && shows_escalation(&metrics.render());
        if is_unseen && self.signal.load(SeqCst) == 0 {
            let _no_wait_without_a_way_to_stop_it = self.runtime.block_on(self.last_scrape());
        }
    }
}

impl Served {
    async fn serve(self, listener: TcpListener) {
        let mut upkeep = interval(UPKEEP_EVERY);
        loop {
            tokio::select! {
                _ = upkeep.tick() => self.metrics.run_upkeep(),
                accepted = listener.accept() => match accepted {
                    Ok((stream, _)) => _ = tokio::spawn(self.clone().answer(stream)),
                    Err(_) => sleep(ACCEPT_PAUSE).await,
                },
            }
        }
    }

    /// A connection has one request, so that its end says that the answer has gone out.
    async fn answer(self, stream: TcpStream) {
        let has_escalation = AtomicBool::new(false);
        let respond = |request: Request<_>| {
            let is_health = request.uri().path() == "/health";
            let text = if is_health { "OK".to_owned() } else { self.metrics.render() };
            has_escalation
                .store(request.method() == Method::GET && shows_escalation(&text), SeqCst);
            let mut response = Response::new(text);
            response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
            std::future::ready(Ok::<_, Infallible>(response))
        };
        let connection = http1::Builder::new()
            .keep_alive(false)
            .serve_connection(TokioIo::new(stream), service_fn(respond));
        let was_sent = matches!(timeout(REQUEST_PATIENCE, connection).await, Ok(Ok(())));
        if was_sent && has_escalation.load(SeqCst) {
            self.escalation_was_scraped.send_replace(true);
        }
    }
}

fn shows_escalation(metrics: &str) -> bool {
    let outcomes = metrics.lines().filter(|line| line.starts_with("remand_outcomes_total{"));
    outcomes.filter_map(|line| line.split_once(r#"outcome="escalated"} "#)).any(|(_, it)| it != "0")
}
