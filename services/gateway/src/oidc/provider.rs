//! The exchanges with the provider: the authorization code flow with PKCE, and refreshing.

use std::borrow::Cow;

use daybook_api::Code;
use daybook_domain::{Account, AccountId};
use openidconnect::{
    AdditionalClaims, AuthType, AuthorizationCode, ClientId, CsrfToken, EmptyExtraTokenFields,
    EndpointMaybeSet, EndpointNotSet, EndpointSet, IdTokenFields, IssuerUrl, Nonce, NonceVerifier,
    OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RefreshToken,
    RequestTokenError, Scope, StandardErrorResponse, StandardTokenResponse, SubjectIdentifier,
    UserInfoClaims,
    core::{
        CoreAuthDisplay, CoreAuthPrompt, CoreAuthenticationFlow, CoreClientAuthMethod,
        CoreErrorResponseType, CoreGenderClaim, CoreJsonWebKey, CoreJweContentEncryptionAlgorithm,
        CoreJwsSigningAlgorithm, CoreProviderMetadata, CoreRevocableToken,
        CoreRevocationErrorResponse, CoreTokenIntrospectionResponse, CoreTokenType,
    },
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use super::{Oidc, claims, transport::TransportError};
use crate::failure::Failure;

const OFFLINE_ACCESS: &str = "offline_access";

/// The provider, with its endpoints and keys as they are now. Nothing is kept from one use to the
/// next, so keys can rotate at any time.
pub struct Provider<'a> {
    oidc: &'a Oidc,
    client: Client,
    /// To ask for.
    scopes: Vec<String>,
}

/// What ties the provider's answer to the request that one browser made.
#[derive(Serialize, Deserialize)]
pub struct Challenge {
    pub state: String,
    nonce: Nonce,
    verifier: PkceCodeVerifier,
    redirect_url: RedirectUrl,
}

pub struct Tokens(TokenResponse);

#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    /// It has said nothing about the person.
    #[error("{0}")]
    Unavailable(String),
    /// It has said no, or its answer cannot be trusted.
    #[error("{0}")]
    Refused(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct OtherClaims {
    #[serde(flatten)]
    by_name: Map<String, Value>,
}

impl AdditionalClaims for OtherClaims {}

type ErrorResponse = StandardErrorResponse<CoreErrorResponseType>;

type TokenResponse = StandardTokenResponse<
    IdTokenFields<
        OtherClaims,
        EmptyExtraTokenFields,
        CoreGenderClaim,
        CoreJweContentEncryptionAlgorithm,
        CoreJwsSigningAlgorithm,
    >,
    CoreTokenType,
>;

type Client = openidconnect::Client<
    OtherClaims,
    CoreAuthDisplay,
    CoreGenderClaim,
    CoreJweContentEncryptionAlgorithm,
    CoreJsonWebKey,
    CoreAuthPrompt,
    ErrorResponse,
    TokenResponse,
    CoreTokenIntrospectionResponse,
    CoreRevocableToken,
    CoreRevocationErrorResponse,
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

impl<'a> Provider<'a> {
    pub async fn discover(oidc: &'a Oidc) -> Result<Self, Fault> {
        let config = &oidc.config;
        let issuer = IssuerUrl::new(config.issuer.clone()).map_err(unavailable)?;
        let metadata = CoreProviderMetadata::discover_async(issuer, &oidc.transport)
            .await
            .map_err(unavailable)?;

        let offers = |name: &str| {
            let mut listed = metadata.scopes_supported().into_iter().flatten();
            listed.any(|scope| scope.as_str() == name)
        };
        let mut scopes = vec!["email".into(), "profile".into()];
        if offers(OFFLINE_ACCESS) {
            scopes.push(OFFLINE_ACCESS.into());
        }
        if offers("groups") && config.grants_by_group() {
            scopes.push("groups".into());
        }
        let auth_type = match metadata.token_endpoint_auth_methods_supported() {
            Some(methods) if !methods.contains(&CoreClientAuthMethod::ClientSecretBasic) => {
                AuthType::RequestBody
            }
            Some(_) | None => AuthType::BasicAuth,
        };

        let id = ClientId::new(config.client_id.clone());
        let secret = Some(oidc.client_secret.clone());
        Ok(Self {
            oidc,
            client: Client::from_provider_metadata(metadata, id, secret).set_auth_type(auth_type),
            scopes: config.scopes.clone().unwrap_or(scopes),
        })
    }

    /// Where to send the browser, and what it must bring back.
    pub fn authorize(&self, redirect_url: Url) -> (Url, Challenge) {
        let redirect_url = RedirectUrl::from_url(redirect_url);
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let flow = CoreAuthenticationFlow::AuthorizationCode;
        let mut request = self
            .client
            .authorize_url(flow, CsrfToken::new_random, Nonce::new_random)
            .set_redirect_uri(Cow::Borrowed(&redirect_url))
            .set_pkce_challenge(challenge);
        // The library asks for `openid` itself.
        for scope in self.scopes.iter().filter(|scope| *scope != "openid") {
            request = request.add_scope(Scope::new(scope.clone()));
        }
        let parameters = &self.oidc.config.parameters;
        for (name, value) in parameters {
            request = request.add_extra_param(name, value);
        }
        // Without it a provider may give no refresh token (OpenID Connect Core, section 11).
        let wants_refresh = self.scopes.iter().any(|scope| scope == OFFLINE_ACCESS);
        if wants_refresh && !parameters.contains_key("prompt") {
            request = request.add_prompt(CoreAuthPrompt::Consent);
        }
        let (url, state, nonce) = request.url();
        let challenge = Challenge {
            state: state.into_secret(),
            nonce,
            verifier,
            redirect_url,
        };
        (url, challenge)
    }

    pub async fn redeem(
        &self,
        code: String,
        challenge: Challenge,
    ) -> Result<(Account, Tokens), Fault> {
        let request = self.client.exchange_code(AuthorizationCode::new(code));
        let response = request
            .map_err(unavailable)?
            .set_pkce_verifier(challenge.verifier)
            .set_redirect_uri(Cow::Owned(challenge.redirect_url))
            .request_async(&self.oidc.transport)
            .await;
        let tokens = Tokens(response.map_err(token_fault)?);
        let Some((subject, claims)) = self.verified_claims(&tokens, &challenge.nonce)? else {
            return Err(Fault::Refused("it gave no ID token".into()));
        };
        let id = AccountId {
            issuer: self.oidc.config.issuer.clone(),
            subject,
        };
        Ok((self.account(id, Some(claims), &tokens).await?, tokens))
    }

    pub async fn refresh(&self, token: String) -> Result<Tokens, Fault> {
        let token = RefreshToken::new(token);
        let request = self
            .client
            .exchange_refresh_token(&token)
            .map_err(unavailable)?;
        let response = request.request_async(&self.oidc.transport).await;
        Ok(Tokens(response.map_err(token_fault)?))
    }

    /// A refresh need bring no ID token, and one that it brings need have no nonce.
    pub async fn refreshed_account(
        &self,
        id: &AccountId,
        tokens: &Tokens,
    ) -> Result<Account, Fault> {
        let claims = match self.verified_claims(tokens, |_: Option<&Nonce>| Ok(()))? {
            Some((subject, claims)) if subject == id.subject => Some(claims),
            Some(_) => return Err(Fault::Refused("its ID token is for another subject".into())),
            None => None,
        };
        self.account(id.clone(), claims, tokens).await
    }

    /// The subject and the claims of the ID token, if there is one.
    fn verified_claims(
        &self,
        tokens: &Tokens,
        nonce: impl NonceVerifier,
    ) -> Result<Option<(String, Value)>, Fault> {
        let Some(token) = tokens.0.extra_fields().id_token() else {
            return Ok(None);
        };
        let trusted = &self.oidc.config.other_audiences;
        let verifier = self
            .client
            .id_token_verifier()
            .set_other_audience_verifier_fn(|audience| trusted.contains(audience));
        let claims = token.claims(&verifier, nonce).map_err(|error| {
            Fault::Refused(format!("its ID token is not valid: {}", causes(error)))
        })?;
        let by_name = serde_json::to_value(claims).map_err(unavailable)?;
        Ok(Some((claims.subject().to_string(), by_name)))
    }

    async fn account(
        &self,
        id: AccountId,
        of_id_token: Option<Value>,
        tokens: &Tokens,
    ) -> Result<Account, Fault> {
        let config = &self.oidc.config;
        let mut sources = Vec::from_iter(of_id_token);
        let is_enough = match sources.first() {
            Some(claims) => {
                claims::are_complete(claims, config) || self.client.user_info_url().is_none()
            }
            None => false,
        };
        if !is_enough {
            let subject = SubjectIdentifier::new(id.subject.clone());
            let request = self
                .client
                .user_info(tokens.0.access_token().clone(), Some(subject));
            let claims: UserInfoClaims<OtherClaims, CoreGenderClaim> = request
                .map_err(unavailable)?
                .request_async(&self.oidc.transport)
                .await
                .map_err(unavailable)?;
            sources.push(serde_json::to_value(claims).map_err(unavailable)?);
        }
        Ok(claims::account(id, &sources, config))
    }
}

impl Tokens {
    pub fn refresh_token(&self) -> Option<&str> {
        self.0.refresh_token().map(|token| token.secret().as_str())
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        let error = match fault {
            Fault::Unavailable(cause) => {
                tracing::warn!(cause, "a sign-in failed at the identity provider");
                let why = "the identity provider cannot be reached, or does not accept this server";
                Code::NoProvider.because(why)
            }
            Fault::Refused(cause) => Code::Forbidden.because(format!(
                "the identity provider did not sign you in: {cause}"
            )),
        };
        error.into()
    }
}

/// Only `invalid_grant` is about the person. A wrong client secret, say, must sign nobody out.
fn token_fault(error: RequestTokenError<TransportError, ErrorResponse>) -> Fault {
    match error {
        RequestTokenError::ServerResponse(response)
            if *response.error() == CoreErrorResponseType::InvalidGrant =>
        {
            Fault::Refused(response.to_string())
        }
        other => unavailable(other),
    }
}

fn unavailable(error: impl Into<anyhow::Error>) -> Fault {
    Fault::Unavailable(causes(error))
}

fn causes(error: impl Into<anyhow::Error>) -> String {
    format!("{:#}", error.into())
}
