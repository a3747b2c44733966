# The finer points of what is refused, and of what is passed on in each direction.

- name: forward-refuses-some-methods
  why: TRACE, OPTIONS * and methods in lower case are refused; unknown methods pass.
  ingresses: {web: {}}
  steps:
    - {request: {url: "http://{host}/", method: PURGE}, expect: {upstream: {method: PURGE}}}
    - {request: {url: "http://{host}/", method: TRACE}, expect: {status: 405, backend: none}}
    - {request: {url: "http://{host}/", method: get}, expect: &refused {status: 400, backend: none}}
    - {raw: "OPTIONS * HTTP/1.1\r\nHost: {host}\r\n\r\n", expect: *refused}

- name: forward-refuses-folded-headers-and-other-codings
  why: Of transfer codings only one plain chunked is understood.
  ingresses: {web: {}}
  steps:
    - {raw: "GET / HTTP/1.1\r\nHost: {host}\r\nX-Team: blue\r\n green\r\n\r\n", expect: *refused}
    - raw: "POST / HTTP/1.1\r\nHost: {host}\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n"
      expect: {status: 501, backend: none}
    - raw: "POST / HTTP/1.1\r\nHost: {host}\r\nTransfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"
      expect: {status: [400, 501], seen: {app: null}}

- name: forward-reads-repeated-equal-lengths-as-one
  why: The backend never sees both.
  ingresses: {web: {}}
  steps:
    - raw: "POST / HTTP/1.1\r\nHost: {host}\r\nContent-Length: 5\r\nContent-Length: 5\r\n\r\nhello"
      expect: {status: 200, upstream: {body: hello, headers: {Content-Length: ["5"]}}}

- name: forward-chunked-body-with-its-length
  why: WSGI and PHP backends need Content-Length, whatever the method and the client's protocol.
  ingresses: {web: {}}
  steps:
    - request: {url: "http://{host}/", method: POST, body: hello, chunked: true}
      expect: &sized {upstream: {body: hello, headers: {Content-Length: "5", Transfer-Encoding: null}}}
    - {request: {url: "http://{host}/", method: GET, body: hello, chunked: true}, expect: *sized}
    - {request: {url: "https://{host}/", method: POST, body: hello, chunked: true, http2: true}, expect: *sized}

- name: forward-keeps-headers-that-connection-names
  why: Applications rely on it, though RFC 9110 says otherwise. Connection itself is not sent.
  ingresses: {web: {}}
  steps:
    - request:
        url: "http://{host}/"
        headers: {Connection: X-Hop, X-Hop: kept, Proxy-Authorization: Basic YQ==, X-Forwarded-Prefix: /p}
      expect:
        upstream:
          headers: {Connection: null, X-Hop: kept, Proxy-Authorization: Basic YQ==, X-Forwarded-Prefix: /p}

- name: forward-odd-header-names-on-request
  why: One setting admits underscores, and another all the rest.
  settings: {enable-underscores-in-headers: "true"}
  ingresses: {web: {}}
  steps:
    - request: &odd {url: "http://{host}/", headers: {Api_Key: a, X.Dot: b}}
      expect: {upstream: {headers: {Api_Key: a, X.Dot: null}}}
    - settings: {ignore-invalid-headers: "false"}
    - {request: *odd, expect: {upstream: {headers: {X.Dot: b}}}}

- name: forward-original-uri-and-request-id-are-settings
  why: The first is off by default, and the second on.
  settings: {proxy-add-original-uri-header: "true", generate-request-id: "false"}
  ingresses: {web: {}}
  steps:
    - request: {url: "http://{host}//a%20b?x=1"}
      expect: {upstream: {headers: {X-Original-URI: "//a%20b?x=1", X-Request-ID: null}}}

- name: forward-drops-the-backends-own-headers
  why: Date is the proxy's, hop-by-hop and hidden headers go, and no Content-Type is guessed.
  settings: {hide-headers: "X-Powered-By,x-runtime"}
  backends:
    app:
      headers:
        Date: Mon, 01 Jan 2001 00:00:00 GMT
        Content-Type: null
        Keep-Alive: timeout=5
        X-Pad: pad
        X-Accel-Expires: "10"
        X-Powered-By: PHP
        X-Runtime: "1"
  ingresses: {web: {}}
  steps:
    - request: {url: "http://{host}/"}
      expect:
        backend: app
        headers:
          Date: [{regex: "^(?!.*2001).* GMT$"}]
          Content-Type: null
          Keep-Alive: null
          X-Pad: null
          X-Accel-Expires: null
          X-Powered-By: null
          X-Runtime: null

- name: forward-server-header-on-request
  why: allow-backend-server-header works by itself, and server-tokens alone names the proxy.
  settings: {allow-backend-server-header: "true"}
  backends: {app: {headers: {Server: gunicorn}}}
  ingresses: {web: {}}
  steps:
    - {request: {url: "http://{host}/"}, expect: {headers: {Server: gunicorn}}}
    - settings: {server-tokens: "true"}
    - {request: {url: "http://{host}/"}, expect: {headers: {Server: hawsepipe}}}

- name: forward-passes-over-many-refusing-pods
  why: A refused connection uses up no attempt while an untried pod remains, even for a POST.
  backends: {app: {pods: 8, dead: 7}}
  ingresses: {web: {}}
  steps:
    - request: {url: "http://{host}/", method: POST, body: hello, repeat: 20}
      expect: {status: 200, pods: 1, upstream: {body: hello}}

- name: forward-does-not-retry-a-backends-own-error
  why: By default only errors and timeouts are retried, not statuses.
  backends: {app: {pods: 2, status: 502}}
  ingresses: {web: {}}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 502, backend: app, headers: {X-Echo-Receipt: app/0}}
