//! What a plan says of each step.

use std::fmt;

use super::step::{Awaited, Cause, Change, Part, Purpose, Step, listed};
use crate::kubeadm::Encryption;
use crate::request::Preparation;

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Await {
                what: Awaited::Kubeadm,
                ..
            } => f.write_str("wait for what another run has started there"),
            Self::Await {
                what: Awaited::Membership,
                ..
            } => f.write_str("wait until the cluster shows it as a healthy member"),
            Self::Await {
                what: Awaited::Health(problem),
                ..
            } => {
                write!(
                    f,
                    "wait until it is well, since {problem}; repair it, or remove it"
                )
            }
            Self::Prepare { preparation, .. } => f.write_str(&tasks(preparation).join("; ")),
            Self::PutBack { .. } => {
                f.write_str("put back the settings from before a change that was cut short")
            }
            Self::RenewCertificates { .. } => {
                f.write_str("renew its certificates, and restart its control plane")
            }
            Self::RenewKubeletCertificate { .. } => {
                f.write_str("replace its kubelet's expired certificate")
            }
            Self::Reconfigure {
                purpose,
                saves_etcd,
                ..
            } => {
                f.write_str(if *saves_etcd {
                    "snapshot etcd, then "
                } else {
                    ""
                })?;
                match purpose {
                    Purpose::Settings => f.write_str("give its control plane the new settings"),
                    Purpose::Etcd(version) => {
                        write!(f, "move its etcd to {version}, from which the next is safe")
                    }
                    Purpose::Encryption(Encryption::Reads) => {
                        f.write_str("give its API server the key to the Secrets")
                    }
                    Purpose::Encryption(Encryption::Writes) => {
                        f.write_str("have its API server encrypt Secrets")
                    }
                }
            }
            Self::Publish { addons, .. } => {
                f.write_str("store the new settings in kubeadm's ConfigMaps")?;
                addons
                    .iter()
                    .try_for_each(|addon| write!(f, "; update {addon}"))
            }
            Self::RewriteSecrets { .. } => f.write_str("write every Secret again, encrypted"),
            Self::Upgrade { upgrade, .. } => {
                write!(f, "upgrade its control plane to {}", upgrade.version)
            }
            Self::Roll { change: None, .. } => f.write_str("prove it, and uncordon it"),
            Self::Roll {
                change: Some(change),
                drains,
                local_data,
                ..
            } => {
                let what = match change.version {
                    Some(version) => format!("upgrade its kubelet to {version}"),
                    None => "give its kubelet the new settings".to_owned(),
                };
                match drains {
                    true => write!(f, "drain, {what}, prove and uncordon")?,
                    false => write!(f, "{what}, and prove it")?,
                }
                match local_data.is_empty() {
                    true => Ok(()),
                    false => write!(f, "; this gives up the data of {}", listed(local_data)),
                }
            }
            Self::Install { .. } => f.write_str("install Moorline"),
            Self::Configure {
                changes,
                takes_over,
                ..
            } => {
                let proof = if *takes_over {
                    "prove its tunnels, then "
                } else {
                    ""
                };
                write!(f, "{proof}set up {}", changes.join(", "))
            }
            Self::LeaveMesh { .. } => {
                f.write_str("take the mesh down, and put back the earlier routes")
            }
            Self::ProbePods { are_wanted: true } => {
                f.write_str("run an idle pod on each node, to prove the network from")
            }
            Self::ProbePods { are_wanted: false } => {
                f.write_str("remove the idle pods, since the mesh has its own")
            }
            Self::SpreadDns { .. } => f.write_str("move a DNS pod to another node"),
            Self::Init { api, .. } => write!(f, "kubeadm init, advertising {api}"),
            Self::Record { change, .. } => match change {
                Change::Found => f.write_str("record the new cluster"),
                Change::Adopt => f.write_str("adopt the existing cluster"),
                Change::Mesh { is_on: true } => {
                    f.write_str("record that the mesh is the pods' network")
                }
                Change::Mesh { is_on: false } => {
                    f.write_str("record that the cluster has a network of its own")
                }
                Change::Policies { are_enforced: true } => {
                    f.write_str("record that NetworkPolicies are enforced")
                }
                Change::Policies {
                    are_enforced: false,
                } => f.write_str("record that NetworkPolicies are not enforced"),
                Change::Settings => f.write_str("record the new settings"),
                Change::Encryption => f.write_str("record that Secrets are to be encrypted"),
                Change::Upgrade(version) => {
                    write!(f, "snapshot etcd, then record the upgrade to {version}")
                }
                Change::UpgradeEnded => f.write_str("record the end of the upgrade"),
                Change::Members(names) => write!(f, "record {}", names.join(", ")),
                Change::Leaving(..) => f.write_str("record that it is leaving"),
                Change::Forget(_) => f.write_str("record its removal, and ban its mesh key"),
            },
            Self::ApplyResources { .. } => {
                f.write_str("apply the resource types and the agents' rights")
            }
            Self::Label { stops, starts, .. } => {
                f.write_str("set its labels")?;
                let mut effects = [("stops", stops), ("installs", starts)].into_iter();
                effects.try_for_each(|(verb, units)| match units.is_empty() {
                    true => Ok(()),
                    false => write!(f, "; this {verb} {}", listed(units.values())),
                })
            }
            Self::Join { api: Some(api), .. } => {
                write!(
                    f,
                    "snapshot etcd, then kubeadm join as a control plane, advertising {api}"
                )
            }
            Self::Join { api: None, .. } => f.write_str("kubeadm join as a worker"),
            Self::RevokeTokens => f.write_str("delete the bootstrap tokens that are left"),
            Self::Undo {
                part: Part::Drain { local_data },
                ..
            } if !local_data.is_empty() => {
                write!(
                    f,
                    "cordon and drain, which gives up the data of {}",
                    listed(local_data)
                )
            }
            Self::Undo { cause, part, .. } => {
                f.write_str(match part {
                    Part::Drain { .. } => "cordon and drain",
                    Part::EtcdMember { .. } => "snapshot etcd, then remove its etcd member",
                    Part::Reset if cause.is_removal() => {
                        "kubeadm reset, withdraw its host units, and clean up"
                    }
                    Part::Reset => "kubeadm reset, and clean up",
                    Part::Node { .. } => "delete its Node, which ends its agent's token",
                })?;
                f.write_str(match cause {
                    Cause::FailedInit => " (after a failed init)",
                    Cause::FailedJoin => " (after a failed join)",
                    Cause::Dead | Cause::Rejoin | Cause::Removed => "",
                })
            }
        }
    }
}

fn tasks(preparation: &Preparation) -> Vec<String> {
    let Preparation {
        version,
        programs,
        packages,
        ..
    } = preparation;
    let verb = if preparation.is_member {
        "bring"
    } else {
        "install"
    };
    let tasks = [
        (
            preparation.sets_kernel,
            "load overlay and br_netfilter, and switch forwarding on".to_owned(),
        ),
        (preparation.ends_swap, "turn swap off for good".to_owned()),
        (
            !programs.is_empty(),
            format!("{verb} {} {version}", listed(programs)),
        ),
        (
            preparation.adds_kubelet_unit,
            "add kubelet.service".to_owned(),
        ),
        (
            !packages.is_empty(),
            format!("install the packages {}", listed(packages)),
        ),
        (
            preparation.new_containerd.is_some(),
            "set up containerd".to_owned(),
        ),
        (preparation.starts_containerd, "start containerd".to_owned()),
        (
            preparation.plugin_folder.is_some(),
            format!(
                "link the CNI plugins into {}",
                listed(&preparation.plugin_folder)
            ),
        ),
        (
            preparation.loads_images || preparation.pulls_images,
            format!("get the images of {version}"),
        ),
    ];
    let tasks = Vec::from_iter(
        tasks
            .into_iter()
            .filter_map(|(is_due, task)| is_due.then_some(task)),
    );
    if tasks.is_empty() {
        vec![format!("note that it has the programs of {version}")]
    } else {
        tasks
    }
}
