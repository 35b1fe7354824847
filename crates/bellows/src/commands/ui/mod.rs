//! `bellows ui`: one read-only page of the cluster and its plan, served or as a file.

mod board;
mod explanations;
mod mirror;
mod options;
mod overview;
mod page;
mod recommender;
mod refresh;
mod server;
mod source;

use std::sync::Arc;

use anyhow::{Context, Result};

use super::inspect::Study;
use super::{print, to_json};
use crate::flags::wants_help;
use board::Board;
pub(super) use options::completions;
use options::{Options, Output};
pub(super) use overview::Overview;
use refresh::Refresher;
use source::Source;

pub fn main(arguments: &[String]) -> Result<()> {
    if wants_help(arguments) {
        return print(&options::help());
    }
    let options = Options::parse(arguments)?;
    let Some(output) = &options.output else { return serve(&options) };
    let mut study = Study::make(options.for_study()?, false)?;
    let (mut overview, explanations) = Overview::new(&mut study);
    overview.recommendations = Some(recommender::work_out(&study));
    match output {
        Output::Json => print(&to_json(&overview)?),
        Output::File(path) => {
            let page = page::render(&overview, &explanations, None);
            std::fs::write(path, page).with_context(|| format!("cannot write {path:?}"))
        }
    }
}

fn serve(options: &Options) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        // A port that is taken is found before a large cluster is read.
        let listener = server::listen(&options.listen)?;
        let (source, study) = Source::open(options).await?;
        let board = Arc::new(Board::default());
        let refresher = Refresher::new(source, study, options.refresh, board.clone());
        server::start(listener, options, board)?;
        refresher.run().await
    });
    runtime.shutdown_background();
    result
}
