# Where hawsepipe is safer than ingress-nginx.

- name: mistyped-realm-does-not-open-the-path
  why: An Ingress that asks for a password and is rejected must not leave its path to an open neighbour.
  secrets:
    users:
      data: {auth: 'ada:{SHA}xkAzZy9cqYTf6WKQlnGWHoAS8MU='}
  ingresses:
    site: {}
    admin:
      annotations: {auth-type: basic, auth-secret: users, auth-realm: Staff only!}
      rules:
      - {path: /admin}
  steps:
  - request: {url: 'http://{host}/'}
    expect: {status: 200, backend: app}
  - request: {url: 'http://{host}/admin/users'}
    expect:
      status: [401, 403, 500, 503]
      backend: none
      seen: {app: null}

- name: mistyped-auth-type-does-not-open-the-path
  why: An unknown auth-type still says that the path is not public.
  secrets:
    users:
      data: {auth: 'ada:{SHA}xkAzZy9cqYTf6WKQlnGWHoAS8MU='}
  ingresses:
    site: {}
    admin:
      annotations: {auth-type: password, auth-secret: users}
      rules:
      - {path: /admin}
  steps:
  - request: {url: 'http://{host}/'}
    expect: {status: 200, backend: app}
  - request: {url: 'http://{host}/admin'}
    expect:
      status: [401, 403, 500, 503]
      backend: none
      seen: {app: null}

- name: forbidden-snippet-does-not-open-the-path
  why: A snippet that denies access is refused at the default settings, and its path must stay shut.
  ingresses:
    site: {}
    admin:
      annotations: {configuration-snippet: deny all;}
      rules:
      - {path: /admin}
  steps:
  - request: {url: 'http://{host}/'}
    expect: {status: 200, backend: app}
  - request: {url: 'http://{host}/admin'}
    expect:
      status: [401, 403, 500, 503]
      backend: none
      seen: {app: null}

- name: mistyped-guard-added-to-an-open-ingress-closes-it
  why: Whoever adds a password no longer wants the open version served.
  secrets:
    users:
      data: {auth: 'ada:{SHA}xkAzZy9cqYTf6WKQlnGWHoAS8MU='}
  ingresses:
    web: {}
  steps:
  - request: {url: 'http://{host}/'}
    expect: {status: 200, backend: app}
  - ingresses:
      web:
        annotations: {auth-type: basic, auth-secret: users, auth-realm: Staff only!}
  - request: {url: 'http://{host}/'}
    expect:
      status: [401, 403, 500, 503]
      backend: none
      seen: {app: null}

- name: client-certificate-not-skipped-without-spec-tls
  why: A host that relies on the default certificate still demands a client's, so port 80 must not serve it.
  tcp_only: true
  secrets:
    site:
      tls: ['{host}']
    clients: {ca: true}
  ingresses:
    web:
      annotations: {auth-tls-secret: '{ns}/clients'}
  steps:
  - request: {url: 'https://{host}/'}
    expect: {status: 400, backend: none}
  - request: {url: 'http://{host}/'}
    expect:
      status: [301, 308, 400, 403, 421]
      backend: none
      seen: {app: null}

- name: client-certificate-not-skipped-by-an-alias
  why: An alias that the server's certificate does not cover is no plain way in.
  tcp_only: true
  secrets:
    site:
      tls: ['{host}']
    clients: {ca: true}
  ingresses:
    web:
      annotations: {auth-tls-secret: '{ns}/clients', server-alias: 'old.{host}'}
      tls:
        site: ['{host}']
  steps:
  - request: {url: 'https://{host}/'}
    expect: {status: 400, backend: none}
  - request: {url: 'http://old.{host}/'}
    expect:
      status: [301, 308, 400, 403, 421]
      backend: none
      seen: {app: null}

- name: client-certificate-not-skipped-by-forwarded-proto
  why: A header that claims HTTPS is no client certificate.
  settings: {use-forwarded-headers: 'true'}
  secrets:
    site:
      tls: ['{host}']
    clients: {ca: true}
  ingresses:
    web:
      annotations: {auth-tls-secret: '{ns}/clients'}
      tls:
        site: ['{host}']
  steps:
  - request: {url: 'http://{host}/'}
    expect: {status: 308}
  - request:
      url: http://{host}/
      headers: {X-Forwarded-Proto: https}
    expect:
      status: [301, 308, 400, 403, 421]
      backend: none
      seen: {app: null}

- name: client-certificate-not-skipped-without-ssl-redirect
  why: Turning the redirect off does not turn the guard off.
  tcp_only: true
  secrets:
    site:
      tls: ['{host}']
    clients: {ca: true}
  ingresses:
    web:
      annotations: {auth-tls-secret: '{ns}/clients', ssl-redirect: 'false'}
      tls:
        site: ['{host}']
  steps:
  - request: {url: 'https://{host}/'}
    expect: {status: 400, backend: none}
  - request: {url: 'http://{host}/'}
    expect:
      status: [301, 308, 400, 403, 421]
      backend: none
      seen: {app: null}

- name: canary-of-another-namespace-takes-nothing
  why: A canary counts only in the namespace of its primary.
  needs_cluster: an ExternalName is resolved through DNS
  backends:
    app: {}
    stranger: {}
  ingresses:
    web: {}
  objects:
  - apiVersion: v1
    kind: Namespace
    metadata: {name: '{ns}-other'}
  - apiVersion: v1
    kind: Service
    metadata: {name: stranger, namespace: '{ns}-other'}
    spec: {type: ExternalName, externalName: '{svc:stranger}'}
  - apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata:
      name: canary
      namespace: '{ns}-other'
      annotations: {nginx.ingress.kubernetes.io/canary: 'true', nginx.ingress.kubernetes.io/canary-weight: '100'}
    spec:
      ingressClassName: '{class}'
      rules:
      - host: '{host}'
        http:
          paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: stranger
                port: {number: 80}
  steps:
  - request: {url: 'http://{host}/', repeat: 5}
    expect:
      status: 200
      backend: app
      seen: {stranger: null}

- name: backend-certificate-not-lent-to-another-namespace
  why: A route on a shared host does not present the key pair of another namespace.
  needs_cluster: an ExternalName is resolved through DNS
  backends:
    app: {protocol: https}
    stranger: {protocol: https}
  secrets:
    identity:
      tls: [gateway]
      ca: true
  ingresses:
    web:
      annotations: {backend-protocol: HTTPS, proxy-ssl-secret: '{ns}/identity'}
  objects:
  - apiVersion: v1
    kind: Namespace
    metadata: {name: '{ns}-other'}
  - apiVersion: v1
    kind: Service
    metadata: {name: stranger, namespace: '{ns}-other'}
    spec: {type: ExternalName, externalName: '{svc:stranger}'}
  - apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata:
      name: guest
      namespace: '{ns}-other'
      annotations: {nginx.ingress.kubernetes.io/backend-protocol: HTTPS}
    spec:
      ingressClassName: '{class}'
      rules:
      - host: '{host}'
        http:
          paths:
          - path: /guest
            pathType: Prefix
            backend:
              service:
                name: stranger
                port: {number: 80}
  steps:
  - request: {url: 'http://{host}/'}
    expect:
      status: 200
      upstream: {client_cert: gateway}
  - request: {url: 'http://{host}/guest'}
    expect:
      status: 200
      backend: stranger
      upstream: {client_cert: null}

- name: auth-url-does-not-reach-loopback
  why: On the host's network, loopback is the node's.
  needs_cluster: files are the operator's own, and may lead to loopback
  flags: ['--tcp-services-configmap={ns}/tcp']
  backends:
    app: {}
    local: {}
  objects:
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: tcp}
    data: {'9090': '{ns}/local:80'}
  ingresses:
    web:
      annotations: {auth-url: 'http://127.0.0.1:9090/private'}
  steps:
  - request: {url: 'http://{host}/'}
    expect:
      seen: {local: null}
      status: [500, 503]
      backend: none

- name: backend-gets-the-path-that-was-judged
  why: A path that is judged as /open must not reach the backend beginning with /admin.
  secrets:
    users:
      data: {auth: 'ada:{SHA}xkAzZy9cqYTf6WKQlnGWHoAS8MU='}
  ingresses:
    site: {}
    admin:
      annotations: {auth-type: basic, auth-secret: users}
      rules:
      - {path: /admin}
  steps:
  - request: {url: 'http://{host}/admin/users'}
    expect: {status: 401}
  - request: {url: 'http://{host}/admin/../open'}
    expect:
      status: 200
      upstream: {target: /open}

- name: grpcs-backend-is-verified-by-name
  why: proxy-ssl-verify holds for GRPCS as for HTTPS.
  backends:
    app: {protocol: grpcs}
  secrets:
    site:
      tls: ['{host}', 'wrong.{host}']
    trust: {ca: true}
  ingresses:
    right:
      annotations: {backend-protocol: GRPCS, proxy-ssl-secret: '{ns}/trust', proxy-ssl-verify: 'on', proxy-ssl-name: '{svc:app}'}
      tls:
        site: ['{host}']
    wrong:
      annotations: {backend-protocol: GRPCS, proxy-ssl-secret: '{ns}/trust', proxy-ssl-verify: 'on', proxy-ssl-name: other.example.test}
      tls:
        site: ['wrong.{host}']
      rules:
      - {host: 'wrong.{host}'}
  steps:
  - request: {url: 'https://{host}/pkg.Service/Method', grpc: true}
    expect: {status: 200, backend: app}
  - request: {url: 'https://wrong.{host}/pkg.Service/Method', http2: true, method: POST, body: x}
    expect:
      status: [502, 503]
      backend: none
      seen: {app: null}

- name: cors-trailing-slash-does-not-allow-every-origin
  why: A slash after the one origin is a slip, and not a wish to be read by all.
  ingresses:
    web:
      annotations: {enable-cors: 'true', cors-allow-origin: 'https://app.example.com/'}
  steps:
  - request:
      url: http://{host}/
      headers: {Origin: 'https://elsewhere.example.org'}
    expect:
      headers: {Access-Control-Allow-Origin: null}

- name: cors-reflected-origin-varies
  why: A cache must not give one origin's answer to another.
  ingresses:
    web:
      annotations: {enable-cors: 'true', cors-allow-origin: 'https://a.example.com, https://b.example.com'}
  steps:
  - request:
      url: http://{host}/
      headers: {Origin: 'https://b.example.com'}
    expect:
      status: 200
      headers:
        Access-Control-Allow-Origin: https://b.example.com
        Vary: {regex: '(?i)\borigin\b'}

- name: costly-alias-spares-wildcard-hosts
  why: One tenant's pattern must not fail the requests of another's wildcard host, even if its own host sorts first.
  ingresses:
    costly:
      annotations: {server-alias: '~^(([a-z0-9.-])+)+\1\.example\.org$'}
      rules:
      - {host: '*.blog.{host}'}
    sites:
      rules:
      - {host: '*.shop.{host}'}
  steps:
  - request: {url: 'http://a.blog.{host}/'}
    expect: {status: 200}
  - request: {url: 'http://customer-one.shop.{host}/'}
    expect: {status: 200, backend: app}

- name: younger-client-certificate-demand-is-not-dropped
  why: An older Ingress that makes certificates optional must not open the path of one that requires them.
  tcp_only: true
  secrets:
    site:
      tls: ['{host}']
    clients: {ca: true}
  ingresses:
    older:
      annotations: {auth-tls-secret: '{ns}/clients', auth-tls-verify-client: optional}
      tls:
        site: ['{host}']
    admin:
      annotations: {auth-tls-secret: '{ns}/clients', auth-tls-verify-client: 'on'}
      rules:
      - {path: /admin}
  steps:
  - request: {url: 'https://{host}/admin'}
    expect:
      status: [400, 403, 503]
      backend: none
      seen: {app: null}

- name: client-does-not-choose-its-auth-service
  why: On a rule without a host, $host is whatever the client sends, so it could name any server that answers 200.
  backends:
    app: {}
    lenient: {status: 200, body: fine}
  ingresses:
    web:
      annotations: {auth-url: 'http://$host/check'}
      rules:
      - {host: '', path: /staff}
  steps:
  - request: {url: 'http://{host}/staff', headers: {Host: '{svc:lenient}'}}
    expect:
      status: [401, 403, 500, 503]
      seen: {app: null}

- name: canary-header-with-underscores
  why: With underscores allowed, a canary keyed on a header that has them must see that header.
  settings: {enable-underscores-in-headers: 'true'}
  backends: {app: {}, next: {}}
  ingresses:
    web: {}
    lane:
      annotations: {canary: 'true', canary-by-header: x_team_lane, canary-by-header-value: blue}
      rules: [{backend: next}]
  steps:
  - request: {url: 'http://{host}/'}
    expect: {status: 200, backend: app}
  - request: {url: 'http://{host}/', headers: {x-team-lane: blue}}
    expect: {status: 200, backend: next}
  - request: {url: 'http://{host}/', headers: {x_team_lane: blue}}
    expect: {status: 200, backend: next}

- name: key-check-reads-a-header-with-underscores
  why: $http_NAME also reads a header that is spelled with underscores, once those are allowed.
  settings: {enable-underscores-in-headers: 'true', allow-snippet-annotations: 'true', annotations-risk-level: Critical}
  ingresses:
    web:
      annotations:
        configuration-snippet: |
          if ($http_partner_key != "sesame") { return 403; }
  steps:
  - request: {url: 'http://{host}/'}
    expect: {status: 403, backend: none}
  - request: {url: 'http://{host}/', headers: {partner_key: sesame}}
    expect: {status: 200, backend: app, upstream: {headers: {partner_key: sesame}}}

- name: auth-variable-with-underscores
  why: $upstream_http_NAME reads an answer's header that is spelled with underscores; no setting is needed.
  settings: {allow-snippet-annotations: 'true', annotations-risk-level: Critical}
  backends: {app: {}, auth: {status: 200, headers: {account_id: '42'}, body: ok}}
  ingresses:
    web:
      annotations:
        auth-url: 'http://{svc:auth}/check'
        configuration-snippet: |
          auth_request_set $account $upstream_http_account_id;
          proxy_set_header X-Account $account;
  steps:
  - request: {url: 'http://{host}/'}
    expect: {status: 200, backend: app, upstream: {headers: {X-Account: '42'}}}
