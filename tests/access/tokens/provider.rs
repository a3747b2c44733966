//! A stand-in for an OIDC provider, which can be told to misbehave. It checks the client's
//! credentials, the redirect URI and PKCE, and each code and refresh token works once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use hawsepipe_harness::{Backend, Ingress, Programmed, Proxy, Received, manifest};
use serde_json::{Value, json};

use super::guarded;
use super::signing::{Signer, changed, encode, key_set, now};
use crate::access::{Pairs, hawsepipe};

pub(super) const CLIENT_SECRET: &str = "a secret: long enough";

pub(super) type Parameters = HashMap<String, String>;
type Minting = Box<dyn Fn(&Signer, &Value) -> String + Send>;

pub(super) struct Provider {
    pub(super) server: Programmed,
    state: Arc<Mutex<State>>,
}

pub(super) struct State {
    signer: Signer,
    /// The query of the login behind each unused code.
    codes: HashMap<String, Parameters>,
    pub(super) refresh_tokens: Vec<String>,
    /// Changes to the discovery document, to token responses, and to ID tokens' claims.
    pub(super) discovery: Value,
    pub(super) response: Value,
    pub(super) claims: Value,
    pub(super) mint: Minting,
    /// The client has no secret.
    pub(super) is_public: bool,
    /// The form of each request for tokens.
    pub(super) forms: Vec<Parameters>,
}

pub(super) fn parameters(text: &str) -> Parameters {
    let query = text.split_once('?').map_or(text, |(_, query)| query);
    form_urlencoded::parse(query.as_bytes()).into_owned().collect()
}

impl Provider {
    pub(super) fn start() -> Self {
        let state = Arc::new(Mutex::new(State {
            signer: Signer::new("ES256", "one"),
            codes: HashMap::new(),
            refresh_tokens: Vec::new(),
            discovery: json!({}),
            response: json!({}),
            claims: json!({}),
            mint: Box::new(Signer::token),
            is_public: false,
            forms: Vec::new(),
        }));
        let shared = Arc::clone(&state);
        let server = Programmed::start(move |request| shared.lock().unwrap().answer(request));
        Self { server, state }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(super) fn issuer(&self) -> String {
        format!("http://{}", self.server.address())
    }

    pub(super) fn ingress(&self, annotations: Pairs<'_>) -> Ingress {
        let issuer = self.issuer();
        let usual =
            [("oidc-issuer", &*issuer), ("oidc-client-id", "shop"), ("oidc-secret", "oidc")];
        guarded(&[&usual, annotations].concat())
    }

    /// A proxy that signs the users of `app` in here.
    pub(super) fn replica(&self, app: &Backend, annotations: Pairs<'_>) -> Proxy {
        let secret = manifest::secret("oidc", [("client-secret", &*format!("{CLIENT_SECRET}\n"))]);
        let launcher = hawsepipe(&[("worker-processes", "2")]).with(app).with(&secret);
        launcher.flag("--enable-metrics").with(&self.ingress(annotations)).start()
    }

    /// Signs a user in who was redirected to `location`, and gives the URL of the callback.
    pub(super) fn authorize(&self, location: &str) -> String {
        assert!(location.starts_with(&format!("{}/auth?", self.issuer())), "{location}");
        let (query, code) = (parameters(location), fastrand::u64(..).to_string());
        let callback = format!("{}?code={code}&state={}", query["redirect_uri"], query["state"]);
        self.state().codes.insert(code, query);
        callback
    }
}

impl State {
    fn answer(&mut self, request: &Received) -> (u16, String) {
        let issuer = format!("http://{}", request.headers.get("Host").unwrap());
        let form = parameters(&String::from_utf8_lossy(&request.body));
        match &*request.target {
            "/.well-known/openid-configuration" => {
                let document = json!({
                    "issuer": issuer,
                    "authorization_endpoint": format!("{issuer}/auth"),
                    "token_endpoint": format!("{issuer}/token"),
                    "jwks_uri": format!("{issuer}/keys"),
                    "end_session_endpoint": format!("{issuer}/end?tenant=7"),
                    "revocation_endpoint": format!("{issuer}/revoke"),
                });
                (200, changed(document, &self.discovery).to_string())
            }
            "/keys" => (200, key_set([&self.signer])),
            _ if !self.knows_client(request, &form) => {
                (401, r#"{"error":"invalid_client"}"#.into())
            }
            "/revoke" => {
                self.refresh_tokens.retain(|token| *token != form["token"]);
                (200, String::new())
            }
            _ => {
                self.forms.push(form.clone());
                let tokens = self.tokens(&issuer, &form);
                tokens.map_or((400, r#"{"error":"invalid_grant"}"#.into()), |it| {
                    (200, it.to_string())
                })
            }
        }
    }

    fn knows_client(&self, request: &Received, form: &Parameters) -> bool {
        let posted = ["client_id", "client_secret"].map(|name| form.get(name).map(String::as_str));
        let basic = format!("Basic {}", BASE64_STANDARD.encode("shop:a+secret%3A+long+enough"));
        match request.headers.get("Authorization") {
            None => posted == [Some("shop"), (!self.is_public).then_some(CLIENT_SECRET)],
            Some(header) => header == basic && !self.is_public,
        }
    }

    fn tokens(&mut self, issuer: &str, form: &Parameters) -> Option<Value> {
        let mut claims = json!({
            "iss": issuer, "aud": "shop", "sub": "ada", "email": "ada@example.test",
            "iat": now(), "exp": now() + 600,
        });
        if form["grant_type"] == "refresh_token" {
            let known = self.refresh_tokens.iter().position(|it| *it == form["refresh_token"])?;
            self.refresh_tokens.remove(known);
        } else {
            let login = self.codes.remove(&form["code"])?;
            let challenge = encode(digest(&SHA256, form["code_verifier"].as_bytes()));
            if (&challenge, &form["redirect_uri"])
                != (&login["code_challenge"], &login["redirect_uri"])
            {
                return None;
            }
            claims["nonce"] = login["nonce"].as_str().into();
        }
        let serial = self.forms.len();
        self.refresh_tokens.push(format!("refresh-{serial}"));
        let response = json!({
            "id_token": (self.mint)(&self.signer, &changed(claims, &self.claims)),
            "access_token": format!("access-{serial}"),
            "refresh_token": format!("refresh-{serial}"),
            "expires_in": 600,
        });
        Some(changed(response, &self.response))
    }
}
