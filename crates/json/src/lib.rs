//! A JSON tree that is used like `serde_json`'s, which still parses and prints it.
//!
//! Kubernetes objects are mostly small maps of short strings. `serde_json` gives each map 632 bytes and each
//! string an allocation, which was most of a deploy's memory and much of its time.

mod convert;
mod parse;
mod value;

pub use compact_str::CompactString as Text;
pub use convert::{from_value, to_value};
pub use parse::{Except, parse};
pub use serde_json::Number;
pub use value::{Index, Map, Value};

#[doc(hidden)]
pub use serde_json as foreign;

/// With the syntax of `serde_json::json!`. It copies what it is given twice, so it is for small trees.
#[macro_export]
macro_rules! json {
    ($($json:tt)+) => {
        $crate::Value::from($crate::foreign::json!($($json)+))
    };
}
