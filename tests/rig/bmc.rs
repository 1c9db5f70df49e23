//! A Redfish emulator for one simulated machine: TLS, basic authentication, one system, and its reset action.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex, MutexGuard},
};

use rustls::{
    ServerConfig, ServerConnection, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::{Value, json};

use crate::{machine::Host, pki::ServerIdentity};

pub const USERNAME: &str = "root";
pub const PASSWORD: &str = "calvin";
const AUTHORIZATION: &str = "Basic cm9vdDpjYWx2aW4=";
const SYSTEM: &str = "/redfish/v1/Systems/Node0";
const RESET: &str = "/redfish/v1/Systems/Node0/Actions/ComputerSystem.Reset";

pub struct Bmc {
    pub address: String,
    /// In PEM.
    pub authority: String,
    shared: Arc<Shared>,
}

/// Ways in which real BMCs differ.
#[derive(Default)]
pub struct Habits {
    /// So many requests get a 503.
    pub busy_for: u32,
    /// A path without a final slash gets a 308 to the one with it.
    pub wants_slashes: bool,
    /// Every request gets a 307 to this origin.
    pub redirects_to: Option<String>,
    /// Its list of reset types is empty, and its link to the action's details is dead.
    pub lists_nothing: bool,
    /// It resets the machine, and closes the connection without a reply.
    pub hangs_up_on_reset: bool,
}

#[derive(Default)]
struct Shared {
    habits: Mutex<Habits>,
    requests: Mutex<Vec<String>>,
    resets: Mutex<Vec<String>>,
}

impl Bmc {
    /// Serves until the process ends.
    pub fn start(host: &Arc<Host>) -> Self {
        let identity = ServerIdentity::for_loopback();
        let chain = vec![CertificateDer::from_pem_slice(identity.certificate.as_bytes()).unwrap()];
        let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).unwrap();
        let provider = rustls::crypto::aws_lc_rs::default_provider().into();
        let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        let config = Arc::new(config.with_no_client_auth().with_single_cert(chain, key).unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let bmc = Self {
            address: format!("https://{}", listener.local_addr().unwrap()),
            authority: identity.authority,
            shared: Arc::default(),
        };
        let (host, shared) = (Arc::downgrade(host), bmc.shared.clone());
        std::thread::spawn(move || {
            for (socket, host) in listener.incoming().flatten().map_while(|socket| Some((socket, host.upgrade()?))) {
                // A client that does not trust us hangs up, as it should.
                let _ = serve(StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket), &host, &shared);
            }
        });
        bmc
    }

    /// Each request that got through TLS, as its method, path and body.
    pub fn requests(&self) -> Vec<String> {
        self.shared.requests.lock().unwrap().clone()
    }

    /// The type of each reset that it carried out.
    pub fn resets(&self) -> Vec<String> {
        self.shared.resets.lock().unwrap().clone()
    }

    pub fn habits(&self) -> MutexGuard<'_, Habits> {
        self.shared.habits.lock().unwrap()
    }
}

fn serve(stream: StreamOwned<ServerConnection, TcpStream>, host: &Host, shared: &Shared) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let head: Vec<_> = stream
        .by_ref()
        .lines()
        .take_while(|line| !line.as_ref().is_ok_and(String::is_empty))
        .collect::<Result<_, _>>()?;
    let header = |name: &str| {
        head.iter()
            .filter_map(|line| line.split_once(": "))
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value)
    };
    let mut body = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body)?;
    let request: Vec<_> = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ').take(2).collect();
    shared.requests.lock().unwrap().push(format!("{} {}", request.join(" "), String::from_utf8_lossy(&body)));

    let reset_type = serde_json::from_slice::<Value>(&body).unwrap_or_default()["ResetType"].take();
    let (mut habits, mut location) = (shared.habits.lock().unwrap(), String::new());
    let (method, path) = (request[0], request[1]);
    let (status, reply) = match [method, path.trim_end_matches('/')] {
        _ if habits.busy_for > 0 => {
            habits.busy_for -= 1;
            ("503 Service Unavailable", json!({"error": {"message": "Busy"}}))
        }
        _ if let Some(origin) = &habits.redirects_to => {
            location = format!("Location: {origin}{path}\r\n");
            ("307 Temporary Redirect", Value::Null)
        }
        _ if habits.wants_slashes && !path.ends_with('/') => {
            location = format!("Location: {path}/\r\n");
            ("308 Permanent Redirect", Value::Null)
        }
        _ if header("authorization") != Some(AUTHORIZATION) => {
            ("401 Unauthorized", json!({"error": {"message": "Bad credentials"}}))
        }
        ["GET", "/redfish/v1/Systems"] => ("200 OK", json!({"Members": [{"@odata.id": SYSTEM}]})),
        ["GET", SYSTEM] => {
            let types = if habits.lists_nothing { &[][..] } else { &["On", "ForceOff", "ForceRestart"] };
            let reset = json!({
                "target": RESET, "ResetType@Redfish.AllowableValues": types, "@Redfish.ActionInfo": format!("{SYSTEM}/Dead"),
            });
            ("200 OK", json!({"PowerState": "On", "Actions": {"#ComputerSystem.Reset": reset}}))
        }
        ["POST", RESET] if reset_type == "ForceRestart" => {
            shared.resets.lock().unwrap().push("ForceRestart".into());
            if habits.hangs_up_on_reset {
                // The machine goes down only after the controller has had to judge the silence.
                drop(stream);
                std::thread::sleep(std::time::Duration::from_millis(500));
                host.power_off();
                return Ok(());
            }
            host.power_off();
            host.behaviour().stays_down = false;
            ("200 OK", json!({}))
        }
        _ => ("400 Bad Request", json!({"error": {"message": "Not supported"}})),
    };
    let reply = reply.to_string();
    write!(
        stream.get_mut(),
        "HTTP/1.1 {status}\r\n{location}Connection: close\r\nContent-Length: {}\r\n\r\n{reply}",
        reply.len()
    )?;
    stream.get_mut().flush()
}
