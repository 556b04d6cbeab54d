//! A snapshot of etcd, in the form that `etcdutl snapshot restore` takes: the data, then its SHA-256.

use std::io::{self, Read, Seek, SeekFrom, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_json::Value;

use crate::hashing::Hashing;
use crate::https::Https;

const DIGEST_LENGTH: u64 = 32;

/// Refuses one that is larger than `room`.
pub(crate) async fn download(
    etcd: &mut Https,
    file: &mut (impl Read + Write + Seek),
    room: u64,
) -> Result<(), String> {
    let mut take = |line: &[u8]| {
        file.write_all(&part(line, room)?)
            .map_err(|error| error.to_string())
    };
    etcd.read_lines("/v3/maintenance/snapshot", Some("{}".to_owned()), &mut take)
        .await?;
    check(file).map_err(|error| error.to_string())
}

pub(crate) fn check(file: &mut (impl Read + Seek)) -> io::Result<()> {
    let length = file.seek(SeekFrom::End(0))?.saturating_sub(DIGEST_LENGTH);
    file.rewind()?;
    let (mut data, mut digest) = (Hashing::new(io::sink()), Vec::new());
    io::copy(&mut file.take(length), &mut data)?;
    file.read_to_end(&mut digest)?;
    match length > 0 && data.digest() == hex::encode(digest) {
        true => file.rewind(),
        false => Err(io::Error::other("the snapshot is not whole")),
    }
}

fn part(line: &[u8], room: u64) -> Result<Vec<u8>, String> {
    let message: Value = serde_json::from_slice(line).unwrap_or_default();
    let Some(blob) = message["result"]["blob"].as_str() else {
        let said = message["error"]["message"]
            .as_str()
            .or(message["message"].as_str());
        return Err(format!(
            "etcd answers: {}",
            said.unwrap_or("nothing of use")
        ));
    };
    let remaining = message["result"]["remaining_bytes"]
        .as_str()
        .and_then(|count| count.parse::<u64>().ok());
    match remaining.filter(|remaining| *remaining > room) {
        Some(remaining) => Err(format!(
            "its {} MiB would take more than half of the free space",
            remaining >> 20
        )),
        None => BASE64_STANDARD
            .decode(blob)
            .map_err(|error| error.to_string()),
    }
}

#[cfg(test)]
pub(crate) fn sample() -> Vec<u8> {
    [
        b"onetwo".to_vec(),
        hex::decode(crate::digest("onetwo")).unwrap(),
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_counts_only_whole_and_with_room_to_spare() {
        let whole = sample();
        let is_whole = |bytes: &[u8]| check(&mut io::Cursor::new(bytes)).is_ok();
        assert!(is_whole(&whole) && !is_whole(&whole[1..]));
        assert!((0..whole.len()).all(|end| !is_whole(&whole[..end])));
        let line = br#"{"result": {"blob": "b25l", "remaining_bytes": "4"}}"#;
        assert_eq!(part(line, 4).unwrap(), b"one");
        assert!(part(line, 3).is_err());
    }
}
