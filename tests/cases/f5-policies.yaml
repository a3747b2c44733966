# F5's Policies, and the safe defaults in F5's terms.

- name: f5-route-policy-replaces-the-hosts
  why: A route can open what the host closed, and an unknown path has the host's guards.
  f5:
    Policy/far: {accessControl: {allow: [192.0.2.0/24]}}
    Policy/near: {accessControl: {allow: [10.244.200.1]}}
    VirtualServer/cafe:
      policies: [{name: far}]
      routes: [{path: /one, action: {pass: app}}, {path: /two, action: {pass: app}, policies: [{name: near}]}]
  steps: &replaced
    - request: {url: "http://{host}/one"}
      expect: {status: 403}
    - request: {url: "http://{host}/two"}
      expect: {status: 200}
    - request: {url: "http://{host}/nowhere"}
      expect: {status: 403}

- name: f5-route-policy-replaces-the-hosts-beside-snippets
  why: A snippet changes nothing about that.
  flags: [-enable-snippets]
  f5:
    Policy/far: {accessControl: {allow: [192.0.2.0/24]}}
    Policy/near: {accessControl: {allow: [10.244.200.1]}}
    VirtualServer/cafe:
      policies: [{name: far}]
      server-snippets: "add_header X-A b;"
      routes: [{path: /one, action: {pass: app}}, {path: /two, action: {pass: app}, policies: [{name: near}]}]
  steps: *replaced

- name: f5-allow-list-voids-a-deny-list
  why: Within one list of Policies, any that allows decides alone.
  f5:
    Policy/deny: {accessControl: {deny: [10.244.200.1]}}
    Policy/allow: {accessControl: {allow: [10.244.200.1]}}
    VirtualServer/cafe: {policies: [{name: deny}, {name: allow}], routes: [{path: /, action: {pass: app}}]}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 200}

- name: f5-missing-policy-closes-its-scope
  why: That is the route, or the whole host, until the Policy exists.
  f5:
    VirtualServer/cafe:
      routes: [{path: /one, action: {pass: app}, policies: [{name: late}]}, {path: /two, action: {pass: app}}]
  steps:
    - request: {url: "http://{host}/one"}
      expect: {status: 500}
    - request: {url: "http://{host}/two"}
      expect: {status: 200}
    - f5:
        VirtualServer/cafe: {policies: [{name: late}], routes: [{path: /two, action: {pass: app}}]}
    - request: {url: "http://{host}/two"}
      expect: {status: 500}
    - f5: {Policy/late: {accessControl: {deny: [192.0.2.1]}}}
    - request: {url: "http://{host}/two"}
      expect: {status: 200}
    - f5: {Policy/late: {waf: {enable: true}}}
    - request: {url: "http://{host}/two"}
      expect: {status: 500}

- name: f5-rate-limit-policy
  why: The burst passes at once, and the next request gets 503.
  f5:
    Policy/slow: {rateLimit: {rate: 1r/m, burst: 2, noDelay: true, key: "${binary_remote_addr}", zoneSize: 1m}}
    VirtualServer/cafe: {policies: [{name: slow}], routes: [{path: /, action: {pass: app}}]}
  steps:
    - request: {url: "http://{host}/", repeat: 3}
      expect: {status: 200}
    - request: {url: "http://{host}/"}
      expect: {status: 503}

- name: f5-rate-limit-tiers-follow-the-api-key
  why: The tier that matches applies alone, and the default takes all other clients.
  secrets: {keys: {type: nginx.org/apikey, data: {a-gold: one, b-plain: two}}}
  f5:
    Policy/keys: {apiKey: {suppliedIn: {header: [X-Key]}, clientSecret: keys}}
    Policy/gold:
      rateLimit:
        {rate: 1r/m, burst: 2, noDelay: true, key: "${apikey_client_name}", zoneSize: 1m, rejectCode: 429,
         condition: {variables: [{name: $apikey_client_name, match: "~-gold$"}]}}
    Policy/rest:
      rateLimit:
        {rate: 1r/m, key: "${apikey_client_name}", zoneSize: 1m,
         condition: {default: true, variables: [{name: $apikey_client_name, match: "~-basic$"}]}}
    VirtualServer/cafe: {policies: [{name: keys}, {name: gold}, {name: rest}], routes: [{path: /, action: {pass: app}}]}
  steps:
    - request: {url: "http://{host}/", headers: {X-Key: one}, repeat: 4}
      expect: {share: {"200": [0.75, 0.75], "429": [0.25, 0.25]}}
    - request: {url: "http://{host}/", headers: {X-Key: two}, repeat: 4}
      expect: {share: {"200": [0.25, 0.25], "429": [0.75, 0.75]}}

- name: f5-api-key-policy
  why: The key may be in a header or a parameter.
  secrets: {keys: {type: nginx.org/apikey, data: {shop: sesame}}}
  f5:
    Policy/keys: {apiKey: {suppliedIn: {header: [X-Key], query: [key]}, clientSecret: keys}}
    VirtualServer/cafe: {policies: [{name: keys}], routes: [{path: /, action: {pass: app}}]}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 401}
    - request: {url: "http://{host}/", headers: {X-Key: wrong}}
      expect: {status: 403}
    - request: {url: "http://{host}/", headers: {X-Key: sesame}}
      expect: {status: 200}
    - request: {url: "http://{host}/?key=sesame"}
      expect: {status: 200}

- name: f5-jwt-policy
  why: The backend gets a claim of a good token, and the route closes once the keys are gone.
  secrets: {keys: {type: nginx.org/jwk, data: {jwk: '{"keys": [{"kty": "oct", "k": "YSBrZXkgb2YgdGhpcnR5LXR3byBieXRlcywgb3Igc28"}]}'}}}
  f5:
    Policy/token: {jwt: {realm: cafe, secret: keys, token: $http_token}}
    VirtualServer/cafe:
      policies: [{name: token}]
      routes: [{path: /, action: {proxy: {upstream: app, requestHeaders: {set: [{name: X-Sub, value: "${jwt_claim_sub}"}]}}}}]
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 401}
    - request: {url: "http://{host}/", headers: {Token: eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhZGEifQ.gUchAlIVkmvqV6qailBBZwsZd-7W_ivKMlwWzQ9N0jI}}
      expect: {status: 401}
    - request: &good {url: "http://{host}/", headers: {Token: eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhZGEifQ.YMwJFcaOkqFWK0HTpEMn6eYWYcB1oI4cIfjL9iSlWwM}}
      expect: {status: 200, upstream: {headers: {X-Sub: ada}}}
    - secrets: {keys: null}
    - request: *good
      expect: {status: 500}

- name: f5-ingress-mtls-policy
  why: Plain HTTP cannot present a certificate, and the backend is told nothing unasked.
  secrets: {cert: {tls: ["{host}"]}, ca: {type: nginx.org/ca, ca: true}}
  f5:
    Policy/mtls: {ingressMTLS: {clientCertSecret: ca}}
    VirtualServer/cafe: {tls: {secret: cert}, policies: [{name: mtls}], routes: [{path: /, action: {pass: app}}]}
    VirtualServer/plain: {host: plain.test, policies: [{name: mtls}], routes: [{path: /, action: {pass: app}}]}
  steps:
    - request: {url: "https://{host}/"}
      expect: {status: 400}
    - request: {url: "https://{host}/", client_cert: ada}
      expect: {status: 200, upstream: {headers: {ssl-client-verify: null}}}
    - request: {url: "http://{host}/"}
      expect: {status: 403}
    - request: {url: "http://{host}/.well-known/acme-challenge/x"}
      expect: {status: 403}
    - request: {url: "http://plain.test/"}
      expect: {status: 500}

- name: f5-egress-mtls-policy
  why: The proxy shows its certificate, and verifies the backend by the name that it is given.
  backends: {app: {protocol: https}}
  secrets: {own: {tls: [proxy]}, ca: {type: nginx.org/ca, ca: true}}
  f5:
    Policy/tls: {egressMTLS: {tlsSecret: own, trustedCertSecret: ca, verifyServer: true, serverName: true, sslName: app}}
    VirtualServer/cafe:
      upstreams: [{name: app, service: app, port: 80, tls: {enable: true}}]
      routes: [{path: /, action: {pass: app}, policies: [{name: tls}]}]
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 200, upstream: {sni: app, client_cert: proxy}}
    - f5: {Policy/tls: {egressMTLS: {trustedCertSecret: ca, verifyServer: true}}}
    - request: {url: "http://{host}/"}
      expect: {status: 502}

- name: f5-cors-policy-answers-before-the-guards
  why: Every OPTIONS gets 204, and a wildcard covers one label.
  secrets: {users: {type: nginx.org/htpasswd, data: {htpasswd: "a:{PLAIN}b"}}}
  f5:
    Policy/cors: {cors: {allowOrigin: ["https://one.test", "https://*.two.test"]}}
    Policy/users: {basicAuth: {secret: users}}
    VirtualServer/cafe: {policies: [{name: cors}, {name: users}], routes: [{path: /, action: {pass: app}}]}
  steps:
    - request: {url: "http://{host}/", method: OPTIONS, headers: {Origin: "https://x.two.test"}}
      expect: {status: 204, headers: {Access-Control-Allow-Origin: "https://x.two.test", Vary: Origin}}
    - request: {url: "http://{host}/", method: OPTIONS, headers: {Origin: "https://x.y.two.test"}}
      expect: {status: 204, headers: {Access-Control-Allow-Origin: null}}
    - request: {url: "http://{host}/"}
      expect: {status: 401}

- name: f5-external-auth-policy
  why: The auth Service is reached at its endpoints, and without any the request fails.
  backends: {app: {}, auth: {}}
  f5:
    Policy/auth: {externalAuth: {authServiceName: auth, authURI: /check}}
    VirtualServer/cafe: {policies: [{name: auth}], routes: [{path: /, action: {pass: app}}]}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 200, backend: app, seen: {auth: {target: /check, via: pod, headers: {Host: "{host}", X-Scheme: http}}}}
    - backends: {auth: {status: 401, port: 80, pods: 2}}
    - request: {url: "http://{host}/"}
      expect: {status: 401}
    - backends: {auth: {pods: 0}}
    - request: {url: "http://{host}/"}
      expect: {status: 500}

- name: f5-external-auth-signs-in
  why: A 401 is replaced by the sign-in page, whose prefix leads to the auth Service unguarded.
  backends: {app: {}, auth: {status: 401}}
  f5:
    Policy/auth: {externalAuth: {authServiceName: auth, authURI: /oauth2/auth, authSigninURI: /oauth2/start}}
    VirtualServer/cafe: {policies: [{name: auth}], routes: [{path: /, action: {pass: app}}]}
  steps:
    - request: {url: "http://{host}/x"}
      expect: {backend: auth, upstream: {target: /oauth2/start, headers: {X-Auth-Request-Redirect: /x}}, seen: {app: null}}

- name: f5-ingress-cannot-name-every-policy
  why: A kind that F5 does not give to Ingresses closes them.
  f5:
    Policy/slow: {rateLimit: {rate: 1r/s, key: "${uri}", zoneSize: 1m}}
    Policy/nobody: {accessControl: {deny: [0.0.0.0/0]}}
  ingresses:
    web: {annotations: {policies: slow}}
    denied: {annotations: {policies: nobody}, rules: [{host: denied.test}]}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 500}
    - request: {url: "http://denied.test/"}
      expect: {status: 403}

- name: f5-rejected-guarded-object-keeps-its-host
  why: Neither a younger claimant nor a wildcard gets the host, even if the invalid version has lost the guard.
  f5:
    Policy/nobody: {accessControl: {deny: [0.0.0.0/0]}}
    VirtualServer/cafe: {policies: [{name: nobody}], routes: [{path: /, action: {pass: nothing}}]}
    VirtualServer/younger: {routes: [{path: /, action: {pass: app}}]}
    VirtualServer/wide: {host: "*.example.test", routes: [{path: /, action: {pass: app}}]}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 404}
    - f5: {VirtualServer/cafe: {routes: [{path: /, action: {pass: nothing}}]}}
    - request: {url: "http://{host}/"}
      expect: {status: 404}
    - f5: {VirtualServer/cafe: null}
    - request: {url: "http://{host}/"}
      expect: {status: 200}

- name: f5-rejected-guarded-subroute-keeps-its-path
  why: Its requests must not fall to the open route for /.
  f5:
    Policy/nobody: {accessControl: {deny: [0.0.0.0/0]}}
    VirtualServer/cafe: {routes: [{path: /, action: {pass: app}}, {path: /admin, route: admin}]}
    VirtualServerRoute/admin: {subroutes: [{path: /admin, policies: [{name: nobody}], action: {pass: nothing}}]}
  steps:
    - request: {url: "http://{host}/admin/x"}
      expect: {status: 404}
    - request: {url: "http://{host}/x"}
      expect: {status: 200}

- name: f5-rejected-guarded-minion-keeps-its-path
  why: Its requests must not fall to another minion.
  f5: {}
  ingresses:
    root: {annotations: {mergeable-ingress-type: minion}}
    admin:
      annotations: {mergeable-ingress-type: minion, basic-auth-secret: users, proxy-read-timeout: soon}
      rules: [{path: /admin}]
  objects:
    - apiVersion: networking.k8s.io/v1
      kind: Ingress
      metadata: {name: master, annotations: {nginx.org/mergeable-ingress-type: master}}
      spec: {ingressClassName: "{class}", rules: [{host: "{host}"}]}
  steps:
    - request: {url: "http://{host}/admin"}
      expect: {status: 404}
    - request: {url: "http://{host}/"}
      expect: {status: 200}

- name: f5-forbidden-snippet-is-dropped-or-closes
  why: F5 ignores both in silence. Only the cosmetic one can be left out.
  f5:
    VirtualServer/cafe:
      routes:
        - {path: /cosmetic, action: {pass: app}, location-snippets: "add_header X-A b;"}
        - {path: /guard, action: {pass: app}, location-snippets: "deny all;"}
  steps:
    - request: {url: "http://{host}/cosmetic"}
      expect: {status: 200, headers: {X-A: null}}
    - request: {url: "http://{host}/guard"}
      expect: {status: 500}

- name: f5-http-snippets-declare-zones
  why: A VirtualServer's own snippets can use them.
  flags: [-enable-snippets]
  f5:
    VirtualServer/cafe:
      http-snippets: "limit_req_zone $binary_remote_addr zone=own:1m rate=1r/m;"
      server-snippets: "limit_req zone=own;"
      routes: [{path: /, action: {pass: app}}]
  steps:
    - request: {url: "http://{host}/", repeat: 2}
      expect: {share: {"200": [0.5, 0.5], "503": [0.5, 0.5]}}

- name: f5-protections-that-are-not-run-close
  why: App Protect, and a guard whose name is misspelt.
  f5: {}
  ingresses:
    waf: {annotations: {appprotect.f5.com/app-protect-enable: "True"}}
    typo: {annotations: {basic-auth-secrt: users}, rules: [{host: typo.test}]}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 500}
    - request: {url: "http://typo.test/"}
      expect: {status: 500}

- name: f5-guard-holds-for-a-lenient-backend
  why: The same backend could read /ADMIN as /admin.
  f5:
    Policy/nobody: {accessControl: {deny: [0.0.0.0/0]}}
    VirtualServer/cafe:
      routes: [{path: /, action: {pass: app}}, {path: /admin, action: {pass: app}, policies: [{name: nobody}]}]
  steps:
    - request: {url: "http://{host}/ADMIN"}
      expect: {status: 403}

- name: limit-req-annotation-has-the-terms-of-nginx
  why: It is what `convert` writes for a rateLimit Policy. A key that has no value would limit nobody.
  ingresses:
    web: {annotations: {hawsepipe.io/limit-req: "1r/m burst=1 nodelay key=$http_x_user status=418"}}
  steps:
    - request: {url: "http://{host}/", headers: {X-User: a}, repeat: 2}
      expect: {status: 200}
    - request: {url: "http://{host}/", headers: {X-User: a}}
      expect: {status: 418}
    - request: {url: "http://{host}/", headers: {X-User: b}}
      expect: {status: 200}
    - ingresses: {web: {annotations: {hawsepipe.io/limit-req: "1r/m key=$nowhere"}}}
    - request: {url: "http://{host}/"}
      expect: {status: 503}
