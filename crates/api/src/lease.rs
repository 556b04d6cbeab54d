//! A lock held through a Lease.
//!
//! Every change is a compare-and-swap on `resourceVersion`. A holder writes only while its last
//! renewal is younger than [`SAFE_FOR`], and others wait for [`DURATION`], so the two never overlap.
//! On a slow link both grow by the same time, which others read in the Lease.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use moorline_json::{Value, json};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::gate::{Gate, Moment, Tenure};
use crate::{Client, Error, Mode, Resource, Shape, retry};

/// A held lock. Dropping it stops the renewals, so that it expires.
pub struct Lock {
    lease: Arc<Lease>,
    gate: Gate,
    renewer: tokio::task::JoinHandle<()>,
}

pub enum Acquisition {
    Held(Lock),
    /// The wait ran out while this holder had it.
    Busy(String),
}

struct Lease {
    client: Client,
    resource: Resource,
    namespace: String,
    name: String,
    holder: String,
    /// Time for one renewal to be answered, and for the next.
    extension: Duration,
    /// As we last wrote or read it.
    stored: Mutex<Value>,
}

const DURATION: Duration = Duration::from_secs(15);
const SAFE_FOR: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const RENEWAL_PATIENCE: Duration = Duration::from_secs(4);
const RETRY_EVERY: Duration = Duration::from_millis(500);
/// Our reading of the server's clock, and the holder's, may each be a second off.
const CLOCK_MARGIN: Duration = Duration::from_secs(2);

impl Lock {
    /// Takes the Lease `name` as `holder`, which must be unique to this run. `on_wait` is told of
    /// each holder that is waited for.
    pub async fn acquire(
        client: &Client,
        (namespace, name): (&str, &str),
        holder: &str,
        timeout: Duration,
        mut on_wait: impl FnMut(&str),
    ) -> Result<Acquisition, Error> {
        let lease = Lease {
            client: client.urgent(),
            resource: Resource::builtin("Lease"),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            holder: holder.to_owned(),
            extension: extension_for(client),
            stored: Mutex::new(Value::Null),
        };
        let started = Instant::now();
        let mut seen: Option<(Value, Instant)> = None;
        let mut free = Value::Null;
        loop {
            let asked = Moment::now();
            match lease.claim(&lease.client, &free).await {
                Ok(()) => return Ok(Acquisition::Held(Self::keep(lease, asked))),
                Err(error) if error.is_conflict() || (error.is_absent() && !free.is_null()) => {}
                Err(error) => return Err(error),
            }
            free = loop {
                let Some(current) = lease.read(&lease.client).await? else {
                    break Value::Null;
                };
                let unchanged = seen
                    .as_ref()
                    .filter(|(earlier, _)| *earlier == current)
                    .map(|(_, since)| *since);
                let since = unchanged.unwrap_or_else(Instant::now);
                let other = holder_of(&current);
                if other == holder || is_free(&current, since.elapsed(), client.server_time()) {
                    break current;
                }
                if seen
                    .as_ref()
                    .is_none_or(|(earlier, _)| holder_of(earlier) != other)
                {
                    on_wait(other);
                }
                if started.elapsed() >= timeout {
                    return Ok(Acquisition::Busy(other.to_owned()));
                }
                seen = Some((current, since));
                tokio::time::sleep(retry::jitter(RETRY_EVERY)).await;
            };
        }
    }

    /// False if it was taken before the link had shown itself to be slow, and so for too short a time.
    pub fn suits_link(&self) -> bool {
        self.lease.extension >= extension_for(&self.lease.client)
    }

    /// A handle whose writes wait while the lock is in doubt, and fail once it is lost.
    pub fn guard(&self, client: &Client) -> Client {
        client.gated(self.gate.clone())
    }

    /// Returns only while the lock is surely ours, for a change that is not made through the API.
    pub async fn confirm(&self) -> Result<(), Error> {
        self.gate.pass().await
    }

    /// Ends when another holder has the lock, and says which.
    pub fn lost(&self) -> impl Future<Output = Error> + use<> {
        let mut tenure = self.gate.tenure.clone();
        async move {
            loop {
                if let Tenure::LostTo(holder) = &*tenure.borrow_and_update() {
                    return Error::LockLost(holder.clone());
                }
                if tenure.changed().await.is_err() {
                    std::future::pending::<()>().await;
                }
            }
        }
    }

    /// Frees the lock if it is still ours. If that fails, it expires.
    pub async fn release(self) {
        self.renewer.abort();
        // A busy server is worth waiting for, since the next run would wait for the expiry.
        let _ = tokio::time::timeout(SAFE_FOR + self.lease.extension, self.lease.vacate()).await;
    }

    fn keep(lease: Lease, claimed: Moment) -> Self {
        let lease = Arc::new(lease);
        let (tenure, gate) = watch::channel(Tenure::Renewed(claimed));
        Self {
            renewer: tokio::spawn(lease.clone().renew(tenure)),
            gate: Gate {
                tenure: gate,
                safe_for: SAFE_FOR + lease.extension,
            },
            lease,
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.renewer.abort();
    }
}

impl Lease {
    async fn renew(self: Arc<Self>, tenure: watch::Sender<Tenure>) {
        let client = self.client.impatient(RENEWAL_PATIENCE);
        let mut wait = RENEW_EVERY;
        loop {
            tokio::time::sleep(wait).await;
            let asked = Moment::now();
            wait = RETRY_EVERY;
            match self.claim(&client, &self.stored()).await {
                Ok(()) => {
                    tenure.send_replace(Tenure::Renewed(asked));
                    wait = RENEW_EVERY;
                }
                // The conflict may be with an attempt of ours whose answer was lost.
                Err(error) if error.is_conflict() || error.is_absent() => match self
                    .read(&client)
                    .await
                {
                    Ok(Some(current)) if holder_of(&current) == self.holder => self.store(current),
                    Ok(current) => {
                        let holder = current
                            .as_ref()
                            .map(holder_of)
                            .filter(|holder| !holder.is_empty());
                        tenure.send_replace(Tenure::LostTo(
                            holder
                                .unwrap_or("someone who has since freed it")
                                .to_owned(),
                        ));
                        return;
                    }
                    Err(_) => {}
                },
                Err(_) => {}
            }
        }
    }

    /// Writes our name over `current`, or creates the Lease if that is null.
    async fn claim(&self, client: &Client, current: &Value) -> Result<(), Error> {
        // The server's clock, so that others can compare it with theirs whatever ours says.
        // A claim that goes out before its first answer has only the time of creation.
        let now = (client.knows_time()).then(|| format!("{:.6}", client.server_time()));
        let since = current["spec"]["acquireTime"]
            .as_str()
            .filter(|_| holder_of(current) == self.holder);
        let spec = json!({
            "holderIdentity": self.holder,
            "leaseDurationSeconds": (DURATION + self.extension).as_secs(),
            "acquireTime": since.or(now.as_deref()),
            "renewTime": now,
        });
        self.write(client, current, spec).await
    }

    async fn write(&self, client: &Client, current: &Value, spec: Value) -> Result<(), Error> {
        let mut metadata = version_of(current);
        metadata["name"] = self.name.as_str().into();
        let lease = json!({"apiVersion": self.resource.api_version(), "kind": "Lease", "metadata": metadata, "spec": spec});
        let at = self.resource.at(&self.namespace, &self.name);
        let reply = match current {
            Value::Null => client.create(at, &lease, Mode::Real, Shape::Lean).await?,
            _ => client.replace(at, &lease, Mode::Real, Shape::Lean).await?,
        };
        self.store(reply.object);
        Ok(())
    }

    async fn vacate(&self) -> Result<(), Error> {
        let mut current = self.stored();
        // A renewal may have been in flight, and then the first try is refused.
        for _ in 0..3 {
            let at = self.resource.at(&self.namespace, &self.name);
            let result = match self
                .client
                .delete_if(at, version_of(&current), crate::Propagation::Background)
                .await
            {
                Err(error) if error.is_forbidden() => {
                    self.write(&self.client, &current, json!({})).await
                }
                result => result,
            };
            if !result.as_ref().is_err_and(Error::is_conflict) {
                return result;
            }
            match self.read(&self.client).await? {
                Some(newer) if holder_of(&newer) == self.holder => current = newer,
                _ => break,
            }
        }
        Ok(())
    }

    async fn read(&self, client: &Client) -> Result<Option<Value>, Error> {
        client
            .get(self.resource.at(&self.namespace, &self.name), Shape::Lean)
            .await
    }

    fn stored(&self) -> Value {
        self.stored.lock().clone()
    }

    fn store(&self, lease: Value) {
        *self.stored.lock() = lease;
    }
}

fn extension_for(client: &Client) -> Duration {
    Duration::from_secs(client.lag().as_secs() * 2)
}

fn version_of(lease: &Value) -> Value {
    json!({"uid": lease["metadata"]["uid"], "resourceVersion": lease["metadata"]["resourceVersion"]})
}

fn holder_of(lease: &Value) -> &str {
    lease["spec"]["holderIdentity"].as_str().unwrap_or_default()
}

/// Expiry is measured on our monotonic clock; the server's only spares the wait for a lease that was
/// abandoned before we came.
fn is_free(lease: &Value, unchanged_for: Duration, server_time: Timestamp) -> bool {
    let duration = lease["spec"]["leaseDurationSeconds"]
        .as_u64()
        .map_or(DURATION, Duration::from_secs);
    let renewed = lease["spec"]["renewTime"]
        .as_str()
        .or(lease["metadata"]["creationTimestamp"]
            .as_str()
            .filter(|_| lease["spec"]["acquireTime"].is_null()))
        .and_then(|time| time.parse::<Timestamp>().ok());
    let age =
        renewed.and_then(|renewed| Duration::try_from(server_time.duration_since(renewed)).ok());
    holder_of(lease).is_empty()
        || unchanged_for >= duration
        || age.is_some_and(|age| age.saturating_sub(CLOCK_MARGIN) >= duration)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn free(holder: &str, renewed: &str, unchanged_for: u64) -> bool {
        let lease = json!({"spec": {"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": renewed}});
        is_free(
            &lease,
            Duration::from_secs(unchanged_for),
            "2030-01-01T12:00:00Z".parse().unwrap(),
        )
    }

    #[test]
    fn a_live_lease_is_not_free() {
        assert!(!free("other", "2030-01-01T11:59:58Z", 2));
        assert!(!free("other", "2030-01-01T11:59:44Z", 14));
    }

    #[test]
    fn a_lease_that_was_never_renewed_is_as_old_as_its_creation() {
        let now = "2030-01-01T12:00:00Z".parse().unwrap();
        for (created, expected) in [
            ("2030-01-01T11:59:44Z", false),
            ("2030-01-01T11:59:43Z", true),
        ] {
            let lease = json!({"metadata": {"creationTimestamp": created}, "spec": {"holderIdentity": "other"}});
            assert_eq!(is_free(&lease, Duration::ZERO, now), expected);
        }
    }

    #[test]
    fn an_abandoned_lease_is_free_by_either_clock() {
        assert!(free("other", "2030-01-01T11:00:00Z", 0));
        assert!(free("other", "2031-01-01T00:00:00Z", 15));
        assert!(free("", "2030-01-01T12:00:00Z", 0));
    }
}
