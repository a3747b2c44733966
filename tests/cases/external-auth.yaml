- name: external-auth-request
  why: The auth service gets a GET without a body at its own URL, with the client's headers and a description of the request.
  backends: &allowing {app: {}, auth: {}}
  ingresses: &checked
    web: {annotations: {auth-url: "http://{svc:auth}/check"}}
  steps:
    - request:
        url: "http://{host}/orders/7?full=1"
        method: POST
        body: "item=3"
        from: 10.244.200.9
        headers: {Cookie: "session=abc", Authorization: "Bearer t0k", X-Request-ID: trace-1}
      expect:
        status: 200
        backend: app
        upstream: {method: POST, target: "/orders/7?full=1", body: "item=3", headers: {Authorization: "Bearer t0k"}}
        seen:
          auth:
            method: GET
            target: /check
            body_size: 0
            headers:
              Host: {regex: '^(auth\.[^:]+|127[0-9.]+)$'}
              Cookie: "session=abc"
              Authorization: "Bearer t0k"
              X-Original-URL: "http://{host}/orders/7?full=1"
              X-Original-Method: POST
              X-Auth-Request-Redirect: "/orders/7?full=1"
              X-Real-IP: 10.244.200.9
              X-Forwarded-For: 10.244.200.9
              X-Request-ID: trace-1

- name: external-auth-description-cannot-be-forged
  why: The client's own versions of the describing headers do not reach the auth service.
  backends: *allowing
  ingresses: *checked
  steps:
    - request:
        url: "http://{host}/admin"
        method: DELETE
        headers: {X-Original-URL: "http://{host}/public", X-Original-Method: GET, X-Real-IP: 192.0.2.1, X-Forwarded-For: 192.0.2.1, X-Forwarded-Proto: https}
      expect:
        status: 200
        seen:
          auth:
            headers: {X-Original-URL: "http://{host}/admin", X-Original-Method: DELETE, X-Real-IP: 10.244.200.1, X-Forwarded-For: 10.244.200.1, X-Forwarded-Proto: null}

- name: external-auth-401
  why: A 401 reaches the client with its challenge, but without the auth service's body or other headers.
  backends:
    app: {}
    auth: {status: 401, headers: {WWW-Authenticate: 'Bearer realm="api"', X-Reason: expired}, body: "internal detail"}
  ingresses: *checked
  steps:
    - request: {url: "http://{host}/"}
      expect:
        status: 401
        backend: none
        headers: {WWW-Authenticate: 'Bearer realm="api"', X-Reason: null}
        body: {regex: "(?s)^(?!.*internal detail)"}
        seen: {app: null}

- name: external-auth-other-statuses
  why: Any 2xx admits, 403 refuses, and everything else, a redirect included, is 500.
  backends: {app: {}, accepted: {status: 202}, forbidden: {status: 403}, moved: {status: 302, headers: {Location: "https://login.example.test/"}}, missing: {status: 404}}
  ingresses:
    accepted: {annotations: {auth-url: "http://{svc:accepted}/"}, rules: [{path: /accepted}]}
    forbidden: {annotations: {auth-url: "http://{svc:forbidden}/"}, rules: [{path: /forbidden}]}
    moved: {annotations: {auth-url: "http://{svc:moved}/"}, rules: [{path: /moved}]}
    missing: {annotations: {auth-url: "http://{svc:missing}/"}, rules: [{path: /missing}]}
  steps:
    - {request: {url: "http://{host}/accepted"}, expect: {status: 200, backend: app}}
    - {request: {url: "http://{host}/forbidden"}, expect: {status: 403, seen: {app: null}}}
    - {request: {url: "http://{host}/moved"}, expect: {status: 500, headers: {Location: null}, seen: {app: null}}}
    - {request: {url: "http://{host}/missing"}, expect: {status: 500, seen: {app: null}}}

- name: external-auth-unreachable-is-500
  why: An auth service whose name does not resolve admits nobody.
  ingresses:
    web: {annotations: {auth-url: "http://nowhere.{ns}.svc.cluster.local/check"}}
  steps:
    - {request: {url: "http://{host}/"}, expect: {status: 500, backend: none, seen: {app: null}}}

- name: external-auth-url-without-scheme-closes
  why: An auth-url that is no absolute URL closes the route.
  backends: *allowing
  ingresses:
    web: {annotations: {auth-url: "{svc:auth}/check"}}
  steps:
    - {request: {url: "http://{host}/"}, expect: {status: 503, backend: none}}

- name: external-auth-response-headers
  why: Listed headers go from the auth answer to the backend; the client can supply none of them, and unlisted ones stay behind.
  backends:
    app: {}
    auth: {headers: {X-User: ada, X-Internal: "1"}}
  ingresses:
    web: {annotations: {auth-url: "http://{svc:auth}/check", auth-response-headers: "X-User, X-Groups"}}
  steps:
    - request: {url: "http://{host}/", headers: {X-User: root, X-Groups: admins}}
      expect:
        status: 200
        headers: {X-User: null}
        upstream: {headers: {X-User: ada, X-Groups: null, X-Internal: null}}

- name: external-auth-signin
  why: A 401 becomes a redirect to the sign-in page, with the original URL in rd and only its target escaped.
  backends: &refusing {app: {}, auth: {status: 401}}
  ingresses:
    web: {annotations: {auth-url: "http://{svc:auth}/check", auth-signin: "https://login.example.test/start"}}
  steps:
    - request: {url: "http://{host}/docs/a?x=1&y=2"}
      expect: {status: 302, backend: none, headers: {Location: "https://login.example.test/start?rd=http://{host}%2Fdocs%2Fa%3Fx%3D1%26y%3D2"}}

- name: external-auth-signin-with-own-rd
  why: Variables in auth-signin expand, and a URL that already has rd gets no second one.
  backends: *refusing
  ingresses:
    web: {annotations: {auth-url: "http://{svc:auth}/oauth2/auth", auth-signin: "https://$host/oauth2/start?rd=$escaped_request_uri"}}
  steps:
    - request: {url: "http://{host}/inbox?page=2"}
      expect: {status: 302, headers: {Location: "https://{host}/oauth2/start?rd=%2Finbox%3Fpage%3D2"}}

- name: external-auth-signin-redirect-param
  why: The parameter can be renamed, and joins an existing query with an ampersand.
  backends: *refusing
  ingresses:
    web: {annotations: {auth-url: "http://{svc:auth}/check", auth-signin: "https://login.example.test/?app=wiki", auth-signin-redirect-param: next}}
  steps:
    - request: {url: "http://{host}/page"}
      expect: {status: 302, headers: {Location: "https://login.example.test/?app=wiki&next=http://{host}%2Fpage"}}

- name: external-auth-signin-only-for-its-401
  why: Neither a 403 from the auth service nor the backend's own 401 is sent to the sign-in page.
  backends: {app: {status: 401}, allow: {}, deny: {status: 403}}
  ingresses:
    one: {annotations: {auth-url: "http://{svc:deny}/", auth-signin: "https://login.example.test/"}, rules: [{path: /denied}]}
    two: {annotations: {auth-url: "http://{svc:allow}/", auth-signin: "https://login.example.test/"}, rules: [{path: /allowed}]}
  steps:
    - {request: {url: "http://{host}/denied"}, expect: {status: 403, headers: {Location: null}}}
    - {request: {url: "http://{host}/allowed"}, expect: {status: 401, backend: app, headers: {Location: null}}}

- name: external-auth-method
  why: auth-method sets the method, still without a body, and adds X-Original-URI and X-Scheme.
  backends: *allowing
  ingresses:
    web: {annotations: {auth-url: "http://{svc:auth}/check", auth-method: POST}}
  steps:
    - request: {url: "http://{host}/a?b=c", method: PUT, body: "data"}
      expect:
        status: 200
        upstream: {method: PUT, body: "data"}
        seen: {auth: {method: POST, body_size: 0, headers: {X-Original-Method: PUT, X-Original-URI: "/a?b=c", X-Scheme: http}}}

- name: external-auth-sees-target-before-rewrite
  why: Variables in auth-url expand, and describe the request as the client sent it.
  backends: *allowing
  ingresses:
    web:
      annotations: {auth-url: "http://{svc:auth}/check/$host$request_uri", rewrite-target: /$2}
      rules: [{path: "/api(/|$)(.*)", type: ImplementationSpecific}]
  steps:
    - request: {url: "http://{host}/api/users?id=4"}
      expect:
        status: 200
        upstream: {target: "/users?id=4"}
        seen: {auth: {target: "/check/{host}/api/users?id=4", headers: {X-Original-URL: "http://{host}/api/users?id=4"}}}

- name: external-auth-cookie
  why: The auth service's cookie goes out with a successful response, and with an error only if auth-always-set-cookie is on.
  backends: {app: {}, failing: {status: 404}, auth: {headers: {Set-Cookie: "session=fresh; Path=/"}}}
  ingresses:
    usual:
      annotations: {auth-url: "http://{svc:auth}/"}
      rules: [{path: /ok}, {path: /error, backend: failing}]
    always:
      annotations: {auth-url: "http://{svc:auth}/", auth-always-set-cookie: "true"}
      rules: [{path: /always, backend: failing}]
  steps:
    - {request: {url: "http://{host}/ok"}, expect: {status: 200, headers: {Set-Cookie: "session=fresh; Path=/"}}}
    - {request: {url: "http://{host}/error"}, expect: {status: 404, backend: failing, headers: {Set-Cookie: null}}}
    - {request: {url: "http://{host}/always"}, expect: {status: 404, backend: failing, headers: {Set-Cookie: "session=fresh; Path=/"}}}

- name: external-auth-extra-request-headers
  why: auth-proxy-set-headers and auth-request-redirect shape the auth request only.
  backends: *allowing
  objects:
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: auth-headers}, data: {X-Tenant: blue, X-Asked-Host: $host}}
  ingresses:
    web:
      annotations: {auth-url: "http://{svc:auth}/check", auth-proxy-set-headers: "{ns}/auth-headers", auth-request-redirect: /welcome}
  steps:
    - request: {url: "http://{host}/x"}
      expect:
        status: 200
        upstream: {headers: {X-Tenant: null}}
        seen: {auth: {headers: {X-Tenant: blue, X-Asked-Host: "{host}", X-Auth-Request-Redirect: /welcome}}}

- name: external-auth-cache
  why: With a cache key an answer is reused, headers and all, for that key only.
  backends: {app: {}, auth: {headers: {X-User: ada}}}
  ingresses:
    web: {annotations: {auth-url: "http://{svc:auth}/check", auth-cache-key: $http_authorization, auth-response-headers: X-User}}
  steps:
    - request: {url: "http://{host}/a", headers: {Authorization: "Bearer one"}}
      expect: {status: 200, seen: {auth: {target: /check}}}
    - request: {url: "http://{host}/b", headers: {Authorization: "Bearer one"}}
      expect: {status: 200, upstream: {headers: {X-User: ada}}, seen: {auth: null}}
    - request: {url: "http://{host}/a", headers: {Authorization: "Bearer two"}}
      expect: {status: 200, seen: {auth: {headers: {Authorization: "Bearer two"}}}}

- name: external-auth-over-https
  why: An https auth service is asked with SNI, and its certificate is not checked.
  needs_cluster: SNI carries a name, which is resolved through DNS
  backends: {app: {}, auth: {protocol: https, port: 443}}
  ingresses:
    web: {annotations: {auth-url: "https://{svc:auth}/check"}}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 200, backend: app, seen: {auth: {target: /check, sni: "{svc:auth}"}}}

- name: external-auth-satisfy-any
  why: A listed address skips the auth service, and still cannot supply the identity header.
  backends: *refusing
  ingresses:
    web:
      annotations: {auth-url: "http://{svc:auth}/check", auth-response-headers: X-User, allowlist-source-range: 10.244.200.7, satisfy: any}
  steps:
    - request: {url: "http://{host}/", from: 10.244.200.7, headers: {X-User: root}}
      expect: {status: 200, upstream: {headers: {X-User: null}}, seen: {auth: null}}
    - {request: {url: "http://{host}/"}, expect: {status: 401}}

- name: external-auth-global
  why: global-auth-url guards every route, except one that opts out or has an auth-url of its own.
  settings: {global-auth-url: "http://{svc:global}/check", global-auth-signin: "https://login.example.test/"}
  backends: {app: {}, global: {status: 401}, own: {}}
  ingresses:
    plain: {rules: [{path: /plain}]}
    exempt: {annotations: {enable-global-auth: "false"}, rules: [{path: /exempt}]}
    own: {annotations: {auth-url: "http://{svc:own}/mine"}, rules: [{path: /own}]}
  steps:
    - request: {url: "http://{host}/plain"}
      expect: {status: 302, headers: {Location: "https://login.example.test/?rd=http://{host}%2Fplain"}, seen: {global: {target: /check}}}
    - {request: {url: "http://{host}/exempt"}, expect: {status: 200, seen: {global: null}}}
    - {request: {url: "http://{host}/own"}, expect: {status: 200, seen: {global: null, own: {target: /mine}}}}
