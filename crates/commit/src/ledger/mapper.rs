//! What the ledger keeps of a mapper. Its text may hold a password, and all who read the output can read the ledger.

use mapjob_model::spec::{EnvVar, MapJobSpec, Mapper};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::digest;

/// The fields that decide a mapper's results, beside its URL. A field that is unset adds nothing to the digest.
const LOGIC: [&str; 18] = [
    "/image",
    "/command",
    "/python/source",
    "/python/file",
    "/python/requirements",
    "/python/interpreter",
    "/python/batchSize",
    "/http/urlFrom",
    "/http/method",
    "/http/body",
    "/http/result",
    "/http/batchSize",
    "/grep",
    "/replace",
    "/jq",
    "/protocol",
    "/keys",
    "/perFile",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", from = "Value")]
pub struct MapperDigest {
    kind: String,
    digest: String,
    /// Also covers `env` and the URL's query, which records that hold a whole mapper lack.
    #[serde(skip_serializing_if = "Option::is_none")]
    digest_with_env: Option<String>,
}

impl MapperDigest {
    pub fn of(spec: &MapJobSpec) -> Self {
        let all @ [_, _, ..] = spec.all_mappers() else { return Self::of_one(spec.all_mappers().first()) };
        let each: Vec<_> = all.iter().map(|mapper| Self::of_one(Some(mapper))).collect();
        let joined = |part: fn(&Self) -> &str| each.iter().map(part).collect::<Vec<_>>().join(",");
        Self {
            kind: joined(|one| &one.kind),
            digest: digest::short(joined(|one| &one.digest)),
            digest_with_env: Some(digest::short(joined(|one| one.digest_with_env.as_deref().unwrap_or_default()))),
        }
    }

    fn of_one(mapper: Option<&Mapper>) -> Self {
        let fields = json!(mapper);
        let mut env: Vec<_> = mapper.iter().flat_map(|mapper| &mapper.env).collect();
        env.sort_by_key(|variable| &variable.name);
        let env: Vec<_> =
            env.into_iter().map(|variable| json!([variable.name, variable.value, reference(variable)])).collect();
        let with_env = json!([logic(&fields), fields["http"]["url"], env]);
        Self { digest_with_env: Some(digest::short(with_env.to_string())), ..fields.into() }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        match (&self.digest_with_env, &other.digest_with_env) {
            (Some(own), Some(other)) => own == other,
            _ => self.digest == other.digest,
        }
    }
}

/// The kind, name and key of the Secret or ConfigMap that gives a variable its value.
pub(super) fn reference(variable: &EnvVar) -> Option<Value> {
    let (kind, selector) = variable.value_from.as_ref()?.0.iter().find(|(kind, _)| kind.ends_with("KeyRef"))?;
    Some(json!([kind, selector["name"], selector["key"]]))
}

fn kind(mapper: &Value) -> Option<&'static str> {
    Mapper::deserialize(mapper).ok()?.kind()
}

fn logic(mapper: &Value) -> Map<String, Value> {
    if kind(mapper).is_none() {
        return Map::new();
    }
    let fields = LOGIC.into_iter().filter_map(|field| Some((field.to_owned(), mapper.pointer(field)?.clone())));
    let url = mapper["http"]["url"].as_str().and_then(|url| url.split('?').next());
    fields.chain(url.map(|url| ("/http/url".into(), url.into()))).collect()
}

/// Takes a stored digest, or a whole mapper as earlier releases stored it. So their text is never written again.
impl From<Value> for MapperDigest {
    fn from(stored: Value) -> Self {
        let text = |field: &str| stored[field].as_str().map(String::from);
        Self {
            kind: text("kind").unwrap_or_else(|| kind(&stored).unwrap_or("none").into()),
            digest: text("digest").unwrap_or_else(|| digest::short(Value::from(logic(&stored)).to_string())),
            digest_with_env: text("digestWithEnv"),
        }
    }
}

impl Default for MapperDigest {
    fn default() -> Self {
        Value::Null.into()
    }
}
