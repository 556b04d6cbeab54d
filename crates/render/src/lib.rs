//! Renders ERB templates with bindings and partials.
//!
//! A built-in evaluator runs the Ruby that templates commonly use. A template that needs more goes
//! to the system's `ruby` as a whole. No error shows a binding's value or any rendered text.

mod bindings;
mod builtin;
mod csv;
mod erb;
mod error;
mod json;
mod psych;
mod random;
mod redact;
mod renderer;
mod sources;
mod system;

pub use bindings::{Bindings, BindingsError};
pub use error::RenderError;
pub use renderer::{Engine, Options, Rendered, Renderer};
pub use system::SystemRuby;
