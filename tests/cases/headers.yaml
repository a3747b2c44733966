# Headers in both directions, and the client's address.

- name: headers-added-for-plain-http
  why: This is the set that applications behind ingress-nginx read.
  ingresses:
    web: {rules: [{path: /}]}
  steps:
    - request: {url: "http://{host}/", from: 10.244.200.7}
      expect:
        status: 200
        upstream:
          version: HTTP/1.1
          headers:
            Host: "{host}"
            X-Real-IP: 10.244.200.7
            X-Forwarded-For: 10.244.200.7
            X-Forwarded-Host: "{host}"
            X-Forwarded-Port: "80"
            X-Forwarded-Proto: http
            X-Forwarded-Scheme: http
            X-Scheme: http
            X-Original-Forwarded-For: null
            X-Original-URI: null
            Accept-Encoding: null
            Via: null

- name: headers-added-for-https
  why: The scheme and port are the listener's, and the port in Host is kept only in the host headers.
  secrets: {site: {tls: ["{host}"]}}
  ingresses:
    web: {tls: {site: ["{host}"]}, rules: [{path: /}]}
  steps:
    - request: {url: "https://{host}/", headers: {Host: "{host}:8443"}}
      expect:
        status: 200
        upstream:
          headers:
            Host: "{host}:8443"
            X-Forwarded-Host: "{host}:8443"
            X-Forwarded-Port: "443"
            X-Forwarded-Proto: https
            X-Forwarded-Scheme: https
            X-Scheme: https

- name: headers-forwarded-are-not-believed
  why: By default a client's claims are replaced; two of them are kept under other names.
  ingresses:
    web: {rules: [{path: /}]}
  steps:
    - request:
        url: "http://{host}/"
        headers:
          X-Forwarded-For: "192.0.2.1, 192.0.2.2"
          X-Real-IP: 192.0.2.3
          X-Forwarded-Host: claimed.example
          X-Forwarded-Proto: https
          X-Forwarded-Port: "443"
          X-Scheme: https
      expect:
        status: 200
        upstream:
          headers:
            Host: "{host}"
            X-Forwarded-For: 10.244.200.1
            X-Real-IP: 10.244.200.1
            X-Forwarded-Host: "{host}"
            X-Forwarded-Proto: http
            X-Forwarded-Port: "80"
            X-Scheme: http
            X-Original-Forwarded-For: "192.0.2.1, 192.0.2.2"
            X-Original-Forwarded-Host: claimed.example

- name: headers-request-id
  why: A request gets an id unless it has one, and the response does not show it.
  ingresses:
    web: {rules: [{path: /}]}
  steps:
    - request: {url: "http://{host}/"}
      expect:
        headers: {X-Request-ID: null}
        upstream: {headers: {X-Request-ID: {regex: "^[0-9a-f]{32}$"}}}
    - request: {url: "http://{host}/", headers: {X-Request-ID: from-the-client}}
      expect: {upstream: {headers: {X-Request-ID: from-the-client}}}

- name: headers-removed-from-requests
  why: Hop-by-hop headers, Proxy, and names with an underscore or a dot are dropped in silence.
  ingresses:
    web: {rules: [{path: /}]}
  steps:
    - request:
        url: "http://{host}/"
        headers: {Keep-Alive: timeout=5, TE: gzip, Proxy: "http://p.example", Api_Key: a, X.Dot: b, Api-Key: c}
      expect:
        status: 200
        upstream: {headers: {Keep-Alive: null, TE: null, Proxy: null, Api_Key: null, X.Dot: null, Api-Key: c}}

- name: headers-others-pass-in-requests
  why: Everything else arrives, repetitions and empty values included.
  ingresses:
    web: {rules: [{path: /}]}
  steps:
    - request:
        url: "http://{host}/"
        method: PROPFIND
        headers: {Authorization: Bearer abc, X-Tag: [one, two], X-Empty: "", Forwarded: for=192.0.2.1}
      expect:
        status: 200
        upstream:
          method: PROPFIND
          headers: {Authorization: Bearer abc, X-Tag: [one, two], X-Empty: "", Forwarded: for=192.0.2.1}

- name: headers-in-responses
  why: Server and a few others are dropped; cookies stay separate and a relative Location relative.
  backends:
    app:
      status: 302
      headers:
        Server: gunicorn
        X-Accel-Buffering: "no"
        Location: /login
        Set-Cookie: [a=1, "b=2; Path=/"]
        X-Powered-By: PHP
        X_Legacy: kept
  ingresses:
    web: {rules: [{path: /}]}
  steps:
    - request: {url: "http://{host}/"}
      expect:
        status: 302
        backend: app
        headers:
          Server: null
          X-Accel-Buffering: null
          Location: /login
          Set-Cookie: [a=1, "b=2; Path=/"]
          X-Powered-By: PHP
          X_Legacy: kept
    - request: {url: "http://unknown.{host}/"}
      expect: {status: 404, headers: {Server: null}}

- name: headers-backend-errors-pass-through
  why: A backend's own error, and the length in an answer to HEAD, reach the client as they are.
  backends: {app: {status: 503, body: "try later", headers: {Retry-After: "7"}}}
  ingresses:
    web: {rules: [{path: /}]}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 503, backend: app, body: "try later", headers: {Retry-After: "7"}}
    - request: {url: "http://{host}/", method: HEAD}
      expect: {status: 503, backend: app, headers: {Content-Length: "9"}, upstream: {method: HEAD}}

- name: headers-forwarded-are-believed-on-request
  why: With use-forwarded-headers the leftmost address is the client, and X-Forwarded-Host becomes Host.
  settings: {use-forwarded-headers: "true"}
  ingresses:
    web: {rules: [{path: /}]}
  steps:
    - request:
        url: "http://{host}/"
        headers:
          X-Forwarded-For: "192.0.2.1, 198.51.100.2"
          X-Forwarded-Host: "public.example,inner.example"
          X-Forwarded-Proto: https
          X-Forwarded-Port: "8443"
      expect:
        status: 200
        backend: app
        upstream:
          headers:
            Host: public.example
            X-Forwarded-Host: public.example
            X-Forwarded-For: 192.0.2.1
            X-Real-IP: 192.0.2.1
            X-Forwarded-Proto: https
            X-Scheme: https
            X-Forwarded-Port: "8443"
    - request: {url: "http://{host}/"}
      expect:
        upstream: {headers: {Host: "{host}", X-Forwarded-For: 10.244.200.1, X-Forwarded-Proto: http}}

- name: headers-forwarded-proto-stops-the-redirect
  why: Behind a balancer that ends TLS there is no redirect loop, and no HSTS either.
  settings: {use-forwarded-headers: "true"}
  secrets: {site: {tls: ["{host}"]}}
  ingresses:
    web: {tls: {site: ["{host}"]}, rules: [{path: /}]}
  steps:
    - request: {url: "http://{host}/x", headers: {X-Forwarded-Proto: https}}
      expect: {status: 200, backend: app, headers: {Strict-Transport-Security: null}}
    - request: {url: "https://{host}/x", headers: {X-Forwarded-Proto: http}}
      expect: {status: 308, headers: {Location: "https://{host}/x"}}

- name: headers-trusted-proxies-and-full-chain
  why: The client is the last untrusted address, and the chain grows by the peer.
  settings:
    use-forwarded-headers: "true"
    compute-full-forwarded-for: "true"
    proxy-real-ip-cidr: "10.244.200.0/28,198.51.100.0/24"
  ingresses:
    web: {rules: [{path: /}]}
  steps:
    - request: {url: "http://{host}/", headers: {X-Forwarded-For: "192.0.2.1, 192.0.2.2, 198.51.100.3"}}
      expect:
        upstream:
          headers: {X-Real-IP: 192.0.2.2, X-Forwarded-For: "192.0.2.1, 192.0.2.2, 198.51.100.3, 10.244.200.1"}
    - request: {url: "http://{host}/", from: 10.244.200.99, headers: {X-Forwarded-For: 192.0.2.1}}
      expect:
        upstream: {headers: {X-Real-IP: 10.244.200.99, X-Forwarded-For: "192.0.2.1, 10.244.200.99"}}

- name: headers-proxy-protocol
  why: The PROXY header is required and gives the client; its destination port 443 means https.
  settings: {use-proxy-protocol: "true"}
  ingresses:
    web: {rules: [{path: /}]}
  steps:
    - request: {url: "http://{host}/", proxy_protocol: 192.0.2.7, headers: {X-Forwarded-For: 198.51.100.1}}
      expect:
        status: 200
        upstream: {headers: {X-Real-IP: 192.0.2.7, X-Forwarded-For: 192.0.2.7, X-Forwarded-Proto: http}}
    - request: {url: "https://{host}/", proxy_protocol: 192.0.2.8}
      expect: {status: 200, upstream: {headers: {X-Real-IP: 192.0.2.8, X-Forwarded-Proto: https}}}
    - raw: "PROXY TCP4 192.0.2.9 192.0.2.200 40000 443\r\nGET / HTTP/1.1\r\nHost: {host}\r\n\r\n"
      expect: {status: 200, upstream: {headers: {X-Forwarded-Proto: https, X-Forwarded-Port: "443"}}}
    - raw: "GET / HTTP/1.1\r\nHost: {host}\r\n\r\n"
      expect: {closed: true}
