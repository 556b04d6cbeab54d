//! Judges observed Kubernetes objects, without I/O.
