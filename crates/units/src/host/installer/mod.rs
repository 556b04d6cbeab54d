//! Keeps the records, the files and what systemd has loaded in step. Each intent is stored before it
//! is carried out, so the agent may be killed at any point.

mod inquiry;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use moorline_agent::metrics::counter::Counter;
use moorline_agent::systemd::Systemd;
use moorline_agent::{Daemon, Log, StateError, StateFile};
use moorline_hostunit::{UnitFile, UnitName};

use self::inquiry::load_problem;
use super::desired::{self, Desired};
use super::files::{OnDisk, UnitFolder, wanted_links};
use super::record::{self, Record, Records};
use super::tenure::{Installed, Tenure};
use crate::Error;
use crate::inspect;

pub(super) struct Installer {
    pub(super) records: Records,
    pub(super) folder: UnitFolder,
    /// Why a unit's files are not as they should be. Such a unit is left alone.
    pub(super) obstacles: BTreeMap<UnitName, String>,
    /// Placed units that are not granted, as after the agent's start. Nothing starts those.
    pub(super) held_back: BTreeSet<UnitName>,
    store: StateFile<Records>,
    is_saved: bool,
    log: Log,
    reloads: Counter,
}

/// Not `/run`: units must start at a boot without the agent.
const UNIT_FOLDER: &str = "/etc/systemd/system";
const MASKED: &str = "it is masked there, and is left alone; `systemctl unmask` it";

impl Installer {
    pub(super) fn open(state_dir: &Path, daemon: &Daemon) -> Result<Self, StateError> {
        let store = StateFile::new(state_dir.join("units.json"), record::FORMAT);
        Ok(Self {
            records: store.load()?.unwrap_or_default(),
            folder: UnitFolder(UNIT_FOLDER.into()),
            obstacles: BTreeMap::new(),
            held_back: BTreeSet::new(),
            store,
            is_saved: true,
            log: daemon.log.clone(),
            reloads: daemon.metric("units_reloads", "Reloads of systemd"),
        })
    }

    /// Takes on what is wanted, except where the unit is someone else's, which `desired` then says.
    pub(super) async fn adopt(
        &mut self,
        systemd: &Systemd,
        desired: &mut Desired,
    ) -> Result<(), Error> {
        let mut wanted = std::mem::take(&mut desired.wanted);
        let mut records = self.records.clone();
        for name in Vec::from_iter(
            wanted
                .keys()
                .filter(|name| !self.records.contains_key(name))
                .cloned(),
        ) {
            match self.claim(systemd, &name).await? {
                Ok(text) => records.entry(name).or_default().desired.spec.text = text,
                Err(message) => wanted
                    .remove(&name)
                    .into_iter()
                    .for_each(|unit| desired.refuse(&unit, message.clone())),
            }
        }
        desired::adopt(&mut records, wanted);
        self.is_saved &= records == self.records;
        self.records = records;
        self.save()
    }

    /// Writes whatever is missing or differs.
    pub(super) async fn write_files(&mut self) -> Result<(), Error> {
        self.obstacles.clear();
        let is_replaced =
            |name: &UnitName, record: &mut Record| record.withdrawn && self.folder.is_foreign(name);
        for (name, record) in self.records.extract_if(.., is_replaced) {
            // Our links would start their unit at every boot.
            for link in record
                .links
                .iter()
                .filter(|link| self.folder.has_link(link, &name))
            {
                if let Err(error) = self.folder.unlink(link, &name) {
                    self.log.warn(format_args!(
                        "{name}: its link in {link} cannot be deleted: {error}"
                    ));
                }
            }
            self.log.warn(format_args!(
                "{name}: withdrawn, but left as it is, since someone has replaced its file"
            ));
            self.is_saved = false;
        }
        let mut due = Vec::new();
        for (name, record) in &mut self.records {
            match note_differences(&self.folder, name, record) {
                Ok(Some(file_differs)) => due.push((name.clone(), file_differs)),
                Ok(None) => {}
                Err(obstacle) => drop(self.obstacles.insert(name.clone(), obstacle)),
            }
        }
        self.is_saved &= due.is_empty();
        self.save()?;
        for (name, file_differs) in due {
            let Some(record) = self.records.get_mut(&name) else {
                continue;
            };
            match write(&self.folder, &name, record, file_differs) {
                Ok(()) => self.log.info(format_args!(
                    "{name}: {} written",
                    if file_differs { "file" } else { "links" }
                )),
                Err(error) => drop(self.obstacles.insert(
                    name,
                    format!(
                        "its files cannot be written in {}: {error}",
                        self.folder.0.display()
                    ),
                )),
            }
            // Each write waits for the disk, and the heartbeat must go on.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// One reload for all that need it; then notes which runs it has outdated. Whether it reloaded.
    pub(super) async fn reload(
        &mut self,
        systemd: &Systemd,
        is_forced: bool,
    ) -> Result<bool, Error> {
        let due = self
            .records
            .iter()
            .filter(|(name, record)| record.needs_reload && !self.obstacles.contains_key(name));
        let due: Vec<UnitName> = due.map(|(name, _)| name.clone()).collect();
        if due.is_empty() && !is_forced {
            return Ok(false);
        }
        self.log.info("reloading systemd");
        self.reloads.inc();
        systemd.reload().await?;
        let listing = inspect::list(systemd).await?;
        for name in due {
            let outdated = self.outdated_runs(systemd, &name, &listing).await?;
            let unloadable = load_problem(systemd, &name).await?;
            if let Some(record) = self.records.get_mut(&name) {
                record.unloadable = unloadable;
                (record.needs_reload, record.outdates_from, self.is_saved) = (false, None, false);
                record.outdated.extend(outdated);
            }
        }
        self.save().map(|()| true)
    }

    /// For withdrawn units that have stopped. The records go last.
    pub(super) async fn remove(
        &mut self,
        systemd: &Systemd,
        names: &BTreeSet<UnitName>,
    ) -> Result<(), Error> {
        if let Err(error) = self.folder.remove(names) {
            self.obstacles.extend(names.iter().map(|name| {
                (
                    name.clone(),
                    format!("its files cannot be deleted: {error}"),
                )
            }));
            return Ok(());
        }
        self.reload(systemd, true).await?;
        for name in names {
            self.records.remove(name);
            self.log.info(format_args!("{name}: withdrawn"));
        }
        self.is_saved = false;
        self.save()
    }

    /// By HostUnit, the withdrawn too.
    pub(super) fn placed(&self) -> BTreeMap<String, Installed> {
        let placed = self
            .records
            .iter()
            .filter(|(_, it)| it.desired.spec.is_placed());
        placed
            .map(|(name, it)| {
                (
                    it.desired.object.clone(),
                    Installed {
                        unit: name.to_string(),
                        is_guarded: it.desired.spec.is_guarded(),
                    },
                )
            })
            .collect()
    }

    /// Withdraws what has lapsed or moved, also while nothing else is known. Whether that changed a record.
    pub(super) fn heed(&mut self, tenure: &Tenure) -> bool {
        let mut has_changed = false;
        self.held_back.clear();
        for (name, record) in self
            .records
            .iter_mut()
            .filter(|(_, it)| it.desired.spec.is_placed() && !it.withdrawn)
        {
            if tenure.lapsed.contains(&record.desired.object) {
                self.log.warn(format_args!(
                    "{name}: this node's lease has run out, so it is withdrawn"
                ));
                (record.withdrawn, self.is_saved, has_changed) = (true, false, true);
            } else if tenure.seats.is_some() && tenure.seat(&record.desired.object).is_none() {
                (record.withdrawn, self.is_saved, has_changed) = (true, false, true);
            } else if !tenure.granted.contains(&record.desired.object) {
                self.held_back.insert(name.clone());
            }
        }
        has_changed
    }

    pub(super) fn is_masked(&self, name: &UnitName) -> bool {
        self.obstacles
            .get(name)
            .is_some_and(|obstacle| obstacle == MASKED)
    }

    /// `change` says whether it changed anything.
    pub(super) fn update(&mut self, name: &UnitName, change: impl FnOnce(&mut Record) -> bool) {
        self.is_saved &= !self.records.get_mut(name).is_some_and(change);
    }

    pub(super) fn save(&mut self) -> Result<(), Error> {
        if !self.is_saved {
            self.store.save(&self.records)?;
            self.is_saved = true;
        }
        Ok(())
    }
}

/// Notes in the record what is about to be written. `Some` if anything is, and whether the file is.
fn note_differences(
    folder: &UnitFolder,
    name: &UnitName,
    record: &mut Record,
) -> Result<Option<bool>, String> {
    let spec = &record.desired.spec;
    let file_differs = match folder
        .read(name)
        .map_err(|error| format!("its file cannot be read: {error}"))?
    {
        OnDisk::Masked => return Err(MASKED.to_owned()),
        _ if record.withdrawn => false,
        OnDisk::Absent => true,
        OnDisk::Present {
            text,
            is_marked: true,
            ..
        } if text == spec.installed_text() => false,
        OnDisk::Present { text, changed, .. } => {
            // Whoever edited it may have restarted it too.
            if UnitFile::parse(&text).behaviour()
                != UnitFile::parse(&spec.installed_text()).behaviour()
            {
                record.outdates_from = record.outdates_from.into_iter().chain([changed]).min();
            }
            true
        }
    };
    let links = links_of(name, record);
    if !file_differs
        && links == record.links
        && links.iter().all(|link| folder.has_link(link, name))
    {
        return Ok(None);
    }
    record.links.extend(links);
    record.needs_reload = true;
    Ok(Some(file_differs))
}

/// A withdrawn unit loses its links before it is stopped, or systemd would stop what requires it too.
fn links_of(name: &UnitName, record: &Record) -> BTreeSet<String> {
    match record.withdrawn {
        true => BTreeSet::new(),
        false => wanted_links(name, &record.desired.spec),
    }
}

fn write(
    folder: &UnitFolder,
    name: &UnitName,
    record: &mut Record,
    file_differs: bool,
) -> io::Result<()> {
    if file_differs {
        folder.write(name, &record.desired.spec.installed_text())?;
    }
    let links = links_of(name, record);
    for link in &record.links {
        match (links.contains(link), folder.has_link(link, name)) {
            (true, false) => folder.link(link, name)?,
            (false, true) => folder.unlink(link, name)?,
            _ => {}
        }
    }
    record.links = links;
    Ok(())
}
