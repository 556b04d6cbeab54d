//! Plans, applies, tracks and prunes a release.
