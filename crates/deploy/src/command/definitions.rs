//! Creates a chart's CRDs ahead of all else, where its templates ask the cluster for them.

use moorline_object::kinds;
use moorline_plan::{Fault, FaultClass, ObjectPlan, Progress, helm};

use super::preparation::Prepared;
use super::stop::Stop;
use crate::execute;
use crate::judging::start_judging;
use crate::site::Site;
use crate::watch::Wait;

pub(super) async fn create(site: &Site, prepared: Prepared) -> Result<(), Stop> {
    let Prepared {
        plan, mut tracker, ..
    } = prepared;
    let is_missing = |it: &&ObjectPlan| {
        it.before.is_none()
            && kinds::is_crd(&it.id().kind)
            && helm::is_definition(&it.declared.manifest)
    };
    let done = |object: &ObjectPlan, progress: &Progress| {
        site.session.notice(format!(
            "Created {} first, since the chart asks the cluster for its kinds",
            object.id()
        ));
        start_judging(&mut tracker, object, progress.written(object.id()));
    };
    let missing = plan.objects.iter().filter(is_missing);
    Stop::unless_empty(execute::write_all(site, missing, &mut Progress::default(), done).await)?;
    tracker.settle(Wait::Verdicts(None)).await;
    let verdicts = tracker.verdicts().0.into_iter();
    let failed = verdicts.filter(|(_, it)| it.outcome != moorline_verdict::Outcome::Passed);
    let fault = |(id, _)| {
        Fault::new(FaultClass::Cluster, "the server does not establish it").about(&id, None)
    };
    Stop::unless_empty(failed.map(fault).collect())
}
