//! Finds the cluster and the user that a context names, by kubectl's rules.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use kube::Config;
use kube::config::{Kubeconfig, KubeconfigError};

/// A context, resolved. It holds credentials, so it has no `Debug`.
pub struct Connection {
    pub context: String,
    pub(crate) config: Config,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("Kubeconfig not found at {0}")]
    Missing(PathBuf),
    #[error("Kubeconfig file name(s) not set in $KUBECONFIG")]
    EmptyList,
    #[error("Kubeconfig {path} cannot be used: {cause}")]
    Unusable { path: PathBuf, cause: String },
    #[error("Context {context} missing from your kubeconfig file(s); {known}")]
    UnknownContext { context: String, known: String },
    #[error("No context was given and the kubeconfig has no current one; {known}")]
    NoContext { known: String },
    #[error("Context {context} cannot be used: {cause}")]
    BadContext { context: String, cause: String },
}

const IN_CLUSTER: &str = "in-cluster";

impl Connection {
    /// `strict` selects krane's rules: `;` separates files too, and each must exist.
    pub fn resolve(context: Option<&str>, strict: bool) -> Result<Self, ConfigError> {
        let paths = kubeconfig_paths(strict)?;
        let mut kubeconfig = Kubeconfig::default();
        for path in &paths {
            if path.exists() {
                kubeconfig = merge(kubeconfig, path)?;
            } else if strict {
                return Err(ConfigError::Missing(path.clone()));
            }
        }
        match context
            .map(str::to_owned)
            .or_else(|| kubeconfig.current_context.clone())
        {
            Some(context)
                if kubeconfig
                    .contexts
                    .iter()
                    .any(|known| known.name == context) =>
            {
                Self::for_context(kubeconfig, context)
            }
            Some(context) => Err(ConfigError::UnknownContext {
                context,
                known: describe_contexts(&kubeconfig, &paths),
            }),
            None if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() => Self::in_cluster(),
            None => Err(ConfigError::NoContext {
                known: describe_contexts(&kubeconfig, &paths),
            }),
        }
    }

    /// The server's host and port, without any credentials that its URL holds.
    pub fn server(&self) -> String {
        let authority = self
            .config
            .cluster_url
            .authority()
            .map_or("", |authority| authority.as_str());
        authority.rsplit('@').next().unwrap_or_default().to_owned()
    }

    fn in_cluster() -> Result<Self, ConfigError> {
        let context = IN_CLUSTER.to_owned();
        match Config::incluster() {
            Ok(config) => Ok(Self { context, config }),
            Err(error) => Err(ConfigError::BadContext {
                context,
                cause: error.to_string(),
            }),
        }
    }

    fn for_context(mut kubeconfig: Kubeconfig, context: String) -> Result<Self, ConfigError> {
        let bad = |cause: String| ConfigError::BadContext {
            context: context.clone(),
            cause,
        };
        let named = kubeconfig
            .contexts
            .iter()
            .find(|known| known.name == context);
        let cluster_name = named
            .and_then(|named| named.context.as_ref())
            .map(|context| &context.cluster);
        let cluster = kubeconfig
            .clusters
            .iter()
            .find(|cluster| Some(&cluster.name) == cluster_name);
        let own_proxy = cluster.and_then(|named| named.cluster.as_ref()?.proxy_url.clone());

        kubeconfig.current_context = Some(context.clone());
        let mut config = Config::try_from(kubeconfig).map_err(|error| bad(describe(&error)))?;
        // As in kubectl, the cluster's own proxy is always used, and the environment's never for
        // this machine.
        if let Some(proxy) = own_proxy {
            config.proxy_url = Some(
                proxy
                    .parse()
                    .map_err(|_| bad("its proxy-url is not a URL".into()))?,
            );
        } else if config.cluster_url.host().is_some_and(is_loopback) {
            config.proxy_url = None;
        }
        // Credentials are never sent in the clear.
        if config.cluster_url.scheme_str() == Some("http") {
            config.auth_info = kube::config::AuthInfo::default();
        }
        Ok(Self { context, config })
    }
}

fn kubeconfig_paths(strict: bool) -> Result<Vec<PathBuf>, ConfigError> {
    let default = || {
        std::env::home_dir()
            .map(|home| home.join(".kube/config"))
            .into_iter()
            .collect()
    };
    let Some(list) = std::env::var_os("KUBECONFIG") else {
        return Ok(default());
    };
    let paths: Vec<PathBuf> = if strict {
        list.to_string_lossy()
            .split([':', ';'])
            .map(|path| path.trim().into())
            .collect()
    } else {
        std::env::split_paths(&list).collect()
    };
    let paths: Vec<PathBuf> = paths
        .into_iter()
        .filter(|path| !path.as_os_str().is_empty())
        .collect();
    match (paths.is_empty(), strict) {
        (false, _) => Ok(paths),
        (true, true) => Err(ConfigError::EmptyList),
        (true, false) => Ok(default()),
    }
}

fn merge(merged: Kubeconfig, path: &Path) -> Result<Kubeconfig, ConfigError> {
    let unusable = |error| ConfigError::Unusable {
        path: path.to_owned(),
        cause: describe(&error),
    };
    let mut next = Kubeconfig::read_from(path).map_err(unusable)?;
    tidy(&mut next);
    merged.merge(next).map_err(unusable)
}

/// kubectl reads an empty string as unset, and a server without a scheme as HTTPS.
fn tidy(kubeconfig: &mut Kubeconfig) {
    let unset_if_empty =
        |field: &mut Option<String>| *field = field.take().filter(|text| !text.is_empty());
    unset_if_empty(&mut kubeconfig.current_context);
    (kubeconfig.kind, kubeconfig.api_version) = (None, None);
    for cluster in kubeconfig
        .clusters
        .iter_mut()
        .filter_map(|named| named.cluster.as_mut())
    {
        unset_if_empty(&mut cluster.certificate_authority_data);
        unset_if_empty(&mut cluster.proxy_url);
        unset_if_empty(&mut cluster.tls_server_name);
        // An empty relative path has already been joined to the file's folder.
        cluster
            .certificate_authority
            .take_if(|path| Path::new(path).is_dir());
        if let Some(server) = cluster
            .server
            .as_mut()
            .filter(|server| !server.contains("://"))
        {
            server.insert_str(0, "https://");
        }
    }
    for user in kubeconfig
        .auth_infos
        .iter_mut()
        .filter_map(|named| named.auth_info.as_mut())
    {
        for field in [
            &mut user.username,
            &mut user.client_certificate_data,
            &mut user.impersonate,
        ] {
            unset_if_empty(field);
        }
        for path in [
            &mut user.token_file,
            &mut user.client_certificate,
            &mut user.client_key,
        ] {
            path.take_if(|path| Path::new(path).is_dir());
        }
        for secret in [
            &mut user.token,
            &mut user.password,
            &mut user.client_key_data,
        ] {
            secret.take_if(|secret| secrecy::ExposeSecret::expose_secret(secret).is_empty());
        }
    }
}

/// The parser's own message quotes the lines round the fault, which may hold a key.
fn describe(error: &KubeconfigError) -> String {
    match error {
        KubeconfigError::Parse(error) => match error.location() {
            Some(at) => format!(
                "line {}, column {} is not valid in a kubeconfig",
                at.line(),
                at.column()
            ),
            None => "it is not a valid kubeconfig".to_owned(),
        },
        KubeconfigError::LoadClusterOfContext(name) => format!("its cluster {name} is not defined"),
        other => other.to_string(),
    }
}

fn describe_contexts(kubeconfig: &Kubeconfig, paths: &[PathBuf]) -> String {
    const SHOWN: usize = 10;
    let names: Vec<&str> = kubeconfig
        .contexts
        .iter()
        .take(SHOWN)
        .map(|known| known.name.as_str())
        .collect();
    if names.is_empty() {
        let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        return format!(
            "none was found in {}. Set KUBECONFIG to your kubeconfig file",
            paths.join(", ")
        );
    }
    let more = if kubeconfig.contexts.len() > SHOWN {
        ", ..."
    } else {
        ""
    };
    format!("name one of {}{more}", names.join(", "))
}

fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host
            .trim_matches(['[', ']'])
            .parse()
            .is_ok_and(|ip: IpAddr| ip.is_loopback())
}
