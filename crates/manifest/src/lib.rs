//! Finds and loads manifests and EJSON secrets, with source positions.
