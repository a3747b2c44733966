- name: api-key-names-its-client-to-the-backend
  why: The key is a secret between client and proxy, and only the proxy may say who the client is.
  secrets: {keys: {data: {till: "k-1\n", kiosk: k-2}}}
  ingresses:
    web: {annotations: {hawsepipe.io/api-key-secret: keys, hawsepipe.io/api-key-client-header: X-Client}}
  steps:
    - request: {url: "http://{host}/", headers: {X-Client: till}}
      expect: {status: 401, backend: none}
    - request: {url: "http://{host}/", headers: {X-API-Key: till}}
      expect: {status: 403, backend: none}
    - request: {url: "http://{host}/", headers: {X-API-Key: k-1, X-Client: kiosk}}
      expect: {status: 200, upstream: {headers: {X-Client: till, X-API-Key: null}}}
    - secrets: {keys: {data: {till: k-3, kiosk: k-2}}}
    - request: {url: "http://{host}/", headers: {X-API-Key: k-1}}
      expect: {status: 403, backend: none}
    - secrets: {keys: null}
    - request: {url: "http://{host}/", headers: {X-API-Key: k-2}}
      expect: {status: 503, backend: none}

- name: api-key-may-come-in-several-places
  why: The first that is present counts, and a key in the query may be escaped.
  secrets: {keys: {data: {till: "a+b/c="}}}
  ingresses:
    web: {annotations: {hawsepipe.io/api-key-secret: keys, hawsepipe.io/api-key-from: "Bearer, query key"}}
  steps:
    - request: {url: "http://{host}/", headers: {Authorization: "Bearer a+b/c="}}
      expect: {status: 200}
    - request: {url: "http://{host}/?key=a%2Bb%2Fc%3D"}
      expect: {status: 200}
    - request: {url: "http://{host}/?key=a+b/c=", headers: {Authorization: Bearer other}}
      expect: {status: 403}
    - request: {url: "http://{host}/", headers: {X-API-Key: "a+b/c="}}
      expect: {status: 401}

- name: api-key-or-address-is-enough-with-satisfy-any
  why: A client that passes by its address must not be able to name itself.
  secrets: {keys: {data: {till: k-1}}}
  ingresses:
    web:
      annotations:
        hawsepipe.io/api-key-secret: keys
        hawsepipe.io/api-key-client-header: X-Client
        allowlist-source-range: 10.244.200.7
        satisfy: any
  steps:
    - request: {url: "http://{host}/", from: 10.244.200.7, headers: {X-Client: till}}
      expect: {status: 200, upstream: {headers: {X-Client: null}}}
    - request: {url: "http://{host}/", headers: {X-API-Key: k-1}}
      expect: {status: 200, upstream: {headers: {X-Client: till}}}
    - request: {url: "http://{host}/"}
      expect: {status: 401}

- name: api-key-is-not-asked-of-certificate-challenges
  why: The path skips the guard, but its backend still trusts the header.
  secrets: {keys: {data: {till: k-1}}}
  ingresses:
    web:
      annotations: {hawsepipe.io/api-key-secret: keys, hawsepipe.io/api-key-client-header: X-Client}
      rules: [{path: /.well-known/acme-challenge, type: ImplementationSpecific}]
  steps:
    - request: {url: "http://{host}/.well-known/acme-challenge/x", headers: {X-Client: till}}
      expect: {status: 200, upstream: {headers: {X-Client: null}}}
