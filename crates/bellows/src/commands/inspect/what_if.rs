//! The plan without the files that change the cluster, to set the plan with them against.

use anyhow::Result;
use bellows_cluster::Kubernetes;
use bellows_controller::Preview;
use bellows_core::provider::GroupSpec;
use bellows_inspect::report::PlanDocument;
use bellows_inspect::{Baseline, limit_groups};
use bellows_planner::Cloud;
use bellows_scheduling::Snapshot;

use super::study::make_plan;
use crate::config::Config;

/// What would happen without some files.
pub struct Unchanged {
    pub plan: PlanDocument,
    pub files: Vec<String>,
}

/// `like` and `cloud` are those of the plan with the change, before any NodeGroups file is applied.
/// With no `cloud`, the groups are inferred.
pub async fn plan_without(
    Baseline { mut world, files }: Baseline,
    like: &Preview<'_>,
    cloud: Option<Cloud>,
    limits: &[GroupSpec],
    cluster: Option<&Kubernetes>,
    config: &Config,
) -> Result<Unchanged> {
    let mut cloud =
        cloud.unwrap_or_else(|| world.infer_groups(bellows_builder::POOL_LABELS, like.now));
    let mut preview = Preview {
        snapshot: Snapshot::new(like.snapshot.profiles().clone(), bellows_builder::filters()),
        provider: like.provider.clone(),
        state: like.state.clone(),
        verdicts: like.verdicts.clone(),
        expander_answer: like.expander_answer.clone(),
        policy: like.policy.clone(),
        usage: like.usage.clone(),
        pass_verdicts: like.pass_verdicts.clone(),
        ..*like
    };
    world.fill(&mut preview.snapshot);
    world.add_described_groups(&mut cloud, &mut preview.state, like.now)?;
    // A name that is unknown here may be of a group that the change adds.
    drop(limit_groups(&mut cloud, limits));
    let plan = make_plan(&mut preview, &cloud, cluster, config).await?;
    let pass = preview.pass(&plan);
    Ok(Unchanged { plan: PlanDocument::new(&plan, pass.as_ref(), &[]), files })
}
