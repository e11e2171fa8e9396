"""A stand-in for the supplier's portal, on loopback. Usage: portal.py [PORT]"""

import secrets
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlparse

LOGIN = {"user": ["desk"], "password": ["lamps-and-rugs"]}
ORDERS = [("S-1041", "LMP-2041", 24, "2027-01-12"), ("S-1042", "RUG-1180", 10, "2027-01-19")]
SIGN_IN = """<h1>Sign in</h1><form method="post"><input id="user" name="user" aria-label="User">
<input id="password" name="password" type="password" aria-label="Password"><button id="sign-in">Sign in</button></form>"""
SEARCH = '<h1>Orders</h1><form><input id="sku" name="sku" aria-label="Item"><button id="search">Search</button></form>'
sessions: set[str] = set()


def orders_table(sku: str) -> str:
    rows = ("".join(f"<td>{cell}</td>" for cell in order) for order in ORDERS if sku.upper() in order[1])
    return f'<table id="orders"><tbody>{"".join(f"<tr>{row}</tr>" for row in rows)}</tbody></table>'


class Portal(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        query = parse_qs(urlparse(self.path).query, keep_blank_values=True)
        page = SEARCH + "".join(map(orders_table, query.get("sku", [])))
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.end_headers()
        is_signed_in = sessions.intersection(self.headers.get("cookie", "").split("; "))
        self.wfile.write(f"<title>Supplier</title>{page if is_signed_in else SIGN_IN}".encode())

    def do_POST(self) -> None:
        self.send_response(303)
        if parse_qs(self.rfile.read(int(self.headers["content-length"])).decode()) == LOGIN:
            sessions.add(cookie := f"portal={secrets.token_hex()}")
            self.send_header("set-cookie", cookie)
        self.send_header("location", "/")
        self.end_headers()


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 7900), Portal).serve_forever()
