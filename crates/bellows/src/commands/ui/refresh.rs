//! Keeps the served page current, for as long as someone looks at it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use bellows_page::Html;

use super::board::Board;
use super::overview::Overview;
use super::page;
use super::recommender::Recommender;
use super::source::{Reading, Source};
use crate::commands::inspect::Study;

const TICK: Duration = Duration::from_millis(250);
/// An open page asks for the status every 2 seconds.
const OPEN_WITHIN: Duration = Duration::from_secs(10);
/// A look at another tab should not cost a list of the whole cluster.
const WATCHES_LINGER: Duration = Duration::from_secs(300);
/// Keeps planning to a quarter of a core, however large the cluster.
const PAUSE_PER_WORK: u32 = 3;
/// How late a refresh may be before the page says so.
const GRACE: Duration = Duration::from_secs(15);

pub struct Refresher<'a> {
    source: Source<'a>,
    board: Arc<Board>,
    recommender: Recommender,
    interval: Duration,
    due: Instant,
    overview: Overview,
    explanations: Html,
}

impl<'a> Refresher<'a> {
    /// Posts the first page.
    pub fn new(
        source: Source<'a>,
        mut study: Study,
        interval: Duration,
        board: Arc<Board>,
    ) -> Self {
        let interval = interval.max(source.shortest_pause());
        let began = Instant::now();
        let (overview, explanations) = Overview::new(&mut study);
        let mut recommender = Recommender::new(interval);
        recommender.offer(Box::new(study));
        let mut refresher =
            Self { source, board, recommender, interval, due: began, overview, explanations };
        refresher.post();
        refresher.confirm(began);
        refresher
    }

    pub async fn run(mut self) -> Result<()> {
        loop {
            drop(tokio::time::timeout(TICK, self.source.follow()).await);
            if !self.board.was_asked_within(WATCHES_LINGER) {
                self.source.rest();
            } else if self.board.was_asked_within(OPEN_WITHIN) {
                if self.due <= Instant::now() {
                    self.refresh().await;
                }
                if let Some(recommendations) = self.recommender.poll()? {
                    self.overview.recommendations = Some(recommendations);
                    self.post();
                }
            }
        }
    }

    async fn refresh(&mut self) {
        let began = Instant::now();
        match self.source.read().await {
            Ok(Reading::New(mut study)) => {
                let recommendations = self.overview.recommendations.take();
                (self.overview, self.explanations) = Overview::new(&mut study);
                self.overview.recommendations = recommendations;
                self.recommender.offer(study);
                self.post();
                self.confirm(began);
            }
            Ok(Reading::Unchanged) => self.confirm(began),
            Ok(Reading::NotYet) => {}
            Err(error) => {
                self.board.report(&format!("This page cannot be updated: {error:#}."));
                self.pause(began);
            }
        }
    }

    fn post(&self) {
        // A count would begin again at a restart, and an open page would take the new one for its own.
        let version = format!("{:016x}", rand::random::<u64>());
        let live = self.source.can_change().then_some(&*version);
        let page = page::render(&self.overview, &self.explanations, live);
        self.board.post(version, page);
    }

    fn confirm(&mut self, began: Instant) {
        let pause = self.pause(began);
        self.board.confirm(pause + began.elapsed() * 2 + GRACE);
    }

    fn pause(&mut self, began: Instant) -> Duration {
        let pause = self.interval.max(began.elapsed() * PAUSE_PER_WORK);
        self.due = Instant::now() + pause;
        pause
    }
}
