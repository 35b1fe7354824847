//! Tries each read, and asks Azure which writes the caller's roles allow.

use std::sync::Arc;
use std::time::Duration;

use bellows_core::provider::{AccessCheck, ErrorKind, ProviderError};
use futures::future::join_all;
use tokio::time::{Instant, timeout};

use super::group::Group;
use super::{Azure, Member};
use crate::arm::model::Permission;
use crate::definition::Definition;

const SETS: &str = "Microsoft.Compute/virtualMachineScaleSets";
const POOLS: &str = "Microsoft.ContainerService/managedClusters/agentPools";
/// How often the right to delete is asked about, and how long a reading of the group waits for that.
const RIGHTS_INTERVAL: Duration = Duration::from_secs(5 * 60);
const RIGHTS_PATIENCE: Duration = Duration::from_millis(1500);

impl Group {
    /// The actions that read it, resize it and delete its VMs.
    fn actions(&self) -> [String; 3] {
        let (kind, delete) =
            if self.pool.is_some() { (POOLS, "deleteMachines") } else { (SETS, "delete") };
        [format!("{kind}/read"), format!("{kind}/write"), format!("{kind}/{delete}/action")]
    }

    /// Finds a missing right to delete before a node is drained for nothing. Without a clear answer
    /// the right is taken to be there, since Cluster Autoscaler needs no right to ask.
    pub(super) async fn check_right_to_delete(&self, definition: &Definition) {
        {
            let (mut state, now) = (self.state.lock(), Instant::now());
            if definition.capacity() == Some(0) || state.rights_due.is_some_and(|due| now < due) {
                return;
            }
            state.rights_due = Some(now + RIGHTS_INTERVAL);
        }
        let answer = timeout(RIGHTS_PATIENCE, self.arm.permissions(definition.resource_id())).await;
        let roles = match answer {
            Ok(Ok(roles)) => roles,
            Ok(Err(error)) if error.kind == ErrorKind::Refused => Vec::new(),
            // A passing failure says nothing new, so the last answer stands.
            Ok(Err(_)) | Err(_) => return,
        };
        let is_granted = |action: &str| roles.iter().any(|role| allows(role, action));
        // The group has just been read, so a list that lacks even that right is not complete.
        let [read, _, delete] = self.actions();
        let denial = (is_granted(&read) && !is_granted(&delete))
            .then(|| format!("no Azure role grants {delete} on it"));
        let mut state = self.state.lock();
        if let Some(why) = denial.as_ref().filter(|_| state.denied.is_none()) {
            tracing::warn!("node group {} is not scaled down, because {why}", self.id);
        }
        state.denied = denial;
    }
}

impl Azure {
    /// One outcome for each right. Drift needs no right of its own.
    pub(super) async fn access(&self) -> Vec<AccessCheck> {
        let members = match self.members().await {
            Ok(members) => members,
            Err(error) => return vec![AccessCheck::required(format!("{SETS}/read"), Err(error))],
        };
        // A role on single sets lists only those, so a set that is missing may be a right that is.
        let missing = self.unlisted(&members).next().map_or(Ok(()), |(_, error)| Err(error));
        let mut all = vec![AccessCheck::required(format!("{SETS}/read"), missing)];
        let (checks, definitions): (Vec<_>, Vec<_>) =
            join_all(members.iter().map(|member| self.access_to(member))).await.into_iter().unzip();
        all.extend(checks.into_iter().flatten());
        let mut located = definitions.iter().flatten().filter(|it| !it.location().is_empty());
        if let Some(definition) = located.next() {
            all.extend(self.access_to_catalogs(definition).await);
        }

        let mut checks: Vec<AccessCheck> = Vec::new();
        for check in all {
            match checks.iter_mut().find(|known| known.right == check.right) {
                Some(known) if known.result.is_ok() => *known = check,
                Some(_) => {}
                None => checks.push(check),
            }
        }
        checks
    }

    async fn access_to(
        &self,
        Member { group, .. }: &Member,
    ) -> (Vec<AccessCheck>, Option<Arc<Definition>>) {
        let [read_action, writes @ ..] = group.actions();
        let read = group.read_definition().await;
        let mut checks = vec![AccessCheck::required(read_action, read.clone().map(drop))];
        let Ok(definition) = read else { return (checks, None) };

        checks.push(match group.capacity(&definition) {
            Err(error) => AccessCheck::required(format!("reading {}", group.id), Err(error)),
            Ok(_) => {
                let owner =
                    if definition.has_standalone_vms() { "Microsoft.Compute" } else { SETS };
                let vms = group.read_vms(&definition).await;
                AccessCheck::required(format!("{owner}/virtualMachines/read"), vms.map(drop))
            }
        });
        match self.arm.permissions(definition.resource_id()).await {
            Ok(roles) => {
                for action in writes {
                    let denied =
                        ProviderError::refused(format!("no role grants it on {}", group.id));
                    let granted = roles.iter().any(|role| allows(role, &action));
                    checks.push(AccessCheck::required(action, granted.then_some(()).ok_or(denied)));
                }
            }
            Err(error) => checks.push(AccessCheck::optional(
                "Microsoft.Authorization/permissions/read",
                "the rights to scale are not checked beforehand",
                Err(error.during(format!("listing the permissions on {}", group.id))),
            )),
        }
        (checks, Some(definition))
    }

    async fn access_to_catalogs(&self, definition: &Definition) -> Vec<AccessCheck> {
        let skus = self.arm.skus(definition.location()).await;
        let mut checks = vec![AccessCheck::optional(
            "Microsoft.Compute/skus/read",
            "VM sizes come from a built-in table",
            skus.map(drop).map_err(|error| error.during("listing VM sizes")),
        )];
        if let Some(prices) = &self.prices
            && let Some(read) = prices.try_reading(definition).await
        {
            let route = format!("a route to {}", prices.host());
            checks.push(AccessCheck::optional(route, "prices are estimated", read));
        }
        checks
    }
}

fn allows(role: &Permission, action: &str) -> bool {
    let covers = |pattern: &String| matches(&pattern.to_lowercase(), &action.to_lowercase());
    role.actions.iter().any(covers) && !role.not_actions.iter().any(covers)
}

/// A star stands for any text, slashes included.
fn matches(pattern: &str, action: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == action };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = action.strip_prefix(first).and_then(|it| it.strip_suffix(last));
    let left = between.and_then(|text| {
        middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))
    });
    left.is_some()
}
