//! Unit names.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A plain name, and so also a harmless file name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct UnitName {
    text: String,
    kind: Kind,
}

/// In the order in which units are started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Mount,
    Socket,
    Service,
    Path,
    Timer,
    /// One that can be healed, and not deployed.
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name:?} is not a plain unit name: {rule}")]
pub struct NameError {
    name: String,
    rule: &'static str,
}

const LONGEST: usize = 255;
/// Leaves room for the digest, in a name that fits a label.
const LONGEST_IN_OBJECT_NAME: usize = 54;

impl Kind {
    /// By the name's ending alone.
    pub fn of(name: &str) -> Option<Self> {
        Some(match name.rsplit_once('.')?.1 {
            "mount" => Self::Mount,
            "socket" => Self::Socket,
            "service" => Self::Service,
            "path" => Self::Path,
            "timer" => Self::Timer,
            "target" | "automount" | "swap" | "slice" | "scope" | "device" => Self::Other,
            _ => return None,
        })
    }

    pub fn is_trigger(self) -> bool {
        matches!(self, Self::Socket | Self::Path | Self::Timer)
    }
}

impl UnitName {
    pub fn parse(text: &str) -> Result<Self, NameError> {
        let broken = |rule| NameError {
            name: text.to_owned(),
            rule,
        };
        let kind =
            Kind::of(text).ok_or_else(|| broken("it must end in a unit type, such as .service"))?;
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b":_.\\-@".contains(&byte);
        if !text.bytes().all(is_allowed) || text.matches('@').count() > 1 {
            return Err(broken(
                "it may hold only ASCII letters, digits, : _ . \\ - and one @",
            ));
        }
        if !text.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_') {
            return Err(broken("it must start with a letter, a digit or _"));
        }
        if text.len() > LONGEST {
            return Err(broken("it is longer than 255 characters"));
        }
        Ok(Self {
            text: text.to_owned(),
            kind,
        })
    }

    /// A name that a HostUnit may have.
    pub fn deployable(text: &str) -> Result<Self, NameError> {
        let name = Self::parse(text)?;
        if name.kind == Kind::Other {
            return Err(NameError {
                name: name.text,
                rule: "it must end in .service, .timer, .socket, .path or .mount",
            });
        }
        Ok(name)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn is_template(&self) -> bool {
        self.instance() == Some("")
    }

    /// For an instance, its template.
    pub fn template(&self) -> Option<Self> {
        self.instance().filter(|instance| !instance.is_empty())?;
        let suffix = self.text.get(self.stem().len()..)?;
        Some(Self {
            text: format!("{}@{suffix}", self.prefix()),
            kind: self.kind,
        })
    }

    /// Fills in the specifiers that depend on the name alone.
    pub fn expand(&self, text: &str) -> String {
        let expand = |piece: &str| {
            piece
                .replace("%n", &self.text)
                .replace("%N", self.stem())
                .replace("%p", self.prefix())
                .replace("%i", self.instance().unwrap_or_default())
        };
        text.split("%%").map(expand).collect::<Vec<_>>().join("%")
    }

    /// The name of its HostUnit. The digest keeps apart names that are spelt alike there.
    pub(crate) fn object_name(&self) -> String {
        let words = self
            .text
            .split(|character: char| !character.is_ascii_alphanumeric());
        let mut readable = words
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join("-")
            .to_ascii_lowercase();
        readable.truncate(LONGEST_IN_OBJECT_NAME);
        format!(
            "{}-{:.8}",
            readable.trim_end_matches('-'),
            crate::digest(&self.text)
        )
    }

    fn stem(&self) -> &str {
        self.text.rsplit_once('.').map_or("", |(stem, _)| stem)
    }

    pub(crate) fn prefix(&self) -> &str {
        self.stem().split('@').next().unwrap_or_default()
    }

    fn instance(&self) -> Option<&str> {
        Some(self.stem().split_once('@')?.1)
    }
}

impl TryFrom<String> for UnitName {
    type Error = NameError;

    fn try_from(text: String) -> Result<Self, NameError> {
        Self::parse(&text)
    }
}

impl From<UnitName> for String {
    fn from(name: UnitName) -> Self {
        name.text
    }
}

impl fmt::Display for UnitName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_names_pass() {
        let long = format!("{}.service", "a".repeat(250));
        for name in [
            "",
            ".service",
            "../a.service",
            "/a.service",
            "a/b.service",
            "a b.service",
            "a.service\n",
            "-.mount",
            "@a.service",
            "a@b@c.service",
            "a.conf",
            "a.service.d",
            "a.target",
            "é.service",
            &long,
        ] {
            assert!(UnitName::deployable(name).is_err(), "{name:?}");
        }
        assert!(UnitName::deployable("var-lib-a\\x2db.mount").is_ok());
    }

    #[test]
    fn an_instance_knows_its_template() {
        let name = UnitName::parse("web@a.b.timer").unwrap();
        assert_eq!(name.template().unwrap().as_str(), "web@.timer");
        assert!(name.template().unwrap().is_template() && !name.is_template());
        assert_eq!(name.expand("%p %i %N %%i"), "web a.b web@a.b %i");
    }

    #[test]
    fn object_names_are_stable_and_distinct() {
        let object = |name| UnitName::parse(name).unwrap().object_name();
        assert_eq!(object("Web@1.service"), "web-1-service-d25bff94");
        assert_ne!(object("web@1.service"), object("web-1.service"));
    }
}
