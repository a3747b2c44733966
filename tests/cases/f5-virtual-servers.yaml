# F5's VirtualServers and VirtualServerRoutes.

- name: f5-server-redirects-only-if-asked
  why: Unlike an Ingress, a VirtualServer with TLS serves plain HTTP too.
  secrets: {cert: {tls: ["{host}"]}}
  f5:
    VirtualServer/cafe: {tls: {secret: cert}, routes: [{path: /, action: {pass: app}}]}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 200, backend: app}
    - f5:
        VirtualServer/cafe: {tls: {secret: cert, redirect: {enable: true}}, routes: [{path: /, action: {pass: app}}]}
    - request: {url: "http://{host}/"}
      expect: {status: 301, headers: {Location: "https://{host}/"}}

- name: f5-server-of-another-class-is-not-served
  why: An empty class is ours, and so is our name.
  f5:
    VirtualServer/other: {ingressClassName: other, routes: [{path: /, action: {pass: app}}]}
    VirtualServer/own: {ingressClassName: "{class}", host: own.test, routes: [{path: /, action: {pass: app}}]}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 404}
    - request: {url: "http://own.test/"}
      expect: {status: 200}

- name: f5-server-paths-compete-as-locations
  why: Exact wins, then a firm prefix, then a regular expression, then a prefix.
  backends: {a: {}, b: {}, c: {}}
  f5:
    VirtualServer/cafe:
      routes:
        - {path: /img, action: {pass: a}}
        - {path: '~ \.jpg$', action: {pass: b}}
        - {path: =/img/x.jpg, action: {pass: c}}
        - {path: ^~/img/firm, action: {pass: c}}
  steps:
    - request: {url: "http://{host}/img/y.png"}
      expect: {backend: a}
    - request: {url: "http://{host}/img/y.jpg"}
      expect: {backend: b}
    - request: {url: "http://{host}/img/x.jpg"}
      expect: {backend: c}
    - request: {url: "http://{host}/img/y.JPG"}
      expect: {backend: a}
    - request: {url: "http://{host}/img/firm/y.jpg"}
      expect: {backend: c}

- name: f5-server-rewrites-paths
  why: A regular expression rewrites only if it also matches at the start.
  f5:
    VirtualServer/cafe:
      routes:
        - {path: /old, action: {proxy: {upstream: app, rewritePath: /new}}}
        - {path: "~ /re/?(.*)", action: {proxy: {upstream: app, rewritePath: /$1}}}
  steps:
    - request: {url: "http://{host}/old/x?q=1"}
      expect: {upstream: {target: "/new/x?q=1"}}
    - request: {url: "http://{host}/re/x?q=1"}
      expect: {upstream: {target: "/x?q=1"}}
    - request: {url: "http://{host}/in/re/x"}
      expect: {upstream: {target: /in/re/x}}

- name: f5-server-changes-headers
  why: A header without always is not added to an error.
  backends: {app: {headers: {X-Secret: s}}, gone: {status: 404}}
  f5:
    VirtualServer/cafe:
      routes:
        - path: /
          action:
            proxy:
              upstream: app
              requestHeaders: {set: [{name: Host, value: inner.test}, {name: X-Who, value: "${remote_addr}"}, {name: X-Real-IP, value: ""}]}
              responseHeaders: &response {hide: [X-Secret], add: [{name: X-Env, value: prod}]}
        - {path: /gone, action: {proxy: {upstream: gone, requestHeaders: {pass: false}, responseHeaders: *response}}}
  steps:
    - request: {url: "http://{host}/"}
      expect:
        headers: {X-Env: prod, X-Secret: null}
        upstream: {headers: {Host: inner.test, X-Who: 10.244.200.1, X-Real-IP: null}}
    - request: {url: "http://{host}/gone", headers: {X-Mine: "1"}}
      expect: {status: 404, headers: {X-Env: null}, upstream: {headers: {X-Mine: null, Host: "{host}"}}}

- name: f5-server-returns-and-redirects
  why: Texts are nginx strings, and a redirect adds no query.
  f5:
    VirtualServer/cafe:
      routes:
        - {path: /, action: {return: {body: 'Hi ${arg_n}\n', headers: [{name: X-A, value: b}]}}}
        - {path: /old, action: {redirect: {url: "${scheme}://new.test/menu"}}}
  steps:
    - request: {url: "http://{host}/?n=7"}
      expect: {status: 200, body: "Hi 7\n", headers: {Content-Type: text/plain, X-A: b}}
    - request: {url: "http://{host}/old?q=1"}
      expect: {status: 301, headers: {Location: "http://new.test/menu"}}

- name: f5-server-matches-in-order
  why: Values are compared in any case, and a leading ! negates.
  backends: {a: {}, b: {}, c: {}}
  f5:
    VirtualServer/cafe:
      routes:
        - path: /
          matches:
            - {conditions: [{header: X-V, value: v2}], action: {pass: b}}
            - {conditions: [{cookie: user, value: vip}], action: {pass: c}}
            - {conditions: [{argument: q, value: "!"}, {variable: $request_method, value: "~^G"}], action: {return: {body: q}}}
          action: {pass: a}
  steps:
    - request: {url: "http://{host}/", headers: {X-V: V2, Cookie: user=vip}}
      expect: {backend: b}
    - request: {url: "http://{host}/", headers: {Cookie: user=vip}}
      expect: {backend: c}
    - request: {url: "http://{host}/?q=1"}
      expect: {body: q}
    - request: {url: "http://{host}/"}
      expect: {backend: a}

- name: f5-server-splits-by-weight
  why: A weight of zero gets nothing, whether the actions are alike or not.
  backends: {a: {}, b: {}, c: {}}
  f5:
    VirtualServer/cafe:
      routes:
        - path: /
          splits: [{weight: 90, action: {pass: a}}, {weight: 10, action: {pass: b}}, {weight: 0, action: {pass: c}}]
        - path: /mixed
          splits: [{weight: 0, action: {pass: c}}, {weight: 30, action: {return: {code: 201, body: x}}}, {weight: 70, action: {pass: a}}]
  steps:
    - request: {url: "http://{host}/", repeat: 400}
      expect: {share: {b: [0.02, 0.19], c: [0, 0]}}
    - request: {url: "http://{host}/mixed", repeat: 200}
      expect: {share: {"201": [0.13, 0.48], a: [0.52, 0.87], c: [0, 0]}}

- name: f5-server-with-short-weights-is-rejected
  why: Weights must add up to 100.
  f5:
    VirtualServer/cafe:
      routes: [{path: /, splits: [{weight: 60, action: {pass: app}}, {weight: 30, action: {pass: app}}]}]
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 404}

- name: f5-server-error-pages
  why: They replace the proxy's errors, a guard's and the backend's. Without a code the status stays.
  backends: {empty: {pods: 0}, gone: {status: 404}}
  f5:
    Policy/nobody: {accessControl: {deny: [0.0.0.0/0]}}
    VirtualServer/cafe:
      routes:
        - {path: /, action: {pass: empty}, errorPages: [{codes: [502], return: {code: 200, body: "was ${upstream_status}"}}]}
        - {path: /gone, action: {pass: gone}, errorPages: [{codes: [404], return: {body: sorry}}]}
        - path: /denied
          policies: [{name: nobody}]
          action: {pass: gone}
          errorPages: [{codes: [403], redirect: {url: "${scheme}://help.test"}}]
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 200, body: was 502, headers: {Content-Type: text/html}}
    - request: {url: "http://{host}/gone"}
      expect: {status: 404, body: sorry}
    - request: {url: "http://{host}/denied"}
      expect: {status: 301, headers: {Location: "http://help.test"}}

- name: f5-server-retries-a-dead-endpoint
  why: Every endpoint is tried once.
  backends: {app: {pods: 2, dead: 1}}
  f5:
    VirtualServer/cafe: {routes: [{path: /, action: {pass: app}}]}
  steps:
    - request: {url: "http://{host}/", repeat: 20}
      expect: {status: 200}

- name: f5-route-takes-only-its-subroutes
  why: The delegating path is no route itself, and a subroute outside it leaves the whole object out.
  backends: {a: {}, b: {}}
  f5:
    VirtualServer/cafe: {routes: [{path: /, action: {pass: a}}, {path: /shop, route: team/shop}]}
  objects:
    - &shop
      apiVersion: k8s.nginx.org/v1
      kind: VirtualServerRoute
      metadata: {name: shop, namespace: team}
      spec:
        host: "{host}"
        upstreams: &upstreams [{name: b, service: "{ns}/b", port: 80}]
        subroutes: [&cart {path: /shop/cart, action: {pass: b}}]
  steps:
    - request: {url: "http://{host}/shop/cart"}
      expect: {backend: b}
    - request: {url: "http://{host}/shop/x"}
      expect: {backend: a}
    - objects: [{<<: *shop, spec: {host: "{host}", upstreams: *upstreams, subroutes: [*cart, {path: /admin, action: {pass: b}}]}}]
    - request: {url: "http://{host}/shop/cart"}
      expect: {backend: a}

- name: f5-route-is-selected-by-labels-and-inherits-policies
  why: A subroute without Policies has those of the delegating route.
  f5:
    Policy/nobody: {accessControl: {deny: [0.0.0.0/0]}}
    Policy/all: {accessControl: {allow: [0.0.0.0/0]}}
    VirtualServer/cafe: {routes: [{path: /shop, routeSelector: {matchLabels: {app: shop}}, policies: [{name: nobody}]}]}
  objects:
    - apiVersion: k8s.nginx.org/v1
      kind: VirtualServerRoute
      metadata: {name: shop, labels: {app: shop}}
      spec:
        host: "{host}"
        subroutes:
          - {path: /shop/a, action: {return: {body: a}}}
          - {path: /shop/b, action: {return: {body: b}}, policies: [{name: all}]}
  steps:
    - request: {url: "http://{host}/shop/a"}
      expect: {status: 403}
    - request: {url: "http://{host}/shop/b"}
      expect: {status: 200, body: b}

- name: f5-server-gets-the-challenges-of-a-solver
  why: A solver adds the path of its challenge to the host, and no other.
  flags: [-enable-cert-manager]
  backends: {app: {}, solver: {}}
  objects:
    - apiVersion: networking.k8s.io/v1
      kind: Ingress
      metadata: {name: solver, labels: {acme.cert-manager.io/http01-solver: "true"}}
      spec:
        ingressClassName: "{class}"
        rules:
          - host: "{host}"
            http:
              paths:
                - {path: /.well-known/acme-challenge/t, pathType: Exact, backend: &solver {service: {name: solver, port: {number: 80}}}}
                - {path: /x, pathType: Exact, backend: *solver}
  f5:
    VirtualServer/cafe: {routes: [{path: /, action: {pass: app}}]}
  steps:
    - request: {url: "http://{host}/.well-known/acme-challenge/t"}
      expect: {backend: solver}
    - request: {url: "http://{host}/x"}
      expect: {backend: app}

- name: f5-server-works-beside-ingress-nginx
  why: With the usual command line, a host is the Ingresses' for as long as one of them names it.
  flags: [--enable-custom-resources]
  backends: {app: {}, next: {}}
  ingresses:
    web: {}
    other: {rules: [{host: other.test}]}
  steps:
    - f5:
        VirtualServer/cafe: {routes: [{path: /, action: {pass: next}}]}
    - request: {url: "http://{host}/"}
      expect: {backend: app}
    - ingresses: {web: null}
    - request: {url: "http://{host}/"}
      expect: {backend: next, upstream: {headers: {X-Scheme: null}}}
    - request: {url: "http://other.test/"}
      expect: {backend: app, upstream: {headers: {X-Scheme: http}}}
    - settings: {whitelist-source-range: 192.0.2.0/24}
    - request: {url: "http://{host}/"}
      expect: {status: 403}

- name: f5-server-needs-its-flag-beside-ingress-nginx
  why: Another controller may be serving it.
  steps:
    - f5:
        VirtualServer/cafe: {routes: [{path: /, action: {pass: app}}]}
    - request: {url: "http://{host}/"}
      expect: {status: 404}

- name: f5-grpc-call-gets-f5s-code-for-an-error
  why: F5 gives INTERNAL for its own 500, where Gateway routes give UNAVAILABLE.
  settings: {http2: "true"}
  f5:
    VirtualServer/cafe:
      upstreams: [{name: app, service: app, port: 80, type: grpc}]
      policies: [{name: far}]
      routes: [{path: /, action: {pass: app}}]
    Policy/far: {externalAuth: {authURI: /auth, authServiceName: missing}}
  steps:
    - request: {url: "http://{host}/a.B/C", method: POST, headers: {Content-Type: application/grpc}}
      expect: {headers: {grpc-status: "13"}}

- name: f5-backup-with-a-hash-rejects
  why: nginx has no backup for the hash and random methods.
  f5:
    VirtualServer/cafe:
      upstreams: [{name: app, service: app, port: 80, lb-method: ip_hash, backup: app, backupPort: 80}]
      routes: [{path: /, action: {pass: app}}]
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 404}
