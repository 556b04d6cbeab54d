//! The file of a backup: a tar archive with a snapshot of etcd, the cluster's keys and its settings.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

use moorline_json::Value;
use serde::{Deserialize, Serialize};

use crate::hashing::Hashing;
use crate::names::SNAPSHOT;
use crate::record::Record;
use crate::secret::Secret;
use crate::stored::{self, Stored};
use crate::world::{Authority, Cluster};
use crate::{certificates, snapshot};

/// Under the folder of certificates. kubeadm makes all else from these.
pub(crate) const KEYS: [&str; 8] = [
    "ca.crt",
    "ca.key",
    "sa.key",
    "sa.pub",
    "front-proxy-ca.crt",
    "front-proxy-ca.key",
    "etcd/ca.crt",
    "etcd/ca.key",
];
const DESCRIPTION: &str = "backup.json";
const ENCRYPTION: &str = "pki/encryption.json";
/// Of any file but the snapshot.
const LARGEST_FILE: u64 = 16 << 20;

pub(crate) struct Backup {
    pub contents: Contents,
    /// It has no name, and so goes with us.
    pub snapshot: File,
    pub digest: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Contents {
    /// In RFC 3339.
    pub taken: String,
    pub record: Record,
    /// Only its CA, its endpoint and kubeadm's documents.
    pub cluster: Cluster,
    pub keys: Vec<(String, Secret)>,
    pub encryption: Option<Secret>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Description {
    taken: String,
    /// As the cluster stores it, with a format of its own.
    record: String,
    endpoint: String,
    cluster_configuration: Value,
    kubelet_configuration: Value,
    proxy_configuration: Value,
    /// Of the keys, since tar checks only its headers.
    digest: String,
}

impl Stored for Description {}

pub(crate) fn write(contents: &Contents, snapshot: &mut File, sink: impl Write) -> io::Result<()> {
    let description = stored::render(&Description {
        taken: contents.taken.clone(),
        record: stored::render(&contents.record),
        endpoint: contents.cluster.endpoint.clone(),
        cluster_configuration: contents.cluster.configuration.clone(),
        kubelet_configuration: contents.cluster.kubelet.clone(),
        proxy_configuration: contents.cluster.proxy.clone(),
        digest: contents.digest_of_keys(),
    });
    let mut archive = tar::Builder::new(sink);
    let mut add = |name: &str, size: u64, content: &mut dyn Read| {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o600);
        header.set_size(size);
        archive.append_data(&mut header, name, content)
    };
    let keys = contents
        .keys
        .iter()
        .map(|(name, key)| (format!("pki/{name}"), key.expose()));
    let encryption = contents
        .encryption
        .iter()
        .map(|file| (ENCRYPTION.to_owned(), file.expose()));
    for (name, text) in [(DESCRIPTION.to_owned(), description.as_str())]
        .into_iter()
        .chain(keys)
        .chain(encryption)
    {
        add(&name, text.len() as u64, &mut text.as_bytes())?;
    }
    snapshot.rewind()?;
    add(SNAPSHOT, snapshot.metadata()?.len(), snapshot)?;
    archive.into_inner()?.flush()
}

/// Reads and checks all of it. An error continues a sentence about the file.
pub(crate) fn read(source: impl Read) -> Result<Backup, String> {
    let (mut texts, mut snapshot, digest) =
        unpack(source).map_err(|error| match error.raw_os_error() {
            Some(_) => format!("cannot be read: {error}"),
            // tar's own words quote the file.
            None => "is not a backup, or is damaged".to_owned(),
        })?;
    let mut take = |name: &str| {
        texts
            .remove(name)
            .ok_or_else(|| format!("is not a whole backup: it has no {name}"))
    };
    let description: Description =
        stored::parse(&take(DESCRIPTION)?).map_err(|fault| fault.to_string())?;
    let keys = KEYS.iter().map(|name| {
        Ok((
            (*name).to_owned(),
            Secret::new(take(&format!("pki/{name}"))?),
        ))
    });
    let keys = keys.collect::<Result<Vec<_>, String>>()?;
    let pem = keys[0].1.expose().to_owned();
    let contents = Contents {
        taken: description.taken,
        record: Record::parse(&description.record).map_err(|fault| fault.to_string())?,
        cluster: Cluster {
            authority: Authority {
                digest: certificates::digest(pem.as_bytes()),
                pem,
            },
            endpoint: description.endpoint,
            configuration: description.cluster_configuration,
            kubelet: description.kubelet_configuration,
            proxy: description.proxy_configuration,
            ..Cluster::default()
        },
        keys,
        encryption: take(ENCRYPTION).ok().map(Secret::new),
    };
    if contents.digest_of_keys() != description.digest {
        return Err("is damaged: its keys do not match their checksum".to_owned());
    }
    snapshot::check(&mut snapshot).map_err(|error| format!("is damaged: {error}"))?;
    Ok(Backup {
        contents,
        snapshot,
        digest,
    })
}

/// Whether this is how a backup starts.
pub(crate) fn is_plain(start: &[u8]) -> bool {
    start.starts_with(format!("{DESCRIPTION}\0").as_bytes())
}

type Texts = std::collections::BTreeMap<String, String>;

fn unpack(source: impl Read) -> io::Result<(Texts, File, String)> {
    let (mut texts, file) = (Texts::new(), tempfile::tempfile()?);
    let mut snapshot = Hashing::new(&file);
    for entry in tar::Archive::new(source).entries()? {
        let mut entry = entry?;
        let name = entry
            .path()?
            .to_string_lossy()
            .trim_start_matches("./")
            .to_owned();
        let is_key = name
            .strip_prefix("pki/")
            .is_some_and(|name| KEYS.contains(&name));
        if name == SNAPSHOT {
            io::copy(&mut entry, &mut snapshot)?;
        } else if is_key || [DESCRIPTION, ENCRYPTION].contains(&name.as_str()) {
            texts.insert(name, io::read_to_string(entry.take(LARGEST_FILE))?);
        }
    }
    let digest = snapshot.digest();
    Ok((texts, file, digest))
}

impl Contents {
    fn digest_of_keys(&self) -> String {
        let keys = self.keys.iter().map(|(_, key)| key).chain(&self.encryption);
        crate::digest(String::from_iter(keys.map(Secret::expose)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its keys are only their names, so the sample holds no secret.
    fn sample(description: &str) -> Vec<u8> {
        let mut archive = tar::Builder::new(Vec::new());
        let keys = KEYS.map(|name| (format!("pki/{name}"), name.as_bytes().to_vec()));
        let others = [
            (ENCRYPTION.to_owned(), b"sealed".to_vec()),
            (SNAPSHOT.to_owned(), snapshot::sample()),
        ];
        for (name, content) in [(DESCRIPTION.to_owned(), description.into())]
            .into_iter()
            .chain(keys)
            .chain(others)
        {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            archive
                .append_data(&mut header, name, &content[..])
                .unwrap();
        }
        archive.into_inner().unwrap()
    }

    const FORMAT_1: &str = include_str!("../samples/backup-v1.json");

    #[test]
    fn a_backup_of_format_1_is_read_whole_and_written_alike() {
        let mut backup = read(&sample(FORMAT_1)[..]).unwrap();
        let mut again = Vec::new();
        write(&backup.contents, &mut backup.snapshot, &mut again).unwrap();
        assert!(is_plain(&again));
        for Backup {
            contents, digest, ..
        } in [backup, read(&again[..]).unwrap()]
        {
            assert_eq!(
                (&*contents.taken, &*contents.record.name),
                ("2030-01-02T03:04:05Z", "lab")
            );
            assert_eq!(contents.cluster.version().unwrap().to_string(), "v1.34.3");
            assert_eq!(
                [
                    &contents.cluster.kubelet["maxPods"],
                    &contents.cluster.proxy["oomScoreAdj"]
                ],
                [&Value::from(50), &Value::from(0)]
            );
            assert_eq!(
                (contents.encryption.unwrap().expose(), digest),
                ("sealed", crate::digest(snapshot::sample()))
            );
        }
    }

    #[test]
    fn a_backup_that_is_cut_short_or_damaged_is_refused() {
        let whole = sample(FORMAT_1);
        let place = |text: &[u8]| {
            whole
                .windows(text.len())
                .rposition(|found| found == text)
                .unwrap()
        };
        for end in (0..place(b"onetwo") + 38).step_by(97) {
            assert!(read(&whole[..end]).is_err(), "{end}");
        }
        for text in [&b"onetwo"[..], b"sealed", b"sa.key"] {
            let mut damaged = whole.clone();
            damaged[place(text)] ^= 1;
            assert!(read(&damaged[..]).err().unwrap().contains("damaged"));
        }
        let newer = sample(&FORMAT_1.replace("\"format\": 1", "\"format\": 2"));
        assert!(read(&newer[..]).err().unwrap().contains("format 2"));
    }
}
