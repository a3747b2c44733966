# Request and response bodies.

- name: body-limit-is-one-mebibyte
  why: The default limit is inclusive, and holds for chunked bodies too.
  ingresses:
    web: {rules: [{path: /}]}
  steps:
    - request: {url: "http://{host}/", method: POST, body_size: 1048576}
      expect: {status: 200, upstream: {body_size: 1048576}}
    - request: {url: "http://{host}/", method: POST, body_size: 1048577}
      expect: {status: 413, backend: none, seen: {app: null}}
    - request: {url: "http://{host}/", method: POST, body_size: 1100000, chunked: true}
      expect: {status: 413, backend: none, seen: {app: null}}

- name: body-limit-per-ingress
  why: Zero lifts the limit, and an unknown unit leaves the default.
  ingresses:
    small:
      annotations: {proxy-body-size: 2K}
      rules: [{path: /small}]
    unlimited:
      annotations: {proxy-body-size: "0"}
      rules: [{path: /unlimited}]
    misspelt:
      annotations: {proxy-body-size: 1Ki}
      rules: [{path: /misspelt}]
  steps:
    - request: {url: "http://{host}/small", method: PUT, body_size: 2048}
      expect: {status: 200, upstream: {body_size: 2048}}
    - request: {url: "http://{host}/small", method: PUT, body_size: 2049}
      expect: {status: 413, backend: none}
    - request: {url: "http://{host}/unlimited", method: PUT, body_size: 8000000}
      expect: {status: 200, upstream: {body_size: 8000000}}
    - request: {url: "http://{host}/misspelt", method: PUT, body_size: 5000}
      expect: {status: 200, upstream: {body_size: 5000}}

- name: body-chunked-arrives-with-a-length
  why: Requests are buffered by default, so backends that cannot read chunks still work.
  ingresses:
    web: {rules: [{path: /}]}
  steps:
    - request: {url: "http://{host}/", method: POST, body_size: 300000, chunked: true}
      expect:
        status: 200
        upstream: {body_size: 300000, headers: {Content-Length: "300000", Transfer-Encoding: null}}

- name: body-streamed-when-buffering-is-off
  why: A large chunked upload is passed on before its length is known.
  ingresses:
    web:
      annotations: {proxy-request-buffering: "off", proxy-body-size: 8m}
      rules: [{path: /}]
  steps:
    - request: {url: "http://{host}/", method: PUT, body_size: 6000000, chunked: true}
      expect:
        status: 200
        upstream: {body_size: 6000000, headers: {Content-Length: null, Transfer-Encoding: chunked}}

- name: body-expect-continue-ends-at-the-controller
  why: curl sends Expect with large uploads, and the backend never sees it.
  ingresses:
    web: {rules: [{path: /}]}
  steps:
    - request: {url: "http://{host}/", method: POST, body_size: 5000, headers: {Expect: 100-continue}}
      expect: {status: 200, upstream: {body_size: 5000, headers: {Expect: null}}}

- name: body-large-responses-arrive-whole
  why: The limit is for requests only, with and without response buffering.
  backends: {app: {body_size: 5000000}, chunks: {body_size: 5000000, headers: {Transfer-Encoding: chunked}}}
  ingresses:
    web: {rules: [{path: /}]}
    buffered:
      annotations: {proxy-buffering: "on", proxy-buffer-size: 16k, proxy-buffers-number: "8"}
      rules: [{path: /buffered, backend: chunks}]
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 200, body_size: 5000000}
    - request: {url: "http://{host}/buffered"}
      expect: {status: 200, body_size: 5000000}
