// An OIDC provider on loopback, whose login form accepts anyone.
//
// Usage: node provider.js SITE_ORIGIN CLIENT_SECRET

import { once } from "node:events";
import { createServer } from "node:http";

import Provider from "oidc-provider";

const [site, secret] = process.argv.slice(2);
const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");

const provider = new Provider(`http://127.0.0.1:${server.address().port}`, {
  clients: [
    {
      client_id: "shop",
      client_secret: secret,
      grant_types: ["authorization_code", "refresh_token"],
      redirect_uris: [`${site}/oauth2/callback`],
      post_logout_redirect_uris: [`${site}/two/bye`],
    },
  ],
  claims: { email: ["email"] },
  conformIdTokenClaims: false,
  features: { revocation: { enabled: true } },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, email: `${sub}@example.test` }) }),
  issueRefreshToken: () => true,
  pkce: { required: () => true },
  rotateRefreshToken: true,
  ttl: { AccessToken: 600 },
});
provider.on("grant.success", (context) => console.log(`granted ${context.oidc.params.grant_type}`));
server.on("request", provider.callback());
console.log(`issuer ${provider.issuer}`);
