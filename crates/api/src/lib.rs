//! The Kubernetes client: retries, discovery, watches and leases.
