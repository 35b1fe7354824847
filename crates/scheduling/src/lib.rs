//! A model of kube-scheduler: snapshot, filters, scoring and profiles.
