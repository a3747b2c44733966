"""Configuration of nginx as a peer, and what it shares with nginx as the backend."""

import os
from pathlib import Path

from .. import tls
from ..processes import output_of
from ..workloads import HOST, LOOPBACK, ROUTE_PREFIX
from .settings import (
    ALLOWED_RANGES,
    CANARY_PERCENT,
    HSTS,
    KEEP_ALIVE_REQUESTS,
    POOL_CONNECTIONS,
    POOL_IDLE_SECONDS,
    RATE_LIMIT,
    Setup,
)

LATEST_VERSION = "1.31"
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
_LATEST_PREFIX = _CACHE / "hawsepipe" / f"nginx-{LATEST_VERSION}"
LATEST = str(_LATEST_PREFIX / "sbin" / "nginx")

# ingress-nginx's default format.
LOG_FORMAT = (
    '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent '
    '"$http_referer" "$http_user_agent" $request_length $request_time [default-bench-80] [$pool] '
    "$upstream_addr $upstream_response_length $upstream_response_time $upstream_status "
    "$forwarded_request_id"
)


def install_latest() -> None:
    """Install conda-forge's nginx, unless that has been done. Debian's is years behind it."""
    if not Path(LATEST).exists():
        channel = ["--override-channels", "--channel=conda-forge"]
        command = ["micromamba", "create", "--yes", f"--prefix={_LATEST_PREFIX}", *channel]
        output_of([*command, f"nginx={LATEST_VERSION}"], timeout=600)


def command_for(
    folder: Path, http_block: str, program: str = "nginx", main_block: str = ""
) -> list[str]:
    """Write the configuration of one worker that stays inside `folder`; return its command."""
    # Started by root, the worker would become nobody, who cannot read the folder.
    user = "user root;" if os.geteuid() == 0 else ""
    config = folder / "nginx.conf"
    config.write_text(f"""
        {main_block}
        {user}
        daemon off;
        worker_processes 1;
        pcre_jit on;
        pid nginx.pid;
        error_log stderr error;
        events {{ worker_connections 4096; }}
        http {{
            access_log off;
            server_tokens off;
            keepalive_requests {KEEP_ALIVE_REQUESTS};
            client_body_temp_path temporary;
            proxy_temp_path temporary;
            fastcgi_temp_path temporary;
            scgi_temp_path temporary;
            uwsgi_temp_path temporary;
            {http_block}
        }}
    """)
    return [program, "-e", "stderr", "-p", str(folder), "-c", str(config)]


def configure(program: str, setup: Setup, main_block: str = "", http_block: str = "") -> list[str]:
    """Write the proxy's configuration, and return the command that runs it."""
    return command_for(
        setup.folder,
        f"""
        {http_block}
        {_upstream("backend", setup)}
        {_realistic_declarations(setup) if setup.realistic else ""}
        map $http_x_request_id $forwarded_request_id {{
            "" $request_id;
            default $http_x_request_id;
        }}
        proxy_http_version 1.1;

        # Buffering, in memory alone, is nginx's cheapest mode: HTTP/2 costs half as much again
        # without it.
        proxy_buffering on;
        proxy_max_temp_file_size 0;
        proxy_buffer_size 64k;
        proxy_buffers 4 64k;

        server {{
            listen {LOOPBACK}:{setup.http_port};
            {_route("http", setup.http_port)}
        }}
        server {{
            listen {LOOPBACK}:{setup.https_port} ssl http2;
            ssl_certificate "{setup.identity.certificate}";
            ssl_certificate_key "{setup.identity.key}";
            ssl_protocols {tls.VERSION};
            ssl_conf_command Ciphersuites {tls.CIPHER};
            ssl_ecdh_curve {tls.GROUP};
            ssl_session_cache shared:sessions:10m;
            ssl_session_tickets off;
            add_header Strict-Transport-Security "{HSTS}" always;
            {_route("https", 443)}
            {_realistic_route() if setup.realistic else ""}
        }}
        server {{
            listen {LOOPBACK}:{setup.health_port};
            return 200;
        }}
        """,
        program,
        main_block,
    )


def _upstream(name: str, setup: Setup) -> str:
    return f"""
        upstream {name} {{
            server {LOOPBACK}:{setup.backend_port};
            keepalive {POOL_CONNECTIONS};
            keepalive_requests {KEEP_ALIVE_REQUESTS};
            keepalive_timeout {POOL_IDLE_SECONDS}s;
        }}
    """


def _realistic_declarations(setup: Setup) -> str:
    return f"""
        {_upstream("canary", setup)}
        split_clients $connection$connection_requests $pool {{
            {CANARY_PERCENT}% canary;
            * backend;
        }}
        limit_req_zone $binary_remote_addr zone=clients:5m rate={RATE_LIMIT}r/s;
        log_format ingress '{LOG_FORMAT}';
    """


def _realistic_route() -> str:
    # nginx keeps no metrics, and its log is buffered. Both make it cheaper than ingress-nginx.
    return f"""
        location ~* "^{ROUTE_PREFIX}(/|$)(.*)" {{
            {" ".join(f"allow {allowed};" for allowed in ALLOWED_RANGES)}
            deny all;
            limit_req zone=clients burst={5 * RATE_LIMIT} nodelay;
            access_log access.log ingress buffer=32k;
            rewrite "(?i){ROUTE_PREFIX}(/|$)(.*)" /$2 break;
            proxy_pass http://$pool;
        }}
    """


def _route(scheme: str, port: int) -> str:
    return f"""
        server_name {HOST};
        location / {{ proxy_pass http://backend; }}
        proxy_set_header Connection "";
        proxy_set_header Host $http_host;
        proxy_set_header X-Request-ID $forwarded_request_id;
        proxy_set_header X-Real-IP $remote_addr;
        proxy_set_header X-Forwarded-For $remote_addr;
        proxy_set_header X-Forwarded-Host $http_host;
        proxy_set_header X-Forwarded-Port {port};
        proxy_set_header X-Forwarded-Proto {scheme};
        proxy_set_header X-Forwarded-Scheme {scheme};
        proxy_set_header X-Scheme {scheme};
    """
