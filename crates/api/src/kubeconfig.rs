//! Finds the cluster and the user that a context names, by kubectl's rules.

mod context;
mod file;
mod user_entry;

use std::path::{Path, PathBuf};

use kube::Config;

pub(crate) use self::context::anonymous;
use self::file::Kubeconfig;
pub(crate) use self::file::parse;
pub(crate) use self::user_entry::UserEntry;

/// A context, resolved. It holds credentials, so it has no `Debug`.
pub struct Connection {
    pub context: String,
    pub(crate) config: Config,
    pub(crate) user_entry: Option<UserEntry>,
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
            Some(context) if kubeconfig.contexts().any(|known| known == context) => {
                Self::for_context(&kubeconfig, context)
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

    /// The current context of this file alone.
    pub fn from_file(path: &Path) -> Result<Self, ConfigError> {
        let kubeconfig = merge(Kubeconfig::default(), path)?;
        match kubeconfig.current_context.clone() {
            Some(context) => Self::for_context(&kubeconfig, context),
            None => Err(ConfigError::NoContext {
                known: describe_contexts(&kubeconfig, &[path.to_owned()]),
            }),
        }
    }

    /// The current context of a kubeconfig that is kept in no file.
    pub fn from_document(document: moorline_json::Value) -> Result<Self, ConfigError> {
        let mut kubeconfig = Kubeconfig::default();
        // A document of another shape has no context, which the error then says.
        let _ = kubeconfig.add(document, Path::new(""));
        let context = kubeconfig.current_context.clone().unwrap_or_default();
        Self::for_context(&kubeconfig, context)
    }

    /// The namespace that the context, or the pod's service account, prefers.
    pub fn namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// The context, unless the credentials are those of the pod that this runs in.
    pub fn named_context(&self) -> Option<&str> {
        Some(self.context.as_str()).filter(|name| *name != IN_CLUSTER || self.user_entry.is_some())
    }

    /// The server's host and port.
    pub fn server(&self) -> String {
        let authority = self.config.cluster_url.authority();
        authority.map(ToString::to_string).unwrap_or_default()
    }

    fn in_cluster() -> Result<Self, ConfigError> {
        let context = IN_CLUSTER.to_owned();
        match Config::incluster() {
            Ok(config) => Ok(Self {
                context,
                config,
                user_entry: None,
            }),
            Err(error) => Err(ConfigError::BadContext {
                context,
                cause: error.to_string(),
            }),
        }
    }

    fn for_context(kubeconfig: &Kubeconfig, context: String) -> Result<Self, ConfigError> {
        match context::resolve(kubeconfig, &context) {
            Ok(config) => Ok(Self {
                user_entry: UserEntry::of(kubeconfig, &context),
                context,
                config,
            }),
            Err(cause) => Err(ConfigError::BadContext { context, cause }),
        }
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

fn merge(mut merged: Kubeconfig, path: &Path) -> Result<Kubeconfig, ConfigError> {
    let unusable = |cause| ConfigError::Unusable {
        path: path.to_owned(),
        cause,
    };
    merged.add_file(path).map_err(unusable)?;
    Ok(merged)
}

fn describe_contexts(kubeconfig: &Kubeconfig, paths: &[PathBuf]) -> String {
    const SHOWN: usize = 10;
    let names: Vec<&str> = kubeconfig.contexts().take(SHOWN).collect();
    if names.is_empty() {
        let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        return format!(
            "none was found in {}. Set KUBECONFIG to your kubeconfig file",
            paths.join(", ")
        );
    }
    let more = if kubeconfig.contexts().count() > SHOWN {
        ", ..."
    } else {
        ""
    };
    format!("name one of {}{more}", names.join(", "))
}
