//! Works recommendations out on a thread of their own, since each takes many plans.

use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use bellows_inspect::recommend::RecommendationsDocument;

use crate::commands::inspect::Study;
use crate::commands::recommend;

const EFFORT: f64 = 1.0;
/// The pause is this many times that between plans, or this many times the work.
const SLOWER: u32 = 6;

pub struct Recommender {
    shortest_pause: Duration,
    due: Instant,
    /// The newest study that has had no turn.
    waiting: Option<Box<Study>>,
    running: Option<JoinHandle<(RecommendationsDocument, Duration)>>,
}

pub fn work_out(study: &Study) -> RecommendationsDocument {
    recommend::document(study, EFFORT)
}

impl Recommender {
    pub fn new(refresh: Duration) -> Self {
        Self { shortest_pause: refresh * SLOWER, due: Instant::now(), waiting: None, running: None }
    }

    pub fn offer(&mut self, study: Box<Study>) {
        self.waiting = Some(study);
    }

    /// Begins the next turn if it is due, and hands over the result of one that has ended.
    pub fn poll(&mut self) -> Result<Option<RecommendationsDocument>> {
        if let Some(ended) = self.running.take_if(|it| it.is_finished()) {
            let (document, took) =
                ended.join().map_err(|_| anyhow!("could not work out the recommendations"))?;
            self.due = Instant::now() + self.shortest_pause.max(took * SLOWER);
            return Ok(Some(document));
        }
        if self.running.is_none()
            && self.due <= Instant::now()
            && let Some(study) = self.waiting.take()
        {
            let began = Instant::now();
            self.running = Some(std::thread::spawn(move || (work_out(&study), began.elapsed())));
        }
        Ok(None)
    }
}
