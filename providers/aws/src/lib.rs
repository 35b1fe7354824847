//! AWS Auto Scaling groups.
