//! `URI.parse`, for the plain URLs of web services and databases.

use std::fmt::Write;
use std::rc::Rc;
use std::sync::LazyLock;

use regex::Regex;

use crate::builtin::budget;
use crate::builtin::halt::{OrUnsupported, Outcome};
use crate::builtin::value::Value;

/// The groups are named for Ruby's methods.
static PLAIN_URL: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(concat!(
        r"(?-u)\A(?<scheme>[a-z][a-z0-9+]*)://",
        r"(?:(?<user>(?:[\w.~!$&*+=-]|%[[:xdigit:]]{2})*)(?::(?<password>(?:[\w.~!$&*+=-]|%[[:xdigit:]]{2})+))?@)?",
        r"(?<host>[\w.-]+)(?::(?<port>[1-9]\d{0,4}))?",
        r"(?<path>(?:/(?:[\w.~:@+=,-]|%[[:xdigit:]]{2})*)*)",
        r"(?:\?(?<query>(?:[\w.~:@+=,&/-]|%[[:xdigit:]]{2})+))?\z",
    ))
    .ok()
});

pub(in crate::builtin) struct Uri {
    text: String,
}

impl Uri {
    pub(super) fn parse(text: &str) -> Outcome {
        budget::allocated(text.len());
        let uri = Uri {
            text: text.to_owned(),
        };
        // Ruby has classes with rules of their own for these schemes.
        let is_plain = |scheme: &&str| {
            text.len() < 10_000
                && !matches!(
                    *scheme,
                    "ftp" | "file" | "ldap" | "ldaps" | "mailto" | "ws" | "wss"
                )
        };
        uri.part("scheme")
            .filter(is_plain)
            .or_unsupported("parsing this kind of URI")?;
        Ok(Value::Uri(Rc::new(uri)))
    }

    pub(super) fn method(&self, name: &str, arguments: &[Value]) -> Option<Value> {
        Some(match (name, arguments) {
            ("scheme" | "user" | "password" | "host" | "path" | "query", []) => self
                .part(name)
                .map(|part| Value::frozen_str(Rc::new(part.to_owned())))
                .into(),
            ("hostname", []) => return self.method("host", arguments),
            ("port", []) => self
                .part("port")
                .or(self.default_port())
                .and_then(|port| port.parse().ok())
                .map(Value::Int)
                .into(),
            _ => return None,
        })
    }

    pub(in crate::builtin) fn to_s(&self) -> Outcome<String> {
        let drops_port = self.part("port").is_some() && self.part("port") == self.default_port();
        (!drops_port && self.part("user") != Some(""))
            .then(|| self.text.clone())
            .or_unsupported("printing a URI that Ruby would rewrite")
    }

    fn default_port(&self) -> Option<&str> {
        match self.part("scheme")? {
            "http" => Some("80"),
            "https" => Some("443"),
            _ => None,
        }
    }

    fn part(&self, name: &str) -> Option<&str> {
        Some(
            PLAIN_URL
                .as_ref()?
                .captures(&self.text)?
                .name(name)?
                .as_str(),
        )
    }
}

pub(super) fn encode_component(text: &str) -> String {
    let mut out = String::new();
    for byte in text.bytes() {
        match byte {
            b' ' => out.push('+'),
            _ if byte.is_ascii_alphanumeric() || b"*-._".contains(&byte) => {
                out.push(char::from(byte))
            }
            _ => _ = write!(out, "%{byte:02X}"),
        }
    }
    out
}
