//! `agent`: the jobs that are switched on, beside the node's report.

use std::pin::Pin;

use moorline_agent::{Daemon, Reporter};
use moorline_api::{Client, Connection};
use moorline_mesh::{Cluster, Mesh};

use crate::arguments::Agent;

/// A job runs until it is dropped, or ends with the reason why it cannot go on.
type Work<'a> = Pin<Box<dyn Future<Output = String> + 'a>>;

pub(super) fn run(arguments: &Agent) -> u8 {
    super::daemon::run(async |daemon| serve(arguments, daemon).await)
}

async fn serve(arguments: &Agent, daemon: &Daemon) -> Result<u8, String> {
    let mut mesh = super::mesh::for_agent(arguments, daemon).await?;
    let client = match (connect(arguments, daemon), &mut mesh) {
        (Err(_), Some(mesh)) => match await_credentials(arguments, daemon, mesh).await? {
            Some(client) => client,
            None => return Ok(0),
        },
        (client, _) => client?,
    };
    let mut reporter = Reporter::new(&client, &arguments.node, arguments.heartbeat, &daemon.log);
    let mut jobs: Vec<Work<'_>> = Vec::new();
    if let Some(mesh) = &mut mesh {
        let cluster = Cluster {
            client: client.clone(),
            section: reporter.section(mesh.job()),
        };
        jobs.push(Box::pin(async { match mesh.run(Some(cluster)).await {} }));
    }
    if arguments.units == Some(true) {
        jobs.push(units(arguments, &client, daemon, &reporter)?);
    }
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

/// The API server may be reachable only through the mesh, so that must not wait for a kubeconfig.
/// `None` means that a signal came.
async fn await_credentials(
    arguments: &Agent,
    daemon: &Daemon,
    mesh: &mut Mesh,
) -> Result<Option<Client>, String> {
    let credentials = async {
        loop {
            match connect(arguments, daemon) {
                Ok(client) => return client,
                Err(cause) => daemon.log.problem("waiting for credentials", cause),
            }
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
    };
    let work = async {
        tokio::select! {
            client = credentials => client,
            never = mesh.run(None) => match never {},
        }
    };
    daemon
        .run(arguments.listen.0, work)
        .await
        .map_err(|error| error.to_string())
}

fn units<'a>(
    arguments: &Agent,
    client: &'a Client,
    daemon: &'a Daemon,
    reporter: &Reporter,
) -> Result<Work<'a>, String> {
    let options = moorline_units::host::Options {
        node: arguments.node.clone(),
        state_dir: std::path::absolute(&arguments.state_dir)
            .map_err(|error| format!("--state-dir: {error}"))?,
    };
    let job = daemon.job("units");
    let section = reporter.section(&job);
    Ok(Box::pin(async move {
        let Err(error) = moorline_units::host::run(options, client, daemon, job, section).await;
        error.to_string()
    }))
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
