//! Turns a picture of the cluster into a plan.
