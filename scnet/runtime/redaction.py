"""Taking logins out of URIs, before they are printed or stored."""

import re
from urllib.parse import quote, unquote

SECRET_PARAMETER = re.compile(
    r"(?<=[?&;])[\w.-]*(?:pass|pwd|secret|token|key|sig|cred|odbc_connect)[\w.-]*=([^&\s]*)&?",
    re.IGNORECASE,
)
# Passwords come unescaped, with `@`, `/` and `:` in them. So the login ends at the last `@`.
LOGIN = r"(?P<scheme>[a-zA-Z][\w+.-]*)://(?![/]|[^@:]*(?::\d+)?[/][^@]*\?[^@]*=)(?P<login>{}*)@"
IN_TEXT, IN_URI = re.compile(LOGIN.format(r"\S")), re.compile(LOGIN.format("."))


def public_login(match: re.Match[str]) -> str:
    """A database's user name stays. In an HTTP address the name itself may be the token."""
    name = match["login"].partition(":")[0]
    keep = name and not match["scheme"].lower().startswith("http")
    return f"{match['scheme']}://{f'{name}@' if keep else ''}"


def public_uri(uri: str) -> str:
    if "://" not in uri:
        return uri
    return SECRET_PARAMETER.sub("", IN_URI.sub(public_login, uri, count=1)).rstrip("?&")


def redacted(text: str, uri: str = "") -> str:
    """`text` without the logins of any URI in it. Libraries also quote pieces of `uri`."""
    login = IN_URI.search(uri)
    secrets = [login["login"].split(":", 1)[-1] if login else "", *SECRET_PARAMETER.findall(uri)]
    text = text.replace(uri, public_uri(uri))
    for secret in filter(None, secrets):
        for spelling in secret, quote(secret), unquote(secret), *re.findall(r"\w{6,}", secret):
            text = text.replace(spelling, "***")
    return SECRET_PARAMETER.sub("", IN_TEXT.sub(public_login, text)) if "://" in text else text
