//! A small client for systemd's D-Bus interface.
//!
//! Looking can change what is seen: every call that names a unit makes systemd try to load it, which
//! turns `not-found` into what looks like a unit stopped on purpose. Only [`Systemd::list`] does not.

mod signals;
mod unit;

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;
use zbus::connection::Builder;
use zbus::{Connection, DBusError, OwnedObjectPath, Type, Variant, as_variant};

pub use signals::Changes;
use signals::Inbox;
pub use unit::Unit;

/// One connection. After [`Error::Bus`], or once [`Systemd::changes`] fails, make a new one.
pub struct Systemd {
    connection: Connection,
    inbox: Arc<Inbox>,
    _listener: JoinSet<()>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manager {
    System,
    User,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Start,
    Stop,
    Restart,
    /// Restarts a unit only if it runs.
    TryRestart,
}

/// A job that systemd has queued.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Queued {
    unit: String,
    path: String,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot talk to systemd over D-Bus: {0}; check that both run on this host")]
    Bus(String),
    /// systemd answered, and said no.
    #[error("{message}")]
    Refused { name: String, message: String },
}

const SERVICE: &str = "org.freedesktop.systemd1";
const ROOT: &str = "/org/freedesktop/systemd1";
const MANAGER: &str = "org.freedesktop.systemd1.Manager";
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// A reload runs every generator, which systemd itself gives 90 s.
const CALL_LIMIT: Duration = Duration::from_secs(100);

impl Systemd {
    pub async fn connect(manager: Manager) -> Result<Self, Error> {
        let connect = async {
            let builder = match manager {
                Manager::System => Builder::system(),
                Manager::User => Builder::session(),
            };
            let connection = builder.method_timeout(CALL_LIMIT).build().await?;
            let inbox = Arc::new(Inbox::default());
            let mut listener = JoinSet::new();
            listener.spawn(signals::listen(&connection, Arc::clone(&inbox)).await?);
            let systemd = Self {
                connection,
                inbox,
                _listener: listener,
            };
            // Without a subscriber, systemd sends no signals about units or jobs.
            systemd.call::<_, ()>("Subscribe", &()).await?;
            Ok(systemd)
        };
        let silence = |_| Error::Bus(format!("no answer within {} s", CONNECT_LIMIT.as_secs()));
        tokio::time::timeout(CONNECT_LIMIT, connect)
            .await
            .map_err(silence)?
    }

    /// The units that systemd has in memory.
    pub async fn list(&self) -> Result<Vec<Unit>, Error> {
        let rows: Vec<unit::Row> = self.call("ListUnits", &()).await?;
        Ok(rows.into_iter().map(Unit::from).collect())
    }

    /// Loads a unit if need be. For an alias, the answer has the unit's real name.
    pub async fn load(&self, name: &str) -> Result<Unit, Error> {
        let rows: Vec<unit::Row> = self.call("ListUnitsByNames", &(vec![name],)).await?;
        rows.into_iter()
            .next()
            .map(Unit::from)
            .ok_or_else(|| Error::Refused {
                name: "org.freedesktop.DBus.Error.InvalidArgs".to_owned(),
                message: format!("{name} is not a unit's name"),
            })
    }

    /// `daemon-reload`; returns when it is over.
    pub async fn reload(&self) -> Result<(), Error> {
        self.call("Reload", &()).await
    }

    pub async fn queue(&self, verb: Verb, unit: &str) -> Result<Queued, Error> {
        let method = match verb {
            Verb::Start => "StartUnit",
            Verb::Stop => "StopUnit",
            Verb::Restart => "RestartUnit",
            Verb::TryRestart => "TryRestartUnit",
        };
        self.queue_by(method, unit, &(unit, "replace")).await
    }

    /// Unlike any other stop, this leaves the units that require it running.
    pub async fn stop_alone(&self, unit: &str) -> Result<Queued, Error> {
        self.queue_by("StopUnit", unit, &(unit, "ignore-requirements"))
            .await
    }

    /// Runs a command on the host, as the one-shot service `unit`, with its stdout in a file there.
    pub async fn queue_command(
        &self,
        unit: &str,
        command: &[&str],
        output: &str,
        limit: Duration,
    ) -> Result<Queued, Error> {
        let program = command.first().copied().unwrap_or_default();
        let properties = vec![
            ("Type", Variant::from("oneshot")),
            ("CollectMode", Variant::from("inactive-or-failed")),
            (
                "TimeoutStartUSec",
                Variant::from(u64::try_from(limit.as_micros()).unwrap_or(u64::MAX)),
            ),
            ("UMask", Variant::from(0o077_u32)),
            ("StandardOutputFile", Variant::from(output)),
            (
                "ExecStart",
                Variant::from(vec![(program, command.to_vec(), false)]),
            ),
        ];
        let companions: Vec<(&str, Vec<(&str, Variant<'_>)>)> = Vec::new();
        self.queue_by(
            "StartTransientUnit",
            unit,
            &(unit, "fail", properties, companions),
        )
        .await
    }

    /// How a job ended, such as `done`, `failed` or `dependency`, if this connection has heard.
    /// Only a unit's latest job is remembered.
    pub fn result(&self, job: &Queued) -> Option<String> {
        self.inbox.result(job)
    }

    /// Waits for [`Systemd::result`]. A job may never end, so give this a deadline.
    pub async fn finished(&self, job: &Queued) -> Result<String, Error> {
        self.inbox.wait(|| self.inbox.result(job)).await
    }

    /// Waits until there have been signals, and takes them. Dropping the future loses none.
    pub async fn changes(&self) -> Result<Changes, Error> {
        self.inbox.wait(|| self.inbox.take_changes()).await
    }

    /// Takes the signals that have come so far.
    pub fn take_changes(&self) -> Changes {
        self.inbox.take_changes().unwrap_or_default()
    }

    /// Also clears the unit's start limit. It is no error if systemd does not have the unit in memory.
    pub async fn reset_failed(&self, unit: &str) -> Result<(), Error> {
        match self.call("ResetFailedUnit", &(unit,)).await {
            Err(error) if error.is("NoSuchUnit") => Ok(()),
            result => result,
        }
    }

    /// Such as `enabled` or `masked`; `None` if no folder has a file for the unit.
    pub async fn file_state(&self, unit: &str) -> Result<Option<String>, Error> {
        match self.call("GetUnitFileState", &(unit,)).await {
            Err(error) if error.is("FileNotFound") || error.is("NoSuchUnit") => Ok(None),
            result => result.map(Some),
        }
    }

    /// `interface` is the last part of its name, such as `Unit` or `Timer`.
    pub async fn property<T: DeserializeOwned + Type>(
        &self,
        unit: &str,
        interface: &str,
        name: &str,
    ) -> Result<T, Error> {
        self.get(
            &unit::path_of(unit),
            &format!("{SERVICE}.{interface}"),
            name,
        )
        .await
    }

    /// The folders in which systemd looks for units, the strongest first.
    pub async fn unit_path(&self) -> Result<Vec<String>, Error> {
        self.get(ROOT, MANAGER, "UnitPath").await
    }

    /// Any other method of the manager.
    pub async fn call<A: Serialize + Type, R: DeserializeOwned + Type>(
        &self,
        method: &str,
        arguments: &A,
    ) -> Result<R, Error> {
        let reply =
            self.connection
                .call_method(Some(SERVICE), ROOT, Some(MANAGER), method, arguments);
        Ok(reply.await?.body().deserialize()?)
    }

    async fn queue_by(
        &self,
        method: &str,
        unit: &str,
        arguments: &(impl Serialize + Type),
    ) -> Result<Queued, Error> {
        // The job may end before its name has reached us.
        self.inbox.expect_job(unit);
        let path: OwnedObjectPath = self.call(method, arguments).await?;
        Ok(Queued {
            unit: unit.to_owned(),
            path: path.to_string(),
        })
    }

    async fn get<T: DeserializeOwned + Type>(
        &self,
        path: &str,
        interface: &str,
        name: &str,
    ) -> Result<T, Error> {
        let properties = Some("org.freedesktop.DBus.Properties");
        let reply = self
            .connection
            .call_method(Some(SERVICE), path, properties, "Get", &(interface, name))
            .await?;
        let body = reply.body();
        let value: as_variant::Deserialize<'_, T> = body.deserialize()?;
        Ok(value.0)
    }
}

impl Error {
    fn is(&self, short_name: &str) -> bool {
        matches!(self, Self::Refused { name, .. } if name.rsplit('.').next() == Some(short_name))
    }
}

impl From<zbus::Error> for Error {
    fn from(error: zbus::Error) -> Self {
        /// The bus gives these in systemd's absence.
        const ABSENT: [&str; 6] = [
            "NoReply",
            "ServiceUnknown",
            "NameHasNoOwner",
            "Disconnected",
            "TimedOut",
            "LimitsExceeded",
        ];
        let (name, message) = match &error {
            zbus::Error::MethodError(name, message, _) => (name.to_string(), message.as_deref()),
            zbus::Error::FDO(standard) => (standard.name().to_string(), standard.description()),
            _ => return Self::Bus(error.to_string()),
        };
        let refusal = Self::Refused {
            message: message.unwrap_or(&name).to_owned(),
            name,
        };
        if ABSENT.iter().any(|absent| refusal.is(absent)) {
            return Self::Bus(refusal.to_string());
        }
        refusal
    }
}
