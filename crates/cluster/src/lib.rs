//! Kubernetes I/O: watches in; taints, evictions, events, status and lease out.
