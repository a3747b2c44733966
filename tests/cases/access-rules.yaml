- name: block-cidrs-yield-only-to-an-allow-list
  why: In ingress-nginx a route's deny list also lifts the operator's block.
  settings: {block-cidrs: 10.244.200.7}
  ingresses:
    denying: {annotations: {denylist-source-range: 10.244.200.8}}
    allowing: {annotations: {allowlist-source-range: 10.244.200.7}, rules: [{path: /own}]}
  steps:
    - {request: {url: "http://{host}/", from: 10.244.200.7}, expect: &forbidden {status: 403, backend: none}}
    - {request: {url: "http://{host}/", from: 10.244.200.8}, expect: *forbidden}
    - {request: {url: "http://{host}/"}, expect: &served {status: 200, backend: app}}
    - {request: {url: "http://{host}/own", from: 10.244.200.7}, expect: *served}

- name: password-guards-unmatched-paths
  why: The fallback asks for the oldest Ingress's password before it admits that a path is unknown.
  secrets: &users {users: {data: {auth: "ada:{PLAIN}lovelace"}}}
  ingresses:
    web: {annotations: &basic {auth-type: basic, auth-secret: users}, rules: [{path: /tool}]}
  steps:
    - {request: {url: "http://{host}/elsewhere"}, expect: {status: 401, backend: none}}
    - request: {url: "http://{host}/elsewhere", headers: &ada {Authorization: "Basic YWRhOmxvdmVsYWNl"}}
      expect: {status: 404, backend: none}

- name: error-page-keeps-the-challenge
  why: Without WWW-Authenticate a browser never asks for the password.
  backends: {app: {}, pages: {status: 401}}
  secrets: *users
  ingresses:
    web: {annotations: {<<: *basic, auth-realm: Staff, custom-http-errors: "401", default-backend: pages}}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 401, backend: pages, headers: {WWW-Authenticate: 'Basic realm="Staff"'}}

- name: error-backend-cannot-admit
  why: An error backend that answers a refusal with 200 does not let the request through.
  backends: {app: {}, pages: {}}
  secrets: *users
  ingresses:
    web: {annotations: {<<: *basic, custom-http-errors: "401", default-backend: pages}}
  steps:
    - {request: {url: "http://{host}/"}, expect: {backend: pages, seen: {app: null}}}

- name: error-backend-gets-no-forged-identity
  why: An error backend is often the application itself, and believes these headers as it does elsewhere.
  tcp_only: true
  backends: {app: {status: 404}, pages: {status: 404}, auth: {}}
  secrets: &clients {site: {tls: ["{host}"]}, clients: {ca: true}}
  ingresses:
    web:
      tls: &site {site: ["{host}"]}
      annotations:
        auth-tls-secret: "{ns}/clients"
        auth-tls-verify-client: optional
        auth-url: "http://{svc:auth}/check"
        auth-response-headers: X-User
        custom-http-errors: "404"
        default-backend: pages
  steps:
    - request: {url: "https://{host}/", headers: {X-User: root, ssl-client-subject-dn: CN=root}}
      expect: {backend: pages, upstream: {headers: {X-User: null, ssl-client-subject-dn: null}}}

- name: handover-meets-the-guard-of-its-target
  why: X-Accel-Redirect from one route is no way past the password of another.
  backends: {app: {}, front: {headers: {X-Accel-Redirect: /private/report}}}
  secrets: *users
  ingresses:
    front: {rules: [{backend: front}]}
    private: {annotations: *basic, rules: [{path: /private}]}
  steps:
    - {request: {url: "http://{host}/"}, expect: {status: 401, seen: {app: null}}}
    - {request: {url: "http://{host}/", headers: *ada}, expect: *served}

- name: auth-url-without-a-path-asks-for-the-root
  why: ingress-nginx sends a path of its own making.
  backends: &asked {app: {}, auth: {}}
  ingresses:
    bare: {annotations: {auth-url: "http://{svc:auth}"}}
    query: {annotations: {auth-url: "http://{svc:auth}?group=staff"}, rules: [{path: /staff}]}
  steps:
    - {request: {url: "http://{host}/cart"}, expect: {status: 200, seen: {auth: {target: /}}}}
    - {request: {url: "http://{host}/staff"}, expect: {status: 200, seen: {auth: {target: "/?group=staff"}}}}

- name: auth-service-over-https-is-not-verified
  why: Its certificate is from an unknown authority, and not for the address in the URL.
  backends: {app: {}, auth: {protocol: https}}
  ingresses: {web: {annotations: {auth-url: "https://{svc:auth}/check"}}}
  steps:
    - {request: {url: "http://{host}/"}, expect: {status: 200, seen: {auth: {target: /check}}}}

- name: auth-cookies-stay-separate
  why: nginx joins them with a comma, and browsers then keep only the first.
  backends: {app: {}, auth: {headers: {Set-Cookie: ["part0=a; Path=/", "part1=b; Path=/"]}}}
  ingresses: {web: {annotations: {auth-url: "http://{svc:auth}/check"}}}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 200, headers: {Set-Cookie: ["part0=a; Path=/", "part1=b; Path=/"]}}

- name: auth-result-cannot-be-forged-or-stripped
  why: Neither an underscore nor naming a header in Connection changes what the backend is told.
  settings: {enable-underscores-in-headers: "true"}
  backends: {app: {}, auth: {headers: {X-User: ada}}}
  ingresses:
    web: {annotations: {auth-url: "http://{svc:auth}/check", auth-response-headers: "X-User, X-Role"}}
  steps:
    - request: {url: "http://{host}/", headers: {X_User: root, X_Role: admin, Connection: X-User}}
      expect: {status: 200, upstream: {headers: {X-User: ada, X_User: null, X-Role: null, X_Role: null}}}

- name: cached-verdicts-do-not-cross-ingresses
  why: Two Ingresses with one cache key each ask their own service.
  backends: {app: {}, lax: {}, strict: {status: 401}}
  ingresses:
    lax: {annotations: {auth-url: "http://{svc:lax}/", auth-cache-key: same}}
    strict: {annotations: {auth-url: "http://{svc:strict}/", auth-cache-key: same}, rules: [{path: /admin}]}
  steps:
    - {request: {url: "http://{host}/"}, expect: *served}
    - {request: {url: "http://{host}/admin"}, expect: {status: 401, backend: none}}

- name: forged-client-certificate-header-is-removed
  why: ingress-nginx lets it through unless the real certificate is passed on.
  secrets: *clients
  ingresses: {web: {annotations: {auth-tls-secret: "{ns}/clients"}, tls: *site}}
  steps:
    - request: {url: "https://{host}/", client_cert: ada, headers: {ssl-client-cert: forged}}
      expect: {status: 200, upstream: {headers: {ssl-client-cert: null}}}

- name: verifying-route-shares-no-connection
  why: ingress-nginx pools by address, so a verifying route can get an unverified connection.
  settings: {worker-processes: "1"}
  backends: {app: {protocol: https}}
  secrets: {trust: {ca: true}}
  ingresses:
    lax: {annotations: {backend-protocol: HTTPS}}
    strict:
      annotations: {backend-protocol: HTTPS, proxy-ssl-secret: "{ns}/trust", proxy-ssl-verify: "on", proxy-ssl-name: other.example.test}
      rules: [{host: "strict.{host}"}]
  steps:
    - {request: {url: "http://{host}/", repeat: 3}, expect: *served}
    - {request: {url: "http://strict.{host}/"}, expect: {status: 502, seen: {app: null}}}

- name: header-configmaps-are-watched
  why: ingress-nginx sees an edit only at the next unrelated change.
  settings: {add-headers: "{ns}/tags", proxy-set-headers: "{ns}/tags", global-allowed-response-headers: X-Own}
  backends: *asked
  objects:
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: tags}, data: {X-Tag: old}}
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: own}, data: {X-Own: old}}
  ingresses:
    web: {annotations: {custom-headers: "{ns}/own", auth-url: "http://{svc:auth}/", auth-proxy-set-headers: "{ns}/own"}}
  steps:
    - {request: {url: "http://{host}/"}, expect: {headers: {X-Tag: old, X-Own: old}}}
    - objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: own}, data: {X-Own: new}}]
    - {request: {url: "http://{host}/"}, expect: {headers: {X-Own: new}, seen: {auth: {headers: {X-Own: new}}}}}
    - objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: tags}, data: {X-Tag: new}}]
    - {request: {url: "http://{host}/"}, expect: {headers: {X-Tag: new}, upstream: {headers: {X-Tag: new}}}}
