//! The parts of the externalgrpc protocol's messages that the fake cloud uses.

use std::fmt::Debug;

use bellows_core::api;
use prost::Message;

pub const STATE_RUNNING: i32 = 1;
pub const STATE_CREATING: i32 = 2;

/// A message that begins with a string: a group's id, a node's provider ID, or the GPU label.
#[derive(Message)]
pub struct Text {
    #[prost(string, tag = 1)]
    pub text: String,
}

/// A message that begins with a number: a group's size, or an instance's state.
#[derive(Message)]
pub struct Number {
    #[prost(int32, tag = 1)]
    pub number: i32,
}

/// A message that begins with a list, or with one message, which is encoded like a list of one.
#[derive(Message)]
pub struct List<T: Message + Default + Debug> {
    #[prost(message, repeated, tag = 1)]
    pub items: Vec<T>,
}

#[derive(Message)]
pub struct NodeGroup {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(int32, tag = 3)]
    pub maximum: i32,
}

#[derive(Message)]
pub struct Increase {
    #[prost(uint32, tag = 1)]
    pub count: u32,
    #[prost(string, tag = 2)]
    pub group: String,
}

#[derive(Message)]
pub struct Instance {
    #[prost(string, tag = 1)]
    pub provider_id: String,
    #[prost(message, required, tag = 2)]
    pub state: Number,
}

#[derive(Message)]
pub struct Template {
    #[prost(message, required, tag = 1)]
    pub before_1_35: api::Node,
    #[prost(message, required, tag = 2)]
    pub since_1_35: api::Node,
}
