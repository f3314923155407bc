//! Database URLs. One may hold a password anywhere, so no error quotes it.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

use crate::dialect::Engine;

/// The parts of one URL. Neither driver's parser serves: both take sockets and paths of this machine.
#[derive(Clone)]
pub(crate) struct Address {
    pub engine: Engine,
    pub hosts: Vec<(String, u16)>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub database: Option<String>,
    pub parameters: BTreeMap<String, String>,
}

impl Address {
    pub fn parse(url: &str, engines: &[Engine]) -> Result<Self, String> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
        let Some(&engine) = engines.iter().find(|engine| engine.schemes.contains(&&*scheme.to_ascii_lowercase()))
        else {
            let starts = Vec::from_iter(engines.iter().map(|engine| format!("{}://", engine.schemes[0])));
            return Err(format!("must start with {}", starts.join(" or ")));
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (hosts, database) = rest.split_once('/').unwrap_or((rest, ""));
        let mut address = Self {
            engine,
            hosts: hosts.split(',').map(|text| host(text, engine.port)).collect::<Result<_, _>>()?,
            user: decode(user)?,
            password: decode(password)?,
            database: decode(database)?,
            parameters: BTreeMap::new(),
        };
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').ok_or("has a parameter that is not NAME=VALUE")?;
            address.set(&name.to_ascii_lowercase(), decode(value)?)?;
        }
        Ok(address)
    }

    fn set(&mut self, name: &str, value: Option<String>) -> Result<(), String> {
        let known = self.engine.parameters;
        let name = if matches!(name, "ssl-mode" | "ssl_mode") { "sslmode" } else { name };
        match name {
            "user" => self.user = value,
            "password" => self.password = value,
            "dbname" => self.database = value,
            "sslrootcert" | "ssl-ca" => {
                return Err(format!("names a file in {name}; put the certificate in the Secret as ca.crt instead"));
            }
            "sslcert" | "sslkey" | "ssl-cert" | "ssl-key" => {
                return Err(format!(
                    "names a file in {name}; put the certificate in the Secret as tls.crt and tls.key instead"
                ));
            }
            _ if known.contains(&name) => self.parameters.extend(value.map(|value| (name.to_owned(), value))),
            _ => {
                let plain = name.bytes().all(|byte| byte.is_ascii_lowercase() || b"_-".contains(&byte));
                let what = if plain { format!("the parameter {name}") } else { "a parameter".into() };
                return Err(format!("has {what}, which MapJob does not take; it takes {}", known.join(", ")));
            }
        }
        Ok(())
    }
}

fn host(text: &str, default_port: u16) -> Result<(String, u16), String> {
    let (name, port, marks) = match text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((name, port)) => (name, port, ":."),
        None => {
            let (name, port) = text.split_at(text.find(':').unwrap_or(text.len()));
            (name, port, "-._")
        }
    };
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c)) {
        return Err("must name a host by name or address; Unix sockets are not supported".into());
    }
    let port = match port {
        "" => Some(default_port),
        _ => port.strip_prefix(':').and_then(|digits| digits.parse().ok()).filter(|port| *port != 0),
    };
    let port = port.ok_or("has a port that is not a number from 1 to 65535; percent-encode any ? in a password")?;
    Ok((name.to_ascii_lowercase(), port))
}

fn decode(text: &str) -> Result<Option<String>, String> {
    let text = percent_decode_str(text).decode_utf8().map_err(|_| "has a percent-encoded part that is not UTF-8")?;
    Ok(Some(text.into_owned()).filter(|text| !text.is_empty()))
}
