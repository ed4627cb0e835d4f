//! The text form of a query, which is JSON, and the binary form, which is a version byte and the same JSON in UTF-8.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Expr, MAX_BYTES, MAX_DEPTH, Query, QueryError};

const VERSION: u8 = 1;
/// JSON spends up to six bytes on one, and some on each part.
const MAX_FORM_BYTES: usize = 7 * MAX_BYTES;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Json<'a> {
    query: Cow<'a, Expr>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    index: Option<Cow<'a, str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    statistics: Option<Cow<'a, str>>,
}

impl Query {
    pub fn to_bytes(&self) -> Vec<u8> {
        let json = Json {
            query: Cow::Borrowed(&self.expr),
            index: self.index_name().map(Cow::from),
            statistics: self.statistics().map(Cow::from),
        };
        let mut bytes = vec![VERSION];
        serde_json::to_writer(&mut bytes, &json).expect("a query is plain data");
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Query, QueryError> {
        match bytes {
            [VERSION, json @ ..] => from_json(json),
            _ => Err(QueryError::Malformed(format!("The binary form must start with its version, {VERSION}."))),
        }
    }
}

impl fmt::Display for Query {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&String::from_utf8_lossy(&self.to_bytes()[1..]))
    }
}

impl FromStr for Query {
    type Err = QueryError;

    fn from_str(text: &str) -> Result<Query, QueryError> {
        from_json(text.as_bytes())
    }
}

fn from_json(bytes: &[u8]) -> Result<Query, QueryError> {
    if bytes.len() > MAX_FORM_BYTES {
        return Err(QueryError::TooLarge);
    }
    // A level of a query is at most two of JSON.
    if nesting(bytes) > 2 * MAX_DEPTH + 1 {
        return Err(QueryError::TooDeep);
    }
    let mut reader = serde_json::Deserializer::from_slice(bytes);
    reader.disable_recursion_limit();
    let json = Json::deserialize(&mut reader)
        .and_then(|json| reader.end().map(|()| json))
        .map_err(|error| QueryError::Malformed(format!("Reading it as JSON failed: {:.200}.", error.to_string())))?;
    let (index, statistics) = (json.index.map(String::from), json.statistics.map(String::from));
    Query { expr: json.query.into_owned(), index, statistics }.checked()
}

fn nesting(json: &[u8]) -> usize {
    let (mut depth, mut deepest, mut in_string) = (0usize, 0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match (in_string, byte) {
            (_, b'"') => in_string = !in_string,
            (true, b'\\') => _ = bytes.next(),
            (false, b'[' | b'{') => depth += 1,
            (false, b']' | b'}') => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}
