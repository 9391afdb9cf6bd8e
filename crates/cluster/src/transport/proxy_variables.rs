//! Which proxy the environment names for a server, by the rules of Go's `httpproxy`, as in kubectl.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;

/// The proxy for `server`, where `lookup` gives a variable's value. No error quotes a value, which
/// may hold a password.
pub(crate) fn proxy_for(
    server: &Uri,
    lookup: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>, String> {
    let variable = |name: &str| {
        let values = [lookup(name), lookup(&name.to_ascii_lowercase())];
        let value = values.into_iter().flatten().find(|it| !it.is_empty());
        value.unwrap_or_default()
    };
    let (name, default_port) = match server.scheme_str() {
        Some("http") => ("HTTP_PROXY", 80),
        _ => ("HTTPS_PROXY", 443),
    };
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let target = Target {
        host: host.to_ascii_lowercase(),
        address: address(host),
        port: server.port_u16().unwrap_or(default_port).to_string(),
    };
    let (proxy, exceptions) = (variable(name), variable("NO_PROXY").to_ascii_lowercase());
    let proxy = proxy.trim();
    if proxy.is_empty()
        || target.is_loopback()
        || exceptions.split(',').any(|it| target.matches(it.trim()))
    {
        return Ok(None);
    }
    let implied_scheme = if proxy.contains("://") { "" } else { "http://" };
    let url = format!("{implied_scheme}{proxy}").parse();
    url.map(Some).map_err(|_| format!("{name} is not a URL"))
}

struct Target {
    host: String,
    address: Option<IpAddr>,
    port: String,
}

impl Target {
    fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.address.is_some_and(|it| it.is_loopback())
    }

    fn matches(&self, entry: &str) -> bool {
        if entry == "*" {
            return true;
        }
        if let Ok(network) = entry.parse::<IpNet>() {
            return self.address.is_some_and(|it| network.contains(&it));
        }
        let (host, port) = split_port(entry);
        if host.is_empty() || !(port.is_empty() || port == self.port) {
            return false;
        }
        match (self.address, address(host)) {
            (None, None) => match host.strip_prefix("*.").or_else(|| host.strip_prefix('.')) {
                Some(domain) => self.is_below(domain),
                None => self.host == host || self.is_below(host),
            },
            (ours, listed) => ours == listed,
        }
    }

    fn is_below(&self, domain: &str) -> bool {
        let rest = self.host.strip_suffix(domain);
        rest.is_some_and(|rest| rest.ends_with('.'))
    }
}

fn address(host: &str) -> Option<IpAddr> {
    host.parse().ok().map(|it: IpAddr| it.to_canonical())
}

/// An IPv6 address has a port only if it is in brackets.
fn split_port(entry: &str) -> (&str, &str) {
    let bracketed = entry.strip_prefix('[').and_then(|it| it.split_once("]:"));
    let plain = entry.split_once(':').filter(|it| !it.1.contains(':'));
    bracketed.or(plain).unwrap_or((entry, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, variables: &[(&str, &str)]) -> Result<String, String> {
        let lookup = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.to_owned());
        let proxy = proxy_for(&server.parse().unwrap(), lookup)?;
        Ok(proxy.map(|it| it.to_string()).unwrap_or_default())
    }

    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        for (no_proxy, host, is_direct) in [
            ("corp.test,", "api.corp.test", true),
            ("corp.test", "corp.test:6443", true),
            ("corp.test", "notcorp.test", false),
            (" a.test , , CORP.test ", "API.corp.test", true),
            ("a.test corp.test", "corp.test", false),
            (".corp.test", "api.corp.test", true),
            (".corp.test", "corp.test", false),
            ("*.corp.test", "a.b.corp.test", true),
            ("*.corp.test", "corp.test", false),
            ("*corp.test", "api.corp.test", false),
            ("a.test,*", "192.0.2.1", true),
            (",", "corp.test", false),
            (":443", "corp.test", false),
            ("corp.test:443", "api.corp.test", true),
            ("corp.test:443", "api.corp.test:6443", false),
            ("corp.test:", "corp.test:6443", true),
            ("https://corp.test", "corp.test", false),
            ("192.0.2.1", "192.0.2.1:6443", true),
            ("192.0.2.1:443", "192.0.2.1:6443", false),
            ("192.0.2.9/24", "192.0.2.1", true),
            ("192.0.2.0/33", "192.0.2.0", false),
            ("192.0.2.0/24", "198.51.100.1", false),
            ("192.0.2.0/24", "[::ffff:192.0.2.1]", true),
            ("2.1", "192.0.2.1", false),
            ("2001:db8::1", "[2001:DB8:0::1]:6443", true),
            ("[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
            ("[2001:db8::1]", "[2001:db8::1]", false),
            ("2001:db8::/32", "[2001:db8::1]", true),
            ("", "localhost:6443", true),
            ("", "127.8.0.1", true),
            ("", "[::1]", true),
        ] {
            let variables = [("HTTPS_PROXY", "http://proxy.test"), ("NO_PROXY", no_proxy)];
            let proxy = chosen(&format!("https://{host}"), &variables).unwrap();
            assert_eq!(proxy.is_empty(), is_direct, "{no_proxy:?} and {host}");
        }
    }

    #[test]
    fn the_proxy_is_chosen_as_kubectl_chooses_it() {
        let (upper, lower) = ("HTTPS_PROXY", "https_proxy");
        for (variables, expected) in [
            (&[(upper, "a.test:3128")][..], "http://a.test:3128/"),
            (&[(upper, "me:pass@a.test")], "http://me:pass@a.test/"),
            (&[(upper, "socks5://a.test")], "socks5://a.test/"),
            (&[(upper, "a.test"), (lower, "b.test")], "http://a.test/"),
            (&[(upper, ""), (lower, "b.test")], "http://b.test/"),
            (&[(upper, "a.test"), ("no_proxy", "corp.test")], ""),
            (&[("HTTP_PROXY", "a.test"), ("ALL_PROXY", "a.test")], ""),
        ] {
            assert_eq!(chosen("https://corp.test", variables).unwrap(), expected);
        }
        let plain = chosen("http://corp.test", &[(upper, "a"), ("HTTP_PROXY", "b")]);
        assert_eq!(plain.unwrap(), "http://b/");
        let broken = chosen("https://corp.test", &[(upper, "me:mar ker@a.test")]);
        assert_eq!(broken.unwrap_err(), "HTTPS_PROXY is not a URL");
    }
}
