//! Encrypts and decrypts a file's values in place, leaving every other byte as it is.

use zeroize::Zeroizing;

use super::cipher::{Ciphertext, Decrypter, Encrypter};
use super::{Error, PrivateKey, key};
use crate::encoding::BOM;
use crate::yaml::json::{self, Kind};
use crate::yaml::{Document, Extent, Node, sharpen};

/// The file's `_public_key`, in hex.
pub fn public_key(text: &str) -> Result<String, Error> {
    Ok(recipient(&parse(text)?.root)?.0.to_owned())
}

/// Encrypts each value that is still plaintext. A string may hold raw line breaks, so that a
/// certificate can be pasted in.
pub fn encrypt(text: &str) -> Result<String, Error> {
    let text = escape_line_breaks(text);
    let encrypter = Encrypter::new(&recipient(&parse(&text)?.root)?.1)?;
    let encrypted = rewrite(&text, |value, line| match Ciphertext::parse(value, line)? {
        Some(_) => Ok(None),
        None => encrypter
            .encrypt(value, line)
            .map(|value| Some(value.into())),
    });
    encrypted
        .map(|text| text.as_str().to_owned())
        .map_err(first)
}

pub fn decrypt(text: &str, key: &PrivateKey) -> Result<Zeroizing<String>, Error> {
    key.check_belongs_to(&public_key(text)?)?;
    decrypt_values(text, key).map_err(first)
}

/// Takes text that [`parse`] accepted. Every value stays on its line.
pub(super) fn decrypt_values(
    text: &str,
    key: &PrivateKey,
) -> Result<Zeroizing<String>, Vec<Error>> {
    let mut decrypter = Decrypter::new(key);
    rewrite(text, |value, line| decrypter.decrypt(value, line).map(Some))
}

pub(super) fn parse(text: &str) -> Result<Document, Error> {
    let text = text.trim_start_matches(BOM);
    let extent = Extent::whole(text);
    let documents = json::documents(text, &extent, &mut crate::yaml::Budget::default())
        .map_err(|error| Error::Syntax(sharpen(error, text, &extent)))?;
    match <[Document; 1]>::try_from(documents) {
        Ok([document]) if document.root.as_mapping().is_some() => Ok(document),
        _ => Err(Error::NotAnObject),
    }
}

pub(super) fn recipient(root: &Node) -> Result<(&str, crypto_box::PublicKey), Error> {
    let node = root.get("_public_key");
    let parsed = node
        .and_then(Node::as_str)
        .and_then(|text| Some((text, key::parse_public(text)?)));
    parsed.ok_or(Error::PublicKey {
        line: node.unwrap_or(root).line,
    })
}

/// Offers `change` each string value whose nearest key does not start with `_`.
fn rewrite(
    text: &str,
    mut change: impl FnMut(&str, usize) -> Result<Option<Zeroizing<String>>, Error>,
) -> Result<Zeroizing<String>, Vec<Error>> {
    let body = text.trim_start_matches(BOM);
    let mut output = Zeroizing::new(String::with_capacity(text.len()));
    output.push_str(text.strip_suffix(body).unwrap_or_default());
    let mut errors = Vec::new();
    let mut copied = 0;
    let mut exempt = false;
    let mut outer_exemptions = Vec::new();
    for token in json::tokens(body, 1) {
        match token.kind {
            Kind::OpenObject | Kind::OpenArray => outer_exemptions.push(exempt),
            Kind::Close => exempt = outer_exemptions.pop().unwrap_or_default(),
            Kind::Key => exempt = token.string().is_ok_and(|key| key.starts_with('_')),
            Kind::String if !exempt => match token
                .string()
                .map_err(Error::Syntax)
                .and_then(|value| change(&value, token.line))
            {
                Ok(Some(value)) => {
                    output.push_str(body.get(copied..token.range.start).unwrap_or_default());
                    output.push_str(&Zeroizing::new(
                        moorline_json::Value::from(value.as_str()).to_string(),
                    ));
                    copied = token.range.end;
                }
                Ok(None) => {}
                Err(error) => errors.push(error),
            },
            Kind::String | Kind::Literal => {}
        }
    }
    output.push_str(body.get(copied..).unwrap_or_default());
    if errors.is_empty() {
        Ok(output)
    } else {
        Err(errors)
    }
}

/// Leaves the text alone unless that makes it JSON, so that a syntax error keeps its line.
fn escape_line_breaks(text: &str) -> Zeroizing<String> {
    let mut escaped = Zeroizing::new(String::with_capacity(text.len()));
    let mut rest = text;
    while let Some((before, quoted)) = rest
        .find('"')
        .and_then(|start| rest.split_at_checked(start))
        && let Some((string, after)) =
            json::string_length(quoted).and_then(|length| quoted.split_at_checked(length))
    {
        escaped.push_str(before);
        escaped.push_str(&string.replace("\r\n", "\n").replace('\n', "\\n"));
        rest = after;
    }
    escaped.push_str(rest);
    if json::check_syntax(escaped.trim_start_matches(BOM), 1).is_ok() {
        escaped
    } else {
        text.to_owned().into()
    }
}

fn first(errors: Vec<Error>) -> Error {
    errors.into_iter().next().unwrap_or(Error::NotAnObject)
}
