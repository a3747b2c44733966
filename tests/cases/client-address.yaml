# Finding the client behind other proxies.

- name: address-real-ip-believes-only-the-address
  why: Unlike use-forwarded-headers, enable-real-ip leaves scheme and host alone.
  settings: {enable-real-ip: "true", compute-full-forwarded-for: "true"}
  ingresses: {web: {}}
  steps:
    - request:
        url: "http://{host}/"
        headers: {X-Forwarded-For: "192.0.2.1, 192.0.2.2", X-Forwarded-Proto: https, X-Forwarded-Host: a.test}
      expect:
        upstream:
          headers: {X-Real-IP: 192.0.2.1, X-Forwarded-For: 192.0.2.1, X-Forwarded-Proto: http, Host: "{host}"}

- name: address-walk-from-the-right
  why: It spans all lines, drops ports, stops at a non-address, and by default trusts no IPv6.
  settings: {enable-real-ip: "true"}
  ingresses: {web: {}}
  steps:
    - request: {url: "http://{host}/", headers: {X-Forwarded-For: ["192.0.2.1:4711", 192.0.2.2]}}
      expect: {upstream: {headers: {X-Real-IP: 192.0.2.1, X-Original-Forwarded-For: ["192.0.2.1:4711, 192.0.2.2"]}}}
    - request: {url: "http://{host}/", headers: {X-Forwarded-For: "192.0.2.1, unknown, 192.0.2.2"}}
      expect: {upstream: {headers: {X-Real-IP: 192.0.2.2}}}
    - request: {url: "http://{host}/", headers: {X-Forwarded-For: unknown}}
      expect: {upstream: {headers: {X-Real-IP: 10.244.200.1}}}
    - request: {url: "http://{host}/", headers: {X-Forwarded-For: "192.0.2.1, 2001:db8::1"}}
      expect: {upstream: {headers: {X-Real-IP: "2001:db8::1"}}}

- name: address-from-another-header
  why: CDNs name the client in a header of their own.
  settings: {enable-real-ip: "true", forwarded-for-header: CF-Connecting-IP}
  ingresses: {web: {}}
  steps:
    - request: {url: "http://{host}/", headers: {CF-Connecting-IP: 192.0.2.1, X-Forwarded-For: 192.0.2.2}}
      expect: {upstream: {headers: {X-Forwarded-For: 192.0.2.1, X-Original-Forwarded-For: 192.0.2.1}}}

- name: address-untrusted-peer-still-sets-scheme-and-host
  why: Trust is asked only for the address. The forwarded host is also that of the HTTPS redirect.
  settings: {use-forwarded-headers: "true", proxy-real-ip-cidr: 198.51.100.0/24}
  ingresses:
    web: {annotations: {force-ssl-redirect: "true"}}
  steps:
    - request: {url: "http://{host}/", headers: {X-Forwarded-For: 192.0.2.1, X-Forwarded-Proto: https}}
      expect: {upstream: {headers: {X-Real-IP: 10.244.200.1, X-Forwarded-Proto: https}}}
    - request: {url: "http://{host}/a", headers: {X-Forwarded-Host: "public.test:8080"}}
      expect: {status: 308, headers: {Location: "https://public.test/a"}}

- name: address-proxy-header-counts-only-from-a-trusted-peer
  why: An untrusted peer, or a header that says UNKNOWN, leaves the peer as the client.
  settings: {use-proxy-protocol: "true", proxy-real-ip-cidr: 10.244.200.1/32}
  ingresses: {web: {}}
  steps:
    - request: {url: "http://{host}/", proxy_protocol: "2001:db8::7"}
      expect: {upstream: {headers: {X-Real-IP: "2001:db8::7", X-Forwarded-Port: "80"}}}
    - request: {url: "http://{host}/", proxy_protocol: 192.0.2.7, from: 10.244.200.2}
      expect: {upstream: {headers: {X-Real-IP: 10.244.200.2}}}
    - raw: "PROXY UNKNOWN\r\nGET / HTTP/1.1\r\nHost: {host}\r\n\r\n"
      expect: {upstream: {headers: {X-Real-IP: 10.244.200.1}}}
    - {raw: "PROXY TCP4 nobody\r\nGET / HTTP/1.1\r\nHost: {host}\r\n\r\n", expect: {closed: true}}

- name: address-proxy-header-with-forwarded-headers
  why: A trusted source may name the client, and is the client itself if it names none.
  settings:
    use-proxy-protocol: "true"
    use-forwarded-headers: "true"
    compute-full-forwarded-for: "true"
    proxy-real-ip-cidr: "10.244.200.1/32,198.51.100.0/24"
  ingresses: {web: {}}
  steps:
    - request: {url: "http://{host}/", proxy_protocol: 198.51.100.1, headers: {X-Forwarded-For: 192.0.2.1}}
      expect: {upstream: {headers: {X-Real-IP: 192.0.2.1, X-Forwarded-For: "192.0.2.1, 198.51.100.1"}}}
    - request: {url: "http://{host}/", proxy_protocol: 198.51.100.1}
      expect: {upstream: {headers: {X-Real-IP: 198.51.100.1, X-Forwarded-For: 198.51.100.1}}}
    - request: {url: "http://{host}/", proxy_protocol: 203.0.113.1, headers: {X-Forwarded-For: 192.0.2.1}}
      expect: {upstream: {headers: {X-Real-IP: 203.0.113.1}}}
