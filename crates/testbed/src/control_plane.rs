//! Real etcd, API server, controller manager and scheduler, on loopback.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use anyhow::{Result, bail};
use serde_json::json;

use crate::cluster::{Cluster, Site};
use crate::keeper::Keeper;
use crate::kubeconfig::Credentials;
use crate::names::unique_name;
use crate::nodes::Node;
use crate::pki::{self, Identity};
use crate::wait::{locked, must, poll};
use crate::{programs, standin};

/// Users with a token and all rights. Only `admin` appears in the audit log.
const USERS: [&str; 5] = [
    "admin",
    "testbed",
    "kubelet",
    "kube-controller-manager",
    "kube-scheduler",
];

#[derive(Debug, Clone)]
pub struct Options {
    /// How many stand-in nodes to register, named `node-1` and up.
    pub nodes: usize,
    /// Record requests for [`Cluster::audit_log`].
    pub audit_log: bool,
    /// Where to keep state. It must not exist, and is removed at the end.
    pub folder: Option<PathBuf>,
    /// Further arguments for kube-apiserver.
    pub api_server_arguments: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            nodes: 3,
            audit_log: false,
            folder: None,
            api_server_arguments: Vec::new(),
        }
    }
}

/// A cluster that ends when this is dropped or the process ends. Dereferences to [`Cluster`].
pub struct ControlPlane {
    cluster: Cluster,
    api_server_arguments: Vec<String>,
    keeper: Mutex<Keeper>,
}

impl ControlPlane {
    pub fn start(options: Options) -> Result<Self> {
        // Another process can take a port between our choosing and our binding it.
        for _ in 0..3 {
            match Self::boot(&options, None) {
                Err(error) if format!("{error:#}").contains("address already in use") => {}
                outcome => return outcome,
            }
        }
        bail!("other processes kept taking the ports chosen for the control plane")
    }

    /// Kills the API server, starts it again on the same port and waits until it is ready.
    #[track_caller]
    pub fn restart_api_server(&self) {
        self.stop_api_server();
        self.start_api_server();
    }

    #[track_caller]
    pub fn stop_api_server(&self) {
        must(self.keeper().kill("kube-apiserver"));
    }

    #[track_caller]
    pub fn start_api_server(&self) {
        must(self.run_api_server());
    }

    /// `network` is the network namespace to run in, if not ours.
    pub(crate) fn boot(options: &Options, network: Option<PathBuf>) -> Result<Self> {
        let programs = programs::kubernetes()?;
        let name = unique_name("moorline-testbed");
        let folder = options
            .folder
            .clone()
            .unwrap_or_else(|| std::env::temp_dir().join(&name));
        let folder = std::path::absolute(folder)?;
        let data = memory_folder()
            .unwrap_or(&folder)
            .join(format!("{name}-etcd"));
        let keeper = Mutex::new(Keeper::start(&folder, std::slice::from_ref(&data))?);

        let [api_port, etcd_port, peer_port] = free_ports()?;
        let cluster = Cluster::new(Site {
            folder,
            programs,
            authority: Identity::new_authority()?,
            secret: format!(
                "{:016x}{:016x}",
                must(getrandom::u64()),
                must(getrandom::u64())
            ),
            api_port,
            stand_in_port: 0,
            network,
        })?;
        write_files(&cluster)?;
        let mut plane = Self {
            cluster,
            api_server_arguments: api_server_arguments(options, api_port, etcd_port)?,
            keeper,
        };
        plane.spawn("etcd", &etcd_arguments(&data, etcd_port, peer_port))?;
        plane.run_api_server()?;
        plane.run_controllers()?;
        plane.cluster.site.stand_in_port = plane.block_on(standin::start(plane.site.clone()))?;
        for number in 1..=options.nodes {
            plane.register(&Node::named(&format!("node-{number}")))?;
        }
        plane.await_controllers()?;
        plane.site.publish()?;
        Ok(plane)
    }

    fn run_api_server(&self) -> Result<()> {
        self.spawn("kube-apiserver", &self.api_server_arguments)?;
        self.wait("the API server", || Ok(self.is_ready()))
    }

    fn run_controllers(&self) -> Result<()> {
        let controller_manager = [
            "--root-ca-file=ca.crt",
            "--service-account-private-key-file=accounts.key",
            "--flex-volume-plugin-dir=home/volume-plugins",
            // A starved stand-in must not make its nodes look lost.
            "--node-monitor-grace-period=10m",
        ];
        for (name, own) in [
            ("kube-controller-manager", &controller_manager[..]),
            ("kube-scheduler", &[]),
        ] {
            let credentials = Credentials::Token(self.site.token(name));
            let kubeconfig =
                self.write_kubeconfig(&self.kubeconfig_json(&self.server_url(), &credentials));
            let kubeconfig = format!("--kubeconfig={}", kubeconfig.display());
            let common = [
                kubeconfig.as_str(),
                "--leader-elect=false",
                "--secure-port=0",
                "--kube-api-qps=2000",
                "--kube-api-burst=4000",
            ];
            self.spawn(name, &[&common, own].concat())?;
        }
        Ok(())
    }

    /// The `admin` role is empty until a controller has gathered its rules.
    fn await_controllers(&self) -> Result<()> {
        self.wait("the controller manager", || {
            let role = self.try_get("/apis/rbac.authorization.k8s.io/v1/clusterroles/admin")?;
            let rules = role
                .map(|role| role["rules"].to_string())
                .unwrap_or_default();
            let account = self.try_get("/api/v1/namespaces/default/serviceaccounts/default")?;
            Ok(account.is_some() && rules.contains("pods/log") && rules.contains("secrets"))
        })
    }

    fn wait(&self, what: &str, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
        poll(what, || {
            let done = done();
            self.keeper().check()?;
            Ok(done?.then_some(()))
        })
    }

    fn spawn(&self, name: &str, arguments: &[impl AsRef<std::ffi::OsStr>]) -> Result<()> {
        let mut command = self.command(self.program(name));
        // A higher GOGC trades memory for a faster start.
        command
            .args(arguments)
            .current_dir(self.folder())
            .env("GOGC", "300");
        if self.site.network.is_none() {
            // Go sends all but loopback traffic to the proxy, and nothing can listen on port 0. So
            // a webhook or aggregated API cannot lead the API server to a real network.
            command.envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, "http://127.0.0.1:0")));
        }
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        self.keeper().spawn(name, &mut command).map(drop)
    }

    fn keeper(&self) -> MutexGuard<'_, Keeper> {
        locked(&self.keeper)
    }
}

impl Deref for ControlPlane {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

fn write_files(cluster: &Cluster) -> Result<()> {
    let (site, folder) = (&cluster.site, cluster.folder());
    fs::create_dir(folder.join("home"))?;
    site.authority.write(folder, "ca")?;
    site.authority
        .issue("kube-apiserver", Some("system:masters"))?
        .write(folder, "server")?;
    pki::write_account_keys(folder)?;
    let tokens = USERS.map(|user| format!("{},{user},{user},system:masters\n", site.token(user)));
    fs::write(folder.join("tokens.csv"), tokens.concat())?;
    let unaudited = [&USERS[1..], &["system:apiserver"]].concat();
    let policy = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "rules": [
            {"level": "None", "users": unaudited},
            {"level": "Metadata", "verbs": ["watch"], "omitStages": ["RequestReceived", "ResponseComplete"]},
            {"level": "Metadata", "omitStages": ["RequestReceived", "ResponseStarted"]},
        ],
    });
    fs::write(folder.join("audit-policy.json"), policy.to_string())?;
    let admin = cluster.certificate("admin", Some("system:masters"));
    let kubeconfig = cluster.kubeconfig_json(&cluster.server_url(), &admin);
    Ok(fs::write(
        cluster.kubeconfig(),
        format!("{kubeconfig:#}\n"),
    )?)
}

fn etcd_arguments(data: &Path, port: u16, peer_port: u16) -> Vec<String> {
    vec![
        format!("--data-dir={}", data.display()),
        format!("--listen-client-urls=http://127.0.0.1:{port}"),
        format!("--advertise-client-urls=http://127.0.0.1:{port}"),
        format!("--listen-peer-urls=http://127.0.0.1:{peer_port}"),
        format!("--initial-advertise-peer-urls=http://127.0.0.1:{peer_port}"),
        format!("--initial-cluster=default=http://127.0.0.1:{peer_port}"),
        "--unsafe-no-fsync".to_owned(),
    ]
}

fn api_server_arguments(options: &Options, port: u16, etcd_port: u16) -> Result<Vec<String>> {
    let mut arguments = [
        &format!("--secure-port={port}"),
        &format!("--etcd-servers=http://127.0.0.1:{etcd_port}"),
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        // Endpoints may not hold a loopback address.
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--authorization-mode=RBAC",
        "--token-auth-file=tokens.csv",
        "--client-ca-file=ca.crt",
        "--tls-cert-file=server.crt",
        "--tls-private-key-file=server.key",
        "--kubelet-client-certificate=server.crt",
        "--kubelet-client-key=server.key",
        "--kubelet-preferred-address-types=InternalIP",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=accounts.pub",
        "--service-account-signing-key-file=accounts.key",
        "--allow-privileged",
        "--profiling=false",
    ]
    .map(str::to_owned)
    .to_vec();
    // Both need progress reports that etcd 3.4.16 cannot give. With the first on, a watch
    // that names no version fails. A server refuses a gate that it does not know.
    for (gate, since) in [
        ("WatchList", (1, 27)),
        ("SizeBasedListCostEstimate", (1, 34)),
    ] {
        if programs::server_version()? >= since {
            arguments.push(format!("--feature-gates={gate}=false"));
        }
    }
    if options.audit_log {
        arguments.push("--audit-policy-file=audit-policy.json".to_owned());
        arguments.push("--audit-log-path=audit.log".to_owned());
    }
    arguments.extend_from_slice(&options.api_server_arguments);
    Ok(arguments)
}

/// A tmpfs with room for etcd. A container's is often only 64 MiB.
fn memory_folder() -> Option<&'static Path> {
    let folder = Path::new("/dev/shm");
    let space = rustix::fs::statvfs(folder).ok()?;
    (space.f_bavail.saturating_mul(space.f_frsize) > 1 << 30).then_some(folder)
}

/// Ports below the range that the kernel hands out, so that none is taken during a restart.
fn free_ports() -> Result<[u16; 3]> {
    for _ in 0..200 {
        let first = u16::try_from(20_000 + must(getrandom::u32()) % 3_000 * 3)?;
        let ports = [first, first + 1, first + 2];
        if ports
            .iter()
            .all(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        {
            return Ok(ports);
        }
    }
    bail!("no free ports between 20000 and 29000 on loopback")
}
