//! The Machines that are left on an old template.

use bellows_core::provider::{Drift, InstanceState};

use crate::group::Group;
use crate::machine::Machine;
use crate::object::{SET, text};
use crate::rollout::Rollout;

impl Group {
    /// The running Machines that differ from the template, and that Cluster API leaves as they are.
    pub fn drifted(&self) -> Vec<Drift> {
        let resource = &self.scalable.resource;
        let why = |machine: &Machine| match &self.rollout {
            Rollout::OnDelete { newest, .. } => {
                let set = machine.set.as_ref().filter(|set| *set != newest)?;
                machine.may_be_outdated.then(|| {
                    format!("it is in the MachineSet {set}, and new Machines are in {newest}")
                })
            }
            // A lone set never rolls out, and of its template a Machine records only the version.
            Rollout::None if resource.kind == SET => {
                let wanted = text(&self.scalable.object, "/spec/template/spec/version")?;
                let own = machine.version.as_ref().filter(|own| *own != wanted)?;
                Some(format!("its version is {own}, and the MachineSet's is {wanted}"))
            }
            Rollout::None | Rollout::Automatic => None,
        };
        let running = self.machines.iter().filter(|it| it.state == InstanceState::Running);
        running.filter_map(|it| Some(Drift::new(it.instance().id, why(it)?.into()))).collect()
    }
}
