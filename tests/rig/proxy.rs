//! A loopback proxy between one daemon and the real API server, where a scenario decides the fate of each request.

use std::{
    fs,
    path::Path,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::{self, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, future::pending};
use kube::Client;
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    sync::{oneshot, watch},
    task::AbortHandle,
};

use crate::{RUNTIME, access::connect, cluster::Cluster};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With the query.
    pub path: String,
    pub body: String,
}

impl Request {
    pub fn is_watch(&self) -> bool {
        self.path.contains("watch=true")
    }

    /// Events and the election's lease are no part of any session, and a dry run stores nothing.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && !["/events", "/sickbay/leases", "dryRun="].iter().any(|it| self.path.contains(it))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Pass,
    /// It never reaches the server. The reply is plain text, as a gateway's and priority and fairness's are.
    Refuse(u16),
    /// It reaches the server, and a gateway's 504 comes back.
    LoseReply,
    /// It reaches the server, and nothing ever comes back.
    Strand,
    /// It reaches the server only after [`Proxy::release`], even if its sender has died by then.
    Hold,
}

#[derive(Clone, Debug)]
pub struct Exchange {
    pub request: Request,
    pub fate: Fate,
    /// The server's status code, once it has answered.
    pub answer: Option<u16>,
}

type Rule = Box<dyn FnMut(&Request) -> Fate + Send>;

/// An open watch.
struct Watch {
    path: String,
    is_stalled: Arc<AtomicBool>,
    /// Dropping it ends the stream.
    _open: oneshot::Sender<()>,
}

struct Shared {
    server: Client,
    rule: Mutex<Rule>,
    exchanges: Mutex<Vec<Exchange>>,
    watches: Mutex<Vec<Watch>>,
    releases: watch::Sender<()>,
}

pub struct Proxy {
    address: String,
    shared: Arc<Shared>,
    task: AbortHandle,
}

impl Proxy {
    /// It adds no credentials: each request keeps its sender's token.
    pub fn start(cluster: &Cluster) -> Self {
        let shared = Arc::new(Shared {
            server: connect(&cluster.kubeconfig_for(&json!({}))),
            rule: Mutex::new(Box::new(|_| Fate::Pass)),
            exchanges: Mutex::default(),
            watches: Mutex::default(),
            releases: watch::Sender::new(()),
        });
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let routes = Router::new().fallback(serve).with_state(shared.clone());
        let task = RUNTIME.spawn(axum::serve(listener, routes).into_future()).abort_handle();
        Self { address, shared, task }
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn rule(&self, rule: impl FnMut(&Request) -> Fate + Send + 'static) {
        *self.shared.rule.lock().unwrap() = Box::new(rule);
    }

    pub fn heal(&self) {
        self.rule(|_| Fate::Pass);
    }

    /// An outage, as a load balancer shows it.
    pub fn cut(&self) {
        self.rule(|_| Fate::Refuse(503));
        self.close_watches();
    }

    pub fn close_watches(&self) {
        self.shared.watches.lock().unwrap().clear();
    }

    /// The open watches with `kind` in their path deliver nothing more, as when their server has lost its power.
    pub fn stall_watches(&self, kind: &str) {
        self.staller()(kind);
    }

    /// [`Self::stall_watches`], for a rule to call.
    pub fn staller(&self) -> impl Fn(&str) + Send + use<> {
        let shared = self.shared.clone();
        move |kind| {
            for watch in shared.watches.lock().unwrap().iter().filter(|watch| watch.path.contains(kind)) {
                watch.is_stalled.store(true, Ordering::Relaxed);
            }
        }
    }

    pub fn release(&self) {
        self.shared.releases.send_replace(());
    }

    pub fn exchanges(&self, keep: impl Fn(&Exchange) -> bool) -> Vec<Exchange> {
        self.shared.exchanges.lock().unwrap().iter().filter(|it| keep(it)).cloned().collect()
    }

    /// The requests that met this fate, and were answered if they could be.
    pub fn count(&self, fate: Fate) -> usize {
        self.exchanges(|it| it.fate == fate && (it.answer.is_some() || matches!(fate, Fate::Refuse(_)))).len()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
        self.close_watches();
    }
}

/// Points a kubeconfig at another server. A running daemon follows the file.
pub fn redirect(kubeconfig: impl AsRef<Path>, server: &str) {
    let (path, draft) = (kubeconfig.as_ref(), kubeconfig.as_ref().with_extension("draft"));
    let mut config: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    config["clusters"][0]["cluster"]["server"] = server.into();
    fs::write(&draft, config.to_string()).unwrap();
    fs::rename(draft, path).unwrap();
}

async fn serve(State(shared): State<Arc<Shared>>, incoming: extract::Request) -> Response {
    let (mut head, body) = incoming.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else { return StatusCode::BAD_REQUEST.into_response() };
    head.headers.remove(header::HOST);
    let request = Request {
        method: head.method.to_string(),
        path: head.uri.to_string(),
        body: String::from_utf8_lossy(&body).into(),
    };
    let mut releases = shared.releases.subscribe();
    let (is_stalled, (open, closed)) = (Arc::new(AtomicBool::new(false)), oneshot::channel());
    let is_watch = request.is_watch();
    if is_watch {
        let watch = Watch { path: request.path.clone(), is_stalled: is_stalled.clone(), _open: open };
        shared.watches.lock().unwrap().push(watch);
    }
    let fate = shared.rule.lock().unwrap()(&request);
    let index = {
        let mut exchanges = shared.exchanges.lock().unwrap();
        exchanges.push(Exchange { request, fate, answer: None });
        exchanges.len() - 1
    };
    let refusal = |code| (StatusCode::from_u16(code).unwrap(), "the proxy says no\n").into_response();
    if let Fate::Refuse(code) = fate {
        return refusal(code);
    }
    // A task of its own, which outlives a sender that hangs up.
    let forwarding = tokio::spawn(async move {
        if fate == Fate::Hold {
            releases.changed().await.ok()?;
        }
        let reply = shared.server.send(extract::Request::from_parts(head, body.into())).await.ok()?;
        shared.exchanges.lock().unwrap()[index].answer = Some(reply.status().as_u16());
        Some(reply.map(Body::new))
    });
    match (forwarding.await.unwrap(), fate) {
        (None, _) => refusal(502),
        (_, Fate::LoseReply) => refusal(504),
        (_, Fate::Strand) => pending().await,
        (Some(reply), _) if is_watch => reply.map(|body| {
            let events = body.into_data_stream().then(move |event| {
                let is_stalled = is_stalled.load(Ordering::Relaxed);
                async move { if is_stalled { pending().await } else { event } }
            });
            Body::from_stream(events.take_until(closed))
        }),
        (Some(reply), _) => reply,
    }
}
