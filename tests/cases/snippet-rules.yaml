# Where snippets act otherwise than in nginx, and the snippets of the settings.

# Differences from nginx

- name: snippet-sends-one-host-and-connection
  why: nginx would send the controller's line and the snippet's, and backends refuse two Hosts.
  settings: &snippets {allow-snippet-annotations: "true", annotations-risk-level: Critical}
  ingresses:
    web:
      annotations:
        configuration-snippet: |
          proxy_set_header Host inner.test;
          proxy_set_header Connection keep-alive;
          proxy_set_header X-Forwarded-Proto https;
          proxy_set_header X-Real-IP "";
  steps:
    - request: {url: "http://{host}/"}
      expect:
        upstream:
          headers: {Host: [inner.test], Connection: [keep-alive], X-Forwarded-Proto: [https], X-Real-IP: 10.244.200.1}

- name: snippet-sends-one-upgrade
  why: The usual WebSocket recipe repeats what the controller sends, and must not double it.
  settings: *snippets
  backends: {app: {protocol: websocket}}
  ingresses:
    web:
      annotations:
        configuration-snippet: |
          proxy_set_header Upgrade $http_upgrade;
          proxy_set_header Connection upgrade;
  steps:
    - request: {url: "http://{host}/", websocket: hello}
      expect: {status: 101, upstream: {headers: {Upgrade: [websocket], Connection: [upgrade]}}}

- name: snippet-add-header-types-a-return
  why: nginx would send two Content-Types.
  settings: *snippets
  ingresses:
    web: {annotations: {configuration-snippet: "add_header Content-Type application/json; return 200 '{}';"}}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 200, body: "{}", headers: {Content-Type: [application/json]}}

- name: snippet-true-if-keeps-cors-headers
  why: In nginx, any true "if" would cancel them.
  settings: *snippets
  ingresses:
    web:
      annotations:
        enable-cors: "true"
        configuration-snippet: "if ($arg_mark) { add_header X-Marked yes; }"
  steps:
    - request: {url: "http://{host}/?mark=1", headers: {Origin: "https://app.test"}}
      expect: {backend: app, headers: {X-Marked: "yes", Access-Control-Allow-Origin: "*"}}

- name: snippet-limit-except-keeps-the-steps
  why: nginx would skip a return that guards the route for just those methods that are to be limited.
  settings: *snippets
  ingresses:
    web:
      annotations:
        configuration-snippet: |
          limit_except GET { allow 10.244.200.1; deny all; }
          if ($arg_old) { return 410; }
          rewrite ^/a$ /b break;
  steps:
    - {request: {url: "http://{host}/a?old=1", method: POST}, expect: {status: 410}}
    - {request: {url: "http://{host}/a", method: POST}, expect: {upstream: {target: /b}}}
    - {request: {url: "http://{host}/a", method: POST, from: 10.244.200.2}, expect: {status: 403}}

- name: snippet-rewrite-makes-no-dot-segment
  why: A backend would resolve it, to a path that no rule has seen.
  settings: *snippets
  ingresses:
    web: {annotations: {configuration-snippet: "rewrite ^/file(.*) /public/$1 break;"}}
  steps:
    - {request: {url: "http://{host}/filea"}, expect: {upstream: {target: /public/a}}}
    - {request: {url: "http://{host}/file../secret"}, expect: {status: 400, backend: none}}

- name: snippet-group-in-a-query-stays-one-parameter
  why: What would end the parameter is escaped again, and a slash is not.
  settings: *snippets
  ingresses:
    web: {annotations: {configuration-snippet: "rewrite ^/(.*) /find?path=$1 break;"}}
  steps:
    - request: {url: "http://{host}/a/b%26c=d+e%20f%3Bg"}
      expect: {upstream: {target: "/find?path=a/b%26c=d%2Be%20f%3Bg"}}

- name: snippet-location-takes-back-satisfy-any
  why: A location that asks for every check must not inherit that one is enough.
  settings: *snippets
  secrets: {users: {data: {auth: "ada:{PLAIN}lovelace"}}}
  ingresses:
    web:
      annotations:
        auth-type: basic
        auth-secret: users
        satisfy: any
        whitelist-source-range: 10.244.200.1
        server-snippet: "satisfy all;"
        configuration-snippet: "location /strict { satisfy all; } location /same { expires off; }"
  steps:
    - {request: {url: "http://{host}/"}, expect: {backend: app}}
    - {request: {url: "http://{host}/same"}, expect: {status: 404}}
    - {request: {url: "http://{host}/strict"}, expect: {status: 401}}

# The settings

- name: settings-snippets-reach-every-host-and-route
  why: They need no permission, and each lands on its own level.
  settings:
    http-snippet: "more_set_headers 'X-All: yes'; deny 10.244.200.2;"
    server-snippet: "set $tier gold; location = /robots.txt { return 200 none; }"
    location-snippet: "proxy_set_header X-Tier $tier;"
  ingresses:
    web: {}
    other: {rules: [{host: "other.{host}"}]}
  steps:
    - request: {url: "http://{host}/"}
      expect: &marked {headers: {X-All: "yes"}, upstream: {headers: {X-Tier: gold}}}
    - {request: {url: "http://other.{host}/"}, expect: *marked}
    - request: {url: "http://other.{host}/robots.txt"}
      expect: {status: 200, body: none, headers: {X-All: "yes", Content-Type: text/plain}}
    - {request: {url: "http://{host}/", from: 10.244.200.2}, expect: {status: 403}}

- name: settings-snippets-follow-the-annotations
  why: The texts are joined on one level, so lists add up and the setting has the last word.
  settings:
    allow-snippet-annotations: "true"
    annotations-risk-level: Critical
    server-snippet: "set $order ${order}2;"
    location-snippet: "set $order ${order}4; add_header X-Order $order; more_set_headers 'X-Last: setting';"
  ingresses:
    web:
      annotations:
        server-snippet: "set $order 1;"
        configuration-snippet: "set $order ${order}3; add_header X-Own yes; more_set_headers 'X-Last: own';"
  steps:
    - request: {url: "http://{host}/"}
      expect: {headers: {X-Order: "1234", X-Own: "yes", X-Last: setting}}

- name: settings-auth-snippet-shapes-the-global-check
  why: It reaches the auth service alone, and its return stands in for that service's answer.
  backends: {app: {}, auth: {}}
  settings:
    global-auth-url: "http://{svc:auth}/check"
    global-auth-snippet: |
      if ($request_uri = /open) { return 200; }
      proxy_set_header X-Asked $request_uri;
  ingresses: {web: {}}
  steps:
    - request: {url: "http://{host}/cart"}
      expect: {upstream: {headers: {X-Asked: null}}, seen: {auth: {headers: {X-Asked: /cart}}}}
    - request: {url: "http://{host}/open"}
      expect: {backend: app, seen: {auth: null}}

- name: settings-main-and-stream-snippets-close-nothing
  why: Neither guards a route.
  settings: {main-snippet: "load_module x.so;", stream-snippet: "server { listen 8000; }"}
  ingresses: {web: {}}
  steps:
    - {request: {url: "http://{host}/"}, expect: {backend: app}}

# Edges

- name: snippet-return-without-content-describes-none
  why: A 204 or 304 has no content, in HTTP/2 either (RFC 9110 6.4.1, 8.6).
  settings: *snippets
  ingresses:
    web:
      annotations:
        configuration-snippet: |
          if ($arg_cached) { return 304; }
          if ($arg_text) { return 204 "text"; }
          return 204;
  steps:
    - request: {url: "http://{host}/a.html", http2: true}
      expect: &bare {status: [204, 304], body: "", headers: {Content-Type: null, Content-Length: null}}
    - {request: {url: "http://{host}/?text=1", http2: true}, expect: *bare}
    - {request: {url: "http://{host}/?cached=1", http2: true}, expect: *bare}

- name: snippet-groups-of-the-host-end-at-a-regex-route
  why: The route's own pattern is then the latest, even if it has no groups. An exact location runs none.
  settings: *snippets
  ingresses:
    web:
      annotations:
        server-snippet: |
          if ($uri ~ ^/(.+)) { set $seen yes; }
          location = /exact { return 200 "[$1]"; }
        configuration-snippet: 'return 200 "[$1]";'
    patterned:
      annotations: {use-regex: "true"}
      rules: [{path: "/v[0-9]", type: ImplementationSpecific}]
  steps:
    - {request: {url: "http://{host}/plain"}, expect: {body: "[]"}}
    - {request: {url: "http://{host}/exact"}, expect: {body: "[exact]"}}
