// An `oidc-provider` and a TLS proxy for two gateways, both on loopback, with a third port on which a test changes
// how they behave. Usage: node servers.mjs PREFIX CERTIFICATE KEY. It prints its ports as one line of JSON.

import { generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { json, text } from "node:stream/consumers";

// It has notices for stdout, which is for the ports.
console.info = console.error;
const [prefix, certificate, key] = process.argv.slice(2);
const { default: Provider } = await import(`${prefix}/node_modules/oidc-provider/lib/index.js`);
const tls = { cert: readFileSync(certificate), key: readFileSync(key) };

const DEFAULTS = {
  /** Claims, by subject. */
  accounts: {},
  /** Laid over the claims of each ID token. */
  forgedClaims: null,
  signsWithUnknownKey: false,
  givesRefreshTokens: true,
  /** Otherwise only the UserInfo endpoint has the email and the groups. */
  hasClaimsInIdToken: false,
  isDown: false,
  clientSecret: "the client's secret",
};
let settings = { ...DEFAULTS, gateways: [] };
let signingKey = newKey();
const unknownKey = newKey();
let provider;
let serveProvider;
const seen = { refreshTokens: [], requestsWhileDown: 0 };

const ports = {
  provider: await listen(https.createServer(tls, answerAsProvider)),
  proxy: await listen(https.createServer(tls, answerAsProxy)),
  control: await listen(http.createServer(control)),
};
console.log(JSON.stringify(ports));
process.stdin.on("end", () => process.exit()).resume();

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

function newKey() {
  return { kid: randomUUID(), privateKey: generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey };
}

async function control(request, response) {
  const { reset, rotateKey, ...changes } = await json(request);
  settings = { ...settings, ...(reset && DEFAULTS), ...changes };
  if (rotateKey) signingKey = newKey();
  if (reset || rotateKey || Object.keys(changes).length > 0) startProvider();
  response.end(JSON.stringify(seen));
}

/** Its grants and tokens are in the module's memory, so a new one goes on where the last left off. */
function startProvider() {
  const origins = [`https://127.0.0.1:${ports.proxy}`, ...settings.gateways];
  provider = new Provider(`https://localhost:${ports.provider}`, {
    clients: [
      {
        client_id: "daybook",
        client_secret: settings.clientSecret,
        grant_types: ["authorization_code", "refresh_token"],
        redirect_uris: origins.map((origin) => `${origin}/console/callback`),
      },
    ],
    jwks: { keys: [{ ...signingKey.privateKey.export({ format: "jwk" }), kid: signingKey.kid }] },
    claims: { email: ["email", "email_verified"], profile: ["name"], groups: ["groups"] },
    conformIdTokenClaims: !settings.hasClaimsInIdToken,
    cookies: { keys: ["for tests"] },
    // Its own pages load fonts from the internet.
    features: { devInteractions: { enabled: false } },
    renderError: (context, error) => (context.body = error),
    pkce: { required: () => true },
    rotateRefreshToken: true,
    issueRefreshToken: (_context, _client, code) => settings.givesRefreshTokens && code.scopes.has("offline_access"),
    findAccount: (_context, sub) => {
      const claims = settings.accounts[sub];
      return claims && { accountId: sub, claims: () => ({ sub, ...claims }) };
    },
  });
  provider.use(async (context, next) => {
    await next();
    if (context.body?.refresh_token) seen.refreshTokens.push(context.body.refresh_token);
    if (context.body?.id_token && (settings.forgedClaims || settings.signsWithUnknownKey)) {
      context.body.id_token = forge(context.body.id_token);
    }
  });
  serveProvider = provider.callback();
}

function forge(token) {
  const [header, payload] = token.split(".");
  const claims = { ...JSON.parse(Buffer.from(payload, "base64url")), ...settings.forgedClaims };
  const signed = `${header}.${Buffer.from(JSON.stringify(claims)).toString("base64url")}`;
  const { privateKey } = settings.signsWithUnknownKey ? unknownKey : signingKey;
  return `${signed}.${sign("sha256", Buffer.from(signed), privateKey).toString("base64url")}`;
}

function answerAsProvider(request, response) {
  if (settings.isDown) {
    seen.requestsWhileDown++;
    request.socket.destroy();
  } else if (request.url.startsWith("/interaction/")) {
    interact(request, response).catch((error) => response.writeHead(500).end(String(error)));
  } else {
    serveProvider(request, response);
  }
}

/** Asks who is there, and consents for them. */
async function interact(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    response.end(`<form method="post"><label>Account <input name="account"></label></form>`);
    return;
  }
  const accountId = new URLSearchParams(await text(request)).get("account");
  let result = { error: "access_denied", error_description: "<b>no such account</b>" };
  if (settings.accounts[accountId]) {
    const grant = new provider.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    result = { login: { accountId }, consent: { grantId: await grant.save() } };
  }
  await provider.interactionFinished(request, response, result);
}

/** Each sign-in starts on one gateway and ends on the other. It adds no header that tells of TLS. */
function answerAsProxy(request, response) {
  const isStart = ["/console/oidc/start", "/api/login"].includes(request.url);
  const { method, headers } = request;
  const forwarded = http.request(settings.gateways[isStart ? 1 : 0] + request.url, { method, headers, agent: false });
  forwarded.on("response", (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers)));
  forwarded.on("error", () => response.destroy());
  request.pipe(forwarded);
}
