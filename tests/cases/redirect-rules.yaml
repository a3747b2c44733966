# The finer points of app-root, fixed redirects and the www twin.

- name: redirecting-to-app-root-takes-any-method-and-spelling
  why: It is the normalised path that must be /, and it comes before the HTTPS redirect.
  ingresses:
    web: {annotations: {app-root: /home, force-ssl-redirect: "true"}}
  steps:
    - request: {url: "http://{host}/", method: POST, body: x}
      expect: &home {status: 302, backend: none, headers: {Location: "http://{host}/home"}}
    - {request: {url: "http://{host}//a/.."}, expect: *home}

- name: redirecting-to-app-root-goes-by-the-longest-path
  why: Age does not decide among several, and a value that is no path is ignored.
  ingresses:
    short: {annotations: {app-root: /short}, rules: [{path: /a}]}
    long: {annotations: {app-root: /long}, rules: [{path: /abc}]}
    middle: {annotations: {app-root: /middle}, rules: [{path: /ab}]}
    invalid: {annotations: {app-root: home}, rules: [{path: /abcdef}]}
  steps:
    - {request: {url: "http://{host}/"}, expect: {status: 302, headers: {Location: "http://{host}/long"}}}
    - {request: {url: "http://{host}/abcdef"}, expect: &app {status: 200, backend: app}}

- name: redirecting-to-a-path-is-absolute-unless-relative
  why: The scheme is the connection's and the host has no port, whatever a balancer says.
  settings: {use-forwarded-headers: "true"}
  ingresses:
    web: {annotations: {permanent-redirect: /new}, rules: [{path: /old}]}
    relative: {annotations: {permanent-redirect: /new, relative-redirects: "true"}, rules: [{path: /relative}]}
  steps:
    - request: {url: "http://{host}:8080/old", headers: {X-Forwarded-Proto: https}}
      expect: {status: 301, headers: {Location: "http://{host}/new"}}
    - {request: {url: "https://{host}/old"}, expect: {headers: {Location: "https://{host}/new"}}}
    - {request: {url: "http://{host}/relative"}, expect: {headers: {Location: /new}}}

- name: redirecting-relatively-as-a-setting
  why: An annotation cannot turn the setting off.
  settings: {relative-redirects: "true"}
  ingresses:
    web: {annotations: {permanent-redirect: /new, relative-redirects: "false"}}
  steps:
    - {request: {url: "http://{host}/old"}, expect: {status: 301, headers: {Location: /new}}}

- name: redirecting-with-the-port
  why: The HTTPS redirect names the HTTPS port, and a path made absolute names its listener's.
  ingresses:
    secure: {annotations: {use-port-in-redirects: "true", force-ssl-redirect: "true"}}
    moved: {annotations: {use-port-in-redirects: "true", permanent-redirect: /new}, rules: [{path: /old}]}
  steps:
    - {request: {url: "http://{host}/a"}, expect: {status: 308, headers: {Location: "https://{host}:443/a"}}}
    - {request: {url: "http://{host}/old"}, expect: {status: 301, headers: {Location: "http://{host}:80/new"}}}

- name: redirecting-with-unusual-codes
  why: A temporal 308 falls back to 302, and only five statuses carry a Location.
  ingresses:
    temporal:
      annotations: {temporal-redirect: "https://t.example/", temporal-redirect-code: "308"}
      rules: [{path: /temporal}]
    other:
      annotations: {permanent-redirect: "https://p.example/", permanent-redirect-code: "303"}
      rules: [{path: /other}]
    choices:
      annotations: {permanent-redirect: "https://p.example/", permanent-redirect-code: "300"}
      rules: [{path: /choices}]
  steps:
    - {request: {url: "http://{host}/temporal"}, expect: {status: 302, headers: {Location: "https://t.example/"}}}
    - {request: {url: "http://{host}/other"}, expect: {status: 303, headers: {Location: "https://p.example/"}}}
    - {request: {url: "http://{host}/choices"}, expect: {status: 300, headers: {Location: null}}}

- name: redirecting-with-invalid-values
  why: A temporal URL with another scheme is ignored; the other mistakes reject their own Ingress.
  ingresses:
    scheme: {annotations: {temporal-redirect: "ftp://t.example/"}, rules: [{path: /scheme}]}
    variable: {annotations: {permanent-redirect: "https://p.example$request_uri"}, rules: [{path: /variable}]}
    code:
      annotations: {permanent-redirect: "https://p.example/", permanent-redirect-code: moved}
      rules: [{path: /code}]
    twin: {annotations: {from-to-www-redirect: "yes"}, rules: [{path: /twin}]}
  steps:
    - {request: {url: "http://{host}/scheme"}, expect: *app}
    - {request: {url: "http://{host}/variable"}, expect: &unknown {status: 404, backend: none}}
    - {request: {url: "http://{host}/code"}, expect: *unknown}
    - {request: {url: "http://{host}/twin"}, expect: *unknown}

- name: redirecting-comes-after-413-and-before-a-rewrite
  why: An announced length is checked first, and a fixed redirect wins over a rewrite to a URL.
  ingresses:
    web:
      annotations:
        permanent-redirect: "https://p.example/"
        rewrite-target: "https://r.example/"
        proxy-body-size: "10"
  steps:
    - {request: {url: "http://{host}/", method: POST, body_size: 11}, expect: {status: 413}}
    - {request: {url: "http://{host}/"}, expect: {status: 301, headers: {Location: "https://p.example/"}}}

- name: redirecting-the-twin-leaves-out-a-default-port
  why: The forwarded scheme and port are used, and a port is named only where a URL needs it.
  settings: {use-forwarded-headers: "true"}
  ingresses:
    web: {annotations: {from-to-www-redirect: "true"}}
  steps:
    - request: {url: "http://www.{host}/a", headers: {X-Forwarded-Proto: https, X-Forwarded-Port: 443}}
      expect: {status: 308, headers: {Location: "https://{host}/a"}}
    - request: {url: "http://www.{host}/a", headers: {X-Forwarded-Proto: http, X-Forwarded-Port: 80}}
      expect: {status: 308, headers: {Location: "http://{host}/a"}}
    - request: {url: "http://www.{host}/a", headers: {X-Forwarded-Proto: https, X-Forwarded-Port: 8443}}
      expect: {status: 308, headers: {Location: "https://{host}:8443/a"}}

- name: redirecting-the-twin-covers-the-whole-host
  why: Any Ingress may ask; it precedes app-root, drops a final slash and has the setting's status.
  settings: {http-redirect-code: "301"}
  ingresses:
    web: {annotations: {app-root: /home}}
    asking: {annotations: {from-to-www-redirect: "true"}, rules: [{path: /asking}]}
  steps:
    - request: {url: "http://www.{host}/docs/"}
      expect: {status: 301, headers: {Location: {regex: "^http://{host}(:80)?/docs$"}}}
    - request: {url: "http://www.{host}/"}
      expect: {status: 301, headers: {Location: {regex: "^http://{host}(:80)?$"}}}
    - ingresses: {asking: null}
    - {request: {url: "http://www.{host}/docs/"}, expect: *unknown}

- name: redirecting-the-twin-needs-no-certificate
  why: A certificate that does not cover the twin is not served for it.
  secrets: {site: {tls: ["{host}"]}}
  ingresses:
    web: {annotations: {from-to-www-redirect: "true"}, tls: {site: ["{host}"]}}
  steps:
    - {request: {url: "https://www.{host}/a"}, expect: {status: 308, certificate: none}}

- name: redirecting-spares-the-catch-alls-fallback
  why: That fallback has none of its Ingress's redirects.
  ingresses:
    catch-all: {annotations: {permanent-redirect: "https://p.example/", app-root: /home}, default: app}
  steps:
    - {request: {url: "http://{host}/"}, expect: *app}

- name: redirecting-behind-a-balancer-that-ends-tls-keeps-https
  why: A PROXY header with destination port 443 means that the client is on HTTPS, at that port.
  settings: {use-proxy-protocol: "true"}
  ingresses:
    web: {annotations: {from-to-www-redirect: "true", app-root: /home}, rules: [{path: /docs/}]}
    port: {annotations: {use-port-in-redirects: "true", permanent-redirect: /new}, rules: [{path: /old}]}
  steps:
    - raw: "PROXY TCP4 192.0.2.7 192.0.2.1 4000 443\r\nGET /docs HTTP/1.1\r\nHost: {host}\r\n\r\n"
      expect: {status: 301, headers: {Location: "https://{host}/docs/"}}
    - raw: "PROXY TCP4 192.0.2.7 192.0.2.1 4000 443\r\nGET /a HTTP/1.1\r\nHost: www.{host}\r\n\r\n"
      expect: {status: 308, headers: {Location: "https://{host}/a"}}
    - raw: "PROXY TCP4 192.0.2.7 192.0.2.1 4000 443\r\nGET / HTTP/1.1\r\nHost: {host}\r\n\r\n"
      expect: {status: 302, headers: {Location: "https://{host}/home"}}
    - raw: "PROXY TCP4 192.0.2.7 192.0.2.1 4000 443\r\nGET /old HTTP/1.1\r\nHost: {host}\r\n\r\n"
      expect: {status: 301, headers: {Location: "https://{host}/new"}}
