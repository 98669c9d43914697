//! The Schema Registry's framing: which schema a value names, and the value as JSON.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use remand::{Class, Header};
use remand_formats::AvroSchema;
use serde::Deserialize;
use ureq::Agent;
use ureq::http::Uri;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use uuid::Uuid;

use crate::delivery::{Fault, Framing, Opened, Side, SinkError, SinkFailure};
use crate::error::Result;
use crate::section::{RegistrySettings, Section};

const PATIENCE: Duration = Duration::from_secs(5);
/// An id that is unknown may be registered soon. One that is known never changes its meaning.
const FORGET_MISS: Duration = Duration::from_secs(10);
const MAX_CACHED: usize = 10_000;
const MAX_REFERENCES: usize = 1000;
const NO_SUCH_SCHEMA: u32 = 40403;

/// Without a registry, a frame is taken to hold JSON.
pub(super) struct Frames {
    registry: Option<Registry>,
    known: HashMap<SchemaId, (Result<Writer, Fault>, Instant)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum SchemaId {
    Number(u32),
    Guid(Uuid),
}

enum Writer {
    Json,
    Avro(AvroSchema),
}

struct Registry {
    agent: Agent,
    url: String,
    authorization: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Registered {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Clone, PartialEq, Deserialize)]
struct Reference {
    subject: String,
    version: i32,
}

#[derive(Deserialize)]
struct Refusal {
    error_code: u32,
}

impl Frames {
    pub(super) fn new(section: &Section) -> Result<Frames> {
        let open = |settings: &RegistrySettings| {
            let url = settings.url_env.read(&section.config, &section.key("schema_registry"))?;
            let is_sound = url
                .parse::<Uri>()
                .is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https")));
            let wrong = || {
                section.error(
                    "schema_registry.url_env",
                    "expected one URL, such as https://user:password@host:8081",
                )
            };
            is_sound.then(|| Registry::new(&url)).ok_or_else(wrong)
        };
        Ok(Frames {
            registry: section.registry.as_ref().map(open).transpose()?,
            known: HashMap::new(),
        })
    }

    /// Verifies that the registry answers as one.
    pub(super) fn check(&self) -> Result<(), SinkError> {
        self.registry.as_ref().map_or(Ok(()), |registry| registry.get("schemas/ids/0").map(drop))
    }
}

impl Framing for Frames {
    #[inline]
    fn open(&mut self, bytes: &[u8], side: Side, headers: &[Header]) -> Result<Opened, SinkError> {
        let name = if side == Side::Key { "__key_schema_id" } else { "__value_schema_id" };
        let in_header =
            headers.iter().rfind(|it| it.name == name).and_then(|it| split_id(it.value.as_ref()?));
        let Some((id, body)) = in_header.map(|(id, _)| (id, bytes)).or_else(|| split_id(bytes))
        else {
            return Ok(Opened::AsItIs);
        };
        let Some(registry) = &self.registry else {
            return Ok(match body.trim_ascii_start().first() {
                Some(b'{') => Opened::Json(body.to_vec()),
                _ => Opened::Failed(fault(
                    "schema.missing",
                    format!("it names the schema {id}, and there is no schema_registry"),
                )),
            });
        };
        if self
            .known
            .get(&id)
            .is_none_or(|(found, asked)| found.is_err() && asked.elapsed() > FORGET_MISS)
        {
            if self.known.len() >= MAX_CACHED {
                self.known.clear();
            }
            self.known.insert(id, (registry.writer(id)?, Instant::now()));
        }
        Ok(match &self.known[&id].0 {
            Ok(Writer::Json) => Opened::Json(body.to_vec()),
            Ok(Writer::Avro(schema)) => match schema.to_json(body) {
                Ok(json) => Opened::Json(json),
                Err(why) => Opened::Failed(fault(
                    "parse.avro",
                    format!("it does not fit its schema {id}: {why}"),
                )),
            },
            Err(fault) => Opened::Failed(fault.clone()),
        })
    }
}

fn split_id(bytes: &[u8]) -> Option<(SchemaId, &[u8])> {
    match bytes.split_first()? {
        (0, rest) => rest
            .split_first_chunk()
            .map(|(id, body)| (SchemaId::Number(u32::from_be_bytes(*id)), body)),
        (1, rest) => {
            rest.split_first_chunk().map(|(id, body)| (SchemaId::Guid(Uuid::from_bytes(*id)), body))
        }
        _ => None,
    }
}

fn fault(code: &'static str, message: String) -> Fault {
    Fault {
        class: Class::Data,
        code: code.into(),
        message,
        stage: "parse".into(),
        attributes: Vec::new(),
        outlasts_retry: true,
    }
}

fn failure(class: Class, code: &'static str, message: String) -> SinkError {
    SinkFailure { stage: "registry", ..SinkFailure::new(class, code, message) }.into()
}

impl std::fmt::Display for SchemaId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            SchemaId::Number(number) => number.fmt(f),
            SchemaId::Guid(guid) => guid.fmt(f),
        }
    }
}

impl Registry {
    fn new(url: &str) -> Registry {
        let roots = rustls_native_certs::load_native_certs().certs;
        let roots: Vec<_> =
            roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
        #[expect(deprecated, reason = "the other provider needs CMake to install")]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&roots))
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .timeout_global(Some(PATIENCE));
        // The client would send a password as it is written, with its percent signs.
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (login, rest) =
            rest.rsplit_once('@').map_or((None, rest), |(login, rest)| (Some(login), rest));
        let basic = |login| BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(login)));
        Registry {
            agent: config.build().into(),
            url: format!("{scheme}://{}", rest.trim_end_matches('/')),
            authorization: login.map(|login| format!("Basic {}", basic(login))),
        }
    }

    fn writer(&self, id: SchemaId) -> Result<Result<Writer, Fault>, SinkError> {
        let path = match id {
            // Java's ids are signed, and a registry does not even look for the others.
            SchemaId::Number(number) => {
                i32::try_from(number).ok().map(|number| format!("schemas/ids/{number}"))
            }
            SchemaId::Guid(guid) => Some(format!("schemas/guids/{guid}")),
        };
        let Some(found) = path.map_or(Ok(None), |path| self.get(&path))? else {
            return Ok(Err(fault("schema.unknown", format!("the registry has no schema {id}"))));
        };
        let unusable =
            |why: &str| fault("schema.invalid", format!("its schema {id} cannot be used: {why}"));
        Ok(match found.schema_type.as_deref() {
            Some("JSON") => Ok(Writer::Json),
            None | Some("AVRO") => match self.referred_to(&found)? {
                Some(others) => AvroSchema::parse(&found.schema, &others)
                    .map(Writer::Avro)
                    .map_err(|why| unusable(&why)),
                None => Err(unusable("a schema that it refers to is gone, or they are too many")),
            },
            Some(_) => Err(unusable("only Avro and JSON are read")),
        })
    }

    /// Every schema that `schema` needs, directly or not.
    fn referred_to(&self, schema: &Registered) -> Result<Option<Vec<String>>, SinkError> {
        let (mut wanted, mut texts) = (schema.references.clone().unwrap_or_default(), Vec::new());
        while let Some(Reference { subject, version }) = wanted.get(texts.len()) {
            let subject = utf8_percent_encode(subject, NON_ALPHANUMERIC);
            let found = self.get(&format!("subjects/{subject}/versions/{version}?deleted=true"))?;
            let Some(found) = found.filter(|_| texts.len() < MAX_REFERENCES) else {
                return Ok(None);
            };
            texts.push(found.schema);
            for reference in found.references.unwrap_or_default() {
                wanted.extend((!wanted.contains(&reference)).then_some(reference));
            }
        }
        Ok(Some(texts))
    }

    /// `None` if the registry says that there is no such schema.
    fn get(&self, path: &str) -> Result<Option<Registered>, SinkError> {
        let down = |why: String| {
            failure(Class::Transient, "registry.unavailable", format!("the schema registry {why}"))
        };
        let request = self.agent.get(format!("{}/{path}", self.url));
        let request =
            request.header("Accept", "application/vnd.schemaregistry.v1+json, application/json");
        let answer = self
            .authorization
            .iter()
            .fold(request, |it, login| it.header("Authorization", login))
            .call();
        let read = answer.and_then(|mut answer| {
            Ok((answer.status().as_u16(), answer.body_mut().read_to_vec()?))
        });
        let (status, body) = read.map_err(|cause| down(format!("does not answer: {cause}")))?;
        let code = || serde_json::from_slice::<Refusal>(&body).ok().map(|it| it.error_code);
        let problem = match status {
            200 => match serde_json::from_slice(&body) {
                Ok(found) => return Ok(Some(found)),
                Err(_) => "answers with no schema; is the URL a registry's?".to_owned(),
            },
            404 if matches!(code(), Some(40401..=NO_SUCH_SCHEMA)) => return Ok(None),
            // Older registries have no GUIDs, and any bytes can look like one.
            404 if path.starts_with("schemas/guids/") => return Ok(None),
            408 | 429 | 500.. => return Err(down(format!("answers with HTTP {status}"))),
            401 | 403 => {
                format!("refuses this user with HTTP {status}; give user:password@ in its URL")
            }
            _ => format!("answers with HTTP {status}; is the URL a registry's?"),
        };
        Err(failure(Class::Fatal, "registry.refused", format!("the schema registry {problem}")))
    }
}
