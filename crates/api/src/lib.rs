//! The Kubernetes client: credentials, retries, discovery, watches and leases.
//!
//! Objects travel as raw JSON, since typed structs would drop a misspelt field before the server
//! could refuse it.

mod client;
mod credentials;
mod discovery;
mod error;
mod gate;
mod kubeconfig;
mod lease;
mod lines;
mod link;
mod logs;
mod read;
mod request;
mod retry;
mod subresource;
mod tls;
mod transport;
mod watch;
mod write;

pub use client::{Attempt, Client};
pub use discovery::Survey;
pub use error::{Error, Refusal, Status};
pub use kubeconfig::{ConfigError, Connection};
pub use lease::{Acquisition, Lock};
pub use logs::LogRequest;
pub use moorline_object::{Address, FIELD_MANAGER, Resource, Shape};
pub use read::{Freshness, Listing, Scope};
pub use retry::doubling;
pub use watch::Change;
pub use write::{Deletion, Mode, Propagation, Reply};
