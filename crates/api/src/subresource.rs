//! Requests that are posted to a part of an object, such as an eviction to a pod.

use http::Method;
use moorline_json::Value;

use crate::request::{JSON, Request, parse};
use crate::{Address, Client, Error};

impl Client {
    /// Gives the server's answer, which need not be an object that it stores.
    pub async fn post(&self, at: Address<'_>, part: &str, body: &Value) -> Result<Value, Error> {
        let request = Request {
            method: Method::POST,
            body: Some((JSON, body.to_string().into())),
            ..Request::get("create", format!("{}/{part}", at.path()), JSON)
        };
        parse(self.send(&request).await?.body())
    }
}
