//! The sockets that Jaeger listens on, and the options that move them.

use std::num::NonZeroU16;

use fleetward_driver::Invalid;
use serde_json::{Value, json};

use super::options::Options;
use crate::ports::Port;

/// The Collector's own default is `localhost`, which no Service reaches.
pub const ANY_HOST: &str = "0.0.0.0";

/// Opens `port`, which the option `{prefix}host-port` moves, and starts its block of the file.
pub fn open(options: &mut Options<'_>, port: Port, prefix: &str) -> Result<Value, Invalid> {
    let option = format!("{prefix}host-port");
    match options.parsed(&option, address)? {
        Some((host, number)) => add(options, &host, Port { number, ..port }, Some(option)),
        None => open_fixed(options, port),
    }
}

/// As [`open`], for a port that no option moves.
pub fn open_fixed(options: &mut Options<'_>, port: Port) -> Result<Value, Invalid> {
    add(options, ANY_HOST, port, None)
}

fn add(
    options: &mut Options<'_>,
    host: &str,
    port: Port,
    option: Option<String>,
) -> Result<Value, Invalid> {
    let mut opened = options.ports.iter();
    if let Some((other, its_option)) = opened.find(|(other, _)| other.collides_with(port))
        && let Some(option) = option.as_ref().or(its_option.as_ref())
    {
        let (first, second) = (other.name, port.name);
        let problem = format!("gives the ports {first} and {second} the same number");
        return Err(options.invalid(option, problem));
    }
    options.ports.push((port, option));
    Ok(json!({ "endpoint": format!("{host}:{}", port.number) }))
}

/// Reads `host:port`, `:port` or `port`.
fn address(text: &str) -> Result<(String, u16), String> {
    let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
    let is_host = host
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-.:[]".contains(c));
    match port.parse::<NonZeroU16>() {
        Ok(port) if host.is_empty() => Ok((ANY_HOST.into(), port.get())),
        Ok(port) if is_host => Ok((host.into(), port.get())),
        _ => Err("must be host:port or :port, with a port from 1 to 65535".into()),
    }
}
