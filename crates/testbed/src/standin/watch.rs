//! Lists a collection and follows its changes, for ever.

use std::io::BufRead;
use std::time::Duration;

use anyhow::{Result, ensure};
use http_body_util::BodyExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::spec::Metadata;
use crate::client::{Client, JSON};

pub(super) enum Change<T> {
    Listed(Vec<T>),
    Written(T),
    Deleted(T),
}

#[derive(Deserialize)]
struct List<T> {
    metadata: Metadata,
    items: Vec<T>,
}

#[derive(Deserialize)]
struct Event<T> {
    #[serde(rename = "type")]
    kind: String,
    object: T,
}

/// `collection` ends in `?` or `&`.
pub(super) async fn follow<T: DeserializeOwned>(
    client: &Client,
    collection: &str,
    mut handle: impl FnMut(Change<T>),
) {
    loop {
        // Whatever ended the watch, a new list makes up for it.
        let _ = list_and_watch(client, collection, &mut handle).await;
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

async fn list_and_watch<T: DeserializeOwned>(
    client: &Client,
    collection: &str,
    handle: &mut impl FnMut(Change<T>),
) -> Result<()> {
    let list: List<T> = serde_json::from_slice(&client.get(collection).await?.body)?;
    let version = list.metadata.resource_version;
    handle(Change::Listed(list.items));
    let path = format!("{collection}watch=true&resourceVersion={version}");
    let response = client.open("GET", &path, JSON, &Value::Null).await?;
    ensure!(response.status().is_success(), "the watch was refused");
    let mut body = response.into_body();
    let mut line = Vec::new();
    while let Some(frame) = body.frame().await {
        let data = frame?.into_data().unwrap_or_default();
        let mut rest = &data[..];
        while rest.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            let event: Event<T> = serde_json::from_slice(&line)?;
            line.clear();
            match event.kind.as_str() {
                "ADDED" | "MODIFIED" => handle(Change::Written(event.object)),
                "DELETED" => handle(Change::Deleted(event.object)),
                _ => return Ok(()),
            }
        }
    }
    Ok(())
}
