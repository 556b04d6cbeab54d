//! Takes a node out of service for a change of its kubelet, and back once it has been proved.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::Duration;

use moorline_api::{Resource, Shape};
use moorline_json::{Value, json};
use moorline_object::Fields;
use tokio::time::{Instant, sleep};

use super::{Executor, drain, words};
use crate::names::{DNS_PODS, MAINTENANCE};
use crate::observe::addons;
use crate::observe::local_data::Absence;
use crate::request::{KubeletChange, Request};
use crate::spec::Role;
use crate::status::network_problem;
use crate::version::Version;

const PAUSE: Duration = Duration::from_millis(250);
/// The values of [`MAINTENANCE`].
const OUR_CORDON: &str = "cordoned";
const ANOTHERS_CORDON: &str = "was-cordoned";

impl Executor<'_> {
    /// It is drained only with `agreed`, the pods whose data may be lost.
    pub(super) async fn roll(
        &self,
        host: &str,
        change: Option<&KubeletChange>,
        agreed: Option<&BTreeSet<String>>,
    ) -> Result<(), String> {
        let node = self.node(host).await?;
        let unmarked = if node["spec"]["unschedulable"] == true {
            ANOTHERS_CORDON
        } else {
            OUR_CORDON
        };
        let cordon = node["metadata"]["annotations"][MAINTENANCE]
            .as_str()
            .unwrap_or(unmarked);
        let is_cordoned = Cell::new(agreed.is_some());
        let way_on = |cause| {
            let stays = match is_cordoned.get() {
                true => "It stays cordoned, and no",
                false => "No",
            };
            format!(
                "{cause}\n{stays} other host is changed; repair it or remove it, and apply again"
            )
        };
        let (mut last_word, limit) = (None, self.wait_limit);
        if let Some(change) = change {
            self.patch_node(
                host,
                &json!({"metadata": {"annotations": {MAINTENANCE: cordon}}}),
            )
            .await?;
            if let Some(agreed) = agreed
                && !drain::drain(
                    self.client()?,
                    host,
                    (Absence::Short, agreed),
                    self.drain_limit,
                    &self.progress(host),
                )
                .await?
            {
                return Ok(());
            }
            last_word =
                Some(self.node(host).await?.condition("Ready")["lastHeartbeatTime"].clone());
            self.confirm_lock().await?;
            self.request(
                host,
                &Request::ChangeKubelet {
                    change: change.clone(),
                    limit,
                },
            )
            .await
            .map_err(way_on)?;
        }
        let started = Instant::now();
        loop {
            let mut problem = self
                .kubelet_problem(host, change, last_word.as_ref())
                .await?;
            if problem.is_none() {
                // The proof needs the DNS, whose pods may have no other node to go to.
                if is_cordoned.get() && cordon == OUR_CORDON && self.is_dns_unplaced().await? {
                    self.patch_node(host, &json!({"spec": {"unschedulable": null}}))
                        .await?;
                    is_cordoned.set(false);
                }
                problem = network_problem(self.spec, self.fleet, self.world, host).await;
            }
            match problem {
                None => break,
                Some(problem) if started.elapsed() > limit => return Err(way_on(problem)),
                Some(_) => sleep(PAUSE).await,
            }
        }
        // Only a kubelet that has reported is sure to have looked at them.
        if self.listed(host)?.role == Role::ControlPlane {
            let steady = self
                .request(host, &Request::AwaitStaticPods { limit })
                .await;
            steady.map_err(way_on)?;
        }
        let mut patch = json!({"metadata": {"annotations": {MAINTENANCE: null}}});
        if cordon == OUR_CORDON {
            patch["spec"] = json!({"unschedulable": null});
        }
        self.patch_node(host, &patch).await
    }

    /// A Node stays Ready for most of a minute without its kubelet, so the new one must have spoken.
    async fn kubelet_problem(
        &self,
        host: &str,
        change: Option<&KubeletChange>,
        last_word: Option<&Value>,
    ) -> Result<Option<String>, String> {
        let node = self.node(host).await?;
        let (ready, version) = (
            node.condition("Ready"),
            node["status"]["nodeInfo"]["kubeletVersion"].text(),
        );
        Ok(match change.and_then(|change| change.version) {
            _ if Some(&ready["lastHeartbeatTime"]) == last_word => {
                Some("its kubelet has not reported; see `journalctl -u kubelet` there".to_owned())
            }
            Some(wanted) if Version::parse(version) != Some(wanted) => Some(format!(
                "its kubelet still has {version}; see `systemctl cat kubelet` there"
            )),
            _ if ready["status"] != "True" => {
                Some(format!("it is not Ready: {}", ready["message"].text()))
            }
            _ => None,
        })
    }

    async fn is_dns_unplaced(&self) -> Result<bool, String> {
        let mut pods = addons::pods(self.client()?).await.map_err(words)?;
        pods.retain(|pod| pod.app == DNS_PODS);
        Ok(!pods.is_empty() && pods.iter().all(|pod| pod.node.is_empty()))
    }

    async fn node(&self, name: &str) -> Result<Value, String> {
        let node = self
            .client()?
            .get(Resource::builtin("Node").at("", name), Shape::Lean)
            .await;
        node.map_err(words)?
            .ok_or_else(|| "its Node is gone".to_owned())
    }
}
