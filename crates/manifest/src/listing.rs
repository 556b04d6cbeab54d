//! Decides which files the arguments mean, and in what order. A file that is left out gets its
//! objects pruned, so whatever looks like a manifest is taken, refused or warned about.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use moorline_hostunit::Kind as UnitKind;

use crate::url::{shown, url_of};
use crate::{Dialect, FileKind, InputError, LoadOptions, Source};

const SECRETS_FILE: &str = "secrets.ejson";
const SOPS_SETTINGS: &str = ".sops.yaml";
/// Holds templates that other templates include, which are not manifests of their own.
const PARTIALS_DIRECTORY: &str = "partials";
/// How far a directory that is not read is looked into.
pub(crate) const DIRECTORIES_SEARCHED: usize = 50;

/// Warnings about what lies in the given directories, looks like manifests, and is not read.
pub fn left_out(paths: &[PathBuf], options: &LoadOptions) -> Vec<InputError> {
    let listing = Listing::new(paths, options);
    let unread = listing.passed_over.iter();
    unread
        .filter(|(path, _)| !listing.seen.contains(&identity(path)))
        .filter_map(|(path, reason)| Some(problem(path, (*reason)?)))
        .collect()
}

/// The file that makes a directory a kustomization.
pub fn kustomization_in(directory: &Path) -> Option<PathBuf> {
    let names = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
    names
        .map(|name| directory.join(name))
        .into_iter()
        .find(|path| path.is_file())
}

pub(crate) struct Listing {
    /// In reading order. No path stands for standard input.
    pub entries: Vec<(Option<PathBuf>, FileKind)>,
    pub errors: Vec<InputError>,
    options: LoadOptions,
    /// With the warning, if one is due. Another argument may still name one of them.
    passed_over: Vec<(PathBuf, Option<&'static str>)>,
    pub seen: HashSet<PathBuf>,
}

impl Listing {
    pub(crate) fn new(paths: &[PathBuf], options: &LoadOptions) -> Self {
        let mut listing = Self {
            entries: Vec::new(),
            errors: Vec::new(),
            options: *options,
            passed_over: Vec::new(),
            seen: HashSet::new(),
        };
        let mut given = HashSet::new();
        let mut paths: Vec<&Path> = paths
            .iter()
            .map(PathBuf::as_path)
            .filter(|path| given.insert(*path))
            .collect();
        if options.dialect == Dialect::Krane {
            paths = in_krane_order(paths);
        }
        for path in paths {
            if is_stdin(path) {
                listing.entries.push((None, FileKind::Yaml));
                continue;
            }
            if url_of(path).is_some() {
                listing.take(path, FileKind::Yaml);
                continue;
            }
            match fs::metadata(path) {
                Ok(metadata) if metadata.is_dir() => listing.add_directory(path),
                Ok(_) => listing.add_named_file(path),
                Err(error) => listing.errors.push(unreachable_path(path, &error)),
            }
        }
        listing
    }

    /// The files that were passed over, those in subdirectories too.
    pub(crate) fn unread(&self) -> Vec<(PathBuf, FileKind)> {
        let unread = self.passed_over.iter().map(|(path, _)| path);
        let files = |path: &PathBuf| match path.is_dir() {
            true => manifests_below(path, DIRECTORIES_SEARCHED, &self.seen),
            false => {
                let name = file_name(path).trim_end().to_lowercase();
                let kind = kind_of(&name, Dialect::Kubectl).unwrap_or(FileKind::Erb);
                Vec::from_iter(path.is_file().then(|| (path.clone(), kind)))
            }
        };
        unread
            .filter(|path| !self.seen.contains(&identity(path)))
            .flat_map(files)
            .collect()
    }

    fn add_named_file(&mut self, path: &Path) {
        let name = file_name(path);
        let lower = name.to_lowercase();
        match (kind_of(&name, self.options.dialect), self.options.dialect) {
            (Some(kind), _) => self.take(path, kind),
            (None, Dialect::Kubectl) if lower.ends_with(".ejson") => self.take(path, FileKind::Ejson),
            (None, Dialect::Kubectl) if lower.ends_with(".erb") => self.take(path, FileKind::Erb),
            (None, Dialect::Kubectl) => self.take(path, FileKind::Yaml),
            (None, Dialect::Krane) => self.errors.push(problem(
                path,
                format!(
                    "File {} does not have valid suffix (supported suffixes: .yml.erb, .yml, .yaml, .yaml.erb, or the exact name {SECRETS_FILE}); rename it",
                    path.display()
                ),
            )),
        }
    }

    fn add_directory(&mut self, root: &Path) {
        if self.seen.contains(&identity(root)) {
            return;
        }
        if root.join("Chart.yaml").is_file() {
            let advice = "is a Helm chart; pipe the output of `helm template` to `-f -` instead";
            return self.errors.push(problem(root, advice));
        }
        if kustomization_in(root).is_some_and(|file| !is_for_flux(&file)) {
            let advice = "is a kustomization; give it with -k instead of -f";
            return self.errors.push(problem(root, advice));
        }
        let errors_before = self.errors.len();
        let (mut found, mut has_subdirectories) = (false, false);
        let mut pending = Vec::new();
        self.enter(root, &mut pending);
        while let Some(path) = pending.pop() {
            let name = file_name(&path);
            let kind = kind_of(&name, self.options.dialect);
            match (fs::metadata(&path), kind) {
                // A mounted ConfigMap keeps its files in `..data` and links to each from the top.
                (Ok(metadata), _) if metadata.is_dir() && name.starts_with("..") => {}
                (Ok(metadata), _) if metadata.is_dir() => {
                    has_subdirectories = true;
                    if self.options.recursive {
                        found |= self.seen.contains(&identity(&path));
                        self.enter(&path, &mut pending);
                    } else {
                        self.pass_over_directory(path);
                    }
                }
                (Ok(_), Some(FileKind::Erb)) if is_partial(&path, root) => {}
                (Ok(metadata), Some(kind)) if metadata.is_file() => {
                    found = true;
                    self.take(&path, kind);
                }
                (Ok(_), Some(_)) => self.errors.push(problem(
                    &path,
                    "is a pipe, socket or device, not a file; remove it from the directory, or name it with -f",
                )),
                (Ok(_), None) => self.pass_over_file(path, &name),
                (Err(error), Some(_)) => self.errors.push(unreachable_path(&path, &error)),
                // It may be a directory of manifests.
                (Err(error), None) if self.options.recursive => self.errors.push(unreachable_path(&path, &error)),
                (Err(_), None) => {}
            }
        }
        if !found && self.errors.len() == errors_before {
            let advice = match self.options.dialect {
                _ if has_subdirectories && !self.options.recursive => {
                    "add -R to read its subdirectories, or name one of them"
                }
                Dialect::Kubectl => "file names must end in .yaml, .yml or .json",
                Dialect::Krane => "file names must end in .yml, .yaml, .yml.erb or .yaml.erb",
            };
            let message = format!(
                "Template directory {} does not contain any valid templates; {advice}",
                root.display()
            );
            self.errors.push(problem(root, message));
        }
    }

    /// Queues the entries of a directory, unless a link has led to it before.
    fn enter(&mut self, directory: &Path, pending: &mut Vec<PathBuf>) {
        if !self.seen.insert(identity(directory)) {
            return;
        }
        match sorted_entries(directory) {
            Ok(entries) => pending.extend(entries.into_iter().rev()),
            Err(error) => self.errors.push(unreachable_path(directory, &error)),
        }
    }

    fn take(&mut self, path: &Path, kind: FileKind) {
        // A template that is linked into two directories finds different partials in each,
        // and the links to a unit's template are its instances.
        let key = match (kind, path.parent(), path.file_name()) {
            (FileKind::Erb | FileKind::Unit, Some(parent), Some(name)) => {
                identity(&Path::new(".").join(parent)).join(name)
            }
            _ => identity(path),
        };
        if self.seen.insert(key) {
            self.entries.push((Some(path.to_owned()), kind));
        }
    }

    fn pass_over_file(&mut self, path: PathBuf, name: &str) {
        let lower = name.trim_end().to_lowercase();
        let reason = if kind_of(&lower, self.options.dialect).is_some() {
            "is not read, because its name must end in lower case with no trailing space; rename it"
        } else if lower.ends_with(".ejson") {
            "is not read, because only secrets.ejson is taken from a directory; rename it if it belongs to this deploy"
        } else if lower.ends_with(".erb") {
            "is not read, because the name of a template must end in .yaml.erb or .yml.erb; rename it if it holds manifests"
        } else if lower.ends_with(".json") {
            "is not read, because krane's file rules leave out JSON; rename it to .yml if it holds manifests"
        } else if is_unit(name) {
            "is not read, because krane's file rules leave out systemd units; use --input kubectl if it belongs to this deploy"
        } else if UnitKind::of(name) == Some(UnitKind::Other) {
            "is not read, because only .service, .timer, .socket, .path and .mount units are deployed"
        } else {
            return;
        };
        self.passed_over.push((path, Some(reason)));
    }

    /// Under krane's rules, subdirectories for partials and other environments are the custom.
    fn pass_over_directory(&mut self, path: PathBuf) {
        let name = file_name(&path);
        let warning = if name.strip_suffix(".d").is_some_and(is_unit) {
            Some("is not read, because drop-ins are not deployed; move its settings into the unit")
        } else if name == PARTIALS_DIRECTORY || name.starts_with('.') {
            return;
        } else {
            (self.options.dialect == Dialect::Kubectl && may_hold_manifests(&path)).then_some(
                "is a subdirectory and is not read; add -R if its manifests belong to this deploy",
            )
        };
        self.passed_over.push((path, warning));
    }
}

/// The kind of a file that is taken from a directory.
fn kind_of(name: &str, dialect: Dialect) -> Option<FileKind> {
    let is_yaml = |name: &str| name.ends_with(".yaml") || name.ends_with(".yml");
    let is_json = |name: &str| dialect == Dialect::Kubectl && name.ends_with(".json");
    match name.strip_suffix(".erb") {
        Some(stem) => {
            let is_bare = dialect == Dialect::Kubectl && !stem.contains('.');
            (is_yaml(stem) || is_json(stem) || is_bare).then_some(FileKind::Erb)
        }
        None if name == SECRETS_FILE => Some(FileKind::Ejson),
        None if name == SOPS_SETTINGS => None,
        None if is_unit(name) => (dialect == Dialect::Kubectl).then_some(FileKind::Unit),
        None if is_yaml(name) => Some(FileKind::Yaml),
        None => is_json(name).then_some(FileKind::Json),
    }
}

/// Flux's custom resource of that name is an ordinary manifest.
fn is_for_flux(kustomization: &Path) -> bool {
    fs::read_to_string(kustomization)
        .is_ok_and(|text| text.contains("kustomize.toolkit.fluxcd.io/v"))
}

fn is_unit(name: &str) -> bool {
    !name.starts_with('.') && UnitKind::of(name).is_some_and(|kind| kind != UnitKind::Other)
}

/// Directories as given, then standard input, then files sorted and grouped by directory.
fn in_krane_order(paths: Vec<&Path>) -> Vec<&Path> {
    let (mut ordered, mut files): (Vec<_>, Vec<_>) = paths
        .into_iter()
        .partition(|path| is_stdin(path) || path.is_dir());
    ordered.sort_by_key(|path| is_stdin(path));
    files.sort_by_key(|path| path.as_os_str());
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for file in files {
        groups.entry(file.parent()).or_default().push(file);
    }
    ordered.extend(groups.into_values().flatten());
    ordered
}

/// Looks a bounded way into a directory that is not read, and says yes when it cannot tell.
fn may_hold_manifests(directory: &Path) -> bool {
    let mut pending = vec![directory.to_owned()];
    for _ in 0..DIRECTORIES_SEARCHED {
        let Some(next) = pending.pop() else {
            return false;
        };
        let Ok(entries) = sorted_entries(&next) else {
            return true;
        };
        if entries
            .iter()
            .any(|path| kind_of(&file_name(path), Dialect::Kubectl).is_some())
        {
            return true;
        }
        pending.extend(entries.into_iter().filter(|path| path.is_dir()));
    }
    true
}

/// The files not among `read` in the first so many directories, nearest first.
pub(crate) fn manifests_below(
    root: &Path,
    directories: usize,
    read: &HashSet<PathBuf>,
) -> Vec<(PathBuf, FileKind)> {
    let (mut pending, mut files) = (VecDeque::from([root.to_owned()]), Vec::new());
    for _ in 0..directories {
        let Some(next) = pending.pop_front() else {
            break;
        };
        let entries = sorted_entries(&next).unwrap_or_default().into_iter();
        for path in entries.filter(|path| !read.contains(&identity(path))) {
            let name = file_name(&path);
            if path.is_file() {
                files.extend(kind_of(&name, Dialect::Kubectl).map(|kind| (path, kind)));
            } else if name != PARTIALS_DIRECTORY && !name.starts_with('.') {
                pending.push_back(path);
            }
        }
    }
    files
}

fn sorted_entries(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut entries = fs::read_dir(directory)?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    entries.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(entries)
}

fn is_partial(path: &Path, root: &Path) -> bool {
    path.strip_prefix(root)
        .is_ok_and(|below| below.iter().any(|part| part == PARTIALS_DIRECTORY))
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn file_name(path: &Path) -> String {
    path.file_name()
        .map(OsStr::to_string_lossy)
        .unwrap_or_default()
        .into_owned()
}

/// A pipe such as `/dev/fd/63` has no canonical path.
fn identity(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

fn unreachable_path(path: &Path, error: &io::Error) -> InputError {
    let shown = path.display();
    let message = match error.kind() {
        ErrorKind::PermissionDenied => format!("cannot be read: {error}; check its permissions"),
        _ if path.is_symlink() => {
            "is a symbolic link that leads to no file; repair or remove the link".to_owned()
        }
        ErrorKind::NotFound if shown.to_string().contains("://") => {
            "is a URL without https, whose content anyone on the way could change; use https, or download it first"
                .to_owned()
        }
        ErrorKind::NotFound | ErrorKind::NotADirectory => {
            format!("File {shown} does not exist; check the path")
        }
        _ => format!("cannot be read: {error}; check the path"),
    };
    problem(path, message)
}

fn problem(path: &Path, message: impl Into<String>) -> InputError {
    Source::named(&shown(path)).problem(message)
}
