//! Renders ERB templates with bindings and partials.
