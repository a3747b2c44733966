# The finer points of the safe defaults.

- name: rejected-guard-keeps-the-version-with-the-same-guards
  why: A mistake beside an unchanged guard takes nothing down, and a path that it adds is closed.
  secrets: &users
    users: {data: {auth: "ada:{PLAIN}lovelace"}}
  ingresses:
    site: {}
    admin: {annotations: {auth-type: basic, auth-secret: users}, rules: [{path: /admin}]}
  steps:
    - ingresses:
        admin:
          annotations: {auth-type: basic, auth-secret: users, load-balance: best}
          rules: [{path: /admin}, {path: /billing}]
    - {request: {url: "http://{host}/admin"}, expect: {status: 401}}
    - request: {url: "http://{host}/admin", headers: &ada {Authorization: Basic YWRhOmxvdmVsYWNl}}
      expect: {status: 200, backend: app}
    - {request: {url: "http://{host}/billing", headers: *ada}, expect: &closed {status: 503, backend: none}}
    - ingresses:
        admin: {annotations: {auth-type: basic, auth-secret: others, load-balance: best}, rules: [{path: /admin}]}
    - {request: {url: "http://{host}/admin", headers: *ada}, expect: *closed}
    - {request: {url: "http://{host}/billing"}, expect: &served {status: 200, backend: app}}
    - ingresses: {admin: null}
    - {request: {url: "http://{host}/admin"}, expect: *served}

- name: rejected-guard-closes-only-what-it-would-have-served
  why: An older Ingress keeps its path, a rejected canary closes nothing, and nor does an unguarded Ingress.
  ingresses:
    site: {rules: [{path: /}, {path: /shop}]}
    rival:
      annotations: {allowlist-source-range: 10.0.0.0/8, load-balance: best}
      rules: [{path: /shop}, {path: /own}]
    canary:
      annotations: {canary: "true", allowlist-source-range: 10.0.0.0/8, load-balance: best}
      rules: [{path: /next}]
    open: {annotations: {load-balance: best}, rules: [{path: /open}]}
  steps:
    - {request: {url: "http://{host}/own"}, expect: *closed}
    - {request: {url: "http://{host}/shop"}, expect: *served}
    - {request: {url: "http://{host}/next"}, expect: *served}
    - {request: {url: "http://{host}/open"}, expect: *served}

- name: rejected-guard-with-a-broken-pattern-closes-its-start
  why: The pattern cannot be run, so all that it could have meant stays closed.
  ingresses:
    site: {}
    admin:
      annotations: {allowlist-source-range: 10.0.0.0/8, use-regex: "true"}
      rules: [{path: "/admin(/|$)(.*", type: ImplementationSpecific}]
  steps:
    - {request: {url: "http://{host}/admin/users"}, expect: *closed}
    - {request: {url: "http://{host}/shop"}, expect: *served}

- name: cosmetic-snippet-is-dropped-where-snippets-are-not-allowed
  why: Response headers and tuning guard nothing, so their route is served without them.
  ingresses:
    web: {annotations: {configuration-snippet: 'more_set_headers "X-A: b"; proxy_read_timeout 1h;'}}
    other: {annotations: {configuration-snippet: "proxy_set_header X-User '';"}, rules: [{path: /other}]}
    broken: {annotations: {server-snippet: "add_header X-A b"}, rules: [{path: /broken}]}
  steps:
    - {request: {url: "http://{host}/"}, expect: {status: 200, backend: app, headers: {X-A: null}}}
    - {request: {url: "http://{host}/other"}, expect: *closed}
    - {request: {url: "http://{host}/broken"}, expect: *closed}

- name: plain-http-to-an-mtls-host
  why: It is redirected unless that would loop, and only a challenge's own route passes.
  settings: {use-forwarded-headers: "true"}
  backends: {app: {}, solver: {}, sly: {headers: {X-Accel-Redirect: /}}}
  secrets: {clients: {ca: true}}
  ingresses:
    web: {annotations: {auth-tls-secret: "{ns}/clients"}}
    named: {annotations: {auth-tls-secret: "{ns}/clients", auth-tls-match-cn: CN=ada}, rules: [{host: "cn.{host}"}]}
    solver:
      rules:
        - {path: /.well-known/acme-challenge/token, backend: solver}
        - {path: /.well-known/acme-challenge/sly, backend: sly}
        - {host: "cn.{host}", path: /.well-known/acme-challenge/token, backend: solver}
  steps:
    - {request: {url: "http://{host}/a"}, expect: {status: 308, headers: {Location: "https://{host}/a"}}}
    - {request: {url: "http://{host}/a", headers: {X-Forwarded-Proto: https}}, expect: {status: 403}}
    - {request: {url: "http://cn.{host}/a"}, expect: {status: 403}}
    - {request: {url: "http://{host}/.well-known/acme-challenge/token"}, expect: {backend: solver}}
    - {request: {url: "http://cn.{host}/.well-known/acme-challenge/token"}, expect: {backend: solver}}
    - {request: {url: "http://{host}/.well-known/acme-challenge/other"}, expect: {status: 308}}
    - {request: {url: "http://{host}/.well-known/acme-challenge/sly"}, expect: {status: 308, seen: {app: null}}}

- name: client-cannot-claim-a-certificate-on-any-host
  why: The same backend may also be behind a host with client certificates, and believe these headers.
  ingresses: {web: {}}
  steps:
    - request: {url: "http://{host}/", headers: {ssl-client-verify: SUCCESS}}
      expect: {status: 200, upstream: {headers: {ssl-client-verify: null}}}

- name: dot-segments-are-resolved-for-all-who-judge-the-path
  why: The auth service and a snippet's test see the path that the backend gets.
  settings: {allow-snippet-annotations: "true", annotations-risk-level: Critical}
  backends: {app: {}, auth: {}}
  ingresses:
    web:
      annotations:
        auth-url: "http://{svc:auth}/check"
        configuration-snippet: "if ($request_uri ~ ^/internal) { return 403; }"
  steps:
    - request: {url: "http://{host}/public/%2e%2e/a%20b?c=../d"}
      expect:
        upstream: {target: "/a%20b?c=../d"}
        seen: {auth: {headers: {X-Original-URL: "http://{host}/a%20b?c=../d"}}}
    - {request: {url: "http://{host}/public/../internal"}, expect: {status: 403}}
    - {request: {url: "http://{host}/a//./%62..;c"}, expect: {upstream: {target: "/a//./%62..;c"}}}
    - {request: {url: "http://{host}/public/..;/internal"}, expect: &bad {status: 400, backend: none}}
    - {request: {url: "http://{host}/public/..%5Cinternal"}, expect: *bad}

- name: guard-covers-what-a-lenient-backend-takes-for-its-path
  why: Some servers ignore letter case, drop parameters or take a backslash for a slash.
  backends: {app: {}, other: {}}
  secrets: *users
  ingresses:
    site: {}
    admin:
      annotations: {auth-type: basic, auth-secret: users}
      rules: [{path: /admin}, {path: /elsewhere, backend: other}]
  steps:
    - {request: {url: "http://{host}/ADMIN/users"}, expect: &asked {status: 401, backend: none}}
    - {request: {url: "http://{host}/admin;x/users"}, expect: *asked}
    - {request: {url: "http://{host}/;/admin%5Cusers"}, expect: *asked}
    - {request: {url: "http://{host}/Admin;x", headers: *ada}, expect: {upstream: {target: "/Admin;x"}}}
    - {request: {url: "http://{host}/Administrator;x"}, expect: *served}
    - {request: {url: "http://{host}/Elsewhere"}, expect: *served}

- name: cors-invalid-origin-is-cut-or-skipped
  why: A path is cut off, anything else allows nothing, and every answer varies by origin.
  ingresses:
    web: {annotations: {enable-cors: "true", cors-allow-origin: "HTTPS://a.test/app, https://*, b test"}}
  steps:
    - request: {url: "http://{host}/", headers: {Origin: "https://a.test"}}
      expect: {headers: {Access-Control-Allow-Origin: "https://a.test", Vary: Origin}}
    - request: {url: "http://{host}/", headers: {Origin: "https://b"}}
      expect: {headers: {Access-Control-Allow-Origin: null, Vary: Origin}}

- name: auth-cache-tells-clients-apart-or-keeps-nothing
  why: A key without values is not cached, and a header with underscores is a value.
  settings: {enable-underscores-in-headers: "true"}
  backends: {app: {}, auth: {}}
  ingresses:
    web: {annotations: {auth-url: "http://{svc:auth}/check", auth-cache-key: "$http_api_token-$cookie_id"}}
  steps:
    - {request: {url: "http://{host}/", repeat: 3}, expect: {seen: {auth: {count: 3}}}}
    - {request: {url: "http://{host}/", headers: {api_token: good}, repeat: 3}, expect: {seen: {auth: {count: 1}}}}
    - {request: {url: "http://{host}/", headers: {api_token: bad}}, expect: {seen: {auth: {count: 1}}}}

- name: auth-url-host-is-never-the-clients-choice
  why: A header, cookie or argument closes the route, and an open-ended alias gets 503.
  settings: {allow-snippet-annotations: "true", annotations-risk-level: Critical}
  ingresses:
    header: {annotations: {auth-url: "http://$http_x_auth/check"}, rules: [{path: /header}]}
    port: {annotations: {auth-url: "http://auth.test:$arg_port/check"}, rules: [{path: /port}]}
    indirect:
      annotations: {auth-url: "http://$asked/check", configuration-snippet: "set $asked $cookie_auth;"}
      rules: [{path: /indirect}]
    own:
      annotations:
        auth-url: "http://$http_host/check"
        server-alias: "listed.{host},open.*,~^re\\."
        auth-snippet: "return 204;"
  steps:
    - {request: {url: "http://{host}/header"}, expect: *closed}
    - {request: {url: "http://{host}/port"}, expect: *closed}
    - {request: {url: "http://{host}/indirect"}, expect: *closed}
    - {request: {url: "http://listed.{host}/"}, expect: *served}
    - {request: {url: "http://open.{host}/"}, expect: *closed}
    - {request: {url: "http://re.{host}/"}, expect: *closed}

- name: rejected-ingress-keeps-its-snippets-locations-shut
  why: The location guarded a path of the neighbour, and its names must not fall to a wildcard.
  settings: {allow-snippet-annotations: "true", annotations-risk-level: Critical}
  ingresses:
    guard:
      annotations:
        auth-realm: "Staff only!"
        server-snippet: "server_name held.{host}; location /metrics { deny all; } location ~ ^/debug/.* { deny all; }"
      rules: [{path: /own}]
    web: {rules: [{}, {host: "*.{host}"}]}
  steps:
    - {request: {url: "http://{host}/metrics"}, expect: *closed}
    - {request: {url: "http://{host}/debug/vars"}, expect: *closed}
    - {request: {url: "http://held.{host}/own"}, expect: *closed}
    - {request: {url: "http://{host}/"}, expect: *served}

- name: rejected-ingress-keeps-its-hosts-client-certificates
  why: The younger Ingress relied on them. On a host that is another's, it demands nothing.
  tcp_only: true
  secrets: {ca: {ca: true}}
  ingresses:
    elder: {rules: [{host: "elder.{host}"}]}
    guard:
      annotations: {auth-realm: "Staff only!", auth-tls-secret: "{ns}/ca"}
      rules: [{path: /own}, {host: "elder.{host}", path: /own}]
    web: {}
  steps:
    - {request: {url: "https://{host}/"}, expect: {status: 400, backend: none}}
    - {request: {url: "https://elder.{host}/"}, expect: *served}

- name: open-path-below-a-guard-is-not-widened-by-a-regex-host
  why: A third Ingress makes all paths patterns, which would take in longer words and other letter case.
  ingresses:
    admin: {annotations: {whitelist-source-range: 192.0.2.0/24}, rules: [{path: /admin}]}
    open: {rules: [{path: /admin/health, type: Exact}, {path: /admin/public}]}
    regex: {annotations: {use-regex: "true"}, rules: [{path: "/v[0-9]", type: ImplementationSpecific}]}
  steps:
    - {request: {url: "http://{host}/admin/health"}, expect: *served}
    - {request: {url: "http://{host}/admin/public/a"}, expect: *served}
    - {request: {url: "http://{host}/admin/health/details"}, expect: {status: 403}}
    - {request: {url: "http://{host}/admin/publications"}, expect: {status: 403}}
    - {request: {url: "http://{host}/admin/PUBLIC"}, expect: {status: 403}}
