//! The routes of `daybook login` and `daybook logout`. The CLI gets a code, a person confirms it in
//! any browser (`console/oidc.rs`), and the CLI asks until it gets the token.

use std::sync::Arc;

use axum::{body::Body, extract::State, http::HeaderMap, response::Response};
use daybook_api::{Code, LoginPoll, StartedLogin};
use daybook_domain::{AccountId, Json, Label, TenantId, sha256};
use daybook_store::{LoginAnswer, Store};
use daybook_telemetry::now;
use serde::{Deserialize, Serialize};

use super::{answer, browser, console::LOGIN_PAGE, header, rpc::read_small_json};
use crate::{
    Gateway, auth,
    failure::{Result, require},
    oidc::{
        refusals,
        step::{STEP_LIFETIME, Step},
        tokens::{self, BY_OIDC, CLI_SIGN_IN, SignInToken},
    },
};

/// They spell no word, and none looks like a digit (RFC 8628, section 6.1).
const LETTERS: &[u8] = b"BCDFGHJKLMNPQRSTVWXZ";
/// Anyone can ask for codes, so two must never be alike: these are 52 bits.
const CODE_LETTERS: usize = 12;
const LETTERS_IN_A_GROUP: usize = 4;

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct LoginCode(String);

impl Step for LoginCode {
    const NAME: &str = "login code";
}

pub async fn start(State(gateway): State<Arc<Gateway>>, headers: HeaderMap) -> Response {
    let start = async {
        let oidc = gateway.oidc()?;
        // Or the person would learn only in their browser that this name does not work.
        browser::check_host(&gateway, &headers)?;
        let code = LoginCode::random();
        Ok(Json::of(&StartedLogin {
            path: format!("{LOGIN_PAGE}?code={}", code.as_str()),
            secret: code.seal(&oidc.key, now()),
            code: code.0,
        }))
    };
    answer("login", start.await)
}

pub async fn poll(State(gateway): State<Arc<Gateway>>, body: Body) -> Response {
    let poll = async {
        let token = redeem(&gateway, read_small_json(body).await?).await?;
        Ok(Json::of(&token))
    };
    answer("login", poll.await)
}

pub async fn logout(State(gateway): State<Arc<Gateway>>, headers: HeaderMap) -> Response {
    let logout = async {
        let authorization = header(&headers, "authorization");
        let secret = auth::bearer(authorization.as_deref())?;
        let has_ended = match gateway.store.token_by_hash(&sha256(secret)).await? {
            Some(row) => tokens::sign_out(&gateway.store, &row).await?,
            None => !gateway.is_rpc_token(&sha256(secret)),
        };
        Ok(Json::of(&has_ended))
    };
    answer("login", logout.await)
}

/// What a person says to a code. `store` must be in a transaction.
pub async fn answer_code(
    store: &Store,
    code: &LoginCode,
    account: &AccountId,
    tenant: &TenantId,
    declines: bool,
) -> Result<()> {
    let person = tokens::admitted_person(store, tenant, account).await?;
    let mut answer = LoginAnswer::Confirmed {
        account: account.clone(),
        tenant: tenant.clone(),
    };
    if declines {
        answer = LoginAnswer::Declined;
        let requester = tokens::requester(&person);
        let why = Code::Forbidden.because("they did not ask for this code");
        let entry = refusals::entry(&requester, CLI_SIGN_IN, BY_OIDC, &why);
        store.count_in_audit(tenant, &entry).await?;
    }
    let is_first = store
        .answer_login(code.as_str(), &answer, now().plus(STEP_LIFETIME))
        .await?;
    require(is_first, || {
        Code::Forbidden.because("this code has been answered already; run `daybook login` again")
    })
}

async fn redeem(gateway: &Gateway, poll: LoginPoll) -> Result<Option<String>> {
    let code = LoginCode::open(&poll.secret, &gateway.oidc()?.key, now())
        .ok_or_else(|| Code::Forbidden.because("the code was not confirmed in time"))?;
    // It follows from the request, so a repeat finds the token whose answer was lost.
    let secret = format!("dbk_{}", sha256(format!("login {}", poll.secret)));
    let redeem = async |store: Store| match store.take_login_answer(code.as_str()).await? {
        Some(LoginAnswer::Confirmed { account, tenant }) => {
            let token = SignInToken {
                account: &account,
                tenant: &tenant,
                action: CLI_SIGN_IN,
                name: Label::lossy(&format!("CLI on {}", poll.machine)),
                secret: &secret,
                expires_at: None,
            };
            token.mint(&store).await
        }
        Some(LoginAnswer::Declined) => Err(Code::Forbidden
            .because("the sign-in was declined in the browser")
            .into()),
        None => Ok(()),
    };
    gateway.store.transaction(redeem).await?;
    let stored = gateway.store.token_by_hash(&sha256(&secret)).await?;
    Ok(stored.is_some().then_some(secret))
}

impl LoginCode {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn random() -> Self {
        let letter = |_| LETTERS[rand::random_range(..LETTERS.len())];
        Self::grouped(&Vec::from_iter((0..CODE_LETTERS).map(letter)))
    }

    fn grouped(letters: &[u8]) -> Self {
        let groups = letters
            .chunks(LETTERS_IN_A_GROUP)
            .map(String::from_utf8_lossy);
        Self(groups.collect::<Vec<_>>().join("-"))
    }
}

/// As a person types it: in either case, with or without dashes.
impl TryFrom<String> for LoginCode {
    type Error = &'static str;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        let letters = text
            .trim()
            .replace('-', "")
            .to_ascii_uppercase()
            .into_bytes();
        if letters.len() == CODE_LETTERS && letters.iter().all(|letter| LETTERS.contains(letter)) {
            Ok(Self::grouped(&letters))
        } else {
            Err("the link's code is not one that `daybook login` prints; check it for a slip")
        }
    }
}
