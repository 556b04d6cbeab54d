//! What the releases of one run ask only once.

use moorline_testbed::proxy::{Action, Proxy};

use super::Platform;
use crate::sets::{id, items};
use crate::support::manifests::config_map;
use crate::support::{Launch, Project};

#[test]
fn releases_search_for_leftovers_together_and_each_is_told_only_of_its_own() {
    let (project, other) = (Project::new("census"), Project::new("beside"));
    project.kubectl(
        "apply -f -",
        "apiVersion: v1\nkind: LimitRange\nmetadata: {name: stray}",
    );
    let mut file = "releases:\n".to_owned();
    for (number, home) in [&project, &other].repeat(3).into_iter().enumerate() {
        let (name, home) = (format!("r{number}"), home.namespace().name());
        project.write(&format!("{name}.yaml"), config_map(&name, "1"));
        file += &format!("  - {{name: {name}, namespace: {home}, files: [{name}.yaml]}}\n");
    }
    project.declare(&file);

    // The second proxy stands for a user who may not look into all namespaces.
    for (may_share, lists) in [(true, 2), (false, 7)] {
        let proxy = Proxy::start(project.cluster(), move |request| {
            match request.path == "/api/v1/limitranges" && !may_share {
                true => Action::status(403),
                false => Action::Pass,
            }
        });
        let mut plan = project.project("plan -o json");
        let run = plan.env("KUBECONFIG", proxy.kubeconfig()).run();
        let releases = items(&run.exits(0).json()["releases"]);
        let told = releases
            .iter()
            .map(|it| String::from_iter(items(&it["plan"]["leftovers"]).iter().map(id)));
        assert_eq!(Vec::from_iter(told), ["LimitRange/stray", ""].repeat(3));
        let requests = proxy.requests();
        let count = |end| requests.iter().filter(|it| it.path.ends_with(end)).count();
        assert_eq!((count("/limitranges"), count("/apis")), (lists, 1));
    }
}

#[test]
fn a_release_that_is_planned_again_is_rendered_again_only_if_its_chart_asks_the_cluster() {
    let project = Project::new("renders");
    project.declare(
        "releases:
  - {name: base, namespace: NS, files: [base.yaml]}
  - {name: plain, namespace: NS, chart: {path: plain}, needs: [base]}
  - {name: asks, namespace: NS, chart: {path: asks}, needs: [base]}
",
    );
    project.write("base.yaml", config_map("base", "1"));
    let asks = "{{ (lookup `v1` `ConfigMap` .Release.Namespace `base`).kind }}";
    for (chart, value) in [("plain", "{{ .Release.Name }}"), ("asks", asks)] {
        let description = format!("apiVersion: v2\nname: {chart}\nversion: 1.0.0\n");
        project
            .write(&format!("{chart}/Chart.yaml"), description)
            .write(
                &format!("{chart}/templates/a.yaml"),
                config_map(chart, value),
            );
    }
    let proxy = Proxy::start(project.cluster(), |_| Action::Pass);
    let mut apply = project.project("apply");
    apply.env("KUBECONFIG", proxy.kubeconfig()).run().exits(0);
    assert_eq!(super::value(&project, "asks").unwrap(), "ConfigMap");
    let requests = proxy.requests();
    // Each run of Helm asks for the version once.
    let renders = requests.iter().filter(|it| {
        it.path == "/version"
            && !it.headers["user-agent"]
                .as_bytes()
                .starts_with(b"moorline/")
    });
    assert_eq!(renders.count(), 1 + 2);
}
