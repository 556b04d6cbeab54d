//! `ejson keygen`, `encrypt` and `decrypt`. Plaintext goes to stdout, never to a file.

use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;

use moorline_manifest::Source;
use moorline_manifest::ejson::{self, KeyFolder, PrivateKey};
use moorline_manifest::limits::INPUT_BYTES;

use crate::arguments::Ejson;
use crate::environment::Environment;
use crate::output::line::{Line, render_all};
use crate::output::streams;

pub(super) fn run(command: &Ejson, environment: &Environment) -> u8 {
    let results = match command {
        Ejson::Keygen { write, keys } => {
            vec![keygen(
                (*write == Some(true)).then(|| KeyFolder::locate(keys.keydir.clone())),
            )]
        }
        Ejson::Encrypt { files } => files.iter().map(|file| encrypt(file)).collect(),
        Ejson::Decrypt {
            file,
            key_from_stdin,
            keys,
        } => {
            let folder =
                (*key_from_stdin != Some(true)).then(|| KeyFolder::locate(keys.keydir.clone()));
            vec![decrypt(file, folder)]
        }
    };
    let exit_code = |result: Result<u8, String>| {
        result.unwrap_or_else(|message| {
            let line = streams::error_line(message);
            streams::to_stderr(&render_all(&[line], environment.colours_stderr()));
            1
        })
    };
    results.into_iter().map(exit_code).max().unwrap_or(0)
}

/// The two layouts are those of the `ejson` program, which scripts read.
fn keygen(folder: Option<KeyFolder>) -> Result<u8, String> {
    let key = PrivateKey::generate().map_err(|error| error.to_string())?;
    let public = key.public_key();
    Ok(streams::print_result(&match folder {
        Some(folder) => {
            folder.write(&key).map_err(|error| error.to_string())?;
            format!("{public}\n")
        }
        None => format!("Public Key:\n{public}\nPrivate Key:\n{}\n", *key.expose()),
    }))
}

fn encrypt(file: &Path) -> Result<u8, String> {
    let text = read(file)?;
    let encrypted = ejson::encrypt(&text).map_err(|error| located(file, &error))?;
    let name = file.display();
    let notice = if encrypted == text {
        format!("{name} has no plaintext values")
    } else {
        replace(file, &encrypted).map_err(|error| format!("{name}: cannot be written: {error}"))?;
        format!("Encrypted {name}")
    };
    streams::to_stderr(&render_all(&[Line::plain(notice)], false));
    Ok(0)
}

/// With no folder, the key comes from stdin.
fn decrypt(file: &Path, folder: Option<KeyFolder>) -> Result<u8, String> {
    let text = read(file)?;
    let public = ejson::public_key(&text).map_err(|error| located(file, &error))?;
    let key = match folder {
        Some(folder) => folder.read(&public),
        None => {
            let key = io::read_to_string(io::stdin().take(4096));
            PrivateKey::parse(&key.map_err(|error| format!("stdin cannot be read: {error}"))?)
        }
    };
    let plaintext = key.and_then(|key| ejson::decrypt(&text, &key));
    Ok(streams::print_result(
        &plaintext.map_err(|error| located(file, &error))?,
    ))
}

fn read(file: &Path) -> Result<String, String> {
    let name = file.display();
    let mut bytes = Vec::new();
    fs::File::open(file)
        .and_then(|file| file.take(INPUT_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("{name}: cannot be read: {error}"))?;
    if bytes.len() > INPUT_BYTES {
        return Err(format!("{name}: is too large to be an EJSON file"));
    }
    moorline_manifest::decode(&bytes).map_err(|error| format!("{name}:{}: {error}", error.line))
}

/// In one step, since the file may hold the only copy of its plaintext.
fn replace(file: &Path, text: &str) -> io::Result<()> {
    let file = file.canonicalize()?;
    let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
    draft.write_all(text.as_bytes())?;
    draft
        .as_file()
        .set_permissions(fs::metadata(&file)?.permissions())?;
    draft.as_file().sync_all()?;
    draft.persist(file)?;
    Ok(())
}

fn located(file: &Path, error: &ejson::Error) -> String {
    let source = Source::named(&file.display().to_string()).at_line(error.line().unwrap_or(0));
    format!("{source}: {error}")
}
