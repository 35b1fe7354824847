//! The nodes that may have room left.

use crate::room::Trial;
use crate::scale_up::batch::{Batch, Place};
use crate::sieve::Sieve;

/// While they are here, no pod may be taken off them.
#[derive(Default)]
pub(super) struct Places {
    list: Vec<Place>,
    /// At least what each has free.
    room: Sieve,
}

impl Places {
    pub(super) fn new(list: impl IntoIterator<Item = Place>, trial: &Trial<'_>) -> Self {
        let mut places = Self::default();
        list.into_iter().for_each(|place| places.push(place, trial));
        places
    }

    pub(super) fn all(&self) -> &[Place] {
        &self.list
    }

    pub(super) fn push(&mut self, place: Place, trial: &Trial<'_>) {
        self.room.set(self.list.len(), trial.room(place.slot.id));
        self.list.push(place);
    }

    /// Places as many of the batch's pods as fit anywhere.
    pub(super) fn take(&mut self, batch: &mut Batch, trial: &mut Trial<'_>) {
        let wanted = [batch.requests().cpu, batch.requests().memory];
        loop {
            let (before, mut from) = (batch.remaining(), 0);
            while batch.remaining() > 0
                && let Some(at) = self.room.next(from, wanted)
            {
                if batch.place_on(trial, &self.list[at], usize::MAX) > 0 {
                    self.room.set(at, trial.room(self.list[at].slot.id));
                }
                from = at + 1;
            }
            if batch.remaining() == before || !batch.opens_room_for_itself() {
                return;
            }
        }
    }
}
