//! Asks systemd whose a name is, and what runs from a unit's file.

use moorline_agent::systemd::{self, Systemd};
use moorline_hostunit::{Kind, UnitName};

use super::{Installer, MASKED};
use crate::Error;
use crate::host::files::OnDisk;
use crate::inspect::{Inspector, Listing};
use crate::state::UnitState;

impl Installer {
    /// The instances that run, or have failed, from our template and not from a file of their own.
    pub(in crate::host) async fn instances(
        &self,
        systemd: &Systemd,
        template: &UnitName,
        listing: &Listing,
    ) -> Result<Vec<UnitName>, Error> {
        let alive = listing
            .values()
            .filter(|unit| unit.active != "inactive" || unit.has_job);
        let mut instances = Vec::new();
        for name in alive.filter_map(|unit| UnitName::parse(&unit.name).ok()) {
            if name.template().as_ref() == Some(template)
                && !self.records.contains_key(&name)
                && self.comes_from(systemd, &name, template).await?
            {
                instances.push(name);
            }
        }
        Ok(instances)
    }

    /// The text that we once wrote there, if any; or why the name is not ours to take.
    pub(super) async fn claim(
        &self,
        systemd: &Systemd,
        name: &UnitName,
    ) -> Result<Result<String, String>, Error> {
        let foreign = |place: &str| {
            Err(format!(
                "the host has a unit of this name that Moorline did not write ({place}); remove it there, or rename yours"
            ))
        };
        let path = self.folder.path(name).display().to_string();
        match self.folder.read(name) {
            Ok(OnDisk::Absent) => {}
            Ok(OnDisk::Present {
                text,
                is_marked: true,
                ..
            }) => return Ok(Ok(text)),
            Ok(OnDisk::Present { .. }) => return Ok(foreign(&path)),
            Ok(OnDisk::Masked) => return Ok(Err(MASKED.to_owned())),
            Err(error) => return Ok(Err(format!("{path} cannot be read: {error}"))),
        }
        // A file of ours would hide one in any other folder.
        let look = async {
            if name.is_template() {
                return Ok(systemd
                    .file_state(name.as_str())
                    .await?
                    .map(|state| format!("a template that is {state}")));
            }
            let unit = systemd.load(name.as_str()).await?;
            let template = name
                .template()
                .filter(|template| self.records.contains_key(template));
            match template {
                _ if unit.is_not_found() && unit.is_down() => Ok(None),
                Some(template) if self.comes_from(systemd, name, &template).await? => Ok(None),
                _ => {
                    let file = Inspector {
                        systemd,
                        unit: name.as_str(),
                    }
                    .text("Unit", "FragmentPath")
                    .await?;
                    Ok(Some(if file.is_empty() { unit.states() } else { file }))
                }
            }
        };
        match look.await {
            Ok(place) => Ok(place.map_or(Ok(String::new()), |place| foreign(&place))),
            Err(systemd::Error::Refused { message, .. }) => {
                Ok(Err(format!("systemd refuses it: {message}")))
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn comes_from(
        &self,
        systemd: &Systemd,
        instance: &UnitName,
        template: &UnitName,
    ) -> Result<bool, systemd::Error> {
        let file = Inspector {
            systemd,
            unit: instance.as_str(),
        }
        .text("Unit", "FragmentPath")
        .await?;
        Ok(self.folder.path(template).as_os_str() == file.as_str())
    }

    pub(super) async fn outdated_runs(
        &self,
        systemd: &Systemd,
        name: &UnitName,
        listing: &Listing,
    ) -> Result<Vec<(UnitName, String)>, Error> {
        let Some(from) = self
            .records
            .get(name)
            .and_then(|record| record.outdates_from)
        else {
            return Ok(Vec::new());
        };
        let members = if name.is_template() {
            self.instances(systemd, name, listing).await?
        } else {
            vec![name.clone()]
        };
        let mut outdated = Vec::new();
        for member in members {
            let unit = Inspector {
                systemd,
                unit: member.as_str(),
            };
            // A socket's instance serves one connection, which a restart would cut.
            let is_connection = name.is_template()
                && unit
                    .related("TriggeredBy")
                    .await?
                    .iter()
                    .any(|trigger| trigger.ends_with(".socket"));
            if !is_connection
                && (from == 0
                    || unit.moment("InactiveExitTimestamp").await?.as_micros() >= from.into())
            {
                let invocation = unit.invocation().await?;
                outdated.push((member, invocation));
            }
        }
        Ok(outdated)
    }
}

/// systemd reads a template only for an instance, so one is loaded, and never started. Other kinds
/// of template can need an instance of some form, such as a port.
pub(super) async fn load_problem(
    systemd: &Systemd,
    name: &UnitName,
) -> Result<Option<String>, Error> {
    if !name.is_template() || name.kind() != Kind::Service {
        return Ok(None);
    }
    match systemd
        .load(&name.as_str().replacen('@', "@probe", 1))
        .await
    {
        Ok(unit) => Ok((!unit.is_loaded()).then_some(unit.load)),
        // The longer name may be too long.
        Err(systemd::Error::Refused { .. }) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
