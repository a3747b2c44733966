# Ingresses in F5's dialect, with F5's command line.

- name: f5-prefix-is-text
  why: F5 writes a Prefix path as an nginx prefix, which knows no segments.
  f5: {}
  ingresses:
    web: {rules: [{path: /tea}]}
  steps:
    - request: {url: "http://{host}/teapot"}
      expect: {status: 200, upstream: {target: /teapot}}
    - request: {url: "http://{host}/coffee"}
      expect: {status: 404, backend: none}
    - request: {url: "http://{host}/coffee", method: DELETE}
      expect: {status: 405}

- name: f5-exact-path
  why: An Exact path takes only itself.
  f5: {}
  backends: {a: {}, b: {}}
  ingresses:
    web: {rules: [{path: /tea, type: Exact, backend: a}, {backend: b}]}
  steps:
    - request: {url: "http://{host}/tea"}
      expect: {backend: a}
    - request: {url: "http://{host}/tea/"}
      expect: {backend: b}

- name: f5-missing-slash-is-redirected
  why: The redirect keeps the query, and names the port, which here is not the scheme's.
  f5: {}
  backends: {a: {}, b: {}}
  ingresses:
    web: {rules: [{path: /dir/, backend: a}, {backend: b}]}
  steps:
    - request: {url: "http://{host}/dir?x=1"}
      expect: {status: 301, headers: {Location: "http://{host}:80/dir/?x=1"}}

- name: f5-host-has-one-owner
  why: The younger Ingress gets nothing of the host until the older is gone, and keeps its other hosts.
  f5: {}
  backends: {a: {}, b: {}}
  ingresses:
    older: {rules: [{path: /one, backend: a}]}
    younger: {rules: [{path: /two, backend: b}, {host: other.test, backend: b}]}
  steps:
    - request: {url: "http://{host}/one"}
      expect: {backend: a}
    - request: {url: "http://{host}/two"}
      expect: {status: 404}
    - request: {url: "http://other.test/"}
      expect: {backend: b}
    - ingresses: {older: null}
    - request: {url: "http://{host}/one"}
      expect: {status: 404}
    - request: {url: "http://{host}/two"}
      expect: {backend: b}

- name: f5-class-annotation-wins
  why: The annotation decides before the field does, and an Ingress without a class is never served.
  f5: {}
  ingresses:
    none: {class: null, rules: [{host: none.test}]}
    annotated: {class: other, annotations: {kubernetes.io/ingress.class: "{class}"}, rules: [{host: annotated.test}]}
    overruled: {class: "{class}", annotations: {kubernetes.io/ingress.class: other}, rules: [{host: overruled.test}]}
  steps:
    - request: {url: "http://none.test/"}
      expect: {status: 404}
    - request: {url: "http://annotated.test/"}
      expect: {status: 200}
    - request: {url: "http://overruled.test/"}
      expect: {status: 404}

- name: f5-rule-without-host-is-rejected
  why: It needs -allow-empty-ingress-host. The default server has no path of ingress-nginx's either.
  f5: {}
  ingresses:
    web: {annotations: {ssl-redirect: "false"}, rules: [{host: ""}]}
  steps:
    - request: {url: "http://any.test/"}
      expect: {status: 404}
    - request: {url: "http://any.test/healthz"}
      expect: {status: 404}

- name: f5-rule-without-host-becomes-the-default-server
  why: With the flag it takes every unknown name, and redirects to HTTPS unless told not to.
  f5: {}
  flags: [-allow-empty-ingress-host]
  ingresses:
    web: {annotations: {ssl-redirect: "false"}, rules: [{host: ""}]}
  steps:
    - request: {url: "http://any.test/"}
      expect: {status: 200, backend: app}
    - ingresses: {web: {rules: [{host: ""}]}}
    - request: {url: "http://any.test/"}
      expect: {status: 301}
    - ingresses: {web: null}
    - request: {url: "http://any.test/"}
      expect: {status: 404}

- name: f5-default-server-answers-as-told
  why: The health path comes before the setting's answer.
  f5: {}
  flags: [-health-status]
  settings: {default-server-return: "302 https://elsewhere.test"}
  steps:
    - request: {url: "http://any.test/x"}
      expect: {status: 302, headers: {Location: "https://elsewhere.test"}}
    - request: {url: "http://any.test/nginx-health"}
      expect: {status: 200, body: "healthy\n"}

- name: f5-invalid-annotation-withdraws-the-ingress
  why: No earlier version stays, and an Ingress without access control yields its host.
  f5: {}
  backends: {app: {}, wide: {}}
  ingresses:
    web: {}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 200}
    - ingresses: {web: {annotations: {proxy-read-timeout: soon}}}
    - request: {url: "http://{host}/"}
      expect: {status: 404}
    - ingresses: {wildcard: {rules: [{host: "*.example.test", backend: wide}]}}
    - request: {url: "http://{host}/"}
      expect: {backend: wide}

- name: f5-snippet-needs-its-flag
  why: Without -enable-snippets an Ingress with any snippet is rejected.
  f5: {}
  ingresses:
    web: {annotations: {location-snippets: "add_header X-A b;"}}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 404}

- name: f5-snippet-replaces-the-setting
  why: The setting's snippet is for the routes that have none of their own.
  f5: {}
  flags: [-enable-snippets]
  settings: {location-snippets: "proxy_set_header X-From setting;"}
  ingresses:
    own:
      annotations: {location-snippets: "proxy_set_header X-Own yes;", server-snippets: "location /ping { return 200 pong; }"}
    plain: {rules: [{host: plain.test}]}
  steps:
    - request: {url: "http://{host}/"}
      expect: {upstream: {headers: {X-Own: "yes", X-From: null}}}
    - request: {url: "http://{host}/ping"}
      expect: {status: 200, body: pong}
    - request: {url: "http://plain.test/"}
      expect: {upstream: {headers: {X-From: setting}}}

- name: f5-wildcard-covers-any-number-of-labels
  why: It does not cover the bare domain.
  f5: {}
  ingresses:
    web: {rules: [{host: "*.cafe.test"}]}
  steps:
    - request: {url: "http://x.y.cafe.test/"}
      expect: {status: 200}
    - request: {url: "http://cafe.test/"}
      expect: {status: 404}

- name: f5-forwarded-headers
  why: The host loses its case and port, the client's chain is kept, and no request id is made.
  f5: {}
  ingresses:
    web: {rules: [{host: cafe.test}]}
  steps:
    - request:
        url: "http://cafe.test/"
        headers: {Host: "Cafe.Test:8080", X-Forwarded-For: 192.0.2.7, X-Forwarded-Proto: https, X-Real-IP: 192.0.2.8}
      expect:
        upstream:
          headers:
            Host: cafe.test
            X-Forwarded-Host: cafe.test
            X-Forwarded-For: "192.0.2.7, 10.244.200.1"
            X-Real-IP: 10.244.200.1
            X-Forwarded-Proto: http
            X-Forwarded-Port: "80"
            X-Request-ID: null
            X-Scheme: null
            X-Original-Forwarded-For: null
    - settings: {set-real-ip-from: 10.244.200.0/24, real-ip-header: X-Forwarded-For}
    - request: {url: "http://cafe.test/", headers: {X-Forwarded-For: 192.0.2.7, X-Request-ID: mine}}
      expect: {upstream: {headers: {X-Real-IP: 192.0.2.7, X-Request-ID: mine}}}

- name: f5-websockets-only-for-listed-services
  why: Any other Service gets no Upgrade header.
  f5: {}
  backends: {a: {protocol: websocket}, b: {}}
  ingresses:
    web: {annotations: {websocket-services: a}, rules: [{path: /ws, backend: a}, {path: /no, backend: b}]}
  steps:
    - request: {url: "http://{host}/ws", websocket: hello}
      expect: {status: 101}
    - request: {url: "http://{host}/no", headers: {Upgrade: websocket, Connection: upgrade}}
      expect: {backend: b, upstream: {headers: {Upgrade: null}}}

- name: f5-no-endpoint-is-502
  why: So is a Service that does not exist, until it does.
  f5: {}
  backends: {app: {pods: 0}}
  ingresses:
    web: {rules: [{}, {path: /late, backend: late}]}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 502}
    - request: {url: "http://{host}/late"}
      expect: {status: 502}
    - backends: {late: {}}
    - request: {url: "http://{host}/late"}
      expect: {status: 200, backend: late}

- name: f5-rewrites-swap-the-prefix
  why: The rest of the path and the query stay.
  f5: {}
  backends: {a: {}, b: {}}
  ingresses:
    web:
      annotations: {rewrites: "serviceName=a rewrite=/;serviceName=b rewrite=/beans"}
      rules: [{path: /tea/, backend: a}, {path: /coffee, backend: b}, {path: /chai, backend: a}]
  steps:
    - request: {url: "http://{host}/tea/x?q=1"}
      expect: {backend: a, upstream: {target: "/x?q=1"}}
    - request: {url: "http://{host}/coffee/x"}
      expect: {backend: b, upstream: {target: /beans/x}}
    - request: {url: "http://{host}/chai/x"}
      expect: {upstream: {target: //x}}

- name: f5-rewrite-target-has-the-groups
  why: The path is a regular expression in any case.
  f5: {}
  ingresses:
    web:
      annotations: {path-regex: case_insensitive, rewrite-target: /v2/$1}
      rules: [{path: "/menu/(.*)", type: ImplementationSpecific}]
  steps:
    - request: {url: "http://{host}/MENU/x?q=1"}
      expect: {upstream: {target: "/v2/x?q=1"}}

- name: f5-app-root
  why: Only the root is redirected.
  f5: {}
  ingresses:
    web: {annotations: {app-root: /home}}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 302, headers: {Location: "http://{host}/home"}}
    - request: {url: "http://{host}/x"}
      expect: {backend: app}

- name: f5-limit-req-survives-a-change
  why: The second request gets 429, even after the Ingress was edited.
  f5: {}
  ingresses:
    web: {annotations: {limit-req-rate: 1r/m}}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 200}
    - ingresses: {web: {annotations: {limit-req-rate: 1r/m, proxy-read-timeout: 5s}}}
    - request: {url: "http://{host}/"}
      expect: {status: 429}

- name: f5-basic-auth-without-its-secret
  why: It asks for a password and accepts none, until a Secret of the right type exists.
  f5: {}
  ingresses:
    web: {annotations: {basic-auth-secret: users}}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 401}
    - request: {url: "http://{host}/", headers: {Authorization: Basic YTpi}}
      expect: {status: 403}
    - secrets: {users: {data: {htpasswd: "a:{PLAIN}b"}}}
    - request: {url: "http://{host}/", headers: {Authorization: Basic YTpi}}
      expect: {status: 403}
    - secrets: {users: {type: nginx.org/htpasswd, data: {htpasswd: "a:{PLAIN}b"}}}
    - request: {url: "http://{host}/", headers: {Authorization: Basic YTpi}}
      expect: {status: 200, upstream: {headers: {Authorization: Basic YTpi}}}

- name: f5-minions-need-their-master
  why: A minion may be in another namespace, and the older has a path that two ask for.
  f5: {}
  backends: {a: {}, b: {}}
  ingresses:
    tea: {annotations: {mergeable-ingress-type: minion}, rules: [{path: /tea, backend: a}]}
    coffee: {annotations: {mergeable-ingress-type: minion}, rules: [{path: /coffee, backend: b}, {path: /tea, backend: b}]}
  objects:
    - &master
      apiVersion: networking.k8s.io/v1
      kind: Ingress
      metadata: {name: master, namespace: edge, annotations: {nginx.org/mergeable-ingress-type: master}}
      spec: {ingressClassName: "{class}", rules: [{host: "{host}"}]}
  steps:
    - request: {url: "http://{host}/tea"}
      expect: {backend: a}
    - request: {url: "http://{host}/coffee"}
      expect: {backend: b}
    - objects: [{<<: *master, spec: {ingressClassName: other}}]
    - request: {url: "http://{host}/tea"}
      expect: {status: 404}

- name: f5-minion-inherits-from-its-master
  why: A limit and a password hold unless the minion has its own.
  f5: {}
  secrets: {users: {type: nginx.org/htpasswd, data: {htpasswd: "a:{PLAIN}b"}}}
  ingresses:
    one: {annotations: {mergeable-ingress-type: minion}, rules: [{path: /one}]}
    two: {annotations: {mergeable-ingress-type: minion, client-max-body-size: 1m}, rules: [{path: /two}]}
  objects:
    - apiVersion: networking.k8s.io/v1
      kind: Ingress
      metadata:
        name: master
        annotations: {nginx.org/mergeable-ingress-type: master, nginx.org/client-max-body-size: 1k, nginx.org/basic-auth-secret: users}
      spec: {ingressClassName: "{class}", rules: [{host: "{host}"}]}
  steps:
    - request: {url: "http://{host}/one", method: POST, body_size: 2000, headers: {Authorization: Basic YTpi}}
      expect: {status: 413}
    - request: {url: "http://{host}/two", method: POST, body_size: 2000, headers: {Authorization: Basic YTpi}}
      expect: {status: 200}
    - request: {url: "http://{host}/two"}
      expect: {status: 401}

- name: f5-tls-redirects-and-has-no-fallback-certificate
  why: Without its Secret the host fails handshakes, and goes on redirecting.
  f5: {}
  secrets: {cert: {tls: ["{host}"]}}
  ingresses:
    web: {tls: {cert: ["{host}"]}}
  steps:
    - request: {url: "http://{host}/x?q=1"}
      expect: {status: 301, headers: {Location: "https://{host}:443/x?q=1"}}
    - request: {url: "https://{host}/x?q=1"}
      expect: {status: 200, certificate: cert, headers: {Strict-Transport-Security: null}}
    - request: {url: "https://unknown.test/"}
      expect: {closed: true}
    - secrets: {cert: null}
    - request: {url: "https://{host}/"}
      expect: {closed: true}
    - request: {url: "http://{host}/"}
      expect: {status: 301}

- name: f5-host-without-tls-is-404-over-https
  why: The default server takes the request.
  f5: {}
  flags: ["-default-server-tls-secret={ns}/cert"]
  secrets: {cert: {tls: [default.test]}}
  ingresses:
    web: {}
  steps:
    - request: {url: "https://{host}/"}
      expect: {status: 404, certificate: cert}

- name: f5-hsts
  why: It always has preload, and stays beside a route's own headers.
  f5: {}
  secrets: {cert: {tls: ["{host}"]}}
  ingresses:
    web: {tls: {cert: ["{host}"]}, annotations: {hsts: "true", add-header: "X-A:b"}}
    behind: {annotations: {hsts: "true", hsts-behind-proxy: "true", hsts-max-age: "5"}, rules: [{host: behind.test}]}
  steps:
    - request: {url: "https://{host}/"}
      expect: {headers: {Strict-Transport-Security: "max-age=2592000; preload", X-A: b}}
    - request: {url: "http://behind.test/", headers: {X-Forwarded-Proto: https}}
      expect: {headers: {Strict-Transport-Security: "max-age=5; preload"}}
    - request: {url: "http://behind.test/"}
      expect: {status: 200, headers: {Strict-Transport-Security: null}}

- name: f5-redirect-to-https-follows-the-header
  why: The backend is always told https.
  f5: {}
  ingresses:
    web: {annotations: {redirect-to-https: "true"}}
  steps:
    - request: {url: "http://{host}/"}
      expect: {upstream: {headers: {X-Forwarded-Proto: https}}}
    - request: {url: "http://{host}/", headers: {X-Forwarded-Proto: http}}
      expect: {status: 301, headers: {Location: "https://{host}/"}}

- name: f5-added-headers-hide-the-outer-ones
  why: A level that adds any hides the setting's, unless it merges.
  f5: {}
  settings: {add-header: "X-All:1"}
  ingresses:
    plain: {}
    own: {annotations: {add-header: "X-Own:2"}, rules: [{host: own.test}]}
    merged: {annotations: {add-header: "X-Own:2", add-header-inherit: merge}, rules: [{host: merged.test}]}
  steps:
    - request: {url: "http://{host}/"}
      expect: {headers: {X-All: "1"}}
    - request: {url: "http://own.test/"}
      expect: {headers: {X-All: null, X-Own: "2"}}
    - request: {url: "http://merged.test/"}
      expect: {headers: {X-All: "1", X-Own: "2"}}

- name: f5-annotation-without-the-one-it-needs-rejects
  why: A realm without a Secret asks for no password, so the host must not be served.
  f5: {}
  ingresses:
    web: {annotations: {basic-auth-realm: staff}}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 404}
    - ingresses: {web: {annotations: {hsts-max-age: "60"}}}
    - request: {url: "http://{host}/"}
      expect: {status: 404}
    - ingresses: {web: {annotations: {hsts-max-age: "60", hsts: "true"}}}
    - request: {url: "http://{host}/"}
      expect: {status: 200}

- name: f5-host-with-only-grpc-has-no-plain-port
  why: F5 offers HTTP/2 only over TLS.
  f5: {}
  settings: {http2: "true"}
  secrets: {cert: {tls: ["{host}"]}}
  ingresses:
    web: {annotations: {grpc-services: app}, tls: {cert: ["{host}"]}}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 404}
