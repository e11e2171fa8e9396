//! An OAuth client of the hub.

use super::{form, redirect_query};
use crate::support::*;

pub const REDIRECT_URI: &str = "https://client.example/callback";
// The example of RFC 7636.
pub const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
pub const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";

pub type Changes<'a> = &'a [(&'a str, &'a str)];

pub struct OAuthClient<'a> {
    pub server: &'a Server,
    pub id: String,
    pub registration: Value,
}

pub struct Tokens {
    pub access: String,
    pub refresh: String,
}

impl Tokens {
    #[track_caller]
    pub fn of(response: &HttpResponse) -> Self {
        assert_eq!(response.status, 200, "{response:?}");
        let body = response.json();
        Self { access: text(&body["access_token"]).into(), refresh: text(&body["refresh_token"]).into() }
    }
}

/// Registers a public client, with `changes` to its metadata.
pub fn register(server: &Server, changes: Value) -> HttpResponse {
    let mut metadata =
        json!({ "client_name": "Notes", "redirect_uris": [REDIRECT_URI], "token_endpoint_auth_method": "none" });
    metadata.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    server.post("/oauth/register", "", &metadata)
}

/// An empty value leaves a field out.
fn form_with(fields: Changes, changes: Changes) -> String {
    let unchanged = fields.iter().filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
    form(&unchanged.chain(changes).filter(|(_, value)| !value.is_empty()).copied().collect::<Vec<_>>())
}

pub fn hidden_field<'a>(page: &'a HttpResponse, name: &str) -> &'a str {
    let Some(rest) = page.body.split(&format!("name=\"{name}\" value=\"")).nth(1) else { panic!("{page:?}") };
    rest.split('"').next().unwrap()
}

/// Presses a button of the consent page.
pub fn press(person: &ConsoleSession, page: &HttpResponse, decision: &str) -> HttpResponse {
    let fields =
        [("csrf", hidden_field(page, "csrf")), ("request", hidden_field(page, "request")), ("decision", decision)];
    person.server.send("POST /oauth/authorize", "", &[("cookie", &person.cookie)], &form(&fields))
}

impl<'a> OAuthClient<'a> {
    pub fn new(server: &'a Server) -> Self {
        Self::with(server, json!({}))
    }

    pub fn with(server: &'a Server, changes: Value) -> Self {
        let registration = register(server, changes).json();
        Self { server, id: text(&registration["client_id"]).into(), registration }
    }

    pub fn authorize_path(&self, changes: Changes) -> String {
        let resource = format!("{}/mcp", self.server.url);
        let fields = [
            ("response_type", "code"),
            ("client_id", &self.id),
            ("redirect_uri", REDIRECT_URI),
            ("code_challenge", CHALLENGE),
            ("code_challenge_method", "S256"),
            ("state", "a b&c"),
            ("resource", &resource),
        ];
        format!("/oauth/authorize?{}", form_with(&fields, changes))
    }

    pub fn code(&self, person: &ConsoleSession) -> String {
        let page = person.get(&self.authorize_path(&[]));
        redirect_query(&press(person, &page, "allow"))["code"].clone()
    }

    fn post(&self, path: &str, fields: Changes, changes: Changes) -> HttpResponse {
        let fields = [fields, &[("client_id", &self.id)]].concat();
        self.server.send(&format!("POST {path}"), "", &[], &form_with(&fields, changes))
    }

    pub fn exchange(&self, code: &str, changes: Changes) -> HttpResponse {
        let fields = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", VERIFIER),
            ("redirect_uri", REDIRECT_URI),
        ];
        self.post("/oauth/token", &fields, changes)
    }

    pub fn connect(&self, person: &ConsoleSession) -> Tokens {
        Tokens::of(&self.exchange(&self.code(person), &[]))
    }

    pub fn refresh(&self, token: &str) -> HttpResponse {
        self.post("/oauth/token", &[("grant_type", "refresh_token"), ("refresh_token", token)], &[])
    }

    pub fn revoke(&self, token: &str) -> HttpResponse {
        self.post("/oauth/revoke", &[("token", token)], &[])
    }
}

#[track_caller]
pub fn assert_error(response: &HttpResponse, status: u16, code: &str) {
    assert_eq!((response.status, text(&response.json()["error"])), (status, code), "{response:?}");
}
