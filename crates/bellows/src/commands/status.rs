//! Finds the running autoscaler's status ConfigMap, for the commands that read it.

use std::fmt;

use bellows_cluster::{Kubernetes, Reporting};
use bellows_core::cluster::{Cluster, Status, Watch};
use bellows_core::{Kind, Time};

use crate::publishing::PublishedSettings;

/// Where the user says that it is.
#[derive(Default)]
pub struct Place {
    pub namespace: Option<String>,
    pub name: String,
}

pub struct Found {
    pub namespace: String,
    name: String,
    pub status: Status,
}

impl Place {
    /// For the connection that [`find`] takes.
    pub fn reporting(&self) -> Reporting {
        let usual = Reporting::default();
        let namespace = self.namespace.clone().unwrap_or(usual.namespace.clone());
        Reporting { namespace, status_name: self.name.clone(), ..usual }
    }
}

/// Unless a namespace is given, looks in the usual one, then in that of `-n`, which is what
/// `kubectl bellows` makes of `--namespace`, and then in all. The error is a clause.
pub async fn find(
    cluster: &Kubernetes,
    place: &Place,
    subject_namespace: Option<&str>,
) -> Result<Found, String> {
    let Reporting { namespace, status_name: name, .. } = place.reporting();
    let absent = format!(
        "ConfigMap {namespace}/{name} does not exist; if Bellows runs, give its --namespace and \
         --status-config-map-name"
    );
    let first = cluster.load_status().await.map_err(|it| it.to_string());
    let first = first.and_then(|status| {
        Ok(Found { namespace, name: name.clone(), status: status.ok_or(absent)? })
    });
    if place.namespace.is_some() || first.as_ref().is_ok_and(|it| !it.status.state.is_empty()) {
        return first;
    }
    if let Some(namespace) = subject_namespace
        && let Ok(Some(status)) = cluster.load_status_from(namespace).await
        && !status.state.is_empty()
    {
        return Ok(Found { namespace: namespace.to_owned(), name, status });
    }
    let (mut all, only) = (Vec::new(), Some(("".into(), name.as_str().into())));
    let keep = |map: serde_json::Value| {
        let namespace = map["metadata"]["namespace"].as_str().unwrap_or_default().to_owned();
        all.push(Found { namespace, name: name.clone(), status: Status::from_json(&map) });
    };
    // Without the right to look everywhere, the first answer stands.
    drop(cluster.list(&Watch { only, ..Watch::from(&Kind::CONFIG_MAP) }, keep).await);
    all.retain(|it| !it.status.state.is_empty());
    if all.len() > 1 {
        let namespaces: Vec<_> = all.iter().map(|it| it.namespace.as_str()).collect();
        return Err(format!(
            "Bellows runs in {}; choose with --namespace",
            namespaces.join(" and ")
        ));
    }
    all.pop().map_or(first, Ok)
}

impl Found {
    /// Says so if the autoscaler has stopped writing.
    pub fn staleness(&self, now: Time) -> Option<String> {
        let settings = PublishedSettings::load(&self.status.settings).ok()?;
        (now > settings.stale_at).then(|| {
            format!(
                "the autoscaler last wrote {self} at {}, so what it says may be out of date; check \
                 that Bellows is running",
                Time::from_seconds(settings.time.seconds())
            )
        })
    }
}

impl fmt::Display for Found {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ConfigMap {}/{}", self.namespace, self.name)
    }
}
