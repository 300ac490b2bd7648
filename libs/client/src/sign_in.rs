//! Getting a person's token through their browser, asking whose a token is, and ending it.

use daybook_api::{
    LOGIN_PATH, LOGIN_POLL_PATH, LOGOUT_PATH, LoginPoll, ME_PATH, Me, NoArg, StartedLogin,
};
use reqwest::RequestBuilder;
use serde::de::DeserializeOwned;

use crate::{Client, Result, liveness::ANSWER_TIME, parse, retry::retry};

impl Client {
    /// It needs no token.
    pub async fn start_login(&self) -> Result<StartedLogin> {
        self.ask(|| self.post(LOGIN_PATH).json(&NoArg {})).await
    }

    /// The token, once the person has confirmed the code. It needs no token itself.
    pub async fn poll_login(&self, poll: &LoginPoll) -> Result<Option<String>> {
        self.ask(|| self.post(LOGIN_POLL_PATH).json(poll)).await
    }

    /// Ends the token if it is a person's. Returns whether it has ended, now or before.
    pub async fn logout(&self) -> Result<bool> {
        self.ask(|| self.post(LOGOUT_PATH)).await
    }

    pub async fn me(&self) -> Result<Me> {
        let url = format!("{}{ME_PATH}", self.url);
        self.ask(|| self.authorized(self.http.get(&url))).await
    }

    /// For a request that can be repeated without an idempotency key.
    async fn ask<T: DeserializeOwned>(&self, request: impl Fn() -> RequestBuilder) -> Result<T> {
        let attempt = || async {
            let response = self.send(request(), ANSWER_TIME).await?;
            self.read_envelope(response).await
        };
        parse(&retry(self.retry_timeout, attempt).await?)
    }
}
