//! Waits for the cluster to have a controller manager and a scheduler that work.
//!
//! Those read much of their settings only once they lead, so a process that runs proves little.

use std::time::Duration;

use moorline_api::{Resource, Shape};
use moorline_json::Value;
use moorline_object::Fields;
use tokio::time::{Instant, sleep};

use super::{local, static_pods, text};
use crate::manifest::Manifest;
use crate::names::{ELECTED, NAMESPACE};

const PAUSE: Duration = Duration::from_millis(500);
/// One that cannot start its work has ended within this many seconds of its election.
const STEADY_SECONDS: i64 = 6;
/// Beyond two terms of the Lease. It is short, since nothing looks after the cluster meanwhile.
const PATIENCE_SECONDS: u64 = 60;

pub(super) async fn await_all() -> Result<(), String> {
    futures::future::try_join_all(ELECTED.map(await_leader))
        .await
        .map(drop)
}

async fn await_leader(pod: &'static str) -> Result<(), String> {
    if !Manifest::parse(&text(&static_pods::manifest(pod))?).takes_the_usual_lease() {
        return Ok(());
    }
    let (client, leases) = (local::client()?, Resource::builtin("Lease"));
    let (started, mut first) = (Instant::now(), None);
    loop {
        let lease = client.get(leases.at(NAMESPACE, pod), Shape::Lean).await;
        let unread = lease.as_ref().err().map(ToString::to_string);
        let lease = lease.ok().flatten().unwrap_or_default();
        if lease.is_object() && has_led_since(first.get_or_insert_with(|| lease.clone()), &lease) {
            return Ok(());
        }
        let term = lease["spec"]["leaseDurationSeconds"].as_u64();
        if started.elapsed().as_secs() > PATIENCE_SECONDS + 2 * term.unwrap_or_default() {
            return Err(match unread {
                Some(cause) => format!("the Lease of {pod} cannot be read: {cause}"),
                None => format!(
                    "no {pod} of the cluster stays up once it leads{}",
                    static_pods::last_failure(pod)
                ),
            });
        }
        sleep(PAUSE).await;
    }
}

/// A Lease outlasts its holder, so only a renewal shows that one lives.
fn has_led_since(earlier: &Value, lease: &Value) -> bool {
    let time = |lease: &Value, key: &str| lease["spec"][key].time();
    let term = time(lease, "renewTime").zip(time(lease, "acquireTime"));
    time(lease, "renewTime") != time(earlier, "renewTime")
        && !lease["spec"]["holderIdentity"].text().is_empty()
        && term.is_some_and(|(end, start)| end.as_second() - start.as_second() >= STEADY_SECONDS)
}

#[cfg(test)]
mod tests {
    #[test]
    fn neither_a_dead_leader_nor_one_that_has_just_won_counts() {
        let lease = |won: u8, renewed: u8| {
            let time = |second| format!("2030-01-01T00:00:{second:02}.000000Z");
            moorline_json::json!({"spec": {"holderIdentity": "one", "acquireTime": time(won), "renewTime": time(renewed)}})
        };
        let later = [lease(0, 20), lease(36, 38), lease(36, 44), lease(0, 22)];
        assert_eq!(
            later.map(|it| super::has_led_since(&lease(0, 20), &it)),
            [false, false, true, true]
        );
    }
}
