//! `restart` and `run`.

use moorline_testbed::APP_IMAGE;
use serde_json::{Value, json};

use super::messages;
use crate::support::manifests::{deployment, with_metadata};
use crate::support::{Launch, Project};

#[test]
fn restart_takes_annotated_or_named_workloads() {
    let project = Project::new("restart");
    let restart = |flags: &str| messages(&project.krane(&format!("restart NS CTX {flags}")).run());
    restart("").exits(1).says(&[
        "Result: FAILURE",
        "No deployments, statefulsets, or daemonsets",
    ]);
    let web = with_metadata(
        &deployment("web", 1, &[]),
        "annotations: {shipit.shopify.io/restart: 'false'}",
    );
    project.kubectl("create -f -", &(web + &deployment("jobs", 1, &[])));
    let is_restarted = |name: &str| {
        let live = project
            .get("apps/v1", &format!("deployments/{name}"))
            .unwrap();
        live["spec"]["template"]["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"]
            .is_string()
    };

    restart("--deployments=jobs none")
        .exits(1)
        .says(&["Deployment `none` not found in namespace"]);
    restart("--deployments jobs --selector a=b")
        .exits(1)
        .says(&["Can't specify workload names and selector at the same time"]);
    restart("").exits(0).says(&[
        "Phase 1: Initializing restart",
        "Phase 2: Triggering restart",
        "Triggered `Deployment/web` restart\n",
        "Phase 3: Waiting for rollout",
        "Successfully restarted in ",
        "Result: SUCCESS",
        "Successfully restarted 1 resource\n\nSuccessful resources\nDeployment/web ",
    ]);
    assert!(is_restarted("web") && !is_restarted("jobs"));
    let run = restart("--deployments jobs jobs --no-verify-result");
    run.exits(0)
        .says(&["Result verification is disabled for this task"])
        .omits(&["Waiting for rollout"]);
    assert!(is_restarted("jobs"));
    restart("--deployments web --global-timeout 0s")
        .exits(70)
        .says(&["Timed out waiting for 1 resource to restart"]);
}

fn template(project: &Project, name: &str, container: &str) {
    let container =
        json!({"name": container, "image": APP_IMAGE, "env": [{"name": "A", "value": "1"}]});
    let pod = json!({"metadata": {"name": "task"}, "spec": {"restartPolicy": "OnFailure", "containers": [container]}});
    let template = json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": name}, "template": pod});
    project.kubectl("create -f -", &template.to_string());
}

fn only_container(project: &Project) -> Value {
    let pods = project
        .cluster()
        .list(&project.namespace().path("v1", "pods"));
    assert_eq!(pods.len(), 1);
    pods[0]["spec"]["containers"][0].clone()
}

#[test]
fn run_streams_the_log_of_a_pod_made_from_a_template() {
    let project = Project::new("run");
    template(&project, "t", "task-runner");
    let mut command = project.krane("run NS CTX -f t --env-vars B=x=y,C= --arguments");
    messages(&command.arg("log=hello  exit=0").run())
        .exits(0)
        .says(&[
            "Phase 1: Initializing task",
            "Changed Pod RestartPolicy",
            "Phase 2: Running pod",
            "Creating pod 'task-",
            "Pod creation succeeded\n",
            "Phase 3: Streaming logs",
            "container 'task-runner':\nhello\n",
            "Successfully ran in ",
            "Result: SUCCESS",
            "Successfully ran 1 resource\n",
        ]);
    let container = only_container(&project);
    assert_eq!(container["args"], json!(["log=hello", "exit=0"]));
    assert_eq!(
        container["env"],
        json!([{"name": "A", "value": "1"}, {"name": "B", "value": "x=y"}, {"name": "C"}])
    );

    let run = project
        .krane("run NS CTX --template t --arguments=exit=7")
        .run();
    run.exits(1).says(&[
        "Result: FAILURE",
        "Failed to run 1 resource",
        "Pod status: Failed",
    ]);
}

#[test]
fn run_names_what_its_template_lacks_and_need_not_wait() {
    let project = Project::new("run");
    template(&project, "other", "app");
    template(&project, "t", "task-runner");
    let run = |flags: &str| project.krane(&format!("run NS CTX {flags}")).run();
    run("--template none").exits(1).says(&[
        "Result: FAILURE",
        "Pod template `none` not found in namespace",
    ]);
    run("--template other")
        .exits(1)
        .says(&["does not contain a template container called 'task-runner'"]);
    run("--template t --skip-verify-result -- sh -c true")
        .exits(0)
        .says(&["Result: SUCCESS", "\tPod/task-", "Pending"]);
    assert_eq!(
        only_container(&project)["command"],
        json!(["sh", "-c", "true"])
    );
    project.kubectl("create quota none --hard pods=0", "");
    let quota = project.namespace().path("v1", "resourcequotas/none");
    project
        .cluster()
        .wait_until(&quota, |quota| quota["status"]["used"].is_object());
    run("--template t").exits(1).says(&["Failed to create pod"]);
}
