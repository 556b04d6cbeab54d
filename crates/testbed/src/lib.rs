//! Throwaway Kubernetes control planes and nodes for tests.
