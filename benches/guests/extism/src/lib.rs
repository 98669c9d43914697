//! The benchmarks' rule as an Extism plug-in, with binary input because that is its fastest.

use extism_pdk::{Error, FnResult, plugin_fn};

#[plugin_fn]
pub fn decide(input: Vec<u8>) -> FnResult<Vec<u8>> {
    let (class, code, message, _payload): (&str, &str, &str, &str) =
        postcard::from_bytes(&input).map_err(Error::msg)?;
    Ok(vec![if class == "fatal" {
        4
    } else if code == "sink.unique" {
        1
    } else if message.contains("timeout") {
        2
    } else {
        3
    }])
}
