//! The instances that were made from a template which their group no longer has.

use bellows_core::provider::{Drift, ProviderError};
use google_cloud_compute_v1::model::instance_group_manager_update_policy::Type;
use google_cloud_compute_v1::model::managed_instance::CurrentAction;
use google_cloud_compute_v1::model::{InstanceGroupManager, ManagedInstance};

use crate::api::Api;
use crate::instance;
use crate::names::{TemplateName, Zonal, last_segment};
use crate::template;

pub async fn find(
    api: &Api,
    group: &Zonal,
    last_read: &InstanceGroupManager,
) -> Result<Vec<Drift>, ProviderError> {
    if !may_have_drifted(last_read) {
        return Ok(Vec::new());
    }
    // In this order, no instance is held against a template that is older than its own.
    let instances = api.instances(group).await?;
    let manager = api.manager(group).await?;
    let Some(current) = templates(&manager).filter(|_| may_have_drifted(&manager)) else {
        return Ok(Vec::new());
    };
    if instances.iter().any(is_being_updated) {
        return Ok(Vec::new());
    }
    let at_rest = instances
        .iter()
        .filter(|it| it.current_action == Some(CurrentAction::None) && !instance::is_standby(it));
    let drifts = at_rest.filter_map(|listed| {
        let own = TemplateName::from_url(listed.version.as_ref()?.instance_template.as_ref()?)?;
        if !current.iter().all(|other| surely_differ(&own, other)) {
            return None;
        }
        let next = last_segment(template::url(&manager));
        let why = format!("its instance template is {}, and the group's is {next}", own.name);
        Some(Drift::new(instance::read(listed, &group.zone)?.id, why.into()))
    });
    Ok(drifts.collect())
}

/// A group with proactive updates replaces its instances by itself.
fn may_have_drifted(manager: &InstanceGroupManager) -> bool {
    let target = manager.status.as_ref().and_then(|it| it.version_target.as_ref());
    manager.update_policy.as_ref().is_none_or(|it| it.r#type != Some(Type::Proactive))
        && target.is_none_or(|it| it.is_reached != Some(true))
}

/// Someone can also have an opportunistic group update its instances, which looks just like a repair.
/// One that keeps failing, as in a stockout, must not hold up the rest for ever.
fn is_being_updated(listed: &ManagedInstance) -> bool {
    use CurrentAction::{Recreating, Refreshing, Restarting};
    let errors = listed.last_attempt.as_ref().and_then(|it| it.errors.as_ref());
    matches!(listed.current_action, Some(Recreating | Refreshing | Restarting))
        && errors.is_none_or(|it| it.errors.is_empty())
}

/// All of the group's templates, of which a canary has two. `None` if one is not understood.
fn templates(manager: &InstanceGroupManager) -> Option<Vec<TemplateName<'_>>> {
    let versions = manager.versions.iter().map(|it| &it.instance_template);
    let urls = versions.chain(manager.versions.is_empty().then_some(&manager.instance_template));
    urls.map(|url| TemplateName::from_url(url.as_ref()?)).collect()
}

/// A URL may give a project or a template by its number, which cannot be held against a name.
fn surely_differ(a: &TemplateName<'_>, b: &TemplateName<'_>) -> bool {
    let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let differ = |a: &str, b: &str| a != b && is_number(a) == is_number(b);
    a.region != b.region || differ(a.name, b.name) || differ(a.project, b.project)
}
