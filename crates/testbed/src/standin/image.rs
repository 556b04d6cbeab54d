//! What pulling an image comes to, by its name, in the words of a kubelet with containerd.

use crate::programs::digest;

pub(super) struct Image<'a> {
    written: &'a str,
    repository: &'a str,
    tag: &'a str,
}

impl<'a> Image<'a> {
    pub(super) fn parse(written: &'a str) -> Self {
        let named = written.split_once('@').map_or(written, |(named, _)| named);
        let tagged = named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        let (repository, tag) = tagged.unwrap_or((named, "latest"));
        Self {
            written,
            repository,
            tag,
        }
    }

    /// Whether this is the test bed's own program, which does nothing that it is not told to.
    pub(super) fn is_scripted(&self) -> bool {
        self.repository.starts_with("registry.test/")
    }

    /// The name as the container runtime reports it.
    pub(super) fn reference(&self) -> String {
        let (host, path) = self.location();
        format!("{host}/{path}:{}", self.tag)
    }

    pub(super) fn id(&self) -> String {
        let (host, path) = self.location();
        format!("{host}/{path}@sha256:{}", digest(self.written))
    }

    /// The message of an `InvalidImageName`.
    pub(super) fn name_error(&self) -> Option<String> {
        let (written, (_, path)) = (self.written, self.location());
        let is_word = |text: &str, extra| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c) || c == extra)
        };
        let cause = if !is_word(&path, '/') || !is_word(self.tag, '-') {
            "invalid reference format".to_owned()
        } else if path.chars().any(|c| c.is_ascii_uppercase()) {
            format!("invalid reference format: repository name ({path}) must be lowercase")
        } else {
            return None;
        };
        Some(format!(
            "Failed to apply default image tag \"{written}\": couldn't parse image name \"{written}\": {cause}"
        ))
    }

    /// The message of an `ErrImagePull`, after `failures` earlier ones.
    pub(super) fn pull_error(&self, failures: u32) -> Option<String> {
        let (reference, (host, path)) = (self.reference(), self.location());
        let status = |status| {
            format!(
                "unexpected status from HEAD request to https://{host}/v2/{path}/manifests/{}: {status}",
                self.tag
            )
        };
        let (code, cause) = match path.rsplit('/').next()? {
            "missing" => (
                "rpc error: code = NotFound desc = ",
                format!("{reference}: not found"),
            ),
            "private" => ("", status("403 Forbidden")),
            "unavailable" => ("", status("503 Service Unavailable")),
            "flaky" if failures == 0 => ("", status("503 Service Unavailable")),
            _ => return None,
        };
        Some(format!(
            "{code}failed to pull and unpack image \"{reference}\": failed to resolve reference \"{reference}\": {cause}"
        ))
    }

    fn location(&self) -> (&str, String) {
        match self.repository.split_once('/') {
            Some((host, path)) if host.contains(['.', ':']) || host == "localhost" => {
                (host, path.to_owned())
            }
            Some(_) => ("docker.io", self.repository.to_owned()),
            None => ("docker.io", format!("library/{}", self.repository)),
        }
    }
}
