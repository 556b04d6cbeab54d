//! Helm takes an API that does not answer for absent, and what a chart has for it would be pruned.

use std::time::Duration;

use moorline_input::chart::{Chart, Rendering};
use moorline_json::Value;
use moorline_manifest::{InputError, Source};
use moorline_object::Fields;
use tokio::time::{Instant, sleep};

use crate::site::Site;

const PATIENCE: Duration = Duration::from_secs(5);

/// Refuses a chart that names such an API. With the rendering comes one that the chart may have asked about.
pub(super) async fn render_with_known_apis(
    site: &Site,
    chart: &Chart,
    render: impl AsyncFn() -> Result<Rendering, Vec<InputError>>,
) -> Result<(Rendering, Option<String>), Vec<InputError>> {
    if !chart.mentions("APIVersions") {
        return Ok((render().await?, None));
    }
    let survey = || site.census.survey(&site.client, Instant::now());
    let started = Instant::now();
    loop {
        // Helm makes no request to an API that the server calls stale, so its log may not tell.
        let before = survey().await;
        let rendering = render().await?;
        let surveys = [before, survey().await];
        let unread = surveys.iter().flat_map(|it| &it.unreadable);
        let mut unread = unread.chain(&rendering.unread_apis).map(String::as_str);
        // The chart that serves an API must be able to mend it.
        let is_own = |api| rendering.documents.iter().any(|it| serves(&it.body, api));
        let named = (unread.clone()).find(|api| chart.names_api(api) && !is_own(api));
        let has_failed = surveys.iter().any(|it| it.resources.is_empty());
        let Some(api) = named.or(has_failed.then_some("discovery")) else {
            let group = |api: &str| api.split('/').next().unwrap_or_default().to_owned();
            let doubted = unread.find(|api| is_own(api) || chart.names_api(&group(api)));
            let doubted = doubted.map(str::to_owned);
            return Ok((rendering, doubted));
        };
        if started.elapsed() > PATIENCE {
            return Err(vec![Source::named(&chart.shown).problem(format!(
                "it asks which APIs the cluster serves, and {api} does not answer; see `kubectl get apiservices`, and mend or delete what is not available"
            ))]);
        }
        sleep(PATIENCE / 5).await;
    }
}

fn serves(object: &Value, api: &str) -> bool {
    let spec = &object["spec"];
    object["kind"] == "APIService"
        && api.split_once('/') == Some((spec["group"].text(), spec["version"].text()))
}
