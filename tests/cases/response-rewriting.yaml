# proxy-redirect-* and proxy-cookie-*.

- name: response-location-and-refresh-are-rewritten-by-prefix
  why: The URL in Refresh is treated like Location, and case matters in both.
  backends:
    app: {headers: {Refresh: "5; url=http://inner/next"}}
    upper: {status: 302, headers: {Location: "http://INNER/next"}}
  ingresses:
    web:
      annotations: {proxy-redirect-from: "http://inner/", proxy-redirect-to: "https://outer.example/app/"}
      rules: [{path: /}, {path: /upper, backend: upper}]
  steps:
    - {request: {url: "http://{host}/"}, expect: {headers: {Refresh: "5; url=https://outer.example/app/next"}}}
    - {request: {url: "http://{host}/upper"}, expect: {headers: {Location: "http://INNER/next"}}}

- name: response-location-that-becomes-a-path-is-made-absolute
  why: Only a rewritten Location is, and not with relative-redirects.
  backends:
    app: &moved {status: 302, headers: {Location: "http://inner/login"}}
    path: {status: 302, headers: {Location: /login}}
  ingresses:
    web:
      annotations: {proxy-redirect-from: "http://inner/", proxy-redirect-to: /app/}
      rules: [{path: /}, {path: /path, backend: path}]
    relative:
      annotations: {proxy-redirect-from: "http://inner/", proxy-redirect-to: /app/, relative-redirects: "true"}
      rules: [{path: /relative}]
  steps:
    - {request: {url: "https://{host}:8443/"}, expect: {headers: {Location: "https://{host}/app/login"}}}
    - {request: {url: "http://{host}/relative"}, expect: {headers: {Location: /app/login}}}
    - {request: {url: "http://{host}/path"}, expect: {headers: {Location: /login}}}

- name: response-location-needs-both-halves
  why: One annotation alone changes nothing, and neither do off and default.
  backends: {app: *moved}
  ingresses:
    from: {annotations: {proxy-redirect-from: "http://inner/"}, rules: [{path: /from}]}
    to: {annotations: {proxy-redirect-to: /app/}, rules: [{path: /to}]}
    default: {annotations: {proxy-redirect-from: default, proxy-redirect-to: /app/}, rules: [{path: /default}]}
  steps:
    - {request: {url: "http://{host}/from"}, expect: &unchanged {headers: {Location: "http://inner/login"}}}
    - {request: {url: "http://{host}/to"}, expect: *unchanged}
    - {request: {url: "http://{host}/default"}, expect: *unchanged}

- name: response-rewriting-as-settings
  why: The settings hold for every route that does not say off.
  settings:
    proxy-redirect-from: "http://inner/"
    proxy-redirect-to: "https://outer.example/"
    proxy-cookie-domain: inner outer.example
    proxy-cookie-path: / /app/
  backends:
    app: {status: 302, headers: {Location: "http://inner/login", Set-Cookie: "a=1; Domain=inner; Path=/"}}
  ingresses:
    web: {}
    exempt:
      annotations: {proxy-redirect-from: "off", proxy-cookie-domain: "off", proxy-cookie-path: "off"}
      rules: [{path: /exempt}]
  steps:
    - request: {url: "http://{host}/"}
      expect:
        headers: {Location: "https://outer.example/login", Set-Cookie: "a=1; Domain=outer.example; Path=/app/"}
    - request: {url: "http://{host}/exempt"}
      expect: {headers: {Location: "http://inner/login", Set-Cookie: "a=1; Domain=inner; Path=/"}}

- name: response-cookie-domain-must-be-equal
  why: Case and a leading dot are disregarded and the dot stays; a cookie's own value is never touched.
  backends:
    app:
      headers:
        Set-Cookie:
          - a=1; domain=.INNER.local; Secure
          - b=2; Domain=www.inner.local
          - Domain=inner.local; HttpOnly
  ingresses:
    web: {annotations: {proxy-cookie-domain: inner.local outer.example}}
  steps:
    - request: {url: "http://{host}/"}
      expect:
        headers:
          Set-Cookie:
            - a=1; domain=.outer.example; Secure
            - b=2; Domain=www.inner.local
            - Domain=inner.local; HttpOnly

- name: response-cookie-path-is-a-prefix-of-text
  why: The prefix need not end at a slash, and a cookie without a Path gets none.
  backends:
    app: {headers: {Set-Cookie: ["a=1; path=/apple", "b=2; Path=/other/app", "c=/app"]}}
  ingresses:
    web: {annotations: {proxy-cookie-path: /app /x}}
  steps:
    - request: {url: "http://{host}/"}
      expect: {headers: {Set-Cookie: ["a=1; path=/xle", "b=2; Path=/other/app", "c=/app"]}}

- name: response-rewriting-by-regex
  why: The whole value is replaced, with captures and variables; only ~* ignores the case of a path.
  flags: [--enable-annotation-validation=false]
  backends:
    app:
      status: 302
      headers:
        Location: "http://POD-7:8080/login?a=1"
        Set-Cookie: ["a=1; Domain=eu.inner.local; Path=/v2/cart", "b=2; Path=/V2/cart"]
  ingresses:
    web:
      annotations:
        proxy-redirect-from: '~*^http://pod-\d+:8080(/.*)'
        proxy-redirect-to: "https://$host/app$1"
        proxy-cookie-domain: '~^(\w+)\.inner $1.$host'
        proxy-cookie-path: '~^/v(\d) /api/$1'
  steps:
    - request: {url: "http://{host}/"}
      expect:
        headers:
          Location: "https://{host}/app/login?a=1"
          Set-Cookie: ["a=1; Domain=eu.{host}; Path=/api/2", "b=2; Path=/V2/cart"]

- name: response-rewriting-ignores-invalid-values
  why: The Ingress is served as if they were absent.
  backends:
    app: {status: 302, headers: {Location: "http://inner/login", Set-Cookie: "a=1; Domain=inner; Path=/"}}
  ingresses:
    web:
      annotations:
        proxy-redirect-from: "http://inner/"
        proxy-redirect-to: "https://$host/"
        proxy-cookie-domain: inner
        proxy-cookie-path: '/ "/; Secure"'
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 302, headers: {Location: "http://inner/login", Set-Cookie: "a=1; Domain=inner; Path=/"}}

- name: response-rewriting-skips-grpc-backends
  why: These annotations belong to HTTP/1 backends.
  backends:
    app: {protocol: h2c, status: 302, headers: {Location: "http://inner/login", Set-Cookie: "a=1; Path=/"}}
  ingresses:
    web:
      annotations:
        backend-protocol: GRPC
        proxy-redirect-from: "http://inner/"
        proxy-redirect-to: "https://outer.example/"
        proxy-cookie-path: / /app/
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 302, headers: {Location: "http://inner/login", Set-Cookie: "a=1; Path=/"}}
