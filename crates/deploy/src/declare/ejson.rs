//! Turns `secrets.ejson` files into Secrets, with the private key that the namespace holds.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use moorline_json::Value;
use moorline_manifest::Document;
use moorline_manifest::ejson::{PrivateKey, SecretsFile};
use moorline_object::{Resource, Shape};
use moorline_plan::set::{KEYS_SECRET, problem_fault};
use moorline_plan::{Fault, FaultClass};

use crate::site::Site;

pub(crate) async fn decrypt(site: &Site, files: &[SecretsFile]) -> (Vec<Document>, Vec<Fault>) {
    let (mut secrets, mut faults) = (Vec::new(), Vec::new());
    if files.is_empty() {
        return (secrets, faults);
    }
    let keys = site
        .client
        .get(
            Resource::builtin("Secret").at(site.home(), KEYS_SECRET),
            Shape::Lean,
        )
        .await;
    for file in files {
        let key = match &keys {
            // The loader has warned of it.
            _ if file.is_empty() => continue,
            Ok(Some(keys)) => private_key(keys, file.public_key()),
            Ok(None) => Err(format!(
                "Secret {KEYS_SECRET} not found in namespace {}",
                site.home()
            )),
            Err(error) => Err(format!("Could not read Secret {KEYS_SECRET}: {error}")),
        };
        match key.map(|key| file.secrets(&key, &site.release.selector)) {
            Ok(Ok(documents)) => secrets.extend(documents),
            Ok(Err(problems)) => faults.extend(
                problems
                    .into_iter()
                    .map(|problem| problem_fault(FaultClass::Ejson, problem)),
            ),
            Err(message) => {
                let advice = format!(
                    "Secret {KEYS_SECRET} must hold the private key, in an entry named {}.",
                    file.public_key()
                );
                faults.push(Fault {
                    source: Some(file.source().clone()),
                    ..Fault::new(FaultClass::Ejson, message).advise(advice)
                });
            }
        }
    }
    (secrets, faults)
}

fn private_key(keys: &Value, public_key: &str) -> Result<PrivateKey, String> {
    let encoded = keys["data"][public_key].as_str();
    let encoded = encoded
        .ok_or_else(|| format!("Private key for {public_key} not found in {KEYS_SECRET} secret"))?;
    let text = BASE64_STANDARD.decode(encoded).unwrap_or_default();
    PrivateKey::parse(String::from_utf8_lossy(&text).trim()).map_err(|error| {
        format!("The entry for {public_key} in {KEYS_SECRET} cannot be used: {error}")
    })
}
