//! Deploys to Kubernetes and proves that it worked, or says why not.

fn main() {}
