# The limits of snippets, each from both sides.

- name: snippet-text-is-at-most-256-kib
  why: The text is 12 bytes and a comment.
  settings: &snippets {allow-snippet-annotations: "true", annotations-risk-level: Critical}
  ingresses:
    fits: {annotations: {configuration-snippet: "return 204;#{262132 times x}"}, rules: [{path: /fits}]}
    over: {annotations: {configuration-snippet: "return 204;#{262133 times x}"}, rules: [{path: /over}]}
  steps:
    - {request: {url: "http://{host}/fits"}, expect: {status: 204}}
    - {request: {url: "http://{host}/over"}, expect: &closed {status: 503, backend: none}}

- name: snippet-nests-at-most-16-deep
  why: Text that cannot be read to its end closes the whole host, and not just the innermost location.
  settings: *snippets
  ingresses:
    fits:
      annotations:
        server-snippet: |
          location /a { location /a { location /a { location /a {
          location /a { location /a { location /a { location /a {
          location /a { location /a { location /a { location /a {
          location /a { location /a { location /a { location /a {
          return 204; }}}} }}}} }}}} }}}}
    over:
      annotations:
        server-snippet: |
          location /a { location /a { location /a { location /a {
          location /a { location /a { location /a { location /a {
          location /a { location /a { location /a { location /a {
          location /a { location /a { location /a { location /a {
          location /a { return 204; } }}}} }}}} }}}} }}}}
      rules: [{host: "over.{host}"}]
  steps:
    - {request: {url: "http://{host}/a"}, expect: {status: 204}}
    - {request: {url: "http://over.{host}/"}, expect: *closed}

- name: snippet-reroutes-at-most-ten-times
  why: Each round takes one x away.
  settings: *snippets
  ingresses:
    web: {annotations: {configuration-snippet: "rewrite ^/x(x*)$ /$1 last;"}}
  steps:
    - {request: {url: "http://{host}/{10 times x}"}, expect: {upstream: {target: /}}}
    - {request: {url: "http://{host}/{11 times x}"}, expect: &failed {status: 500, backend: none}}

- name: snippet-regex-work-is-bounded
  why: A search that is given up is no miss, or a request could buy its way past a guard.
  settings: *snippets
  ingresses:
    web:
      annotations:
        server-snippet: 'location ~ "^/((?!b)a|a\2?)+(x)?$" { deny all; }'
        configuration-snippet: |
          if ($arg_q ~ "^((?!b)a|a\2?)+(x)?$") { return 403; }
          rewrite "^/r/((?!b)a|a\2?)+(x)?$" /denied redirect;
  steps:
    - {request: {url: "http://{host}/aaa"}, expect: {status: 403}}
    - {request: {url: "http://{host}/aaa!?q=aaa!"}, expect: {backend: app}}
    - {request: {url: "http://{host}/{60 times a}!"}, expect: *failed}
    - {request: {url: "http://{host}/?q={60 times a}!"}, expect: *failed}
    - {request: {url: "http://{host}/r/{60 times a}!"}, expect: *failed}

- name: snippet-expansion-is-at-most-256-kib
  why: 256 copies of a KiB fit, and one more byte does not.
  settings: *snippets
  ingresses:
    web: {annotations: {configuration-snippet: "return 200 {256 times $arg_kib}$arg_more;"}}
  steps:
    - {request: {url: "http://{host}/?kib={1024 times x}"}, expect: {status: 200, body_size: 262144}}
    - {request: {url: "http://{host}/?kib={1024 times x}&more=x"}, expect: *failed}

- name: snippet-variables-are-at-most-1-mib
  why: Each is kept as it is and as escaped for a URL, so two of 256 KiB are all that fits.
  settings: *snippets
  ingresses:
    web:
      annotations:
        configuration-snippet: |
          set $a {256 times $arg_kib};
          set $b $a;
          set $b $a;
          set $c $arg_more;
  steps:
    - {request: {url: "http://{host}/?kib={1024 times x}"}, expect: {backend: app}}
    - {request: {url: "http://{host}/?kib={1024 times x}&more=x"}, expect: *failed}

- name: snippet-variable-ends-no-header
  why: The decoded path may hold CR and LF, which nginx would write as they are.
  settings: *snippets
  ingresses:
    web:
      annotations:
        configuration-snippet: |
          set $copy $uri;
          if ($arg_to = return) { return 302 https://other.test$copy; }
          if ($arg_to = rewrite) { rewrite ^([^?]*) https://other.test$1? redirect; }
          add_header X-Added $uri;
          more_set_headers "X-Set: $copy";
          more_set_input_headers "X-Input: $uri";
          proxy_set_header X-Sent $copy;
  steps:
    - request: {url: "http://{host}/a%0D%0AX-Forged:1"}
      expect:
        headers: {X-Added: &escaped "/a%0D%0AX-Forged:1", X-Set: *escaped, X-Forged: null}
        upstream: {headers: {X-Input: *escaped, X-Sent: *escaped, X-Forged: null}}
    - request: {url: "http://{host}/a%0D%0AX-Forged:1?to=return"}
      expect: &moved {status: 302, headers: {Location: "https://other.test/a%0D%0AX-Forged:1", X-Forged: null}}
    - {request: {url: "http://{host}/a%0D%0AX-Forged:1?to=rewrite"}, expect: *moved}
