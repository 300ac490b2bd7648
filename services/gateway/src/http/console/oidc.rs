//! A browser's way through a sign-in at the identity provider. The console's own page makes each
//! request, so each has its origin checked. What it has reached is in a sealed cookie.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::State,
    http::{HeaderMap, Method, header::SET_COOKIE},
    response::{AppendHeaders, IntoResponse, Response},
};
use daybook_api::Code;
use daybook_domain::{Account, AccountId, Email, Json, Label, TenantId, sha256};
use daybook_store::{Store, StoredRefreshToken};
use daybook_telemetry::now;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use url::Url;

use super::{CALLBACK_PAGE, sign_in};
use crate::{
    Gateway,
    failure::{Failure, Result, require},
    http::{
        answer, browser, header,
        login::{self, LoginCode},
        or_error,
        rpc::read_small_json,
    },
    oidc::{
        Oidc,
        grants::{self, Membership},
        provider::{Challenge, Fault, Provider, Tokens},
        step::{STEP_LIFETIME, Step},
        tokens::{BY_OIDC, CLI_SIGN_IN, CONSOLE_SIGN_IN},
    },
};

/// A cookie holds 4 KiB in all.
const ROUTE_BYTES: usize = 1_500;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Purpose {
    /// To use the console, from this route on.
    Route(String),
    /// To confirm the code of a `daybook login`.
    Code(LoginCode),
}

/// The browser is at the provider.
#[derive(Serialize, Deserialize)]
struct Started {
    purpose: Purpose,
    challenge: Challenge,
}

/// The provider has vouched for the account, and the person has yet to choose.
#[derive(Serialize, Deserialize)]
struct Vouched {
    purpose: Purpose,
    account: AccountId,
}

/// The query with which the provider sent the browser back.
#[derive(Deserialize)]
struct Callback {
    #[serde(default)]
    state: String,
    code: Option<String>,
    iss: Option<String>,
    error: Option<String>,
    error_description: Option<String>,
}

#[derive(Deserialize)]
struct Choice {
    state: String,
    tenant: TenantId,
    /// For a code that the person does not know.
    #[serde(default)]
    decline: bool,
}

/// What the page is to do next.
#[derive(Serialize)]
struct Progress {
    #[serde(flatten)]
    purpose: Purpose,
    /// Empty once it is done.
    choices: Vec<Offer>,
}

#[derive(Serialize)]
struct Offer {
    tenant: TenantId,
    email: Email,
}

/// A request from the console's own page.
struct Visit<'a> {
    gateway: &'a Gateway,
    oidc: &'a Oidc,
    headers: &'a HeaderMap,
}

impl Step for Started {
    const NAME: &str = "started sign-in";
}

impl Step for Vouched {
    const NAME: &str = "vouched sign-in";
}

pub async fn start(
    State(gateway): State<Arc<Gateway>>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let start = async {
        let (visit, purpose) = Visit::read(&gateway, &headers, body).await?;
        visit.start(purpose).await
    };
    or_error("console", start.await)
}

pub async fn finish(
    State(gateway): State<Arc<Gateway>>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let finish = async {
        let (visit, callback) = Visit::read(&gateway, &headers, body).await?;
        visit.finish(callback).await
    };
    or_error("console", finish.await)
}

pub async fn choose(
    State(gateway): State<Arc<Gateway>>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let choose = async {
        let (visit, choice) = Visit::read(&gateway, &headers, body).await?;
        visit.choose(choice).await
    };
    or_error("console", choose.await)
}

impl<'a> Visit<'a> {
    async fn read<T: DeserializeOwned>(
        gateway: &'a Gateway,
        headers: &'a HeaderMap,
        body: Body,
    ) -> Result<(Self, T)> {
        browser::check_origin(gateway, &Method::POST, headers)?;
        let visit = Self {
            gateway,
            oidc: gateway.oidc()?,
            headers,
        };
        Ok((visit, read_small_json(body).await?))
    }

    async fn start(&self, mut purpose: Purpose) -> Result<Response> {
        if let Purpose::Route(route) = &mut purpose
            && !(route.starts_with('#') && route.len() <= ROUTE_BYTES)
        {
            route.clear();
        }
        // The browser knows its address whatever a proxy does, and the host in it has been checked.
        let origin = header(self.headers, "origin").unwrap_or_default();
        let callback = Url::parse(&format!("{origin}{CALLBACK_PAGE}"))
            .map_err(|error| Code::Invalid.at("Origin", error))?;
        let (url, challenge) = Provider::discover(self.oidc).await?.authorize(callback);
        let state = challenge.state.clone();
        let cookie = self.cookie(&state, &Started { purpose, challenge });
        Ok(reply(&url.as_str(), [cookie]))
    }

    async fn finish(&self, callback: Callback) -> Result<Response> {
        let Started { purpose, challenge } = self.step(&callback.state).await?;
        let state = challenge.state.clone();
        let (account, tokens) = match self.redeem(callback, challenge).await {
            Ok(redeemed) => redeemed,
            Err(failure) => return Err(self.refuse_stranger(None, &purpose, failure).await),
        };

        // A refusal commits too, since the grants may have been taken away.
        let admit = async |store: Store| {
            let memberships = self.apply_grants(&store, &account, &tokens).await?;
            let choices = Vec::from_iter(memberships.iter().filter_map(Offer::of));
            let mut cookie = None;
            if let (Purpose::Route(_), [only]) = (&purpose, choices.as_slice()) {
                let headers = self.headers;
                cookie =
                    Some(sign_in::as_person(&store, &only.tenant, &account.id, headers).await?);
            }
            Ok::<_, Failure>((memberships, choices, cookie))
        };
        let (memberships, choices, cookie) = self.gateway.store.transaction(admit).await?;

        if let Some(cookie) = cookie {
            return Ok(reply(
                &Progress::done(purpose),
                [cookie, self.no_cookie(&state)],
            ));
        }
        if choices.is_empty() {
            return Err(self
                .gateway
                .refuse_account(&account, &memberships, purpose.action())
                .await);
        }
        let vouched = Vouched {
            purpose: purpose.clone(),
            account: account.id,
        };
        Ok(reply(
            &Progress { purpose, choices },
            [self.cookie(&state, &vouched)],
        ))
    }

    async fn choose(&self, choice: Choice) -> Result<Response> {
        let Vouched { purpose, account } = self.step(&choice.state).await?;
        let tenant = &choice.tenant;
        let mut cookies = vec![self.no_cookie(&choice.state)];
        let act = async |store: Store| match &purpose {
            Purpose::Route(_) => {
                cookies.push(sign_in::as_person(&store, tenant, &account, self.headers).await?);
                Ok(())
            }
            Purpose::Code(code) => {
                login::answer_code(&store, code, &account, tenant, choice.decline).await
            }
        };
        if let Err(failure) = self.gateway.store.transaction(act).await {
            return Err(self
                .refuse_stranger(Some(&account.subject), &purpose, failure)
                .await);
        }
        Ok(reply(&Progress::done(purpose), cookies))
    }

    async fn redeem(&self, callback: Callback, challenge: Challenge) -> Result<(Account, Tokens)> {
        let is_from_issuer = callback
            .iss
            .is_none_or(|issuer| issuer == self.oidc.config.issuer);
        require(is_from_issuer, || {
            Code::Forbidden.because("the answer comes from another issuer")
        })?;
        let Some(code) = callback.code else {
            let why = callback.error_description.or(callback.error);
            let why = Label::lossy(why.as_deref().unwrap_or("it gave no code"));
            return Err(Fault::Refused(why.to_string()).into());
        };
        let provider = Provider::discover(self.oidc).await?;
        Ok(Box::pin(provider.redeem(code, challenge)).await?)
    }

    async fn apply_grants(
        &self,
        store: &Store,
        account: &Account,
        tokens: &Tokens,
    ) -> Result<Vec<Membership>> {
        let config = &self.oidc.config;
        // Anyone may have an account at the provider, so nothing is kept of one without a grant.
        if let Some(secret) = tokens.refresh_token()
            && !account.granted(&config.grants).is_empty()
        {
            let token = StoredRefreshToken::seal(&self.oidc.key, &account.id, secret);
            store.put_refresh_token(&token, now()).await?;
        }
        grants::apply(store, config, account).await
    }

    async fn refuse_stranger(
        &self,
        name: Option<&str>,
        purpose: &Purpose,
        failure: Failure,
    ) -> Failure {
        self.gateway
            .refuse_stranger(name, purpose.action(), BY_OIDC, failure)
            .await
    }

    /// The step that this browser has reached in the sign-in with this state.
    async fn step<S: Step>(&self, state: &str) -> Result<S> {
        if let Some(sealed) = browser::cookie(self.headers, &self.cookie_name(state))
            && let Some(step) = S::open(&sealed, &self.oidc.key, now())
        {
            return Ok(step);
        }
        let why = "this sign-in has expired, or was not begun in this browser";
        let failure = Code::Forbidden.because(why).into();
        Err(self
            .gateway
            .refuse_stranger(None, CONSOLE_SIGN_IN, BY_OIDC, failure)
            .await)
    }

    fn cookie(&self, state: &str, step: &impl Step) -> String {
        let sealed = step.seal(&self.oidc.key, now());
        browser::set_cookie(
            self.headers,
            &self.cookie_name(state),
            &sealed,
            STEP_LIFETIME,
        )
    }

    fn no_cookie(&self, state: &str) -> String {
        browser::set_cookie(self.headers, &self.cookie_name(state), "", Duration::ZERO)
    }

    /// No other state finds the cookie, and each tab has its own. The prefix keeps a neighbouring
    /// host from planting one.
    fn cookie_name(&self, state: &str) -> String {
        let prefix = if browser::is_https(self.headers) {
            "__Host-"
        } else {
            ""
        };
        format!("{prefix}daybook-sign-in-{}", sha256(state))
    }
}

impl Purpose {
    fn action(&self) -> &'static str {
        match self {
            Self::Route(_) => CONSOLE_SIGN_IN,
            Self::Code(_) => CLI_SIGN_IN,
        }
    }
}

impl Progress {
    fn done(purpose: Purpose) -> Self {
        Self {
            purpose,
            choices: Vec::new(),
        }
    }
}

impl Offer {
    fn of(membership: &Membership) -> Option<Self> {
        let person = membership
            .person
            .as_ref()
            .filter(|person| !person.disabled)?;
        Some(Self {
            tenant: membership.tenant.clone(),
            email: person.email.clone(),
        })
    }
}

fn reply(data: &impl Serialize, cookies: impl IntoIterator<Item = String>) -> Response {
    let cookies = cookies.into_iter().map(|cookie| (SET_COOKIE, cookie));
    (
        AppendHeaders(cookies),
        answer("console", Ok(Json::of(data))),
    )
        .into_response()
}
