# One replica without a store. tests/access/shared_limits.rs has several, with one.

- name: global-rate-limit-holds-without-a-store
  why: One window's requests pass, the rest get 429, and a change to the Ingress gives no new allowance.
  ingresses:
    web: {annotations: {global-rate-limit: "2", global-rate-limit-window: 1h}}
  steps:
    - {request: {url: "http://{host}/", repeat: 2}, expect: &pass {status: 200, backend: app}}
    - {request: {url: "http://{host}/"}, expect: &limited {status: 429, backend: none}}
    - {request: {url: "http://{host}/", from: 10.244.200.2, repeat: 2}, expect: *pass}
    - ingresses: {web: {annotations: {global-rate-limit: "2", global-rate-limit-window: 2h}}}
    - {request: {url: "http://{host}/"}, expect: *limited}

- name: global-rate-limit-key
  why: Each key has its own allowance. A request without one counts under its address, which no key can spell.
  ingresses:
    web: {annotations: {global-rate-limit: "1", global-rate-limit-window: 1h, global-rate-limit-key: "${http_x_key}"}}
  steps:
    - {request: {url: "http://{host}/", headers: {X-Key: 10.244.200.2}}, expect: *pass}
    - {request: {url: "http://{host}/", headers: {X-Key: 10.244.200.2}}, expect: *limited}
    - {request: {url: "http://{host}/", headers: {X-Key: other}}, expect: *pass}
    - {request: {url: "http://{host}/", from: 10.244.200.2}, expect: *pass}
    - {request: {url: "http://{host}/", from: 10.244.200.2}, expect: *limited}

- name: global-rate-limit-ignored-cidrs-and-status
  why: Listed clients have no limit, and a setting changes the status of the others.
  settings: {global-rate-limit-status-code: "420"}
  ingresses:
    web: {annotations: {global-rate-limit: "1", global-rate-limit-window: 1h, global-rate-limit-ignored-cidrs: "192.0.2.1, 10.244.200.2/32"}}
  steps:
    - {request: {url: "http://{host}/", from: 10.244.200.2, repeat: 3}, expect: *pass}
    - {request: {url: "http://{host}/"}, expect: *pass}
    - {request: {url: "http://{host}/"}, expect: {status: 420, backend: none}}

- name: global-rate-limit-beside-limit-rpm
  why: A request must pass both limits.
  ingresses:
    web: {annotations: {global-rate-limit: "1", global-rate-limit-window: 1h, limit-rpm: "1", limit-burst-multiplier: "1"}}
  steps:
    - {request: {url: "http://{host}/"}, expect: *pass}
    - {request: {url: "http://{host}/"}, expect: *limited}
    - {request: {url: "http://{host}/"}, expect: {status: 503, backend: none}}

- name: global-rate-limit-needs-a-window
  why: A limit that cannot be applied closes its routes.
  ingresses:
    web: {annotations: {global-rate-limit: "2"}}
  steps:
    - {request: {url: "http://{host}/"}, expect: {status: 503, backend: none}}
