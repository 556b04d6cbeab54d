//! Project tasks: demo, test, soak and bench.

fn main() {}
