//! When marking a Machine and lowering the replicas would not remove that Machine and no other.

use bellows_core::provider::Hold;
use kube::ResourceExt;

use crate::config::Config;
use crate::group::Group;
use crate::machine::{DELETE_MARK, Machine};
use crate::object::{POOL, condition, text};
use crate::rollout::Rollout;

/// The pools whose controllers delete a marked Machine first. An AWSMachinePool has Machines too,
/// but only passes the new size on to its Auto Scaling group, which then chooses for itself.
const OBEDIENT_POOLS: [&str; 3] = ["AzureMachinePool", "DevMachinePool", "DockerMachinePool"];

impl Group {
    /// Why none of its Machines can be deleted.
    pub fn hold(&self, config: &Config) -> Option<String> {
        let object = &self.scalable.object;
        let is_pool = self.scalable.resource.kind == POOL;
        let infrastructure = text(object, "/spec/template/spec/infrastructureRef/kind");
        let manager = config.key("replicas-managed-by");
        Some(if matches!(self.rollout, Rollout::Automatic) {
            "it is rolling out".to_owned()
        } else if condition(object, "Paused").is_some_and(|it| it["status"] == "True") {
            "its Cluster is paused".to_owned()
        } else if !self.bare_instances.is_empty() {
            "it has instances without Machines, so another node might be deleted".to_owned()
        } else if is_pool && object.annotations().get(&manager).is_some_and(|it| it != "false") {
            format!("it has the annotation {manager}, so its replicas are ignored")
        } else if is_pool && !infrastructure.is_some_and(|kind| OBEDIENT_POOLS.contains(&kind)) {
            format!(
                "its {} is not known to obey {}, so another node might be deleted",
                infrastructure.unwrap_or("infrastructure"),
                config.key(DELETE_MARK)
            )
        } else {
            return None;
        })
    }

    /// The same, for what Cluster API usually mends within seconds. `lost` Machines have gone
    /// already, and their replicas are about to be taken away.
    pub fn lag(&self, lost: u32) -> Option<&'static str> {
        if self.live() + lost < self.target_size() {
            Some("some of its Machines are not created yet")
        } else if !self.rollout.is_settled(self) {
            Some("its MachineSets do not match its replicas yet")
        } else {
            None
        }
    }

    /// Why another Machine might go in place of this one. `rival` is one that someone else has
    /// marked, and that is to stay.
    pub fn hold_on(
        &self,
        machine: &Machine,
        rival: Option<&Machine>,
        config: &Config,
    ) -> Option<String> {
        match (&self.rollout, rival) {
            (Rollout::OnDelete { next, .. }, _) if machine.set.as_ref() != Some(next) => {
                Some(format!("Cluster API would delete a Machine of the older MachineSet {next}"))
            }
            (_, Some(Machine { name, .. })) => Some(format!(
                "Cluster API might delete {name} instead: delete that Machine, or its annotation {}",
                config.key(DELETE_MARK)
            )),
            _ => None,
        }
    }

    /// The Machines that someone else has marked for deletion.
    pub fn rivals(&self) -> impl Iterator<Item = &Machine> {
        self.staying().filter(|machine| machine.has_foreign_mark())
    }

    pub fn machine_holds(&self, config: &Config) -> Vec<Hold> {
        let rivals: Vec<_> = self.rivals().collect();
        let hold = |machine: &Machine| {
            let rival = rivals.iter().find(|rival| rival.name != machine.name);
            let why = self.hold_on(machine, rival.copied(), config)?;
            Some(Hold::new(Some(machine.instance().id), why.into()))
        };
        self.staying().filter_map(hold).collect()
    }
}
