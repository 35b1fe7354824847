//! Azure virtual machine scale sets.
