//! Applies, creates, replaces, patches and deletes.

use http::Method;
use moorline_json::{Value, json};
use moorline_object::FIELD_MANAGER;

use crate::read::object_from;
use crate::request::{JSON, Request, with_query};
use crate::{Address, Client, Error, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Real,
    /// The server checks and admits the write, and stores nothing.
    DryRun,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    Done,
    /// Another object has the name by now, and was left alone.
    NameTaken,
}

/// What becomes of the objects that a deleted one owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Propagation {
    Background,
    /// The owner stays until they are gone.
    Foreground,
}

pub struct Reply {
    pub object: Value,
    /// Such as a deprecated version or a pod security finding.
    pub warnings: Vec<String>,
}

impl Client {
    /// A forced server-side apply.
    pub async fn apply(
        &self,
        at: Address<'_>,
        object: &Value,
        mode: Mode,
        shape: Shape,
    ) -> Result<Reply, Error> {
        let path = write_path(at.path(), FIELD_MANAGER, mode, "true");
        let request = request(
            "apply",
            Method::PATCH,
            path,
            "application/apply-patch+yaml",
            object,
            mode,
        );
        self.write(request, at, shape).await
    }

    /// A conflict whose status says `repeated` may be with this call's own first attempt.
    pub async fn create(
        &self,
        at: Address<'_>,
        object: &Value,
        mode: Mode,
        shape: Shape,
    ) -> Result<Reply, Error> {
        let path = write_path(
            at.resource.collection_path(at.namespace),
            FIELD_MANAGER,
            mode,
            "",
        );
        self.write(
            request("create", Method::POST, path, JSON, object, mode),
            at,
            shape,
        )
        .await
    }

    /// Guarded by the object's `resourceVersion`, if it has one.
    pub async fn replace(
        &self,
        at: Address<'_>,
        object: &Value,
        mode: Mode,
        shape: Shape,
    ) -> Result<Reply, Error> {
        let path = write_path(at.path(), FIELD_MANAGER, mode, "");
        self.write(
            request("replace", Method::PUT, path, JSON, object, mode),
            at,
            shape,
        )
        .await
    }

    pub async fn merge_patch(
        &self,
        at: Address<'_>,
        patch: &Value,
        manager: &str,
        shape: Shape,
    ) -> Result<Reply, Error> {
        self.patch_at(at, "", patch, manager, shape).await
    }

    pub async fn patch_status(&self, at: Address<'_>, patch: &Value) -> Result<Reply, Error> {
        self.patch_at(at, "/status", patch, FIELD_MANAGER, Shape::Metadata)
            .await
    }

    async fn patch_at(
        &self,
        at: Address<'_>,
        subresource: &str,
        patch: &Value,
        manager: &str,
        shape: Shape,
    ) -> Result<Reply, Error> {
        let path = write_path(at.path() + subresource, manager, Mode::Real, "");
        let request = request(
            "patch",
            Method::PATCH,
            path,
            "application/merge-patch+json",
            patch,
            Mode::Real,
        );
        self.write(request, at, shape).await
    }

    /// Deletes the object that has this UID, and in the background what it owns. It is no error if
    /// that object is already gone, even where another has taken its name.
    pub async fn delete(&self, at: Address<'_>, uid: &str) -> Result<Deletion, Error> {
        self.delete_with(at, uid, Propagation::Background).await
    }

    pub async fn delete_with(
        &self,
        at: Address<'_>,
        uid: &str,
        propagation: Propagation,
    ) -> Result<Deletion, Error> {
        match self.delete_if(at, json!({"uid": uid}), propagation).await {
            Err(error) if is_failed_precondition(&error) => Ok(Deletion::NameTaken),
            result => result.map(|()| Deletion::Done),
        }
    }

    pub(crate) async fn delete_if(
        &self,
        at: Address<'_>,
        preconditions: Value,
        propagation: Propagation,
    ) -> Result<(), Error> {
        let options = json!({
            "apiVersion": "v1",
            "kind": "DeleteOptions",
            "propagationPolicy": format!("{propagation:?}"),
            "preconditions": preconditions,
        });
        match self
            .send(&request(
                "delete",
                Method::DELETE,
                at.path(),
                JSON,
                &options,
                Mode::Real,
            ))
            .await
        {
            Err(error) if !error.is_absent() => Err(error),
            _ => Ok(()),
        }
    }

    async fn write(&self, request: Request, at: Address<'_>, shape: Shape) -> Result<Reply, Error> {
        let reply = self
            .send(&Request {
                accept: shape.accept_object(),
                ..request
            })
            .await?;
        let headers = reply.headers().get_all(http::header::WARNING).into_iter();
        let warnings = headers
            .map(|header| self.mask_credentials(&warning_text(header.as_bytes())))
            .collect();
        Ok(Reply {
            object: object_from(reply.body(), at.resource, shape)?,
            warnings,
        })
    }
}

fn is_failed_precondition(error: &Error) -> bool {
    error.is_conflict() && error.to_string().to_lowercase().contains("precondition")
}

fn request(
    verb: &'static str,
    method: Method,
    path: String,
    content_type: &'static str,
    body: &Value,
    mode: Mode,
) -> Request {
    let is_guarded =
        body["preconditions"].is_object() || !body["metadata"]["resourceVersion"].is_null();
    let body = Some((content_type, escape_for_yaml(body.to_string()).into()));
    Request {
        verb,
        method,
        path,
        accept: JSON,
        body,
        dry_run: mode == Mode::DryRun,
        is_guarded,
    }
}

/// The server reads an apply as YAML, which refuses or folds some characters that JSON allows raw.
fn escape_for_yaml(json: String) -> String {
    let needs_escape = |c: char| {
        matches!(
            c,
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
    };
    if !json.contains(needs_escape) {
        return json;
    }
    json.chars()
        .map(|c| {
            if needs_escape(c) {
                format!("\\u{:04x}", u32::from(c))
            } else {
                c.to_string()
            }
        })
        .collect()
}

fn write_path(path: String, manager: &str, mode: Mode, force: &str) -> String {
    let dry_run = if mode == Mode::DryRun { "All" } else { "" };
    with_query(
        path,
        &[
            ("fieldManager", manager),
            ("fieldValidation", "Strict"),
            ("force", force),
            ("dryRun", dry_run),
        ],
    )
}

/// A warning header is `299 - "text"`.
fn warning_text(header: &[u8]) -> String {
    let header = String::from_utf8_lossy(header);
    let quoted = header
        .split_once('"')
        .and_then(|(_, rest)| rest.rsplit_once('"'));
    quoted
        .map_or(&*header, |(text, _)| text)
        .replace("\\\"", "\"")
        .replace("\\\\", "\\")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn characters_that_yaml_would_change_are_escaped_without_changing_the_json() {
        let value = json!({"text": "a\u{85}b\u{7f}c\u{2028}é😀"});
        let escaped = escape_for_yaml(value.to_string());
        assert_eq!(escaped, "{\"text\":\"a\\u0085b\\u007fc\\u2028é😀\"}");
        assert_eq!(serde_json::from_str::<Value>(&escaped).unwrap(), value);
    }

    #[test]
    fn a_warning_header_gives_its_text() {
        assert_eq!(
            warning_text(br#"299 - "would violate \"baseline\"""#),
            r#"would violate "baseline""#
        );
    }
}
