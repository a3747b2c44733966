# Choosing a pod.

- name: balance-ewma-passes-over-a-dead-pod
  why: ewma does not pick an endpoint twice for one request.
  backends: {app: {pods: 3, dead: 2}}
  ingresses:
    web:
      annotations: {load-balance: ewma}
      rules: [{path: /}]
  steps:
    - request: {url: "http://{host}/", repeat: 30}
      expect: {status: 200, pods: 1}

- name: balance-hash-by-uri
  why: One key always reaches one pod, whatever load-balance says.
  backends: {app: {pods: 4}}
  ingresses:
    web:
      annotations: {upstream-hash-by: $request_uri, load-balance: round_robin}
      rules: [{path: /}]
  steps:
    - request: {url: "http://{host}/a?v=1", repeat: 20}
      expect: {status: 200, pods: 1}
    - request: {url: "http://{host}/b", repeat: 20}
      expect: {status: 200, pods: 1}

- name: balance-hash-spreads-keys
  why: Different keys reach all pods; the request id is a new key each time unless the client sets it.
  backends: {app: {pods: 3}}
  ingresses:
    web:
      annotations: {upstream-hash-by: "${req_id}-x"}
      rules: [{path: /}]
  steps:
    - request: {url: "http://{host}/", repeat: 90}
      expect: {status: 200, pods: 3}
    - request: {url: "http://{host}/", headers: {X-Request-ID: same}, repeat: 20}
      expect: {status: 200, pods: 1}

- name: balance-hash-of-an-absent-header
  why: Requests without the header share the empty key, and so one pod.
  backends: {app: {pods: 3}}
  ingresses:
    web:
      annotations: {upstream-hash-by: $http_x_user}
      rules: [{path: /}]
  steps:
    - request: {url: "http://{host}/", headers: {X-User: ada}, repeat: 20}
      expect: {status: 200, pods: 1}
    - request: {url: "http://{host}/", repeat: 20}
      expect: {status: 200, pods: 1}

- name: balance-hash-to-a-subset
  why: One key reaches every member of one group, and no other pod.
  backends: {app: {pods: 6}}
  ingresses:
    web:
      annotations:
        upstream-hash-by: $arg_tenant
        upstream-hash-by-subset: "true"
        upstream-hash-by-subset-size: "2"
      rules: [{path: /}]
  steps:
    - request: {url: "http://{host}/?tenant=acme", repeat: 40}
      expect: {status: 200, pods: 2}
