//! Obtains the token or client certificate of a kubeconfig user.
//!
//! kube's own exec support runs the plugin three times per connection, never renews a certificate,
//! ignores a 401 and quotes the plugin's output in errors, so plugins are run here.

use std::io::IsTerminal;
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::{SignedDuration, Timestamp};
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::Error;

#[derive(Default)]
pub(crate) struct Credentials {
    pub(crate) token: Option<String>,
    /// A certificate chain and its key, as PEM.
    pub(crate) identity: Option<Vec<u8>>,
    pub(crate) renew_at: Option<Timestamp>,
}

/// Long enough for a login in a browser.
const PLUGIN_TIME_LIMIT: Duration = Duration::from_secs(180);
/// The kubelet replaces a projected token well before it expires.
const TOKEN_FILE_LIFETIME: SignedDuration = SignedDuration::from_secs(60);

impl Credentials {
    pub(crate) async fn obtain(user: &AuthInfo) -> Result<Self, Error> {
        let mut credentials = Self {
            identity: static_identity(user)?,
            ..Self::default()
        };
        credentials.token = user
            .token
            .as_ref()
            .map(|token| token.expose_secret().trim().to_owned());
        if let Some(path) = &user.token_file {
            match std::fs::read_to_string(path) {
                Ok(token) => credentials.token = Some(token.trim().to_owned()),
                Err(_) if credentials.token.is_some() => {}
                Err(error) => {
                    return Err(Error::Credentials(format!(
                        "cannot read the token file {path}: {error}"
                    )));
                }
            }
            credentials.renew_at = Timestamp::now().checked_add(TOKEN_FILE_LIFETIME).ok();
        }
        match &user.exec {
            Some(plugin) if credentials.token.is_none() && credentials.identity.is_none() => {
                run_plugin(plugin).await
            }
            _ => Ok(credentials),
        }
    }

    pub(crate) fn is_due(&self) -> bool {
        self.renew_at.is_some_and(|at| at <= Timestamp::now())
    }
}

/// Whether asking again can give other credentials.
pub(crate) fn renewable(user: &AuthInfo) -> bool {
    user.exec.is_some() || user.token_file.is_some()
}

/// The user's secrets that go into request headers, where a server could echo them.
pub(crate) fn header_secrets(user: &AuthInfo) -> Vec<String> {
    let mut secrets = Vec::new();
    if let (Some(name), Some(password)) = (&user.username, &user.password) {
        secrets.push(BASE64_STANDARD.encode(format!("{name}:{}", password.expose_secret())));
        secrets.push(password.expose_secret().to_owned());
    }
    let provider = user
        .auth_provider
        .iter()
        .flat_map(|provider| &provider.config);
    secrets.extend(
        provider
            .filter(|(key, _)| key.ends_with("-token") || key.ends_with("-secret"))
            .map(|(_, value)| value.clone()),
    );
    secrets
}

fn static_identity(user: &AuthInfo) -> Result<Option<Vec<u8>>, Error> {
    let key_data = user
        .client_key_data
        .as_ref()
        .map(ExposeSecret::expose_secret);
    let certificate = read_pem(
        "client-certificate",
        user.client_certificate_data.as_deref(),
        user.client_certificate.as_deref(),
    )?;
    match (
        certificate,
        read_pem("client-key", key_data, user.client_key.as_deref())?,
    ) {
        (Some(certificate), Some(key)) => Ok(Some([certificate, key].join(&b'\n'))),
        (Some(_), None) => Err(Error::Credentials(
            "the user has a client-certificate but no client-key".into(),
        )),
        (None, _) => Ok(None),
    }
}

fn read_pem(field: &str, data: Option<&str>, path: Option<&str>) -> Result<Option<Vec<u8>>, Error> {
    let pem = match (data, path) {
        (Some(data), _) => BASE64_STANDARD
            .decode(data.split_whitespace().collect::<String>())
            .map_err(|_| format!("the user's {field}-data is not base64")),
        (None, Some(path)) => {
            std::fs::read(path).map_err(|error| format!("cannot read the {field} {path}: {error}"))
        }
        (None, None) => return Ok(None),
    };
    pem.map(Some).map_err(Error::Credentials)
}

async fn run_plugin(plugin: &ExecConfig) -> Result<Credentials, Error> {
    let program = plugin.command.as_deref().unwrap_or_default();
    // Only the program is named: its arguments and output can hold credentials.
    let failed =
        |cause: String| Error::Credentials(format!("the credential plugin {program} {cause}"));
    let interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never)
        && std::io::stdin().is_terminal();
    let mut request = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": interactive}});
    if let Some(cluster) = &plugin.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }
    let child = tokio::process::Command::new(program)
        .args(plugin.args.iter().flatten())
        .envs(
            plugin
                .env
                .iter()
                .flatten()
                .filter_map(|variable| variable.get("name").zip(variable.get("value"))),
        )
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if interactive {
            Stdio::inherit()
        } else {
            Stdio::null()
        })
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| {
            let hint = plugin
                .install_hint
                .as_deref()
                .unwrap_or("Install it, or correct the kubeconfig");
            failed(format!("cannot be started: {error}. {}", hint.trim()))
        })?;
    let output = tokio::time::timeout(PLUGIN_TIME_LIMIT, child.wait_with_output())
        .await
        .map_err(|_| {
            failed(format!(
                "gave no answer in {} s",
                PLUGIN_TIME_LIMIT.as_secs()
            ))
        })?
        .map_err(|error| failed(format!("cannot be read: {error}")))?;
    if !output.status.success() {
        return Err(failed(format!("failed with {}", output.status)));
    }
    parse_plugin_output(&output.stdout, Timestamp::now()).ok_or_else(|| {
        failed("did not print an ExecCredential with a token or a client certificate".into())
    })
}

fn parse_plugin_output(output: &[u8], now: Timestamp) -> Option<Credentials> {
    let reply: Value = serde_json::from_slice(output).ok()?;
    let field = |name: &str| {
        reply["status"][name]
            .as_str()
            .filter(|text| !text.is_empty())
    };
    let identity = field("clientCertificateData").zip(field("clientKeyData"));
    let expires = field("expirationTimestamp").and_then(|text| text.parse::<Timestamp>().ok());
    // Renew a little early, but not on every request when a plugin hands out a nearly spent token.
    let renew_at = expires.and_then(|expires| {
        let lifetime = expires
            .duration_since(now)
            .max(SignedDuration::from_secs(1));
        now.checked_add(lifetime - (lifetime / 5).min(SignedDuration::from_secs(10)))
            .ok()
    });
    let credentials = Credentials {
        token: field("token").map(str::to_owned),
        identity: identity.map(|(certificate, key)| format!("{certificate}\n{key}").into_bytes()),
        renew_at,
    };
    (credentials.token.is_some() || credentials.identity.is_some()).then_some(credentials)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn renews_after(expires: &str) -> i64 {
        let now: Timestamp = "2030-01-01T00:00:00Z".parse().unwrap();
        let output = json!({"status": {"token": "t", "expirationTimestamp": expires}}).to_string();
        let credentials = parse_plugin_output(output.as_bytes(), now).unwrap();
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
    fn output_without_a_credential_is_refused() {
        for output in [
            "",
            "{}",
            r#"{"status": {"token": ""}}"#,
            r#"{"status": {"clientKeyData": "k"}}"#,
        ] {
            assert!(
                parse_plugin_output(output.as_bytes(), Timestamp::UNIX_EPOCH).is_none(),
                "{output}"
            );
        }
    }
}
