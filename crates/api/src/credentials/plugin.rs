//! Runs an exec credential plugin.
//!
//! kube's own exec support runs the plugin three times per connection, never renews a certificate,
//! ignores a 401 and quotes the plugin's output in errors.

use std::io::{self, IsTerminal};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use moorline_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tokio::time::{Instant, interval_at, timeout};

use super::{Credentials, HIDDEN, Voice, renewal_time};
use crate::{Error, kubeconfig};

/// Long enough for a login in a browser.
const TIME_LIMIT: Duration = Duration::from_secs(180);
/// A plugin's words are held back this long, by when it has usually shown which of them are secret.
const HOLD_BACK: Duration = Duration::from_secs(2);
/// An agent that the plugin started may keep its stderr open for good.
const LAST_WORDS: Duration = Duration::from_millis(100);
const LONGEST_OUTPUT: u64 = 1 << 20;
const LONGEST_QUOTE: usize = 1000;
const SHORTEST_SECRET_SETTING: usize = 8;
const SHORTEST_RANDOM_WORD: usize = 12;

pub(super) async fn run(exec: &ExecConfig, say: &Voice) -> Result<Credentials, Error> {
    // Only the program is named: its arguments can hold credentials.
    let plugin = format!("the credential plugin {}", program(exec));
    let failed = |cause: String| Error::Credentials(format!("{plugin} {cause}"));
    let child = start(exec).map_err(|error| {
        let hint = exec.install_hint.as_deref();
        let hint = hint.unwrap_or("Install it, or correct the kubeconfig");
        failed(format!("cannot be started: {error}. {}", hint.trim()))
    })?;
    let quote = |said: &[u8], output: &[u8]| {
        let text = masked(String::from_utf8_lossy(said).trim(), exec, output);
        let excess = text.chars().count().saturating_sub(LONGEST_QUOTE);
        (!text.is_empty()).then(|| text.chars().skip(excess).collect::<String>())
    };
    let pass_on = |said: &[u8], output: &[u8]| {
        if let Some(text) = quote(said, output) {
            say(format!("The credential plugin says: {text}"));
        }
    };
    let (status, output, said) = timeout(TIME_LIMIT, follow(child, |said| pass_on(said, &[])))
        .await
        .map_err(|_| failed(format!("gave no answer in {} s", TIME_LIMIT.as_secs())))?
        .map_err(|error| failed(format!("cannot be read: {error}")))?;
    let cause = match parse_output(&output, Timestamp::now()) {
        _ if !status.success() => format!("failed with {status}"),
        None => "did not print an ExecCredential with a token or a client certificate".to_owned(),
        Some(credentials) => {
            pass_on(&said, &output);
            return Ok(credentials);
        }
    };
    let said = quote(&said, &output).map(|text| format!(", and said: {text}"));
    Err(failed(cause + &said.unwrap_or_default()))
}

fn program(exec: &ExecConfig) -> &str {
    exec.command.as_deref().unwrap_or_default()
}

fn variables(exec: &ExecConfig) -> impl Iterator<Item = (&String, &String)> {
    let variables = exec.env.iter().flatten();
    variables.filter_map(|variable| variable.get("name").zip(variable.get("value")))
}

fn start(exec: &ExecConfig) -> io::Result<Child> {
    let interactive =
        exec.interactive_mode != Some(ExecInteractiveMode::Never) && io::stdin().is_terminal();
    let mut request = json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": {"interactive": interactive}});
    if let Some(cluster) = &exec.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }
    let mut command = Command::new(program(exec));
    command
        .args(exec.args.iter().flatten())
        .envs(variables(exec))
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    if !interactive {
        command.stdin(Stdio::null());
    }
    // A prompt needs the terminal itself; anything else may end up in a log.
    if !(interactive && io::stderr().is_terminal()) {
        command.stderr(Stdio::piped());
    }
    command.spawn()
}

/// Gives the exit status, stdout, and the part of stderr that `pass_on` has not had.
async fn follow(
    mut child: Child,
    pass_on: impl Fn(&[u8]),
) -> io::Result<(ExitStatus, Vec<u8>, Vec<u8>)> {
    let (mut stdout, mut stderr) = (limited(child.stdout.take()), limited(child.stderr.take()));
    let mut ended = std::pin::pin!(async {
        let mut output = Vec::new();
        stdout.read_to_end(&mut output).await?;
        drop(stdout);
        io::Result::Ok((child.wait().await?, output))
    });
    let mut ticks = interval_at(Instant::now() + HOLD_BACK, HOLD_BACK);
    let (mut said, mut is_open) = (Vec::new(), true);
    let (status, output) = loop {
        tokio::select! {
            biased;
            ended = &mut ended => break ended?,
            count = stderr.read_buf(&mut said), if is_open => is_open = count? > 0,
            _ = ticks.tick(), if is_open => pass_on(&std::mem::take(&mut said)),
        }
    };
    let _ = timeout(LAST_WORDS, stderr.read_to_end(&mut said)).await;
    Ok((status, output, said))
}

fn limited(
    pipe: Option<impl AsyncRead + Send + Unpin + 'static>,
) -> Box<dyn AsyncRead + Send + Unpin> {
    match pipe {
        Some(pipe) => Box::new(pipe.take(LONGEST_OUTPUT)),
        None => Box::new(tokio::io::empty()),
    }
}

/// Hides the credentials that the plugin printed, the settings that it was given, and whatever looks
/// random. A URL is left whole, since the user may have to open it.
fn masked(said: &str, exec: &ExecConfig, output: &[u8]) -> String {
    let reply = reply(output);
    let printed = ["token", "clientKeyData"].map(|name| reply["status"][name].as_str());
    let arguments = exec.args.iter().flatten().filter_map(|argument| {
        let value = || argument.split_once('=').map(|(_, value)| value);
        argument
            .strip_prefix('-')
            .map_or(Some(argument.as_str()), |_| value())
    });
    let settings = arguments
        .chain(variables(exec).map(|(_, value)| value.as_str()))
        .filter(|value| value.len() >= SHORTEST_SECRET_SETTING && !value.starts_with("http"));
    let secrets = printed.into_iter().flatten().flat_map(str::lines);
    let said = secrets
        .chain(settings)
        .filter(|secret| !secret.is_empty())
        .fold(said.to_owned(), |said, secret| said.replace(secret, HIDDEN));
    said.split_inclusive(char::is_whitespace)
        .map(|word| match word.contains("://") {
            true => word.to_owned(),
            false => without_random_runs(word),
        })
        .collect()
}

fn without_random_runs(word: &str) -> String {
    let looks_random = |run: &&str| {
        run.len() >= SHORTEST_RANDOM_WORD
            && run.contains(|c: char| c.is_ascii_digit())
            && run.contains(|c: char| c.is_ascii_alphabetic())
    };
    word.split(|c: char| !c.is_ascii_alphanumeric() && !"+/=_.-~".contains(c))
        .filter(looks_random)
        .fold(word.to_owned(), |word, run| word.replace(run, HIDDEN))
}

/// kubectl takes YAML too.
fn reply(output: &[u8]) -> Value {
    let as_yaml = || {
        kubeconfig::parse(str::from_utf8(output).ok()?)
            .ok()?
            .into_iter()
            .next()
    };
    serde_json::from_slice(output)
        .ok()
        .or_else(as_yaml)
        .unwrap_or_default()
}

fn parse_output(output: &[u8], now: Timestamp) -> Option<Credentials> {
    let reply = reply(output);
    let field = |name: &str| {
        reply["status"][name]
            .as_str()
            .filter(|text| !text.is_empty())
    };
    let identity = field("clientCertificateData").zip(field("clientKeyData"));
    let expires = field("expirationTimestamp").and_then(|text| text.parse::<Timestamp>().ok());
    let credentials = Credentials {
        token: field("token").map(str::to_owned),
        identity: identity.map(|(certificate, key)| format!("{certificate}\n{key}").into_bytes()),
        renew_at: expires.and_then(|expires| renewal_time(expires, now)),
    };
    (credentials.token.is_some() || credentials.identity.is_some()).then_some(credentials)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn renews_after(expires: &str) -> i64 {
        let now: Timestamp = "2030-01-01T00:00:00Z".parse().unwrap();
        let output = json!({"status": {"token": "t", "expirationTimestamp": expires}}).to_string();
        let credentials = parse_output(output.as_bytes(), now).unwrap();
        credentials
            .renew_at
            .unwrap()
            .duration_since(now)
            .as_millis() as i64
    }

    #[test]
    fn a_token_is_renewed_shortly_before_it_expires() {
        assert_eq!(renews_after("2030-01-01T00:15:00Z"), 890_000);
        assert_eq!(renews_after("2030-01-01T00:00:05Z"), 4_000);
        assert_eq!(renews_after("2029-01-01T00:00:00Z"), 800);
    }

    #[test]
    fn what_a_plugin_says_keeps_its_meaning_and_loses_its_secrets() {
        let exec = json!({"args": ["get-token", "--client-secret=hunter-two", "--issuer=https://id.example"]});
        let exec = moorline_json::from_value(&exec).unwrap();
        let masked = |said| masked(said, &exec, br#"{"status": {"token": "abc"}}"#);
        assert_eq!(
            masked("ExpiredTokenException: hunter-two, abc and (eyJhbGciOiJSUzI1.e30)"),
            "ExpiredTokenException: (hidden), (hidden) and ((hidden))"
        );
        let prompt = "Enter WDJB-MJHT at https://id.example/device?state=4f0c2a7be91d55aa";
        assert_eq!(masked(prompt), prompt);
    }

    #[test]
    fn output_without_a_credential_is_refused() {
        for output in [
            "",
            "{}",
            r#"{"status": {"token": ""}}"#,
            r#"{"status": {"clientKeyData": "k"}}"#,
        ] {
            assert!(
                parse_output(output.as_bytes(), Timestamp::UNIX_EPOCH).is_none(),
                "{output}"
            );
        }
    }
}
