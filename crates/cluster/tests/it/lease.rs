//! Leader election.

use std::time::{Duration, Instant};

use anyhow::Result;
use bellows_cluster::{Connection, Elector, LeaseSettings};
use bellows_testkit::ControlPlane;
use futures::future::select_all;
use serde_json::json;
use tokio::time::timeout;

use crate::feed::PATIENCE;
use crate::mock::Mock;

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
const RETRY: Duration = Duration::from_millis(100);

/// By default a lease outlasts the test, so that only a release can hand it over.
fn settings(name: &str, identity: &str) -> LeaseSettings {
    LeaseSettings {
        namespace: "kube-system".to_owned(),
        name: name.to_owned(),
        identity: identity.to_owned(),
        duration: Duration::from_secs(3600),
        renew_deadline: Duration::from_secs(1800),
        retry_period: RETRY,
    }
}

/// Takes out the first of the candidates to lead.
async fn first_to_lead(candidates: &mut Vec<Elector>) -> Elector {
    let (_, index, _) = select_all(candidates.iter_mut().map(|it| Box::pin(it.acquire()))).await;
    candidates.remove(index)
}

pub async fn one_of_many_leads_and_hands_over(
    plane: &ControlPlane,
    connection: &Connection,
) -> Result<()> {
    let candidates = ["a", "b", "c"].map(|name| Elector::new(connection, settings("many", name)));
    let mut candidates = candidates.into_iter().collect::<Result<Vec<_>, _>>()?;
    let mut leader = timeout(PATIENCE, first_to_lead(&mut candidates)).await?;
    let first = plane.api().get(&format!("{LEASES}/many")).await?["spec"].take();
    let renewed = bellows_testkit::wait_until("a renewal", async || {
        tokio::time::sleep(RETRY * 10).await;
        Ok(plane.api().get(&format!("{LEASES}/many")).await?["spec"]["renewTime"]
            != first["renewTime"])
    });
    tokio::select! {
        lost = leader.hold() => panic!("{lost}"),
        _ = first_to_lead(&mut candidates) => panic!("two lead"),
        renewed = renewed => renewed?,
    }
    leader.release().await?;
    timeout(PATIENCE, first_to_lead(&mut candidates)).await?;
    candidates.remove(0).release().await?;
    let second = plane.api().get(&format!("{LEASES}/many")).await?["spec"].take();
    assert_ne!(second["holderIdentity"], first["holderIdentity"]);
    assert_ne!(second["holderIdentity"], "", "a standby cannot release another's lease");
    assert_eq!((&first["leaseTransitions"], &second["leaseTransitions"]), (&json!(0), &json!(1)));
    Ok(())
}

pub async fn a_foreign_holder_is_waited_out_and_a_usurper_is_obeyed(
    plane: &ControlPlane,
    connection: &Connection,
) -> Result<()> {
    // By its own clock this lease ran out long ago, but that clock is not to be trusted.
    let spec = json!({"holderIdentity": "other", "leaseDurationSeconds": 2, "renewTime": "2001-01-01T00:00:00.000000Z"});
    plane.api().post(LEASES, &json!({"metadata": {"name": "foreign"}, "spec": spec})).await?;
    let began = Instant::now();
    let mut elector = Elector::new(connection, settings("foreign", "me"))?;
    timeout(PATIENCE, elector.acquire()).await?;
    assert!(began.elapsed() >= Duration::from_secs(2));

    let usurp = json!({"spec": {"holderIdentity": "usurper"}});
    plane.api().patch(&format!("{LEASES}/foreign"), &usurp).await?;
    let lost = timeout(PATIENCE, elector.hold()).await?;
    assert_eq!(lost.to_string(), "lost the leader lease: usurper holds it");
    Ok(())
}

#[tokio::test]
async fn a_leader_that_cannot_renew_gives_up_before_its_lease_ends() -> Result<()> {
    let (mock, _) = Mock::start().await?;
    // Timing that client-go accepts, although a retry and the deadline together outlast the lease.
    let settings = LeaseSettings {
        retry_period: Duration::from_secs(1000),
        duration: Duration::from_secs(2000),
        ..settings("x", "me")
    };
    settings.check()?;
    let mut elector = Elector::new(&mock.connection, settings.clone())?;
    let server = async {
        mock.expect("GET leases/x").await?.fail(404, "none").await?;
        mock.expect("POST leases").await?.json(201, json!({})).await
    };
    tokio::join!(server, elector.acquire()).0?;
    tokio::time::pause();
    let began = tokio::time::Instant::now();
    elector.hold().await;
    assert!((settings.retry_period..settings.duration).contains(&began.elapsed()));
    Ok(())
}
