"""`jwt`, against PyJWT."""

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

SCRIPT = """
tool "jwt" { description = "d", schema = { type = "object" }, run = function(args)
  return jwt[args.method](args.input, args.key, args.algorithm)
end }
flow "replayed" { description = "d", run = function() return jwt.sign({}, "key", "HS256") end }
"""
KEYS = {
    "RS256": lambda: rsa.generate_private_key(65537, 2048),
    "PS384": lambda: rsa.generate_private_key(65537, 2048),
    "ES256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate,
}


@pytest.mark.parametrize("algorithm", KEYS)
def test_each_side_verifies_what_the_other_signed(hub, algorithm):
    hub.write("tools/jwt.lua", SCRIPT)
    key = KEYS[algorithm]()
    # GitHub gives out RSA keys in the older format.
    private_format = PrivateFormat.TraditionalOpenSSL if algorithm == "RS256" else PrivateFormat.PKCS8
    private = key.private_bytes(Encoding.PEM, private_format, NoEncryption()).decode()
    public = key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
    jwk = jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True)

    def call(method, given, key):
        return hub.call("jwt", method=method, input=given, key=key, algorithm=algorithm)

    assert jwt.decode(call("sign", {"sub": "é"}, private)["value"], public, [algorithm]) == {"sub": "é"}
    token = jwt.encode({"sub": "é"}, key, algorithm, {"kid": "a"})
    for known in [public, jwk, {"keys": [jwk | {"kid": "a"}]}]:
        assert call("verify", token, known)["value"] == {"sub": "é"}
    forged = jwt.encode({"sub": "é"}, public.replace("-", ""), "HS256")
    assert f"not signed with {algorithm}" in call("verify", forged, public)["error"]


def test_a_flows_body_cannot_use_it(hub):
    hub.write("tools/jwt.lua", SCRIPT)
    assert "put this in a `job.step`" in hub.run("flow", "replayed").stderr
