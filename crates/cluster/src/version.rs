//! The version of Kubernetes, or of etcd.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

impl Version {
    /// That of Kubernetes' image of this etcd.
    pub(crate) fn etcd_tag(self) -> String {
        format!("{}.{}.{}-0", self.major, self.minor, self.patch)
    }

    pub(crate) const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self {
            major,
            minor,
            patch,
        }
    }

    /// What follows the three numbers, such as a vendor's mark, is left out.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let numbers = text.trim_start_matches('v').split(['-', '+', '_']).next()?;
        let numbers: Option<Vec<_>> = numbers.split('.').map(|it| it.parse().ok()).collect();
        let [major, minor, patch] = numbers?.try_into().ok()?;
        Some(Self::new(major, minor, patch))
    }

    pub(crate) fn of_image(image: &str) -> Option<Self> {
        Self::parse(tag(image)?)
    }

    /// Negative if this is the older one.
    pub(crate) fn minors_ahead_of(self, other: Self) -> i64 {
        i64::from(self.minor) - i64::from(other.minor)
    }
}

pub(crate) fn tag(image: &str) -> Option<&str> {
    let name = image.split('@').next()?.rsplit('/').next()?;
    name.split_once(':').map(|(_, tag)| tag)
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}.{}.{}", self.major, self.minor, self.patch)
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl TryFrom<String> for Version {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not a version")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_gives_its_version_whatever_is_around_it() {
        let read = |image| Version::of_image(image).map(String::from);
        assert_eq!(
            read("r.test:5000/etcd:3.5.16-0@sha256:1a").unwrap(),
            "v3.5.16"
        );
        assert_eq!(read("kube-apiserver:v1.34.3_own.1").unwrap(), "v1.34.3");
        assert_eq!(
            [read("r.test:5000/etcd"), read("etcd:latest")],
            [None, None]
        );
    }
}
