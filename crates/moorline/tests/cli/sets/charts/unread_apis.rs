//! A chart that asks `.Capabilities.APIVersions` while an API does not answer.

use std::sync::atomic::{AtomicBool, Ordering};

use moorline_testbed::proxy::{Action, Proxy, Request};
use moorline_testbed::tiers::{Feature, server_lacks};
use serde_json::{Value, json};

use super::{Shop, with_each_helm};
use crate::support::manifests::config_map;
use crate::support::{Launch, Run};

const BUDGETS: &str = "`policy/v1/PodDisruptionBudget`";

/// With the ConfigMap `optional`, as long as the cluster has `api`.
fn install(shop: &Shop, api: &str) {
    let optional = config_map("optional", "1");
    let optional =
        format!("{{{{ if .Capabilities.APIVersions.Has {api} }}}}\n{optional}{{{{ end }}}}");
    shop.template("a.yaml", config_map("a", "1"))
        .template("b.yaml", optional);
    shop.deploy("").exits(0);
}

fn deploy_through(shop: &Shop, proxy: &Proxy) -> Run {
    let mut deploy = shop.command("deploy NS CTX --chart shop");
    deploy.env("KUBECONFIG", proxy.kubeconfig()).run()
}

fn is_helms(request: &Request) -> bool {
    let agent = request.header("user-agent").unwrap();
    !agent.starts_with("moorline")
}

fn answer(body: &Value) -> Action {
    Action::Respond {
        status: 200,
        headers: vec![("content-type".to_owned(), "application/json".to_owned())],
        body: body.to_string(),
    }
}

/// The server calls `policy/v1` stale, for which Helm leaves it out. If it `recovers`, it does once Helm has looked.
fn stale_policy<'a>(shop: &'a Shop, recovers: bool) -> Proxy<'a> {
    let core = answer(&shop.cluster().get("/api").unwrap());
    let mut groups = shop.cluster().get("/apis").unwrap();
    let list = groups["groups"].as_array_mut().unwrap();
    list.retain(|it| it["name"] != "policy");
    let stale = json!({"metadata": {"name": "policy"}, "versions": [{"version": "v1", "freshness": "Stale"}]});
    let stale = json!({"kind": "APIGroupDiscoveryList", "items": [stale]});
    // An older server has no word for stale: the group's own request fails.
    let tells_stale = !server_lacks(Feature("aggregated discovery", (1, 30)));
    let (helm_has_looked, is_over) = (AtomicBool::new(false), AtomicBool::new(false));
    Proxy::start(shop.cluster(), move |request| {
        match (request.path.as_str(), is_helms(request)) {
            _ if is_over.load(Ordering::SeqCst) => Action::Pass,
            ("/api", true) => core.clone(),
            ("/apis", true) => {
                helm_has_looked.store(true, Ordering::SeqCst);
                answer(&groups)
            }
            ("/apis", false) if recovers && helm_has_looked.load(Ordering::SeqCst) => {
                is_over.store(true, Ordering::SeqCst);
                Action::Pass
            }
            ("/apis", false) if tells_stale => answer(&stale),
            ("/apis/policy/v1", false) if !tells_stale => Action::status(503),
            _ => Action::Pass,
        }
    })
}

#[test]
fn an_api_that_does_not_answer_is_not_taken_for_absent() {
    with_each_helm("chart-unread-api", |shop| {
        install(shop, BUDGETS);
        // With these, Helm asks for each group apart, as it does on a server before 1.27.
        let [core, groups] = ["/api", "/apis"].map(|it| answer(&shop.cluster().get(it).unwrap()));
        let by_helm = Proxy::start(shop.cluster(), move |request| match request.path.as_str() {
            _ if !is_helms(request) => Action::Pass,
            "/api" => core.clone(),
            "/apis" => groups.clone(),
            "/apis/policy/v1" => Action::status(503),
            _ => Action::Pass,
        });
        for proxy in [by_helm, stale_policy(shop, false)] {
            let run = deploy_through(shop, &proxy);
            run.exits(1).says(&["policy/v1 does not answer"]);
            assert_eq!(shop.value("optional"), "1");
        }
    });
}

#[test]
fn an_api_that_comes_back_during_the_render_is_not_taken_for_absent() {
    with_each_helm("chart-api-back", |shop| {
        install(shop, BUDGETS);
        let run = deploy_through(shop, &stale_policy(shop, true));
        run.exits(0).says(&["revision 1, 2 objects"]);
        assert_eq!(shop.value("optional"), "1");
    });
}

#[test]
fn nothing_is_pruned_while_an_api_that_may_be_meant_does_not_answer() {
    with_each_helm("chart-api-doubt", |shop| {
        install(shop, "(printf `%s/v1` `policy`)");
        let run = deploy_through(shop, &stale_policy(shop, false));
        run.exits(0)
            .says(&["ConfigMap/optional", "policy/v1 does not answer"]);
        assert_eq!(shop.value("optional"), "1");

        shop.template("b.yaml", config_map("b", "1"));
        shop.deploy("").exits(0).says(&["1 pruned"]);
    });
}
