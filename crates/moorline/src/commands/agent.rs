//! `agent`: the jobs that are switched on, beside the node's report.

use std::pin::Pin;

use moorline_agent::{Daemon, Reporter};
use moorline_api::{Client, Connection};

use crate::arguments::Agent;

/// A job runs until it is dropped, or ends with the reason why it cannot go on.
type Work<'a> = Pin<Box<dyn Future<Output = String> + 'a>>;

pub(super) fn run(arguments: &Agent) -> u8 {
    super::daemon::run(async |daemon| serve(arguments, daemon).await)
}

async fn serve(arguments: &Agent, daemon: &Daemon) -> Result<u8, String> {
    let client = connect(arguments, daemon)?;
    let mut reporter = Reporter::new(&client, &arguments.node, arguments.heartbeat, &daemon.log);
    let jobs: Vec<Work<'_>> = Vec::new();
    if jobs.is_empty() {
        return Err("no job is switched on; see `moorline agent --help`".to_owned());
    }
    let work = async {
        tokio::select! {
            (reason, ..) = futures::future::select_all(jobs) => reason,
            never = reporter.run() => match never {},
        }
    };
    let ended = daemon
        .run(arguments.listen.0, work)
        .await
        .map_err(|error| error.to_string())?;
    reporter.sign_off().await;
    ended.map_or(Ok(0), Err)
}

/// Makes no request, so it works while the API server is away.
fn connect(arguments: &Agent, daemon: &Daemon) -> Result<Client, String> {
    let connection = match &arguments.kubeconfig {
        Some(file) => Connection::from_file(file),
        None => Connection::resolve(None, false),
    };
    let log = daemon.log.clone();
    Ok(Client::new(
        connection.map_err(|error| error.to_string())?,
        |_| {},
        move |message| log.info(message),
    ))
}
