"""Configuration of Traefik."""

import json

from ..workloads import HOST, LOOPBACK
from .settings import HSTS_SECONDS, POOL_CONNECTIONS, Setup


def configure(setup: Setup) -> list[str]:
    """Write the proxy's configuration, and return the command that runs it."""
    route = {"rule": f"Host(`{HOST}`)", "service": "backend"}
    backend = {"servers": [{"url": f"http://{LOOPBACK}:{setup.backend_port}"}]}
    identity = {"certFile": str(setup.identity.certificate), "keyFile": str(setup.identity.key)}
    hsts = {"headers": {"stsSeconds": HSTS_SECONDS, "stsIncludeSubdomains": True}}
    routers = {
        "http": {**route, "entryPoints": ["http"]},
        "https": {**route, "entryPoints": ["https"], "tls": {}, "middlewares": ["hsts"]},
        # Unlike Traefik's own ping, this answers only once the routes are loaded.
        "health": {"rule": "Path(`/healthz`)", "service": "backend", "entryPoints": ["health"]},
    }
    services = {"backend": {"loadBalancer": backend}}
    config = setup.folder / "routes.yaml"
    http = {"routers": routers, "middlewares": {"hsts": hsts}, "services": services}
    config.write_text(json.dumps({"http": http, "tls": {"certificates": [identity]}}))
    ports = {"http": setup.http_port, "https": setup.https_port, "health": setup.health_port}
    return [
        "traefik",
        "--global.checkNewVersion=false",
        "--global.sendAnonymousUsage=false",
        f"--providers.file.filename={config}",
        f"--serversTransport.maxIdleConnsPerHost={POOL_CONNECTIONS}",
        *(f"--entryPoints.{name}.address={LOOPBACK}:{port}" for name, port in ports.items()),
        *(["--entryPoints.https.http3=true"] if setup.http3 else []),
    ]
