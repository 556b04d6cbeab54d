//! One SSH connection, which every command and tunnel to its host shares.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Join};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;

use crate::https::{Https, Tls, Unanswered, Way};
use crate::names::{MARK, PROGRAM};
use crate::request::Request;
use crate::spec::{Login, syntax};
use crate::version::Version;

/// These outrank the user's own settings.
const OPTIONS: [&str; 12] = [
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=4",
    "ControlMaster=yes",
    "ControlPersist=no",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "RemoteCommand=none",
    "LogLevel=ERROR",
];
const LOGIN_LIMIT: Duration = Duration::from_secs(45);
/// Above kubeadm's own limits added up.
const REQUEST_LIMIT: Duration = Duration::from_secs(30 * 60);
/// Long enough for gigabytes on a slow link. A link that is dead ends by itself.
const UPLOAD_LIMIT: Duration = Duration::from_secs(4 * 60 * 60);
/// `sudo` leaves some of these out. The programs that Moorline brings outrank packaged ones.
const SET_PATH: &str =
    "PATH=/usr/local/bin:$PATH:/usr/local/sbin:/usr/sbin:/sbin:/opt/bin; export PATH LC_ALL=C";
/// The file gets its name only once it has arrived whole.
const UPLOAD: &str = concat!(
    r#"set -e; umask "$3"; mkdir -p "${1%/*}"; draft=$1.$$; trap 'rm -f "$draft"' EXIT; cat >"$draft"; "#,
    r#"echo "$2  $draft" | sha256sum -c - >/dev/null; chmod +x "$draft"; sync "$draft"; mv -f "$draft" "$1""#,
);

/// How to reach a host, and where on it to look.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Target {
    pub address: Ipv4Addr,
    pub login: Login,
    pub config: Option<PathBuf>,
    pub cri_socket: String,
    /// `None` on a worker, where an etcd is not the cluster's.
    pub etcd_folder: Option<String>,
}

pub(crate) struct Session {
    master: Mutex<Held>,
    needs_sudo: bool,
    folder: TempDir,
    /// Of kubeadm and the kubelet, with what tells whether their files are still the same.
    pub(super) versions: Mutex<(String, BTreeMap<String, Version>)>,
}

/// A remote `cat` that ends when its input closes, as it does even if we are killed.
pub(crate) struct Held {
    child: Child,
    _input: Option<ChildStdin>,
    _output: BufReader<ChildStdout>,
}

pub(crate) struct Output {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Session {
    pub(crate) async fn open(target: &Target) -> Result<Self, String> {
        let folder = tempfile::Builder::new()
            .prefix("moorline")
            .tempdir()
            .map_err(cannot_run)?;
        let log = folder.path().join("log");
        let destination = target
            .login
            .host
            .clone()
            .unwrap_or_else(|| target.address.to_string());
        let mut ssh = Command::new("ssh");
        ssh.args(["-T", "-S"]).arg(folder.path().join("s"));
        ssh.args(OPTIONS.iter().flat_map(|option| ["-o", option]));
        if let Some(config) = &target.config {
            ssh.arg("-F").arg(config);
        }
        // The record is checked again here, since anyone with rights in the cluster can edit it.
        let checked = |word: &str| {
            syntax::ssh_word(word).map_err(|rule| format!("its SSH host and user must be {rule}"))
        };
        if let Some(user) = &target.login.user {
            ssh.arg("-l").arg(checked(user)?);
        }
        if let Some(port) = target.login.port {
            ssh.arg("-p").arg(port.to_string());
        }
        ssh.arg("--").arg(checked(&destination)?);
        ssh.arg(format!("sh -c 'echo; echo {MARK}$(id -u); exec cat'"));
        ssh.stderr(File::create(&log).map_err(cannot_run)?);
        match Held::start(ssh).await? {
            Some((master, user)) => Ok(Self {
                master: Mutex::new(master),
                needs_sudo: user != "0",
                folder,
                versions: Mutex::default(),
            }),
            None => Err(explain_login(
                &destination,
                &fs::read_to_string(log).unwrap_or_default(),
            )),
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        let mut master = self.master.lock();
        matches!(master.child.try_wait(), Ok(None))
    }

    /// Runs a fixed script as root. It must succeed. Values go in `arguments` or `input`.
    pub(crate) async fn run(
        &self,
        script: &'static str,
        arguments: &[&str],
        input: &[u8],
        limit: Duration,
    ) -> Result<String, String> {
        exchange(self.as_root(script, arguments), input, limit, &|_| {})
            .await?
            .into_result()
    }

    /// Sends what `source` gives, which must have this SHA-256.
    pub(crate) async fn upload(
        &self,
        source: Stdio,
        path: &str,
        digest: &str,
        is_secret: bool,
    ) -> Result<(), String> {
        let mut command = self.as_root(
            UPLOAD,
            &[path, digest, if is_secret { "077" } else { "022" }],
        );
        command.stdin(source);
        let sent = exchange(command, &[], UPLOAD_LIMIT, &|_| {})
            .await?
            .into_result();
        sent.map(drop)
            .map_err(|cause| format!("{path} did not arrive: {cause}"))
    }

    /// Runs the installed Moorline, which may fail.
    pub(crate) async fn moorline(
        &self,
        arguments: &[&str],
        limit: Duration,
    ) -> Result<Output, String> {
        let command = self.as_root(r#"exec "$@""#, &[&[PROGRAM], arguments].concat());
        exchange(command, &[], limit, &|_| {}).await
    }

    /// The request goes through standard input, since it may hold secrets.
    pub(crate) async fn request(
        &self,
        request: &Request,
        on_progress: &dyn Fn(&str),
    ) -> Result<(), String> {
        let command = self.as_root(r#"exec "$@""#, &[PROGRAM, "cluster", "node"]);
        let input = crate::stored::render(request);
        exchange(command, input.as_bytes(), REQUEST_LIMIT, on_progress)
            .await?
            .into_result()
            .map(drop)
    }

    /// Keeps other runs from founding a cluster. `None` if one is doing so.
    pub(crate) async fn hold_founding_lock(&self) -> Result<Option<Held>, String> {
        let script = r#"umask 077; exec 9>/run/moorline-founding.lock; flock -n 9 && echo && echo "$1" && exec cat"#;
        let mut command = self.as_root(script, &[&format!("{MARK}held")]);
        command.stderr(Stdio::null());
        Ok(Held::start(command).await?.map(|(held, _)| held))
    }

    /// A TCP connection made by the host. It lasts as long as the child.
    pub(crate) fn connect(
        &self,
        to: SocketAddrV4,
    ) -> Result<(Child, Join<ChildStdout, ChildStdin>), String> {
        let mut child = self
            .client(&["-W", &to.to_string()])
            .stderr(Stdio::null())
            .spawn()
            .map_err(cannot_run)?;
        let (output, input) = child
            .stdout
            .take()
            .zip(child.stdin.take())
            .ok_or("ssh has no pipes")?;
        Ok((child, tokio::io::join(output, input)))
    }

    /// For a long reply. The connection lasts as long as the child.
    pub(crate) async fn open_https(
        &self,
        (to, tls): (SocketAddrV4, &Tls),
    ) -> Result<(Child, Https), String> {
        let (child, stream) = self.connect(to)?;
        let opened = timeout(LOGIN_LIMIT, tls.open(stream)).await;
        Ok((child, opened.map_err(|_| format!("{to} gives no answer"))??))
    }

    fn as_root(&self, script: &str, arguments: &[&str]) -> Command {
        let script = format!("{SET_PATH}; {script}");
        let sudo: &[&str] = if self.needs_sudo {
            &["sudo", "-n"]
        } else {
            &[]
        };
        let words = [sudo, &["sh", "-c", &script, "sh"], arguments].concat();
        let mut command = self.client(&[]);
        command.arg(words.into_iter().map(quote).collect::<Vec<_>>().join(" "));
        command
    }

    /// Without the master's socket it fails, and does not connect by itself.
    fn client(&self, options: &[&str]) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.args(["-F", "/dev/null", "-T", "-o", "ProxyCommand=false", "-S"])
            .arg(self.folder.path().join("s"))
            .args(options)
            .arg("host")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        ssh
    }
}

impl Way for Arc<Session> {
    async fn ask(
        &self,
        (to, tls): (SocketAddrV4, &Tls),
        path: &str,
        body: Option<String>,
        limit: Duration,
    ) -> Result<(u16, Bytes), Unanswered> {
        let (_child, stream) = self.connect(to).map_err(Unanswered::Failure)?;
        let exchange = async { tls.open(stream).await?.ask(path, body).await };
        let reply = timeout(limit, exchange).await;
        let reply = reply.map_err(|_| Unanswered::Silence(to, limit))?;
        reply.map_err(|cause| {
            Unanswered::Failure(
                match cause.contains("handshake eof") || cause.contains("Broken pipe") {
                    true => format!("nothing listens on {to}, or sshd forbids TCP forwarding"),
                    false => format!("{to}: {cause}"),
                },
            )
        })
    }
}

impl Held {
    /// Gives the marked line that the command prints, or `None` if there is none.
    async fn start(mut command: Command) -> Result<Option<(Self, String)>, String> {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(cannot_run)?;
        let mut output = BufReader::new(child.stdout.take().ok_or("ssh has no pipes")?);
        let read = async {
            let mut line = Vec::new();
            while output.read_until(b'\n', &mut line).await.ok()? > 0 {
                if let Some(text) = String::from_utf8_lossy(&line).trim_end().strip_prefix(MARK) {
                    return Some(text.to_owned());
                }
                line.clear();
            }
            // Its last words are in its log only once it has ended.
            let _ = child.wait().await;
            None
        };
        let text = timeout(LOGIN_LIMIT, read).await.ok().flatten();
        Ok(text.map(|text| {
            (
                Self {
                    _input: child.stdin.take(),
                    child,
                    _output: output,
                },
                text,
            )
        }))
    }
}

impl Output {
    pub(crate) fn into_result(self) -> Result<String, String> {
        match self.stderr.as_str() {
            _ if self.succeeded => Ok(self.stdout),
            "" => Err("a command failed and said nothing".to_owned()),
            words
                if words.contains("password is required")
                    || words.contains("sudo: command not found") =>
            {
                Err(format!(
                    "its SSH user needs sudo without a password ({words})"
                ))
            }
            _ => Err(self.stderr),
        }
    }
}

async fn exchange(
    mut command: Command,
    input: &[u8],
    limit: Duration,
    on_line: &dyn Fn(&str),
) -> Result<Output, String> {
    let mut child = command.spawn().map_err(cannot_run)?;
    // It holds the source of an upload, whose writer must see when nobody reads any more.
    drop(command);
    let (stdin, Some(stdout), Some(mut stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err("ssh has no pipes".to_owned());
    };
    // A command that fails early reads nothing, and its own words say more than a broken pipe.
    let write = async move {
        if let Some(mut stdin) = stdin {
            let _ = stdin.write_all(input).await;
        }
    };
    let read = async {
        let (mut lines, mut text) = (BufReader::new(stdout).split(b'\n'), String::new());
        while let Ok(Some(line)) = lines.next_segment().await {
            let line = String::from_utf8_lossy(&line);
            line.strip_prefix(MARK).map(on_line);
            text.extend([&*line, "\n"]);
        }
        text
    };
    let mut errors = Vec::new();
    let all = async { tokio::join!(write, read, stderr.read_to_end(&mut errors), child.wait()) };
    let ((), stdout, _, status) = timeout(limit, all).await.map_err(|_| {
        format!(
            "no answer over SSH within {} s; run this again when the host answers",
            limit.as_secs()
        )
    })?;
    let code = status.ok().and_then(|status| status.code());
    if code.is_none_or(|code| code == 255) {
        return Err("the SSH connection was lost; run this again when the host answers".to_owned());
    }
    let stderr = String::from_utf8_lossy(&errors).trim().to_owned();
    Ok(Output {
        succeeded: code == Some(0),
        stdout,
        stderr,
    })
}

fn cannot_run(error: std::io::Error) -> String {
    format!("ssh cannot be run: {error}; install OpenSSH's client")
}

fn explain_login(destination: &str, log: &str) -> String {
    let last = log.lines().map(str::trim).rfind(|line| !line.is_empty());
    let cause = if log.contains("REMOTE HOST IDENTIFICATION HAS CHANGED") {
        "its host key has changed; if that is expected, replace it in known_hosts".to_owned()
    } else if log.contains("Host key verification failed") {
        "its host key is not known; log in once with ssh, and check the fingerprint".to_owned()
    } else {
        let said = last.map_or("no answer", |line| line.trim_start_matches("ssh: "));
        format!(
            "{}; check that ssh logs in there without a prompt",
            said.trim_end_matches('.')
        )
    };
    format!("it cannot be reached over SSH at {destination}: {cause}")
}

fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_shell_reads_a_quoted_word_as_it_was() {
        for word in ["", "a b", "it's", "$(id) `id` \\ \" ; * ~\n#"] {
            let script = format!("printf %s {}", super::quote(word));
            let output = std::process::Command::new("sh")
                .args(["-c", &script])
                .output()
                .unwrap();
            assert_eq!(output.stdout, word.as_bytes());
        }
    }
}
