"""The benchmark of the web application firewall."""
