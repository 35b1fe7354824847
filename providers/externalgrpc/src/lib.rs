//! Node groups behind Cluster Autoscaler's external gRPC protocol.
