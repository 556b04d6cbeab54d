//! Reads the files that the arguments lead to.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::limits::{INPUT_BYTES, MIB};
use crate::listing::Listing;
use crate::url::{shown, url_of};
use crate::{Dialect, FileKind, InputError, LoadOptions, Source, decode};

/// A decoded file. `Debug` hides the text.
#[derive(Clone)]
pub struct InputFile {
    /// The name that messages show.
    pub name: String,
    /// `None` for standard input.
    pub path: Option<PathBuf>,
    pub kind: FileKind,
    pub text: String,
}

/// Opens an `https` URL.
pub type Download<'a> = &'a dyn Fn(&str) -> io::Result<Box<dyn Read>>;

/// The paths in a few words, for a release's history.
pub fn describe(paths: &[PathBuf]) -> String {
    const NAMED: usize = 3;
    let names = paths
        .iter()
        .take(NAMED)
        .map(|path| match path.as_os_str() == "-" {
            true => "<stdin>".to_owned(),
            false => shown(path),
        });
    let more = (paths.len() > NAMED).then(|| format!("and {} more", paths.len() - NAMED));
    Vec::from_iter(names.chain(more)).join(" ")
}

/// Finds, orders, reads and decodes the input; the path `-` is `stdin`. Every problem returned is
/// an error. [`left_out`](crate::left_out) gives the warnings.
pub fn read(
    paths: &[PathBuf],
    stdin: &mut dyn Read,
    download: Download<'_>,
    options: &LoadOptions,
) -> (Vec<InputFile>, Vec<InputError>) {
    let Listing {
        entries,
        mut errors,
        ..
    } = Listing::new(paths, options);
    let mut files = Vec::new();
    let mut room = INPUT_BYTES;
    let has_several = entries.len() > 1;
    for (path, kind) in entries {
        let name = match (&path, options.dialect) {
            (Some(path), _) => shown(path),
            (None, Dialect::Krane) => "from_stdin.yml".to_owned(),
            (None, Dialect::Kubectl) => "<stdin>".to_owned(),
        };
        let source = Source::named(&name);
        let mut bytes = Vec::new();
        let limit = room as u64 + 1;
        let url = path.as_deref().and_then(url_of);
        let mut read_all = |reader: &mut dyn Read| reader.take(limit).read_to_end(&mut bytes);
        let outcome = match (url, &path) {
            (Some(url), _) => download(url).and_then(|mut body| read_all(&mut body)),
            (None, Some(path)) => File::open(path).and_then(|mut file| read_all(&mut file)),
            (None, None) => read_all(stdin),
        };
        if let Err(error) = outcome {
            errors.push(source.problem(match url {
                Some(_) => format!("cannot be downloaded: {error}"),
                None => format!("cannot be read: {error}; check its permissions"),
            }));
            continue;
        }
        let Some(left) = room.checked_sub(bytes.len()) else {
            errors.push(source.problem(format!(
                "this takes the input past the limit of {} MiB; check that it holds manifests, or split the deploy",
                INPUT_BYTES / MIB
            )));
            break;
        };
        room = left;
        match decode(&bytes) {
            Ok(text) if url.is_some() && text.trim().is_empty() => {
                errors.push(source.problem("the server sent nothing; check the URL"));
            }
            // A command that fails before a pipe prints nothing, and the other files would then pass
            // for the whole set.
            Ok(text) if has_several && text.trim().is_empty() && is_pipe(path.as_deref()) => {
                errors.push(empty_pipe(&name, path.as_deref()));
            }
            Ok(text) => files.push(InputFile {
                name,
                path,
                kind,
                text,
            }),
            Err(error) => errors.push(source.at_line(error.line).problem(error.to_string())),
        }
    }
    (files, errors)
}

/// For a caller that has other input besides, which [`read`] cannot know.
pub fn lone_empty_pipe(files: &[InputFile]) -> Option<InputError> {
    let [file] = files else {
        return None;
    };
    let path = file.path.as_deref();
    (file.text.trim().is_empty() && is_pipe(path)).then(|| empty_pipe(&file.name, path))
}

fn empty_pipe(name: &str, path: Option<&Path>) -> InputError {
    let pipe = path.map_or("standard input", |_| "this pipe");
    Source::named(name).problem(format!(
        "{pipe} is empty, so the objects expected from it would be pruned; check the command before the pipe"
    ))
}

/// `/dev/null` is empty on purpose.
fn is_pipe(path: Option<&Path>) -> bool {
    path.is_none_or(|path| !path.is_file() && path != Path::new("/dev/null"))
}

impl fmt::Debug for InputFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InputFile")
            .field("name", &self.name)
            .field("kind", &self.kind)
            .finish_non_exhaustive()
    }
}
