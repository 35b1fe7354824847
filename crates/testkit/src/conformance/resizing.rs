//! Checks on a healthy cloud.

use bellows_core::provider::{ErrorKind, GroupId};

use super::subject::{MAX_SIZE, Subject, refs, running};

pub async fn lists_limits_and_instances(subject: &Subject<'_>) {
    for (id, size) in [(&subject.group, 0), (&subject.other, 1)] {
        let group = subject.read(id).await;
        assert_eq!((group.min_size, group.max_size, group.target_size), (size, MAX_SIZE, size));
        assert_eq!(group.instances.len(), size as usize);
        assert!(group.instances.iter().all(|instance| !instance.id.is_empty()));
        assert_eq!(group.failure, None);
    }
    let listing = subject.provider.groups().await.expect("a listing");
    assert_eq!(listing.groups.iter().filter(|group| group.id == subject.group).count(), 1);
}

pub async fn describes_an_empty_group(subject: &Subject<'_>) {
    let template = subject.provider.template(&subject.group).await.expect("no error");
    let template = template.expect("a template");
    let (node, free) = (&template.node, template.free());
    assert!(node.ready && !node.unschedulable && node.not_understood.is_none(), "{node:?}");
    assert!(free.cpu > 0 && free.memory > 0 && free.pods > 0, "no pod would fit in {free}");
    assert!(node.capacity.holds(&node.allocatable) >= 1, "allocatable exceeds capacity: {node:?}");
}

pub async fn grows_from_zero_and_shrinks_back(subject: &Subject<'_>) {
    let Subject { provider, group, other, .. } = subject;
    let bystanders = running(&subject.read(other).await);
    for (delta, target) in [(2, 2), (1, 3)] {
        provider.increase_size(group, delta).await.expect("an increase within limits");
        assert_eq!(subject.read(group).await.target_size, target, "a read reflects the increase");
    }
    let machines = subject.settled(group, 3).await;
    assert!(machines.windows(2).all(|pair| pair[0] != pair[1]), "ids repeat: {machines:?}");
    subject.assert_holds(group, &machines).await;

    provider.delete_instances(group, &refs(&machines)).await.expect("a deletion");
    subject.assert_holds(group, &[]).await;
    subject.assert_holds(other, &bystanders).await;
}

pub async fn never_exceeds_the_maximum(subject: &Subject<'_>) {
    let Subject { provider, group, .. } = subject;
    let machines = subject.grown_to(MAX_SIZE - 1).await;
    for delta in [2, u32::MAX] {
        let error = provider.increase_size(group, delta).await.expect_err("past the maximum");
        assert_eq!(error.kind, ErrorKind::Refused, "{error}");
    }
    subject.assert_holds(group, &machines).await;
    provider.increase_size(group, 1).await.expect("an increase to the maximum");
    subject.settled(group, MAX_SIZE).await;
}

/// Someone else grows the group after the provider has read it.
pub async fn adds_to_the_live_size(subject: &Subject<'_>) {
    let Subject { provider, group, .. } = subject;
    assert_eq!(subject.read(group).await.target_size, 0);
    let someone_else = subject.restarted().await;
    someone_else.groups().await.expect("a listing");
    someone_else.increase_size(group, 3).await.expect("an increase within limits");
    subject.cloud.settle().await;

    provider.increase_size(group, 3).await.expect_err("past the maximum, by the live size");
    provider.increase_size(group, 1).await.expect("an increase within limits");
    assert_eq!(subject.read(group).await.target_size, 4);
}

pub async fn deletes_exactly_what_is_named_and_only_once(subject: &Subject<'_>) {
    let Subject { provider, group, .. } = subject;
    let mut machines = subject.grown_to(3).await;
    // The middle one, since a cloud left to choose takes the first or the last.
    let victim = refs(&[machines.remove(1)]);
    for attempt in ["first", "while it goes", "when it is gone"] {
        let result = provider.delete_instances(group, &victim).await;
        assert_eq!(result, Ok(()), "{attempt}");
        let after = subject.read(group).await;
        assert_eq!((after.target_size, running(&after)), (2, machines.clone()), "{attempt}");
        if attempt != "first" {
            subject.assert_holds(group, &machines).await;
        }
    }
    provider.delete_instances(group, &[]).await.expect("a deletion of nothing");
    subject.assert_holds(group, &machines).await;
}

pub async fn refuses_another_groups_instance(subject: &Subject<'_>) {
    let Subject { provider, group, other, .. } = subject;
    let own = subject.grown_to(1).await;
    provider.increase_size(other, 1).await.expect("an increase within limits");
    let foreign = subject.settled(other, 2).await;

    let mixed = refs(&[own[0].clone(), foreign[0].clone()]);
    let error = provider.delete_instances(group, &mixed).await.expect_err("a foreign instance");
    assert_eq!(error.kind, ErrorKind::Refused, "{error}");
    subject.assert_holds(group, &own).await;
    subject.assert_holds(other, &foreign).await;
}

pub async fn a_decrease_deletes_no_machine(subject: &Subject<'_>) {
    let machines = subject.grown_to(2).await;
    for delta in [1, u32::MAX] {
        // With nothing to withdraw, a provider may refuse or do nothing.
        if let Err(error) = subject.provider.decrease_target_size(&subject.group, delta).await {
            assert_eq!(error.kind, ErrorKind::Refused, "{error}");
        }
    }
    subject.assert_holds(&subject.group, &machines).await;
}

pub async fn refuses_an_unknown_group(subject: &Subject<'_>) {
    let unknown = GroupId::from(format!("{}-unknown", subject.group));
    let error = subject.provider.increase_size(&unknown, 1).await.expect_err("an unknown group");
    assert_eq!(error.kind, ErrorKind::Refused, "{error}");
    subject.assert_holds(&subject.group, &[]).await;
}
