//! What the commands that call a hub share: their flags, the call, and the printing of its reply.

use std::{error::Error, iter, path::PathBuf, time::Duration};

use anyhow::{Result, anyhow};
use fleetward_api::{
    client::{self, Address, Connection},
    to_json,
    v1::fleet_client::FleetClient,
};
use humantime::format_duration;
use prost::Name;
use tonic::{Code, Response, Status};

use crate::{
    listen::{self, DEFAULT_HUB},
    output::{self, Format},
    security::Trust,
    token, values,
};

/// A connection to a hub.
pub type Fleet = FleetClient<Connection>;

/// The flags of every client.
#[derive(clap::Args)]
#[command(next_help_heading = "Hub and output")]
pub struct Client {
    /// The hub's gRPC address
    #[arg(long, global = true, value_name = "HOST:PORT", default_value = DEFAULT_HUB)]
    hub: Address,

    /// File with a bearer token to send with each call [default: for a hub that you run on this
    /// machine, its admin token]
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// Send --token-file to a hub beyond loopback even without TLS
    #[arg(long, global = true)]
    insecure: bool,

    #[command(flatten)]
    trust: Trust,

    /// How long to wait for the hub's reply, or with `wait`, for the state
    #[arg(long, global = true, value_name = "DURATION", default_value = "5m")]
    #[arg(value_parser = values::duration(Duration::from_millis(1)..=Duration::from_hours(24)))]
    pub timeout: Duration,

    /// How to print the reply
    #[arg(
        short,
        long,
        global = true,
        value_name = "FORMAT",
        default_value = "table"
    )]
    pub output: Format,
}

impl Client {
    /// Connects to the hub, and makes `calls` within the timeout.
    pub async fn call<T>(
        &self,
        calls: impl AsyncFnOnce(&mut Fleet) -> Result<T, Status>,
    ) -> Result<T> {
        let mut fleet = self.connect().await?;
        let reply = async { calls(&mut fleet).await.map_err(|it| self.failure(&it)) };
        self.in_time(reply).await
    }

    /// As [`call`](Self::call), for one request to one `method`.
    pub async fn ask<Request, Reply>(
        &self,
        method: impl AsyncFnOnce(&mut Fleet, Request) -> Result<Response<Reply>, Status>,
        request: Request,
    ) -> Result<Reply> {
        let reply = self.call(async |fleet| method(fleet, request).await);
        Ok(reply.await?.into_inner())
    }

    pub async fn connect(&self) -> Result<Fleet> {
        let mut tls = self.trust.load()?;
        let (mut address, mut token) = (self.hub.clone(), None);
        if let Some(path) = &self.token_file {
            let needs =
                "TLS (--ca-file or --tls), or the token would cross the network in the clear";
            listen::check_exposure("--hub", &self.hub, self.insecure || tls.is_some(), needs)?;
            token = Some(token::read("--token-file", path)?);
        } else if let Some((own, found)) = token::admin_tokens().and_then(|it| it.find(&self.hub)) {
            if let Some(tls) = &mut tls {
                tls.server_name
                    .get_or_insert_with(|| self.hub.host().into());
            }
            (address, token) = (own, Some(found));
        }
        let connection = client::connect(&address, tls.as_ref(), token.as_ref()).await?;
        Ok(client::fleet_over(connection))
    }

    /// A failed call, in words.
    pub fn failure(&self, status: &Status) -> anyhow::Error {
        failure(&self.hub, status)
    }

    /// Gives `work` up at the timeout.
    pub async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        match tokio::time::timeout(self.timeout, work).await {
            Ok(outcome) => outcome,
            Err(_) => Err(anyhow!(
                "the hub at {} did not reply within {} (--timeout); what it has begun may go on",
                self.hub,
                format_duration(self.timeout)
            )),
        }
    }

    /// Prints `reply` as `-o` asks, using `table` for people.
    pub fn print(&self, reply: &impl Name, table: impl FnOnce() -> String) -> Result<()> {
        output::print(&self.output.render(|| to_json(reply), table))
    }

    /// As [`print`](Self::print), for one reply of several. Returns `false` once the reader has left.
    pub fn print_one(&self, reply: &impl Name, text: impl FnOnce() -> String) -> Result<bool> {
        output::print_more(&match self.output {
            Format::Yaml => output::yaml_document(&to_json(reply)),
            format => format.render(|| to_json(reply), text),
        })
    }
}

/// A failed call to `hub`, in words.
pub fn failure(hub: &Address, status: &Status) -> anyhow::Error {
    // Only a status that was made on this side, from a broken connection, has a source.
    let broken = iter::successors(status.source(), |error| (*error).source()).last();
    match (broken, status.code(), output::printable(status.message())) {
        (Some(cause), ..) => anyhow!("no gRPC reply came from the hub at {hub}: {cause}"),
        (None, Code::Unimplemented, _) => {
            anyhow!("{hub} does not serve this call: is it a hub, and of this release?")
        }
        (None, code, message) if message.is_empty() => {
            anyhow!("the hub at {hub} answered {code:?}")
        }
        (None, _, message) => anyhow!(message),
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[test]
    fn a_failed_call_reads_as_a_sentence() {
        let hub = DEFAULT_HUB.parse().unwrap();
        let reset = Status::from_error(Box::new(io::Error::other("connection reset")));
        for (status, expected) in [
            (Status::not_found("no worker w"), "no worker w"),
            (
                Status::internal(""),
                "the hub at 127.0.0.1:7400 answered Internal",
            ),
            (
                reset,
                "no gRPC reply came from the hub at 127.0.0.1:7400: connection reset",
            ),
        ] {
            assert_eq!(failure(&hub, &status).to_string(), expected);
        }
    }
}
