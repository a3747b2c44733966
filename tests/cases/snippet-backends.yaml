# Snippets that choose a backend, a target or an error page, or change what a backend answers.

- name: proxy-pass-sends-the-raw-target
  why: The escaped slash survives, but no target climbs out of the path that the rules saw.
  settings: &snippets {allow-snippet-annotations: "true", annotations-risk-level: Critical}
  ingresses:
    web:
      annotations:
        configuration-snippet: |
          if ($request_uri ~ "^/broker(/.*)") { break; proxy_pass http://upstream_balancer$1; }
          if ($arg_to) { proxy_pass http://upstream_balancer/files/$arg_to; }
  steps:
    - {request: {url: "http://{host}/broker/queues/%2F/jobs?a=%20"}, expect: {upstream: {target: "/queues/%2F/jobs?a=%20"}}}
    - {request: {url: "http://{host}/other/%2F"}, expect: {upstream: {target: /other/%2F}}}
    - {request: {url: "http://{host}/?to=%2e%2e/admin"}, expect: {seen: {app: null}}}

- name: location-with-proxy-pass-keeps-the-routes-guards
  why: It inherits the backend, and with it the address list and the headers that the route blanks.
  settings: *snippets
  ingresses:
    web:
      annotations:
        whitelist-source-range: 10.244.200.1
        configuration-snippet: |
          proxy_set_header X-User "";
          location /old/ { proxy_set_header X-Old yes; client_max_body_size 4; proxy_pass http://upstream_balancer/new/; }
  steps:
    - request: {url: "http://{host}/old/a?b", headers: {X-User: root}}
      expect: {backend: app, upstream: {target: "/new/a?b", headers: {X-Old: "yes", X-User: null}}}
    - {request: {url: "http://{host}/old/a", from: 10.244.200.7}, expect: {status: 403, backend: none}}
    - {request: {url: "http://{host}/old/a", method: POST, body: large}, expect: {status: 413}}
    - {request: {url: "http://{host}/", method: POST, body: large}, expect: &served {status: 200, backend: app}}

- name: snippet-names-a-backend-of-its-namespace
  why: The backend may come later and go again. Another namespace's is never reached.
  settings: *snippets
  backends: {app: {}, preview: {}}
  objects:
    - {apiVersion: v1, kind: Service, metadata: {name: app, namespace: elsewhere}, spec: {type: ExternalName, externalName: 127.0.0.1}}
    - apiVersion: networking.k8s.io/v1
      kind: Ingress
      metadata: {name: web, namespace: elsewhere}
      spec:
        ingressClassName: "{class}"
        rules: [{host: "elsewhere.{host}", http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: app, port: {number: 1}}}}]}}]
  ingresses:
    web:
      annotations:
        configuration-snippet: "if ($http_x_to) { set $proxy_upstream_name $http_x_to; }"
        server-snippet: |
          location /fixed { set $proxy_upstream_name "{ns}-app-80"; set $service_name app; proxy_pass http://upstream_balancer; }
          location /nameless { proxy_pass http://upstream_balancer; }
  steps:
    - {request: {url: "http://{host}/"}, expect: *served}
    - {request: {url: "http://{host}/fixed"}, expect: *served}
    - {request: {url: "http://{host}/nameless"}, expect: &closed {status: 503, backend: none}}
    - {request: {url: "http://{host}/", headers: {X-To: elsewhere-app-1}}, expect: *closed}
    - {request: &preview {url: "http://{host}/", headers: {X-To: "{ns}-preview-80"}}, expect: *closed}
    - ingresses: {preview: {rules: [{host: "preview.{host}", backend: preview}]}}
    - {request: *preview, expect: {status: 200, backend: preview}}

- name: set-changes-what-a-canary-reads
  why: The backend still gets the request as it came.
  settings: *snippets
  backends: {app: {}, next: {}}
  ingresses:
    web: {annotations: {configuration-snippet: "if ($arg_staff) { set $cookie_lane always; } set $http_x_side never-mind;"}}
    next: {annotations: {canary: "true", canary-by-cookie: lane, canary-by-header: X-Side}, rules: [{backend: next}]}
  steps:
    - {request: {url: "http://{host}/", headers: {X-Side: always}}, expect: {backend: app, upstream: {headers: {X-Side: always}}}}
    - {request: {url: "http://{host}/?staff=1"}, expect: {backend: next, upstream: {headers: {Cookie: null}}}}

- name: server-name-adds-names-whose-groups-are-variables
  why: Every Ingress of the host can read the groups, and a closed host keeps its names.
  settings: *snippets
  ingresses:
    web: {annotations: {server-snippet: "server_name two.{host} ~^(?<user>[a-z]+)\\.users\\.;"}}
    files: {annotations: {configuration-snippet: "proxy_set_header X-User u-$user;"}, rules: [{path: /files}]}
    broken: {annotations: {server-snippet: "server_name held.{host}; include a.conf;"}, rules: [{host: "broken.{host}"}]}
    wide: {rules: [{host: "*.{host}"}]}
  steps:
    - {request: {url: "http://two.{host}/files"}, expect: {upstream: {headers: {X-User: u-}}}}
    - {request: {url: "http://kim.users.{host}/files"}, expect: {upstream: {headers: {X-User: u-kim}}}}
    - {request: {url: "http://held.{host}/"}, expect: *closed}

- name: error-page-leads-to-a-url-a-path-or-a-named-location
  why: The status stays the error's unless = says otherwise, and a backend's errors count only if intercepted.
  settings: *snippets
  backends: {app: {status: 404}, pages: {body: sorry}}
  ingresses:
    web:
      annotations:
        server-snippet: |
          error_page 403 /pages/denied?why=$status;
          location @teapot { return 418 "tea for $uri"; }
          location /denied { deny all; }
    pages: {annotations: {configuration-snippet: "internal;"}, rules: [{path: /pages, backend: pages}]}
    url: {annotations: {configuration-snippet: "error_page 410 =301 https://new.test$uri; return 410;"}, rules: [{path: /url}]}
    named: {annotations: {configuration-snippet: "proxy_intercept_errors on; error_page 404 = @teapot;"}, rules: [{path: /named}]}
    spared: {annotations: {configuration-snippet: "error_page 404 =200 /pages/;"}, rules: [{path: /spared}]}
  steps:
    - request: {url: "http://{host}/denied", method: POST, body: text}
      expect: {status: 403, body: sorry, seen: {pages: {method: GET, target: {regex: "^/pages/denied\\?why="}}}}
    - {request: {url: "http://{host}/pages/denied"}, expect: {status: 404, backend: none}}
    - {request: {url: "http://{host}/url/a"}, expect: {status: 301, headers: {Location: "https://new.test/url/a"}}}
    - {request: {url: "http://{host}/named"}, expect: {status: 418, body: tea for /named}}
    - {request: {url: "http://{host}/spared"}, expect: {status: 404, backend: app}}

- name: error-page-opens-no-guard
  why: The page's own guards apply, and a closed route leads nowhere.
  settings: *snippets
  ingresses:
    web: {annotations: {server-snippet: "error_page 503 = /; error_page 410 = /admin; location /gone { return 410; }"}}
    admin: {annotations: {whitelist-source-range: 192.0.2.0/24}, rules: [{path: /admin}]}
    broken: {annotations: {auth-type: basic, auth-secret: absent}, rules: [{path: /broken}]}
  steps:
    - {request: {url: "http://{host}/gone"}, expect: {status: 403, backend: none}}
    - {request: {url: "http://{host}/broken"}, expect: *closed}

- name: named-location-reads-what-the-auth-service-said
  why: An auth service can only say 401 or 403, so its real answer travels in headers.
  settings:
    <<: *snippets
    server-snippet: |
      set $wait '';
      location @refused { if ($wait) { add_header Retry-After $wait always; return 429 slow; } return 403; }
  backends: {app: {}, auth: {status: 403, headers: {X-Wait: "7"}}}
  ingresses:
    web:
      annotations:
        auth-url: "http://{svc:auth}/"
        configuration-snippet: "auth_request_set $wait $upstream_http_x_wait; error_page 403 = @refused;"
  steps:
    - {request: {url: "http://{host}/"}, expect: {status: 429, body: slow, headers: {Retry-After: "7"}, seen: {app: null}}}

- name: valid-referers-stop-hotlinking
  why: The list holds wherever in the text it stands.
  settings: *snippets
  ingresses:
    web:
      annotations:
        configuration-snippet: |
          if ($invalid_referer) { return 403; }
          valid_referers none server_names *.friend.test/gallery/ ~^search\.;
  steps:
    - {request: {url: "http://{host}/"}, expect: *served}
    - {request: {url: "http://{host}/", headers: {Referer: "https://{host}:8443/a"}}, expect: *served}
    - {request: {url: "http://{host}/", headers: {Referer: "http://A.friend.test/gallery/1"}}, expect: *served}
    - {request: {url: "http://{host}/", headers: {Referer: "http://search.test/"}}, expect: *served}
    - {request: {url: "http://{host}/", headers: {Referer: "http://a.friend.test/other"}}, expect: {status: 403}}
    - {request: {url: "http://{host}/", headers: {Referer: "http://{host}.thief.test/"}}, expect: {status: 403}}
    - {request: {url: "http://{host}/", headers: {Referer: hidden}}, expect: {status: 403}}

- name: snippet-changes-cookies-and-passes-headers
  why: Its rules follow the annotation's, and the first that fits applies.
  settings: {<<: *snippets, hide-headers: "X-Kept,X-Hidden"}
  backends:
    app:
      headers:
        Server: app/1
        X-Kept: a
        X-Hidden: b
        Set-Cookie: ["id=1; Path=/a/x; SameSite=Lax", "theme=2; Path=/b/x; Secure"]
  ingresses:
    web:
      annotations:
        proxy-cookie-path: /a/ /one/
        configuration-snippet: |
          proxy_cookie_path /a/ /never/;
          proxy_cookie_path /b/ /two/;
          proxy_cookie_flags ID httponly samesite=strict;
          proxy_cookie_flags ~ nosecure;
          proxy_pass_header Server;
          proxy_pass_header X-Kept;
  steps:
    - request: {url: "http://{host}/"}
      expect:
        headers:
          Server: app/1
          X-Kept: a
          X-Hidden: null
          Set-Cookie: ["id=1; Path=/one/x; SameSite=Strict; HttpOnly", "theme=2; Path=/two/x"]

- name: large-header-buffers-hold-for-their-host-alone
  why: A host with large cookies raises its own limit, and not its neighbour's.
  settings: *snippets
  ingresses:
    web: {annotations: {server-snippet: "large_client_header_buffers 4 64k;"}}
    other: {rules: [{host: "other.{host}"}]}
  steps:
    - {request: {url: "http://{host}/", headers: &large {Cookie: "{50000 times a}"}}, expect: *served}
    - {request: {url: "http://other.{host}/", headers: *large}, expect: {status: 400, backend: none}}

- name: grpc-ssl-files-stand-for-the-namespaces-secrets
  why: No file is read, and a backend that another CA signed is refused.
  settings: *snippets
  backends: {app: {protocol: grpcs}}
  secrets: {client: {tls: [client.test]}}
  ingresses:
    web:
      annotations:
        backend-protocol: GRPCS
        configuration-snippet: |
          grpc_ssl_certificate /etc/ingress-controller/ssl/{ns}-client.pem;
          grpc_ssl_certificate_key /etc/ingress-controller/ssl/{ns}-client.pem;
          grpc_ssl_name inner.test;
          grpc_ssl_server_name on;
    file: {annotations: {backend-protocol: GRPCS, configuration-snippet: "grpc_ssl_certificate /etc/ingress-controller/ssl/other-client.pem;"}, rules: [{path: /file}]}
    blind: {annotations: {backend-protocol: GRPCS, configuration-snippet: "grpc_ssl_verify on;"}, rules: [{path: /blind}]}
    public:
      annotations:
        backend-protocol: GRPCS
        configuration-snippet: "grpc_ssl_verify on; grpc_ssl_trusted_certificate /etc/ssl/certs/ca-certificates.crt;"
      rules: [{path: /public}]
  steps:
    - {request: {url: "https://{host}/a.B/C", grpc: true}, expect: {upstream: {sni: inner.test, client_cert: client.test}}}
    - {request: {url: "http://{host}/file"}, expect: *closed}
    - {request: {url: "http://{host}/blind"}, expect: *closed}
    - {request: {url: "http://{host}/public"}, expect: {status: [502, 503], backend: none}}

- name: error-page-rewords-a-missing-client-certificate
  why: A named location may answer in its place, but cannot send the request on.
  tcp_only: true
  settings: *snippets
  secrets: {ca: {ca: true}}
  ingresses:
    web:
      annotations:
        auth-tls-secret: "{ns}/ca"
        server-snippet: |
          error_page 496 = @refused;
          location @refused { if ($arg_on) { rewrite ^ / last; } return 403 "bring a certificate"; }
  steps:
    - {request: {url: "https://{host}/"}, expect: {status: 403, body: bring a certificate}}
    - {request: {url: "https://{host}/?on=1"}, expect: {status: 400, backend: none}}

- name: error-page-target-has-its-own-limit-and-knows-the-error
  why: A jump to a named location is no way round its limit.
  settings: {<<: *snippets, http-snippet: "limit_req_zone $host zone=posts:1m rate=1r/m;"}
  backends: {app: {}, moved: {status: 302, headers: {Location: /there}}}
  ingresses:
    web:
      annotations:
        server-snippet: |
          location @posts { limit_req zone=posts; set $proxy_upstream_name {ns}-app-80; proxy_pass http://upstream_balancer; }
          location @told { return 200 "$status $upstream_http_location"; }
        configuration-snippet: "if ($request_method = POST) { error_page 418 = @posts; return 418; }"
    moved: {annotations: {configuration-snippet: "proxy_intercept_errors on; error_page 302 = @told;"}, rules: [{path: /moved, backend: moved}]}
  steps:
    - {request: &post {url: "http://{host}/", method: POST, body: text}, expect: {status: 200, upstream: {body: text}}}
    - {request: *post, expect: {status: 503, backend: none}}
    - {request: {url: "http://{host}/moved"}, expect: {status: 200, body: 302 /there}}

- name: proxy-pass-with-a-path-changes-only-what-the-backend-gets
  why: $uri stays, a break does not undo it, and no path climbs out of the new prefix.
  settings: *snippets
  ingresses:
    web:
      annotations:
        configuration-snippet: |
          location /a/ { if ($arg_x) { break; } add_header X-Uri $uri; proxy_pass http://upstream_balancer/public/; }
          location /b { proxy_pass http://upstream_balancer/public/; }
          location /raw/ { rewrite ^ $request_uri; rewrite ^/raw(/.*) $1 break; proxy_pass http://upstream_balancer$uri; }
          location /plain/ { proxy_pass http://upstream_balancer$uri; }
    tls: {annotations: {configuration-snippet: "if ($arg_a) { proxy_pass https://upstream_balancer; }"}, rules: [{path: /tls}]}
  steps:
    - {request: {url: "http://{host}/a/h?x=1"}, expect: {headers: {X-Uri: /a/h}, upstream: {target: "/public/h?x=1"}}}
    - {request: {url: "http://{host}/a"}, expect: {status: 301, headers: {Location: "http://{host}/a/"}}}
    - {request: {url: "http://{host}/b../secret"}, expect: {seen: {app: null}}}
    - {request: {url: "http://{host}/raw/a%2Fb?x=1"}, expect: {upstream: {target: "/a%2Fb?x=1"}}}
    - {request: {url: "http://{host}/plain/a%3Fb%2561"}, expect: {upstream: {target: /plain/a%3Fb%2561}}}
    - {request: {url: "http://{host}/tls"}, expect: *closed}

- name: snippet-that-multiplies-beyond-its-limit-closes
  why: Each location would hold a copy of every rule around it.
  settings: *snippets
  ingresses:
    web: {annotations: {server-snippet: "{15000 times deny 192.0.2.1;} location /a { location /a { location /a { location /a { location /a { location /a { location /a { location /a { location /a { location /a { location /a { location /a { location /a { location /a { location /a { } } } } } } } } } } } } } } }"}, rules: [{}, {host: "b.{host}"}, {host: "c.{host}"}, {host: "d.{host}"}, {host: "e.{host}"}]}
    other: {rules: [{host: "other.{host}"}]}
  steps:
    - {request: {url: "http://{host}/"}, expect: *closed}
    - {request: {url: "http://other.{host}/"}, expect: *served}
