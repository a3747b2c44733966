- name: token-guards-that-cannot-be-applied-close-their-routes
  why: None of these may be served openly, or fall to the open route around it.
  secrets: {keys: {data: {jwk: '{"kty": "oct", "k": "c2VjcmV0"}', client-secret: short}}}
  ingresses:
    web: {}
    sound: {annotations: {hawsepipe.io/jwt-secret: keys}, rules: [{path: /sound}]}
    misspelt:
      annotations: {hawsepipe.io/jwt-secrets: keys}
      rules: [{path: /misspelt}]
    wrong-prefix:
      annotations: {jwt-secret: keys}
      rules: [{path: /wrong-prefix}]
    our-prefix:
      annotations: {hawsepipe.io/auth-url: "http://auth.test/"}
      rules: [{path: /our-prefix}]
    misspelt-option:
      annotations: {hawsepipe.io/jwt-secret: keys, hawsepipe.io/jwt-audiences: shop}
      rules: [{path: /misspelt-option}]
    empty:
      annotations: {hawsepipe.io/api-key-secret: ""}
      rules: [{path: /empty}]
    empty-list:
      annotations: {hawsepipe.io/jwt-secret: keys, hawsepipe.io/jwt-audience: ","}
      rules: [{path: /empty-list}]
    invalid-option:
      annotations: {hawsepipe.io/jwt-secret: keys, hawsepipe.io/jwt-required-claims: "role="}
      rules: [{path: /invalid-option}]
    only-jwt-options:
      annotations: {hawsepipe.io/jwt-issuer: id}
      rules: [{path: /only-jwt-options}]
    only-oidc-options:
      annotations: {hawsepipe.io/oidc-client-id: shop, hawsepipe.io/oidc-secret: keys}
      rules: [{path: /only-oidc-options}]
    only-jwt-login-url:
      annotations: {hawsepipe.io/jwt-login-url: /login}
      rules: [{path: /only-jwt-login-url}]
    only-oidc-scopes:
      annotations: {hawsepipe.io/oidc-scopes: email}
      rules: [{path: /only-oidc-scopes}]
    two-key-sources:
      annotations: {hawsepipe.io/jwt-secret: keys, hawsepipe.io/jwt-keys-url: "http://{svc:app}/"}
      rules: [{path: /two-key-sources}]
    variable-in-url:
      annotations: {hawsepipe.io/jwt-keys-url: "$scheme://$host/keys"}
      rules: [{path: /variable-in-url}]
    other-namespace:
      annotations: {hawsepipe.io/api-key-secret: other/keys}
      rules: [{path: /other-namespace}]
    no-client-id:
      annotations: {hawsepipe.io/oidc-issuer: "http://{svc:app}", hawsepipe.io/oidc-secret: keys}
      rules: [{path: /no-client-id}]
    short-secret:
      annotations: {hawsepipe.io/oidc-issuer: "http://{svc:app}", hawsepipe.io/oidc-client-id: shop, hawsepipe.io/oidc-secret: keys}
      rules: [{path: /short-secret}]
    rejected:
      annotations: {hawsepipe.io/jwt-secret: keys, limit-rps: many}
      rules: [{path: /rejected}]
  steps:
    - {request: {url: "http://{host}/sound"}, expect: {status: 401}}
    - {request: {url: "http://{host}/misspelt"}, expect: {status: 503, backend: none}}
    - {request: {url: "http://{host}/wrong-prefix"}, expect: {status: 503, backend: none}}
    - {request: {url: "http://{host}/our-prefix"}, expect: {status: 503, backend: none}}
    - {request: {url: "http://{host}/misspelt-option"}, expect: {status: 503, backend: none}}
    - {request: {url: "http://{host}/empty"}, expect: {status: 503, backend: none}}
    - {request: {url: "http://{host}/empty-list"}, expect: {status: 503, backend: none}}
    - {request: {url: "http://{host}/invalid-option"}, expect: {status: 503, backend: none}}
    - {request: {url: "http://{host}/only-jwt-options"}, expect: {status: 503, backend: none}}
    - {request: {url: "http://{host}/only-oidc-options"}, expect: {status: 503, backend: none}}
    - {request: {url: "http://{host}/only-jwt-login-url"}, expect: {status: 503, backend: none}}
    - {request: {url: "http://{host}/only-oidc-scopes"}, expect: {status: 503, backend: none}}
    - {request: {url: "http://{host}/two-key-sources"}, expect: {status: 503, backend: none}}
    - {request: {url: "http://{host}/variable-in-url"}, expect: {status: 503, backend: none}}
    - {request: {url: "http://{host}/other-namespace"}, expect: {status: 503, backend: none}}
    - {request: {url: "http://{host}/no-client-id"}, expect: {status: 503, backend: none}}
    - {request: {url: "http://{host}/short-secret"}, expect: {status: 503, backend: none}}
    - {request: {url: "http://{host}/rejected"}, expect: {status: 503, backend: none}}

- name: token-guard-prevents-tls-passthrough
  why: A connection that is passed on undecrypted would get round the guard.
  flags: [--enable-ssl-passthrough]
  backends: {app: {protocol: https}}
  secrets: {keys: {data: {till: k-1}}}
  ingresses:
    web: {annotations: {hawsepipe.io/api-key-secret: keys, ssl-passthrough: "true", backend-protocol: HTTPS}}
  steps:
    - request: {url: "https://{host}/"}
      expect: {status: 401, backend: none}
